package check

import (
	"context"
	"slices"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// LockStudies reads the lock at path, if there is one, and puts in it the recorded code of what an export with
// that bound and compiler chooses. The lock keeps its other kernels. Nothing is written until save is called.
func LockStudies(ctx context.Context, pool *compile.Pool, path string, studies []results.Study, bound *gpu.Bound, compiler string) (save func() error, err error) {
	choices, _, err := winners.Choose(studies, bound) // the export gives the warnings
	if err != nil {
		return nil, err
	}
	if err := winners.Reopen(ctx, pool, choices, compiler); err != nil {
		return nil, err
	}
	l, err := readLock(path, true)
	if err != nil {
		return nil, err
	}
	for _, c := range choices {
		if c.Unit != nil && c.Candidate.Resources != nil {
			l.choose(c)
		}
	}
	return l.save, nil
}

func (l *lock) choose(c winners.Choice) {
	chosen := l.entryFor(c)
	fresh := &lockedUnit{lockedInput: l.portable(c.Unit.Input), Arch: c.Unit.Arch.Name(), arch: c.Unit.Arch}
	for _, in := range c.Unit.Link {
		fresh.Link = append(fresh.Link, l.portable(in))
	}
	home := fresh
	for _, u := range l.unitsOf(absolute(c.Unit.Source)) {
		if !sameGPU(u.arch, fresh.arch) {
			continue
		}
		u.Kernels = slices.DeleteFunc(u.Kernels, func(k *lockedKernel) bool { return k.Kernel == chosen.Kernel })
		if home == fresh && (u.CompileCommands != "" || slices.Equal(u.Flags, fresh.Flags)) {
			home = u
		}
	}
	if home == fresh {
		l.Units = append(l.Units, fresh)
	}
	home.Compiler, home.Kernels = c.Unit.CompilerVersion, append(home.Kernels, chosen)
}

// entryFor accepts the risks that the choice takes, since it was measured or picked by hand with them in view.
func (l *lock) entryFor(c winners.Choice) *lockedKernel {
	var launches []gpu.Launch
	for _, w := range c.Study.Workloads {
		launches = append(launches, w.Launch)
	}
	arch, bound, resources := c.Unit.Arch, c.Candidate.Bound, *c.Candidate.Resources
	launch := guard.Largest(launches)
	k := &Kernel{
		Name:  symbol.Unversioned(c.Kernel.Name),
		State: newState(bound, resources, arch.Occupancy(resources, launch), "", c.Candidate.CodeHash),
	}
	entry := (*lockedKernel)(nil).renewed(k, launch)
	if c.Study.Job != "" {
		entry.Job = l.relative(absolute(c.Study.Job))
	}
	accept := func(kind Kind, applies bool) {
		if applies {
			entry.Accepted = append(entry.Accepted, kind)
		}
	}
	// The tuner judges against the source as it was, and a check against a looser bound, so any spill may show.
	accept(Kind(results.Unreachable), c.Candidate.Status == results.OK && arch.Unreachable(bound, resources, launch) != "")
	accept(Kind(results.Spills), resources.Spill() > 0)
	accept(Kind(results.OverConstrained), resources.Spill() > 0)
	accept(Kind(results.OccupancyLoss), c.Candidate.Has(results.OccupancyLoss))
	return entry
}
