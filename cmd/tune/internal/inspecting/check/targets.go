package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
)

// target is one translation unit for one architecture, and then what the check made of it.
type target struct {
	// spec has absolute paths.
	spec compile.Spec
	// database is the description of the build that the flags came from, if any, and watched the folder of a build
	// that was watched. Extra are the flags that were added to the build's, and link the sources.
	database, watched string
	extra, link       []string
	lock              *lock.Lock
	locked            *lock.Unit // or nil

	compiler string
	kernels  []*Kernel
	entries  []entry
	warnings []string
	err      error
}

// followsBuild reports whether the lock names the target's build in place of its flags.
func (t *target) followsBuild() bool { return t.database != "" }

// entry is a kernel's line in the lock, as it is (or nil) and as an update would write it.
type entry struct{ old, renewed *lock.Kernel }

func (t *target) warnf(format string, args ...any) {
	t.warnings = append(t.warnings, display(t.spec.Source)+": "+fmt.Sprintf(format, args...))
}

// planner turns a request into targets.
type planner struct {
	Request
	pool      *compile.Pool
	lock      *lock.Lock
	report    *Report
	databases map[string]*units.Database
	planned   []*target
	// unusable has an error for each source or architecture that cannot be checked.
	unusable []error
	// archless has the sources for which nothing gives an architecture, and noArch the reason.
	archless []string
	noArch   error
}

func (r Request) plan(ctx context.Context, pool *compile.Pool, l *lock.Lock, report *Report) (*planner, error) {
	p := &planner{Request: r, pool: pool, lock: l, report: report, databases: map[string]*units.Database{}}
	var err error
	switch {
	case r.CompileCommands != "":
		err = p.fromDatabase(ctx)
	case len(r.Sources) > 0:
		err = p.fromSources(ctx)
	case len(l.Units) == 0:
		err = p.fromWorkingFolder(ctx)
	case len(r.Flags)+len(r.Link) > 0:
		err = fault.Inputf("compiler flags and --link need a source: name it, or leave them out to use those in %s", r.Lock)
	default:
		err = p.fromLock(ctx, func(*lock.Unit) bool { return true })
	}
	if p.noArch != nil {
		p.unusable = append(p.unusable, fmt.Errorf("the flags of %s name no architecture, and %w", someOf(p.archless), p.noArch))
	}
	if err == nil && len(p.planned)+len(p.unusable) == 0 && !r.Update {
		err = fault.Inputf("no source is built for the architectures named: change --arch")
	}
	return p, err
}

func (p *planner) fromWorkingFolder(ctx context.Context) error {
	db, err := p.Discover(nil)
	if errors.Is(err, units.ErrNoBuild) {
		return fault.Inputf("there is nothing to check: name a source, or give --build, --compile-commands or --lock")
	} else if err != nil {
		return err
	}
	p.CompileCommands, p.report.Build = db.Path, db.Origin
	return p.fromDatabase(ctx)
}

// add gives the target its entry in the lock: the first free one for its source and architecture, and by
// preference one with the same flags.
func (p *planner) add(t target, arch gpu.Arch) {
	t.lock, t.spec.Arch, t.spec.Compiler = p.lock, arch, cmp.Or(p.Compiler, t.spec.Compiler)
	for _, u := range p.lock.UnitsOf(t.spec.Source) {
		taken := slices.ContainsFunc(p.planned, func(other *target) bool { return other.locked == u })
		if sameGPU(u.Target(), arch) && !taken && (t.locked == nil || !t.followsBuild() && slices.Equal(p.lock.Input(u.Input).Flags, t.spec.Flags)) {
			t.locked = u
		}
	}
	p.planned = append(p.planned, &t)
}

func sameGPU(a, b gpu.Arch) bool { return gpu.Chip(a.Name()) == gpu.Chip(b.Name()) }

// archs gives the architectures named, or else the source's in the lock, or else those that the flags build for.
// Unless some were named, a target of the flags that is left out is reported.
func (p *planner) archs(ctx context.Context, source string, flags []string, compiler string) ([]gpu.Arch, error) {
	if len(p.Archs) > 0 {
		return p.Archs, nil
	}
	compiler = cmp.Or(p.Compiler, compiler)
	built, unknown, err := p.pool.Targets(ctx, compile.AllFlags(compile.Input{Source: source, Flags: flags}, compiler), compiler)
	if err != nil {
		return nil, err
	}
	for _, name := range unknown {
		p.unusable = append(p.unusable, fault.Inputf("the flags build for %s, whose limits this tune does not know, so it is not checked: "+
			"name the other architectures with --arch, or use a newer tune", name))
	}
	var locked []gpu.Arch
	for _, u := range p.lock.UnitsOf(source) {
		locked = appendNew(locked, u.Target())
	}
	switch {
	case len(locked)+len(built)+len(unknown) == 0:
		archs, err := p.DefaultArch()
		if fault.IsInput(err) {
			p.archless, p.noArch = appendNew(p.archless, source), err
			return nil, nil
		}
		return archs, err
	case len(locked) == 0:
		return built, nil
	}
	for _, arch := range built {
		if !slices.ContainsFunc(locked, func(other gpu.Arch) bool { return sameGPU(arch, other) }) {
			p.report.warn(fmt.Sprintf("The flags also build for %s, which is not checked where the lock lacks it: add it with --arch %[1]s --update.", arch.Name()))
		}
	}
	return locked, nil
}

