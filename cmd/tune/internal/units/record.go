package units

import (
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/outfile"
)

const (
	recordName    = "watched-build.json"
	recordVersion = 1
	watchAgain    = "run --build with a command that compiles everything, such as 'make -B'"
)

// record is what is remembered of the builds that were watched in one working folder.
type record struct {
	Version int `json:"version"`
	// Command is the latest build's.
	Command string `json:"command"`
	Dir     string `json:"directory"`
	// Calls are those of the latest build first.
	Calls []call `json:"calls"`
	conditions
}

// build is one run of a watched command.
type build struct {
	dir, line string
	sighting
	// outdated are the remembered steps that it had to make again.
	outdated []step
	failed   bool
}

// WatchedIn gives the path, for Load, of the record of the builds that were watched in a folder. It is empty if there were none.
func WatchedIn(dir string) string {
	if path, err := recordPath(dir); err == nil && fspath.Exists(path) {
		return path
	}
	return ""
}

func recordPath(dir string) (string, error) {
	root, err := cachedir.Root()
	return filepath.Join(root, cachedir.Watched, fmt.Sprintf("%.12x", sha256.Sum256([]byte(fspath.Real(dir)))), recordName), err
}

func readRecord(path string) (r record, err error) {
	text, err := readText(path)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err == nil && r.Version != recordVersion {
		err = fmt.Errorf("it has version %d, and this tune reads version %d", r.Version, recordVersion)
	}
	if err != nil {
		return record{}, fault.Inputf("read the watched build in %s (%w): %s", path, err, watchAgain)
	}
	r.Calls = slices.DeleteFunc(r.Calls, func(c call) bool { return len(c.Words) == 0 || !filepath.IsAbs(c.Dir) })
	return r, nil
}

func loadRecord(path string) (*Database, error) {
	r, err := readRecord(path)
	if err != nil {
		return nil, err
	}
	// The name may reach a report, and what a command assigns may be a secret.
	db := &Database{Path: path, Origin: fmt.Sprintf("the watched build `%s`", assignment.ReplaceAllString(r.Command, "$1$2=...")),
		Watched: true, record: r, renew: watchAgain}
	_, db.outdated = r.outdated(stepsOf(r.Calls), false)
	for _, c := range r.Calls {
		db.add(c.parse(readText).outsideItsFolder())
	}
	seen := map[[3]string]bool{} // a later call may have compiled some of an earlier one's sources
	db.Entries = slices.DeleteFunc(db.Entries, func(u Entry) bool {
		if gone(u.Source) {
			db.warnf("%s is left out: it was compiled by the build and has been removed. If the build generates it, make the build keep it "+
				"(with make, add a line `.SECONDARY:`).", u.Source)
			return true
		}
		id := [3]string{u.Source, u.Object, u.Binary}
		again := seen[id]
		seen[id] = true
		return again
	})
	if len(db.Entries) == 0 {
		return nil, fault.Inputf("%s has no CUDA or HIP source that still exists: %s\n%s", db.Origin, watchAgain, strings.Join(db.Warnings, "\n"))
	}
	db.warnOfUnseenObjects()
	return db, nil
}

// outsideItsFolder moves a compilation beside its source if its working folder is gone, as pip's is after each build.
func (c command) outsideItsFolder() command {
	if len(c.sources) > 0 && gone(c.dir) {
		c.flags, c.dir = project.MapPaths(c.flags, c.dir, filepath.Clean), filepath.Dir(c.sources[0])
	}
	return c
}

// warnOfUnseenObjects names GPU code that the build linked without compiling it, since it was up to date.
func (db *Database) warnOfUnseenObjects() {
	known := fileSet{}
	for _, u := range db.Entries {
		known[u.Object] = true
	}
	for _, l := range db.links {
		known[l.output] = true
	}
	var unseen []string
	for _, l := range db.links {
		for _, input := range l.inputs {
			if !known[input] && filepath.Ext(input) == ".o" && holdsGPUCode(input) {
				unseen = append(unseen, input)
			}
			known[input] = true
		}
	}
	const named = 5
	if len(unseen) > named {
		unseen = append(unseen[:named], fmt.Sprintf("%d more", len(unseen)-named))
	}
	if len(unseen) > 0 {
		db.warnf("The build linked GPU code that it was not seen to compile, so those kernels are left out: %s. To include them, %s.", strings.Join(unseen, ", "), watchAgain)
	}
}

