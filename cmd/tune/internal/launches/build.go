// Package launches knows a project's GPU units beyond the one that was tuned: which of them may include a file, and with
// what blocks they launch a kernel. A scan of their text chooses the units, and their host compiler has the answer.
package launches

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/includes"
	"lbtune/results"
)

// Build is the known units of a project. It is safe for concurrent use.
type Build struct {
	Pool *compile.Pool

	mu       sync.Mutex
	units    []*Unit
	readings map[string]func() (*compile.Reading, error)
	scanner  includes.Scanner
	files    sync.Map // path -> func() *written
	searches sync.Map // the arguments of addStrays -> func()
}

// Unit is one way in which a source is compiled. Its Spec has an Arch only if it was tuned or checked for one.
type Unit struct {
	compile.Spec
	Vendor gpu.Vendor
	// Listed is set if the build's own description has it.
	Listed bool

	archs []gpu.Arch
	reach func() includes.Reach

	hostOnce sync.Once
	host     *compile.Host
	hostErr  error
}

// Add makes a unit known. One that is known already gains the architecture.
func (b *Build) Add(spec compile.Spec, vendor gpu.Vendor) *Unit {
	b.mu.Lock()
	defer b.mu.Unlock()
	spec.Dir, _ = filepath.Abs(spec.Dir) // it fails only without a working folder
	if !filepath.IsAbs(spec.Source) {
		spec.Source = filepath.Join(spec.Dir, spec.Source)
	}
	i := slices.IndexFunc(b.units, func(u *Unit) bool {
		return u.Source == spec.Source && u.Dir == spec.Dir && u.Vendor == vendor && slices.Equal(u.Flags, spec.Flags)
	})
	if i < 0 {
		u := &Unit{Spec: spec, Vendor: vendor}
		u.reach = sync.OnceValue(func() includes.Reach {
			folders, forced := project.SearchPath(compile.AllFlags(u.Input, u.Compiler), u.Dir)
			return b.scanner.Reach(append(forced, u.Source), folders)
		})
		i, b.units = len(b.units), append(b.units, u)
	}
	u := b.units[i]
	if spec.Arch != nil && !slices.Contains(u.archs, spec.Arch) {
		u.archs = append(u.archs, spec.Arch)
	}
	return u
}

// AddDatabase makes the units of a build known. The database may be nil.
func (b *Build) AddDatabase(db *units.Database) {
	for i := 0; db != nil && i < len(db.Entries); i++ {
		if u := db.Entries[i]; u.Stale == nil {
			b.Add(db.Spec(u), u.Vendor()).Listed = true
		}
	}
}

// AddBeside makes units known that are built as another is, each with its own source and flags.
func (b *Build) AddBeside(spec compile.Spec, others []results.LinkedUnit) {
	for _, o := range others {
		other := compile.Spec{Input: compile.Input{Source: o.Source, Dir: o.Dir, Flags: project.WithHostCompilerHere(o.Flags)}, Compiler: spec.Compiler}
		if i := slices.IndexFunc(spec.Link, func(in compile.Input) bool { return in.Source == o.Source }); i >= 0 {
			other.Link = slices.Concat(spec.Link[:i], []compile.Input{spec.Input}, spec.Link[i+1:])
		}
		b.Add(other, spec.Arch.Vendor())
	}
}

// Units gives the known units that a test picks. It leaves out those whose source is gone.
func (b *Build) Units(pick func(*Unit) bool) []*Unit {
	b.mu.Lock()
	all := slices.Clone(b.units)
	b.mu.Unlock()
	return slices.DeleteFunc(all, func(u *Unit) bool { return b.scanner.Real(u.Source) == "" || !pick(u) })
}

// MayInclude reports whether the unit may include one of the files, in any configuration.
func (b *Build) MayInclude(u *Unit, files ...string) bool {
	r := u.reach()
	return r.Open || slices.ContainsFunc(files, func(path string) bool { return r.Files[b.scanner.Real(path)] })
}

