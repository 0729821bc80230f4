package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// Kind names a rule: a status or a note of the guard.
type Kind string

// rule describes a kind of finding to people, and to SARIF's readers.
type rule struct {
	kind    Kind
	level   string
	summary string
}

var rules = []rule{
	{Kind(results.Unsafe), "error", "The bound would make the kernel hang or change how it runs."},
	{Kind(results.LaunchError), "error", "The kernel cannot launch at its block size."},
	{Kind(results.Ignored), "warning", "The compiler drops the bound."},
	{Kind(results.Unreachable), "warning", "Something other than registers keeps the residency that the bound asks for out of reach."},
	{Kind(results.Spills), "warning", "The kernel spills more than it does under a looser bound."},
	{Kind(results.OverConstrained), "warning", "The bound adds spills and no resident block."},
	{Kind(results.OccupancyLoss), "warning", "The second argument lets registers grow, so fewer blocks fit than without it."},
	{Kind(Retune), "warning", "The kernel's occupancy, spills or bound changed since the lock was written."},
}

func ruleIndex(kind Kind) int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.kind == kind })
}

// Finding is something wrong with a kernel's bound.
type Finding struct {
	Kind Kind
	// Detail is the arithmetic.
	Detail   string
	Cure     string
	Accepted bool
}

func (s *subject) findings() ([]Finding, error) {
	c := guard.Case{Arch: s.arch, Launches: []gpu.Launch{s.launch}, Kernel: s.kernel}
	if err := s.chooseReferences(&c); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, f := range guard.Judge(c).Findings {
		kind := Kind(cmp.Or(string(f.Status), string(f.Note)))
		accepted := s.locked != nil && s.locked.Bound == s.kernel.Bound.String() && slices.Contains(s.locked.Accepted, kind)
		findings = append(findings, Finding{kind, f.Detail, s.cure(f, c), accepted})
	}
	return findings, nil
}

// chooseReferences asks for another build only where it could show something.
func (s *subject) chooseReferences(c *guard.Case) error {
	k := s.kernel
	spills := k.Resources.Spill() > 0 && !s.spillsByChoice(k)
	// Spills are the bound's doing only if a build with more registers has fewer of them.
	relieves := func(other *compile.Kernel) bool {
		return other != nil && other.Resources.Spill() < k.Resources.Spill() && other.Resources.Registers > k.Resources.Registers
	}
	if k.Bound.MinResident > 0 && (spills || s.arch.Occupancy(k.Resources, s.launch).Limit == gpu.LimitRegisters) {
		alone, err := s.other(s.survey.OneArgument)
		if err != nil {
			return err
		}
		// Blocks that the one-argument form buys with real spills, or by dropping setmaxnreg, are no loss.
		if alone != nil && (alone.Resources.Spill() <= k.Resources.Spill() || s.spillsByChoice(alone)) && dropsReallocation(alone) == dropsReallocation(k) {
			c.OneArgument = alone
		}
		if relieves(c.OneArgument) {
			c.Reference = alone
		}
	}
	// An NVIDIA kernel with no bound has every register already, while AMD's default is itself a bound.
	capped := !k.Bound.IsZero() || s.arch.RegisterCap(k.Bound) < s.arch.RegisterCap(gpu.Bound{MaxThreads: 1})
	if c.Reference == nil && spills && capped || dropsReallocation(k) {
		uncapped, err := s.other(s.survey.Uncapped)
		if err != nil {
			return err
		}
		if relieves(uncapped) || dropsReallocation(k) {
			c.Reference = uncapped
		}
	}
	// The pool of a build for another block size says nothing of the pool that this kernel needs.
	if c.Reference != nil && !dropsReallocation(k) {
		reference := *c.Reference
		reference.Reallocation, c.Reference = nil, &reference
	}
	return nil
}

// spillsByChoice tells the few bytes that ptxas, left to itself, gives for another resident block. The bound
// does not force them, and the only cure, a min-blocks of 1, would lose that block.
func (s *subject) spillsByChoice(k *compile.Kernel) bool {
	const fewBytes = 64
	r := k.Resources
	return k.Bound.MinResident == 0 && r.SpillStoreBytes > 0 && r.SpillStoreBytes <= fewBytes && r.Registers < s.arch.RegisterCap(k.Bound)
}

func dropsReallocation(k *compile.Kernel) bool {
	return k.Reallocation != nil && k.Reallocation.Dropped
}

