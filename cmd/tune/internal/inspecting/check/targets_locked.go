package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

// fromLock builds the chosen units as the lock records them. An architecture that is named and that the
// lock lacks for a source is built like the source's first of that vendor.
func (p *planner) fromLock(ctx context.Context, chosen func(*lock.Unit) bool) error {
	for _, u := range slices.Clone(p.lock.Units) {
		if !chosen(u) {
			continue
		}
		if unset := u.Unset(); len(unset) > 0 {
			p.unusable = append(p.unusable, fault.Inputf("%s builds %s with values from the environment, which a lock does not keep: set %s",
				p.Lock, u.Source, strings.Join(unset, " and ")))
			continue
		}
		source := p.lock.Resolve(u.Source)
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) && len(p.Sources) == 0 {
			if !p.Update {
				return fault.Inputf("%s names %s, which is not there: if the build generates it, build first; if it was deleted, add --update to drop it", p.Lock, u.Source)
			}
			p.lock.Remove(u)
			p.report.Warnings = append(p.report.Warnings, fmt.Sprintf("%s is gone, and is dropped from the lock for %s.", u.Source, u.Arch))
			continue
		}
		if err := p.addLocked(ctx, u, p.archsOfLocked(u)); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) archsOfLocked(u *lock.Unit) []gpu.Arch {
	if len(p.Archs) == 0 {
		return []gpu.Arch{u.Target()}
	}
	siblings := p.lock.UnitsOf(p.lock.Resolve(u.Source))
	var archs []gpu.Arch
	for _, arch := range p.Archs {
		locked := slices.ContainsFunc(siblings, func(s *lock.Unit) bool { return sameGPU(s.Target(), arch) })
		model := slices.IndexFunc(siblings, func(s *lock.Unit) bool { return s.Target().Vendor() == arch.Vendor() })
		switch {
		case sameGPU(u.Target(), arch):
			archs = append(archs, u.Target())
		case !locked && model >= 0 && siblings[model] == u, model < 0 && len(p.Sources) > 0 && siblings[0] == u && slices.Contains(archsFor(u.Source, p.Archs), arch):
			archs = append(archs, arch)
		}
	}
	return archs
}

func (p *planner) addLocked(ctx context.Context, u *lock.Unit, archs []gpu.Arch) error {
	in := p.lock.Input(u.Input)
	if !u.FollowsBuild() {
		t := target{spec: compile.Spec{Input: in}}
		for _, other := range u.Link {
			t.spec.Link = append(t.spec.Link, p.lock.Input(other))
		}
		for _, arch := range archs {
			p.add(t, arch)
		}
		return nil
	}
	if len(archs) == 0 {
		return nil
	}
	path, err := p.descriptionOf(u)
	if err != nil {
		return err
	}
	db, err := p.database(ctx, path)
	if err != nil {
		return fmt.Errorf("%s takes the flags of %s from its build: %w", p.Lock, u.Source, err)
	}
	// Several of the build's targets may compile one source, and the lock has them in the same order.
	earlier := slices.DeleteFunc(p.lock.UnitsOf(in.Source), func(s *lock.Unit) bool { return s.Arch != u.Arch })
	entries, i := entriesOf(db, in.Source, u.Target()), slices.Index(earlier, u)
	if i >= len(entries) {
		return fault.Inputf("%s names %s, which %s no longer builds so: delete the entry", p.Lock, u.Source, db.Origin)
	}
	if entries[i].Stale == nil {
		return p.addUnit(db, entries[i], in.Flags, p.linkedSources(u), archs)
	}
	p.unusable = append(p.unusable, entries[i].Stale)
	return nil
}

// descriptionOf gives the file that describes the build which a unit follows.
func (p *planner) descriptionOf(u *lock.Unit) (string, error) {
	if u.Watched != "" {
		dir := p.lock.Resolve(u.Watched)
		if path := units.WatchedIn(dir); path != "" {
			return path, nil
		}
		return "", fault.Inputf("%s takes the flags of %s from its build, which has not been watched in %s, and a lock holds no command: "+
			"give it there, as in `tune check --build 'make -B' --lock %[1]s`", p.Lock, u.Source, dir)
	}
	path := p.lock.Resolve(u.CompileCommands)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", fault.Inputf("%s takes the flags of %s from %s, which is not there: configure the build first, as in `cmake -B %s -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, "+
			"or name another with --compile-commands", p.Lock, u.Source, display(path), proc.Quote(display(filepath.Dir(path))))
	}
	return path, nil
}

// entriesOf gives the build's compilations of a source for the vendor of an architecture.
func entriesOf(db *units.Database, source string, arch gpu.Arch) []units.Entry {
	return slices.DeleteFunc(slices.Clone(db.Entries), func(u units.Entry) bool {
		return lock.Absolute(u.Source) != source || u.Vendor() != arch.Vendor()
	})
}

func (p *planner) linkedSources(u *lock.Unit) (sources []string) {
	for _, in := range u.Link {
		sources = append(sources, p.lock.Resolve(in.Source))
	}
	return sources
}
