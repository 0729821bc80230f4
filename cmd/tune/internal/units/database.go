// Package units finds the GPU translation units of a build, each with the flags that the build really uses: from the
// command line, from compile_commands.json or build.ninja, or by watching the build run. It assumes Linux and POSIX
// quoting. It leaves the meaning of flags to package compile, and knows only enough of them to find the compiler, the
// sources and what is linked with what.
package units

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
)

// maxFileBytes is several times the database of a project the size of LLVM or PyTorch.
const maxFileBytes = 512 << 20

// Entry is one compilation of a CUDA or HIP source.
type Entry struct {
	// Source and Dir, the compiler's working directory, are absolute.
	Source, Dir string
	// Compiler is an absolute path, a bare name to look for on PATH, or empty for the usual one.
	Compiler string
	// Flags are the compiler's arguments less the sources and the linker's inputs, with response files expanded.
	Flags []string
	HIP   bool
	// Relocatable is set under -rdc or -fgpu-rdc, where device code is linked across units.
	Relocatable bool
	// Object is the absolute path of the unit's own output. It is empty if one call compiles and links.
	Object string
	// Binary is equal for the units of one program or library, as far as their outputs' paths tell.
	Binary string
	// Stale says why the unit cannot be built, and what to do: it no longer describes the tree, or its
	// compiler is not supported.
	Stale error

	// clang is set for CUDA that the build compiles with Clang. Flags are then the nearest that nvcc has.
	clang bool
	// named is set if the user gave the source and its flags, which may leave the architecture out.
	named bool
}

// Database is the GPU units of one build.
type Database struct {
	// Path is the file that describes the build, which Load reads. It is empty for sources named one by one.
	Path string
	// Origin names the build for the user, as in "the watched build `make -j8`".
	Origin string
	// Watched is set if Path is the record of a watched build, which lies in the cache.
	Watched bool
	Entries []Entry
	// Warnings name GPU code of the build that has no entry.
	Warnings []string

	links []link
	// deviceLinks has the files of each device link, worked out when Link first needs them.
	deviceLinks     []fileSet
	deviceLinksOnce sync.Once
	// renew says how to bring the database up to date.
	renew string
	// record is that of a watched build, and outdated says why its files no longer vouch for it, if they do not.
	record   record
	outdated string
}

// WatchedDir gives the folder that a watched build ran in.
func (db *Database) WatchedDir() string { return db.record.Dir }

// Load reads a compile_commands.json, a build.ninja or the record of a watched build, given the file or the folder
// that holds it. o's compiler takes the place of the build's own. A build with no GPU unit is an error. Units that
// cannot be built are not: see Entry.Stale.
func (o Options) Load(path string) (*Database, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = append(descriptionsIn(path), filepath.Join(path, fileName))[0]
	}
	var db *Database
	switch {
	case filepath.Base(path) == recordName:
		db, err = loadRecord(path)
	case filepath.Ext(path) == ".ninja":
		db, err = loadNinja(path)
	default:
		db, err = loadCompileCommands(path)
	}
	if err != nil {
		return nil, err
	}
	for i := range db.Entries {
		db.useCompiler(&db.Entries[i], o.Compiler)
	}
	return db, nil
}

// descriptionsIn lists the files in a folder that describe a build.
func descriptionsIn(folder string) []string {
	return slices.DeleteFunc([]string{filepath.Join(folder, fileName), filepath.Join(folder, ninjaName)}, gone)
}

func gone(path string) bool { return !fspath.Exists(path) }

// add takes in what one command compiles and links.
func (db *Database) add(c command) {
	if l, links := c.link(); links {
		db.links = append(db.links, l)
	}
	for _, source := range c.sources {
		u, isGPU := c.unit(source)
		if !isGPU {
			if model := c.otherModel(source); model != "" {
				db.warnf("%s is left out: it is built as %s, and only CUDA and HIP kernels have launch bounds that tune can read.", source, model)
			}
			continue
		}
		problem := c.unread
		for _, path := range []string{u.Dir, u.Source} {
			if gone(path) {
				problem = fmt.Errorf("%s is gone", path)
			}
		}
		if problem != nil {
			u.Stale = fault.Inputf("%s is stale (%w): %s", db.Origin, problem, db.renew)
		} else if c.tool == hipcc && slices.ContainsFunc(c.flags, nvccOnly.MatchString) {
			u.Stale = fault.Inputf("%s is compiled by hipcc for NVIDIA, and %s does not show what that gives to nvcc: watch the build with --build COMMAND", u.Source, db.Origin)
		}
		db.Entries = append(db.Entries, u)
	}
}

func (db *Database) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(db.Warnings, warning) {
		db.Warnings = append(db.Warnings, warning)
	}
}

// readText reads a file of bounded size and drops its byte-order mark.
func readText(path string) ([]byte, error) {
	text, err := fspath.Head(path, maxFileBytes+1)
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is UTF-16, not UTF-8", path)
	}
	return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")), nil
}

// Find gives the first unit that compiles source. Several targets may compile one source; Entries has them all.
func (db *Database) Find(source string) (Entry, error) {
	if _, err := os.Stat(source); err != nil {
		return Entry{}, fault.Input(err)
	}
	namesake := ""
	for _, u := range db.Entries {
		if fspath.Same(source, u.Source) {
			return u, u.Stale
		}
		if filepath.Base(u.Source) == filepath.Base(source) {
			namesake = ", only " + u.Source
		}
	}
	return Entry{}, fault.Inputf("%s does not compile %s%s: name a source that the build compiles, or %s", db.Origin, source, namesake, db.renew)
}

// Spec says how the build compiles u, with the units that are linked with it.
func (db *Database) Spec(u Entry) compile.Spec {
	spec := compile.Spec{Input: u.input(), Compiler: u.Compiler}
	for _, other := range db.Link(u) {
		spec.Link = append(spec.Link, other.input())
	}
	return spec
}

func (u Entry) input() compile.Input {
	if u.HIP || u.named {
		return compile.Input{Source: u.Source, Flags: u.Flags, Dir: u.Dir}
	}
	return compile.Input{Source: u.Source, Flags: compile.AsBuilt(u.Flags), Dir: u.Dir}
}

// Vendor gives the maker of the GPUs that the unit is compiled for.
func (u Entry) Vendor() gpu.Vendor {
	if u.HIP {
		return gpu.AMD
	}
	return gpu.NVIDIA
}

// IsFor reports whether the unit can be compiled for a vendor's GPUs. A source that was only named has no compiler to tell.
func (u Entry) IsFor(vendor gpu.Vendor) bool { return u.named || u.Vendor() == vendor }