// other gives nil, with a warning, where the compiler refuses the looser bound.
func (s *subject) other(build func(*compile.Kernel) (*compile.Kernel, error)) (*compile.Kernel, error) {
	k, err := build(s.kernel)
	if refusal, ok := errors.AsType[*compile.Error](err); ok && !refusal.TimedOut {
		s.warnf("Spills and occupancy are not fully checked, since it does not compile with looser bounds: %s", refusal)
		return nil, nil
	}
	return k, err
}

// orMeasure ends the cure of a finding that is a risk and not a fault.
const orMeasure = "; or accept it in a lock, if timing favours it"

func (s *subject) cure(f guard.Finding, c guard.Case) string {
	bound, threads := s.kernel.Bound, s.launch.Block.Count()
	alone := gpu.Bound{MaxThreads: min(bound.MaxThreads, gpu.MaxBlockThreads)}
	switch {
	case f.Status == results.LaunchError:
		return s.cureForLaunch()
	case f.Status == results.Unsafe && bound != s.arch.BoundForBlocks(threads, 1):
		return write(s.arch.BoundForBlocks(threads, 1)) + ", which gives the block the largest pool"
	case f.Status == results.Unsafe:
		return "make the setmaxnreg counts of the warpgroups add up to no more than the pool"
	case f.Status == results.Ignored:
		return s.cureForIgnored(alone)
	case f.Status == results.Unreachable:
		return write(s.tightestReachable())
	case f.Note == results.OccupancyLoss:
		return write(alone) + orMeasure + " or the grid is too small to need more blocks"
	case c.OneArgument != nil && c.Reference.Bound == c.OneArgument.Bound && c.Reference.CodeHash == c.OneArgument.CodeHash:
		return write(alone) + orMeasure
	}
	return s.cureForSpills(c.Reference.Resources.Registers) + orMeasure
}

func write(b gpu.Bound) string { return "write __launch_bounds__(" + b.Arguments() + ")" }

// cureForIgnored allows for a bound ported from CUDA, which counts blocks where HIP counts waves.
func (s *subject) cureForIgnored(alone gpu.Bound) string {
	blocks := s.kernel.Bound.MinResident
	if meant := s.arch.BoundForBlocks(alone.MaxThreads, blocks); meant.MinResident > blocks && s.arch.Ignored(meant) == "" {
		return fmt.Sprintf("%s if it means %s, as in CUDA; or drop the second argument", write(meant), phrase.Count(blocks, "block"))
	}
	return write(alone) + ", or let `tune run` choose the second argument"
}

func (s *subject) cureForLaunch() string {
	k, threads := s.kernel, s.launch.Block.Count()
	withoutRegisters := k.Resources
	withoutRegisters.Registers = 0
	switch fit := s.arch.Occupancy(withoutRegisters, s.launch); {
	case k.RequiredBlock != (gpu.Dim{}) && k.RequiredBlock != s.launch.Block.Axes():
		return "launch it with a block of " + k.RequiredBlock.String()
	case fit.Blocks == 0:
		return fmt.Sprintf("give a block less %s", fit.Limit)
	}
	return write(gpu.Bound{MaxThreads: threads}) + ", or change the block"
}

func (s *subject) tightestReachable() gpu.Bound {
	bounds := s.arch.Bounds(s.kernel.Bound.MaxThreads)
	for _, b := range slices.Backward(bounds) {
		if s.arch.Unreachable(b, s.kernel.Resources, s.launch) == "" {
			return b
		}
	}
	return bounds[0]
}

// cureForSpills is for spills that max-threads causes, or the lack of it, in a kernel that wants so many registers.
func (s *subject) cureForSpills(wanted int) string {
	threads, warp := s.launch.Block.Count(), s.arch.WarpSize()
	room := func(threads int) int { return s.arch.RegisterCap(gpu.Bound{MaxThreads: threads}) }
	largest := gpu.MaxBlockThreads
	for largest > warp && room(largest) < wanted {
		largest -= warp
	}
	switch {
	case s.kernel.Bound.IsZero():
		return fmt.Sprintf("with no bound the compiler makes room for %d threads; write __launch_bounds__ with the real block size, since %d registers fit a block of up to %d",
			gpu.MaxBlockThreads, wanted, largest)
	case room(threads) > s.kernel.Resources.Registers:
		return fmt.Sprintf("%s, which allows %d registers", write(s.arch.BoundForBlocks(threads, 1)), room(threads))
	}
	return fmt.Sprintf("%d threads leave no more than %d registers each, so launch at most %d and lower max-threads to match", threads, room(threads), largest)
}