func holdsGPUCode(object string) bool {
	f, err := elf.Open(object)
	if err != nil {
		return false
	}
	defer f.Close()
	return slices.ContainsFunc([]string{".nv_fatbin", "__nv_relfatbin", ".hip_fatbin"}, func(name string) bool { return f.Section(name) != nil })
}

// probe matches the files with which CMake, Autoconf, Meson and makefiles try a compiler out.
var probe = regexp.MustCompile(`/CMakeFiles/(CMakeTmp|CMakeScratch|[\d.]+[^/]*/CompilerId\w+|CheckCUDA|CheckHIP)/|/meson-private/|/conftest(\.\w+)?$|^/dev/`)

// step is a call that compiles GPU code or links.
type step struct {
	call
	command
	compilesGPU bool
}

func stepsOf(calls []call) []step {
	var steps []step
	for _, call := range calls {
		s := step{call: call, command: call.parse(readText)}
		s.compilesGPU = slices.ContainsFunc(s.sources, func(source string) bool {
			_, isGPU := s.unit(source)
			return isGPU
		})
		_, links := s.link()
		other := len(s.sources) > 0 && s.otherModel(s.sources[0]) != ""
		if (s.compilesGPU || links || other) && !probe.MatchString(s.output) && !slices.ContainsFunc(s.sources, probe.MatchString) {
			steps = append(steps, s)
		}
	}
	return steps
}

func (s step) sharesSource(other step) bool {
	return slices.ContainsFunc(s.sources, func(source string) bool { return slices.Contains(other.sources, source) })
}

// replaces reports whether s makes again what an earlier step made. An archive is added to, and nvcc's link
// stands beside that of the linker which it calls.
func (s step) replaces(earlier step) bool {
	switch {
	case s.output != earlier.output || (s.tool == linker) != (earlier.tool == linker):
		return false
	case s.tool == archiver:
		return slices.Equal(s.inputs, earlier.inputs)
	case s.output == "":
		return s.dir == earlier.dir && slices.Equal(s.sources, earlier.sources)
	}
	return s.stage == linked || s.sharesSource(earlier)
}

// remember adds a build's calls to the record at path, and reports whether that now compiles any GPU code. It forgets the
// outdated steps that a successful build did not make again, and gives their sources.
func remember(ctx context.Context, path string, b build) (compiles bool, forgotten []string, err error) {
	var steps []step
	byOutput := map[string][]step{}
	replaced := func(earlier step) bool {
		return slices.ContainsFunc(byOutput[earlier.output], func(s step) bool { return s.replaces(earlier) })
	}
	for _, s := range slices.Backward(stepsOf(b.calls)) {
		if !replaced(s) {
			steps, byOutput[s.output] = append(steps, s), append(byOutput[s.output], s)
		}
	}
	// A parallel build has no order of its own.
	slices.SortStableFunc(steps, func(a, b step) int {
		return cmp.Or(slices.Compare(a.sources, b.sources), cmp.Compare(a.output, b.output))
	})

	// The calls and the command may hold secrets.
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Chmod(filepath.Dir(path), 0o700)); err != nil {
		return false, nil, err
	}
	unlock, err := outfile.Lock(ctx, path)
	if err != nil {
		return false, nil, err
	}
	defer unlock()
	old, _ := readRecord(path) // one that is missing or unreadable is begun again
	latest, unsettled := slices.Clone(steps), false
	for _, s := range stepsOf(old.Calls) {
		again := slices.ContainsFunc(latest, s.sharesSource)
		// An output that is gone may have been renamed or put in an archive, so its step stays until its source is compiled again.
		obsolete := gone(s.output) && (len(s.sources) == 0 || again) && s.output != ""
		switch outdated := slices.ContainsFunc(b.outdated, s.replaces); {
		case replaced(s) || obsolete || slices.ContainsFunc(s.sources, gone):
		case !outdated || b.failed:
			steps, unsettled = append(steps, s), unsettled || outdated
		case !again:
			forgotten = append(forgotten, s.sources...)
		}
	}
	r := record{Version: recordVersion, Command: b.line, Dir: b.dir, conditions: old.conditions}
	if !unsettled {
		r.conditions = conditionsOf(b.dir, b.line, slices.AppendSeq(b.makefiles, maps.Keys(old.Recipes)), steps)
	}
	for _, s := range steps {
		r.Calls, compiles = append(r.Calls, s.call), compiles || s.compilesGPU
	}
	if len(steps) == 0 && gone(path) {
		return false, nil, nil
	}
	text, err := json.MarshalIndent(r, "", " ")
	if err == nil {
		err = outfile.Replace(path, text)
	}
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	return compiles, forgotten, err
}