func (b *Build) mayName(u *Unit, identifier string) bool {
	for path := range u.reach().Files {
		if b.scanner.Has(path, identifier) {
			return true
		}
	}
	return u.reach().Open
}

// Targets gives the unit for each architecture that it was added for or that its flags name, and for those of also that
// are its vendor's.
func (b *Build) Targets(ctx context.Context, u *Unit, also ...gpu.Arch) (specs []compile.Spec) {
	named, _, _ := b.Pool.Targets(ctx, compile.AllFlags(u.Input, u.Compiler), u.Compiler) // reading the unit meets the same failure
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, arch := range slices.Concat(u.archs, also, named) {
		if arch.Vendor() == u.Vendor && !slices.ContainsFunc(specs, func(s compile.Spec) bool { return s.Arch == arch }) {
			specs = append(specs, compile.Spec{Input: u.Input, Link: u.Link, Arch: arch, Compiler: u.Compiler})
		}
	}
	return specs
}

// Read reads each unit once for each architecture.
func (b *Build) Read(ctx context.Context, spec compile.Spec) (*compile.Reading, error) {
	b.mu.Lock()
	key := fmt.Sprintf("%q %q %s", spec.Input, spec.Link, spec.Arch.Name())
	read := b.readings[key]
	if read == nil {
		if b.readings == nil {
			b.readings = map[string]func() (*compile.Reading, error){}
		}
		read = sync.OnceValues(func() (*compile.Reading, error) { return b.Pool.Read(ctx, spec) })
		b.readings[key] = read
	}
	b.mu.Unlock()
	return read()
}

var sourceName = regexp.MustCompile(`(?i)\.(cu|hip|cc|cpp|cxx)$`)

// mostStrayEntries is how much of a folder is searched for sources that no known build has.
const mostStrayEntries = 20000

// addStrays makes known, with the flags of a unit, the sources near it that include one of the headers that declare a
// kernel, or that declare the kernel of that name themselves, unless it is empty. They are built by hand, under another
// option, or by the host compiler alone.
func (b *Build) addStrays(beside *Unit, root, external string, headers []string) {
	key := fmt.Sprintf("%p %q %q %q", beside, root, external, headers)
	search, _ := b.searches.LoadOrStore(key, sync.OnceFunc(func() { b.searchForStrays(beside, root, external, headers) }))
	search.(func())()
}

func (b *Build) searchForStrays(beside *Unit, root, external string, headers []string) {
	declaration := regexp.MustCompile(`__global__[^;{}]*\b` + regexp.QuoteMeta(external) + `\s*\([^;{}]*;`)
	top := filepath.Dir(beside.Source)
	for _, header := range headers {
		for !fspath.Holds(top, header) && fspath.Holds(root, header) && fspath.Holds(root, filepath.Dir(top)) {
			top = filepath.Dir(top)
		}
	}
	folders, _ := project.SearchPath(beside.Flags, beside.Dir)
	entries := 0
	_ = filepath.WalkDir(top, func(path string, d fs.DirEntry, _ error) error { // what cannot be listed cannot be built
		switch entries++; {
		case entries > mostStrayEntries:
			return fs.SkipAll
		case d == nil:
		case d.IsDir():
			if _, err := os.Stat(filepath.Join(path, "CMakeCache.txt")); path != top && (err == nil || strings.HasPrefix(d.Name(), ".")) {
				return fs.SkipDir
			}
		case sourceName.MatchString(path):
			includes := func(header string) bool {
				return b.scanner.Reach([]string{path}, folders).Files[b.scanner.Real(header)]
			}
			included, named := slices.ContainsFunc(headers, includes), external != "" && b.scanner.Has(path, external)
			known := func(u *Unit) bool { return u.reach().Files[b.scanner.Real(path)] }
			if (included || named) && len(b.Units(known)) == 0 && (included || declaration.MatchString(b.written(path).Code)) {
				b.Add(compile.Spec{Input: compile.Input{Source: path, Dir: beside.Dir, Flags: beside.Flags}, Compiler: beside.Compiler}, beside.Vendor)
			}
		}
		return nil
	})
}
