package check

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/launches"
	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/policy"
	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// check compiles one unit for one architecture, and judges its kernels.
func (t *target) check(ctx context.Context, pool *compile.Pool, r Request) error {
	unit, refused, err := t.open(ctx, pool, r.Update)
	if err != nil {
		return t.explain(err)
	}
	t.compiler = unit.CompilerVersion
	for _, warning := range unit.Warnings {
		t.warnf("%s", warning)
	}
	if len(unit.Baseline.Kernels) == 0 && t.database == "" {
		t.warnf("It has no kernel for %s; a template must be launched or instantiated in the file.", unit.Arch.Name())
	}
	references := unit.References(ctx)
	locked, removed := pair(t.locked, unit)
	shared := spillsMayBeShared(unit.Baseline)
	var subjects []*subject
	for _, k := range unit.Baseline.Match(r.Kernel) {
		s := &subject{target: t, arch: unit.Arch, references: references, kernel: k, locked: locked[k], sharesSpills: shared && k.Resources.Spill() > 0}
		if refusal, loosened := refused[k]; loosened {
			if s.kernel, s.refused, s.misspelling = refusal.Written, refusal.Summary, refusal.Misspelling; s.refused == "" {
				t.warnf("Instantiations that share a declaration with a kernel that does not build are not checked until it does.")
				continue
			}
		}
		s.study, s.siblingWon = studyOf(r.Studies, s.spec.Source, s.arch, s.kernel), s.siblingsWin(r.Studies)
		s.given, subjects = s.chooseLaunches(r.Launch), append(subjects, s)
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	if i := slices.IndexFunc(subjects, (*subject).needsOneArgument); i >= 0 {
		beside.Go(func() { _, _ = references.OneArgument(subjects[i].kernel) }) // while the host code compiles
	}
	for _, s := range subjects {
		if err := s.check(ctx, r, unit); err != nil {
			return fmt.Errorf("check %s in %s: %w", s.kernel.Name, t.spec.Source, err)
		}
	}
	if err := findCures(ctx, references, subjects); err != nil {
		return fmt.Errorf("build the cures for %s: %w", t.spec.Source, err)
	}
	for _, s := range subjects {
		s.spareSibling()
		t.kernels = append(t.kernels, s.checked)
	}
	slices.SortStableFunc(t.kernels, func(a, b *Kernel) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	for _, old := range removed {
		if r.Kernel == "" {
			t.kernels = append(t.kernels, &Kernel{Name: old.Kernel, Arch: unit.Arch.Name(), Source: t.spec.Source, File: t.spec.Source, Line: 1,
				Drift: &Drift{Verdict: Removed, Before: stateOf(old, t.locked)}})
		}
	}
	return nil
}

// spillsMayBeShared reports whether several kernels may have their spills from one callee.
func spillsMayBeShared(m *compile.Module) bool {
	spilling := slices.DeleteFunc(slices.Clone(m.Kernels), func(k *compile.Kernel) bool { return k.Resources.Spill() == 0 })
	return len(spilling) > 1 && compile.SharesCallees(m)
}

// open gets past bounds that stop the build, unless the lock is to be written: that must hold code which builds.
func (t *target) open(ctx context.Context, pool *compile.Pool, updating bool) (*compile.Unit, map[*compile.Kernel]compile.Refusal, error) {
	if updating {
		unit, err := pool.Open(ctx, t.spec)
		return unit, nil, err
	}
	return pool.OpenLoosened(ctx, t.spec)
}

// explain adds to a locked unit's failure the paths that only a build would make, as in a fresh clone.
func (t *target) explain(err error) error {
	if t.locked == nil || t.followsBuild() {
		return err
	}
	if missing := t.lock.Missing(t.locked.Input); len(missing) > 0 {
		return fmt.Errorf("%w\nThe lock builds it with %s, which this checkout lacks: configure and build the project first", err, strings.Join(missing, ", "))
	}
	return err
}

// subject is a kernel under check.
type subject struct {
	*target
	arch       gpu.Arch
	references *compile.References
	kernel     *compile.Kernel
	locked     *lock.Kernel   // or nil
	study      *results.Study // or nil
	// siblingWon says that another instantiation gained by the same bound, if one did.
	siblingWon string
	// refused is the compiler's line on a kernel that does not build as written. The kernel's code is then a looser build's.
	refused     string
	misspelling *compile.Misspelling // or nil
	// sharesSpills is set if its spills may be those of a function that other kernels call too.
	sharesSpills bool

	// launches are all that the kernel is held to, and launch is the largest.
	launches []gpu.Launch
	launch   gpu.Launch
	// given is the launch that the user, the lock or the study gave.
	given gpu.Launch
	// launchedInStudy is set if they are the study's.
	launchedInStudy bool
	// launchedAt says where the largest is from, if that is a study or the source.
	launchedAt string
	// unseenMayFail is set if some block would not fit it, and the source does not tell every block that it is launched with.
	unseenMayFail bool

	// largest is the launch that a cure must allow, and largestKnown is set unless there may be a larger one.
	largest      gpu.Launch
	largestKnown bool

	judged  guard.Case
	checked *Kernel
}

func (s *subject) check(ctx context.Context, r Request, unit *compile.Unit) error {
	if r.Launch.Block == (gpu.Dim{}) && s.refused == "" {
		if err := s.findFailingLaunch(ctx, r, unit); err != nil {
			return err
		}
	}
	k := &Kernel{Name: symbol.Unversioned(s.kernel.Name), enumerated: symbol.Unversioned(s.kernel.Enumerated), Arch: s.arch.Name(), Source: s.spec.Source}
	k.State = newState(s.kernel.Bound, s.kernel.Resources, s.arch.Occupancy(s.kernel.Resources, s.launch), s.compiler, s.kernel.CodeHash)
	k.MaxRegisters = s.kernel.MaxRegisters
	if known := cmp.Or(s.given.Block, s.kernel.OwnBlock()); known != (gpu.Dim{}) {
		k.Block = known.String()
	}
	k.mayNotLaunch = k.Block == "" && s.unseenMayFail
	k.SharedUnknown = s.refused == "" && s.sharedUnknown()
	if s.checked = k; s.refused != "" {
		k.State, k.Findings = &State{Bound: k.Bound, Compiler: k.Compiler}, []Finding{s.refusal()}
		k.File, k.Line = s.position(ctx, unit)
		return s.findLargest(ctx, r, unit)
	}
	var err error
	if k.Findings, err = s.findings(r.Update); err != nil {
		return err
	}
	if r.Lock != "" {
		k.Drift = s.drift(k)
	}
	if len(k.Findings) > 0 || k.Drift != nil && k.Drift.Verdict == Retune {
		k.File, k.Line = s.position(ctx, unit)
	}
	s.entries = append(s.entries, entry{s.locked, renewed(s.locked, k, s.given)})
	return s.findLargest(ctx, r, unit)
}

func (s *subject) isLoop() bool {
	_, ok := symbol.LoopOf(s.kernel.Symbol)
	return ok
}

// position gives where the bound is written, or would be. Under Kokkos and RAJA that is the user's call.
func (s *subject) position(ctx context.Context, unit *compile.Unit) (file string, line int) {
	if s.isLoop() {
		loop := results.Study{Symbol: s.kernel.Symbol}
		if policy.Describe(ctx, &loop, unit, s.kernel); loop.UsersPlace().File != "" {
			return loop.UsersPlace().File, loop.UsersPlace().Line
		}
	}
	return s.references.Position(s.kernel)
}

// chooseLaunches takes the command line's launch, or else the lock's, or else the study's. It gives what was so given,
// whose block is all zeros if only the kernel itself tells one.
func (s *subject) chooseLaunches(named gpu.Launch) gpu.Launch {
	given := s.locked.Launch()
	if tuned := s.tunedLaunches(); len(tuned) > 0 && named == (gpu.Launch{}) {
		largest := guard.Largest(tuned)
		if given.Block == (gpu.Dim{}) || given.Block.Axes() == largest.Block.Axes() && given.SharedBytes == largest.SharedBytes {
			s.launches, s.launch, s.launchedInStudy, s.launchedAt = tuned, largest, true, fmt.Sprintf("it was launched so in study %d", s.study.ID)
			return largest
		}
	}
	given.Block, given.SharedBytes = cmp.Or(named.Block, given.Block), cmp.Or(named.SharedBytes, given.SharedBytes)
	s.launch = s.withBlock(given)
	s.launches = []gpu.Launch{s.launch}
	if s.kernel.Reallocation != nil && cmp.Or(given.Block, s.kernel.OwnBlock()) == (gpu.Dim{}) {
		s.launches[0].Block = guard.MostWarpgroups(s.arch, s.kernel)
	}
	return given
}

// findFailingLaunch holds the kernel to the largest block that the source or any study launches it with, if that is more
// than it allows.
func (s *subject) findFailingLaunch(ctx context.Context, r Request, unit *compile.Unit) error {
	most := s.mostThreads(s.kernel)
	if most == gpu.MaxBlockThreads || s.kernel.RequiredBlock != (gpu.Dim{}) || s.launch.Block.Count() > most && s.launchedInStudy {
		return nil
	}
	blocks, err := s.blocks(ctx, r, unit)
	if err != nil || blocks.Largest <= most {
		s.unseenMayFail = blocks.Doubt != ""
		return err
	}
	s.launch, s.launchedAt = gpu.Launch{Block: gpu.Dim{blocks.Largest}}, fmt.Sprintf("it was launched so in study %d", blocks.Study)
	if s.launches, s.launchedInStudy = []gpu.Launch{s.launch}, false; blocks.Study == 0 {
		s.launchedAt = fmt.Sprintf("%s:%d launches it so", filepath.Base(blocks.At.File), blocks.At.Line)
	}
	return nil
}

// mostThreads gives the largest block that a build of the kernel launches with.
func (s *subject) mostThreads(k *compile.Kernel) int {
	return min(guard.MostThreads(s.arch, k.Bound, k.Resources), guard.BlockLimit(s.arch, k).Most)
}

// findLargest holds the kernel's cures, if it needs any, to every block that the source or a study launches it with.
func (s *subject) findLargest(ctx context.Context, r Request, unit *compile.Unit) error {
	s.largest, s.largestKnown = s.launch, s.checked.Block != "" || s.launchedAt != ""
	allowsAll := s.largestKnown && s.launch.Block.Count() >= guard.BlockLimit(s.arch, s.kernel).Most
	if allowsAll || r.Launch.Block != (gpu.Dim{}) || !slices.ContainsFunc(s.checked.Findings, Finding.needsCure) {
		return nil
	}
	blocks, err := s.blocks(ctx, r, unit)
	if blocks.Largest > s.launch.Block.Count() || blocks.Largest > 0 && !s.largestKnown && blocks.Doubt == "" {
		s.largest.Block, s.largestKnown = gpu.Dim{blocks.Largest}, blocks.Doubt == ""
	}
	return err
}

func (s *subject) blocks(ctx context.Context, r Request, unit *compile.Unit) (results.Blocks, error) {
	k := launches.Kernel{Unit: unit, Kernel: s.kernel, Root: project.Root(unit.Source)}
	switch symbol.LibraryOf(k.Symbol) {
	case symbol.Kokkos, symbol.ThrustAndCUB: // they choose their own blocks, and their host code is slow to compile
		return launches.Studied(k, r.AllStudies), nil
	}
	return r.build.Blocks(ctx, k, r.AllStudies)
}

// sharedUnknown reports whether the kernel uses dynamic shared memory whose size nothing gave.
func (s *subject) sharedUnknown() bool {
	return s.kernel.DynamicShared && s.launch.SharedBytes == 0 && !s.launchedInStudy
}

// withBlock gives a block to a launch that has none.
func (s *subject) withBlock(l gpu.Launch) gpu.Launch {
	// With no block to go by, one warp for each partition of the register file shows every step of occupancy.
	usual := gpu.Dim{min(4*s.arch.WarpSize(), guard.BlockLimit(s.arch, s.kernel).Most)}
	return gpu.Launch{Block: cmp.Or(l.Block, s.kernel.OwnBlock(), usual), SharedBytes: l.SharedBytes}
}

func newState(b gpu.Bound, r gpu.Resources, fit gpu.Occupancy, compiler, codeHash string) *State {
	const digits = 12 // enough to notice a change, and short enough for a line of the lock
	return &State{b.String(), r.Registers, r.Spill(), fit.Blocks, fit.Fraction, compiler, codeHash[:min(len(codeHash), digits)], 0}
}
