package units

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/internal/cflags"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/order"
)

// ErrNoBuild is wrapped by the error of a search that found nothing which describes a build.
var ErrNoBuild = errors.New("found no compile_commands.json, build.ninja or watched build")

// OfProgram gives the units of the build that made a program, the program's own first. It takes them from the sources
// named, or else from o.CompileCommands, or else by running o.Build with its output going to log, or else from
// what Discover finds. The database's Origin says which. At least one unit can be built.
func (o Options) OfProgram(ctx context.Context, sources, program []string, log io.Writer) (*Database, error) {
	switch {
	case len(sources) > 0 && o.CompileCommands+o.Build != "":
		return nil, fault.Inputf("give only one of --source, --compile-commands and --build")
	case len(sources) > 0:
		return o.ofSources(sources)
	case len(o.Flags)+len(o.Link) > 0:
		return nil, fault.Inputf("--flags and --link go with --source; a build has its own")
	}
	if err := o.RunBuild(ctx, log); err != nil {
		return nil, err
	}
	var db *Database
	var err error
	if o.CompileCommands != "" {
		db, err = o.Load(o.CompileCommands)
	} else {
		db, err = o.Discover(program)
	}
	if err == nil {
		db, err = o.Renew(ctx, db, log)
	}
	if err != nil {
		return nil, err
	}
	db.prefer(programFiles(program))
	if err := db.usable(); err != nil {
		return nil, err
	}
	for _, u := range db.Entries {
		if u.Stale != nil {
			db.warnf("%s is left out: %s.", filepath.Base(u.Source), u.Stale)
		}
	}
	return db, nil
}

// usable gives the first unit's problem, if all have one.
func (db *Database) usable() error {
	if slices.ContainsFunc(db.Entries, func(u Entry) bool { return u.Stale == nil }) {
		return nil
	}
	return db.Entries[0].Stale
}

// ofSources describes a program whose sources all take the same flags.
func (o Options) ofSources(sources []string) (*Database, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	db := &Database{Origin: "the sources named", renew: "add it with --source"}
	relocatable := len(o.Link) > 0 || isRelocatable(cflags.Split(cflags.NVCC.Add(o.Flags)))
	for _, source := range slices.Concat(sources, o.Link) {
		if _, err := os.Stat(source); err != nil {
			return nil, fault.Inputf("read the source: %w; check the path", err)
		}
		u := Entry{Source: fspath.Resolve(dir, source), Dir: dir, Compiler: o.Compiler, Flags: o.Flags, Relocatable: relocatable, Binary: dir, named: true}
		if !slices.ContainsFunc(db.Entries, func(other Entry) bool { return other.Source == u.Source }) {
			db.Entries = append(db.Entries, u)
		}
	}
	return db, nil
}

// Discover looks for a build's description in the folder of the program, above that, in the working folder, and in the
// working folder's build/. The program, with its arguments, may be empty. A watched build that made the program comes
// before all of them, and any other after the files of the folder that it ran in.
func (o Options) Discover(program []string) (*Database, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	files := programFiles(program)
	var paths []string
	for _, folder := range searchFolders(dir, files) {
		paths = append(paths, descriptionsIn(folder)...)
		record := WatchedIn(folder)
		if record == "" {
			continue
		}
		db, err := o.Load(record)
		if err == nil && db.usable() == nil && slices.ContainsFunc(files, func(file string) bool { return db.filesOf(file) != nil }) {
			return db, nil
		}
		paths = append(paths, record)
	}
	var passedOver []error
	for _, path := range paths {
		db, err := o.Load(path)
		if err == nil {
			err = db.usable()
		}
		if err == nil {
			for _, problem := range passedOver {
				db.warnf("Another description of a build was passed over: %s.", problem)
			}
			return db, nil
		}
		passedOver = append(passedOver, err)
	}
	return nil, cmp.Or(errors.Join(passedOver...), fault.Inputf("%w in the program's folder, above it or in the working folder: "+
		"give the command that builds the program, as in --build 'make -j8', or name its sources with --source", ErrNoBuild))
}

// Behind gives the build that compiles a source with the first of the given flags, or nil if none is found. It looks where
// Discover would for a program in the compiler's working directory. The rest of the flags were added to the build's.
func Behind(in compile.Input) (db *Database, added []string) {
	dir, _ := os.Getwd()
	for _, folder := range searchFolders(dir, []string{filepath.Join(in.Dir, "program")}) {
		for _, path := range append([]string{WatchedIn(folder)}, descriptionsIn(folder)...) {
			if path == "" {
				continue
			}
			if db, _ = (Options{}).Load(path); db == nil {
				continue
			}
			for _, u := range db.Entries {
				if n := len(u.Flags); n > 0 && n <= len(in.Flags) && fspath.Same(u.Source, in.Source) && u.Stale == nil &&
					SameFlags(compile.Input{Flags: u.Flags, Dir: u.Dir}, compile.Input{Flags: in.Flags[:n], Dir: in.Dir}) {
					return db, slices.DeleteFunc(slices.Clone(in.Flags[n:]), func(flag string) bool { return slices.Contains(u.input().Flags[n:], flag) })
				}
			}
		}
	}
	return nil, nil
}

// SameFlags reports whether two inputs have the same flags, however they write their paths.
func SameFlags(a, b compile.Input) bool {
	return slices.Equal(project.MapPaths(a.Flags, a.Dir, filepath.Clean), project.MapPaths(b.Flags, b.Dir, filepath.Clean))
}

// Near gives every build that is described in or above one of the folders or the working folder, or was watched there.
func (o Options) Near(folders []string) (found []*Database) {
	here, _ := os.Getwd() // without one, the folders are all that there is
	var paths []string
	for _, folder := range append(folders, here) {
		if folder == "" {
			continue
		}
		for _, folder := range searchFolders(folder, []string{filepath.Join(folder, fileName)}) {
			if path := append(descriptionsIn(folder), WatchedIn(folder))[0]; path != "" {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if db, err := o.Load(path); err == nil {
			found = append(found, db)
		}
	}
	return found
}

// programFiles gives the files of a command line that may have been built, or may lie in the project: the program, and
// the programs and scripts among its arguments, as after mpirun or python3. One that is found on PATH comes last.
func programFiles(program []string) []string {
	var files, onPath []string
	for i, word := range program {
		if i == 0 && !strings.Contains(word, "/") {
			if path, err := exec.LookPath(word); err == nil {
				onPath = append(onPath, path)
			}
		} else if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && (info.Mode()&0o111 != 0 || filepath.Ext(word) == ".py") {
			files = append(files, word)
		}
	}
	files = append(files, onPath...)
	for i, file := range files {
		files[i], _ = filepath.Abs(file) // it fails only without a working directory
	}
	return files
}

func searchFolders(dir string, files []string) []string {
	var folders []string
	for _, file := range files {
		if target := fspath.Real(file); filepath.Dir(target) != filepath.Dir(file) {
			folders = append(folders, filepath.Dir(target))
		}
		for folder := filepath.Dir(file); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			folders = append(folders, folder)
		}
	}
	folders = append(folders, dir, filepath.Join(dir, "build"))
	entries, _ := os.ReadDir(filepath.Join(dir, "build"))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "temp.") { // where setuptools builds an extension
			folders = append(folders, filepath.Join(dir, "build", entry.Name()))
		}
	}
	return order.Distinct(folders)
}