func (p *planner) fromSources(ctx context.Context) error {
	dir := lock.Absolute(".")
	var seen []string
	for _, source := range p.Sources {
		if source = lock.Absolute(source); slices.Contains(seen, source) {
			continue
		}
		seen = append(seen, source)
		if units := p.lock.UnitsOf(source); len(units) > 0 && len(p.Flags)+len(p.Link) == 0 {
			if err := p.fromLock(ctx, func(u *lock.Unit) bool { return slices.Contains(units, u) }); err != nil {
				return err
			}
			continue
		}
		archs, err := p.archs(ctx, source, p.Flags, "")
		if err != nil {
			return err
		}
		spec, err := units.Linking(compile.Spec{Input: compile.Input{Source: source, Flags: p.Flags, Dir: dir}}, p.Link)
		if err != nil {
			return err
		}
		for i, in := range spec.Link {
			spec.Link[i].Source = lock.Absolute(in.Source)
		}
		for _, arch := range archsFor(source, archs) {
			p.add(target{spec: spec}, arch)
		}
	}
	return nil
}

// archsFor keeps a .hip file to AMD and a .cu or .ptx file to NVIDIA, when both vendors are named.
func archsFor(source string, archs []gpu.Arch) []gpu.Arch {
	vendor := map[string]gpu.Vendor{".hip": gpu.AMD, ".cu": gpu.NVIDIA, ".ptx": gpu.NVIDIA}[strings.ToLower(filepath.Ext(source))]
	if own := ofVendor(archs, vendor); len(own) > 0 {
		return own
	}
	return archs
}

func ofVendor(archs []gpu.Arch, vendor gpu.Vendor) []gpu.Arch {
	return slices.DeleteFunc(slices.Clone(archs), func(arch gpu.Arch) bool { return arch.Vendor() != vendor })
}

func (p *planner) database(ctx context.Context, path string) (db *units.Database, err error) {
	if db = p.databases[path]; db != nil {
		return db, nil
	}
	if db, err = p.Load(path); err == nil {
		db, err = p.Renew(ctx, db, cmp.Or(p.Log, io.Discard))
	}
	if err != nil {
		return nil, err
	}
	p.databases[path], p.report.Warnings = inLockOrder(db), append(p.report.Warnings, db.Warnings...)
	return db, nil
}

// inLockOrder sorts a watched build's units, whose order is otherwise that of the builds that happened to compile them.
func inLockOrder(db *units.Database) *units.Database {
	if db.Watched {
		slices.SortStableFunc(db.Entries, func(a, b units.Entry) int {
			return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Binary, b.Binary))
		})
	}
	return db
}

func (p *planner) fromDatabase(ctx context.Context) error {
	db, err := p.database(ctx, p.CompileCommands)
	if err != nil {
		return err
	}
	var wanted []string
	for _, source := range p.Sources {
		u, err := db.Find(source)
		if err != nil {
			return err
		}
		wanted = append(wanted, u.Source)
	}
	var otherVendors []string
	for _, u := range db.Entries {
		if wanted != nil && !slices.Contains(wanted, u.Source) {
			continue
		}
		if u.Stale != nil {
			p.unusable = append(p.unusable, u.Stale)
			continue
		}
		archs, err := p.archs(ctx, lock.Absolute(u.Source), slices.Concat(u.Flags, p.Flags), u.Compiler)
		if err != nil {
			return err
		}
		if len(archs) > 0 && len(ofVendor(archs, u.Vendor())) == 0 {
			otherVendors = appendNew(otherVendors, u.Source)
		}
		if err := p.addUnit(db, u, p.Flags, p.Link, archs); err != nil {
			return err
		}
	}
	if otherVendors != nil {
		p.report.warn(fmt.Sprintf("What the build compiles for the other vendor's GPUs is not checked (%s): add one of those to --arch.", someOf(otherVendors)))
	}
	return nil
}

func (p *planner) addUnit(db *units.Database, u units.Entry, extra, link []string, archs []gpu.Arch) (err error) {
	t := target{spec: db.Spec(u), database: lock.Absolute(db.Path), extra: extra}
	if db.Watched {
		t.watched = lock.Absolute(db.WatchedDir())
	}
	if u.Relocatable {
		if t.spec, err = units.Linking(t.spec, link); err != nil {
			return err
		}
		t.link = link
	}
	complete := func(in *compile.Input) {
		in.Source, in.Flags = lock.Absolute(in.Source), slices.Concat(in.Flags, extra)
	}
	complete(&t.spec.Input)
	for i := range t.spec.Link {
		complete(&t.spec.Link[i])
	}
	for _, arch := range ofVendor(archs, u.Vendor()) {
		p.add(t, arch)
	}
	return nil
}

// display gives a path from the working directory, if it lies below that.
func display(path string) string {
	if relative, ok := fspath.Within(lock.Absolute("."), path); ok {
		return relative
	}
	return path
}
