package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
)

// Kind names a rule: a status or a note of the guard.
type Kind = lock.Kind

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
	Detail string
	// Cure is what to do. For an accepted finding it says why nothing need be done.
	Cure     string
	Accepted bool
}

func kindOf(f guard.Finding) Kind { return Kind(cmp.Or(string(f.Status), string(f.Note))) }

// isRisk tells the findings that timing can overrule from those that are faults at any speed.
func isRisk(kind Kind) bool {
	return !slices.Contains([]Kind{Kind(results.Unsafe), Kind(results.LaunchError), Kind(results.Ignored)}, kind)
}

func (s *subject) findings(updating bool) ([]Finding, error) {
	s.judged = guard.Case{Arch: s.arch, Launches: s.launches, Kernel: s.kernel}
	if err := s.chooseReferences(&s.judged); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, judged := range guard.Judge(s.judged).Findings {
		f := Finding{Kind: kindOf(judged), Detail: judged.Detail}
		if f.Kind == Kind(results.LaunchError) && s.launchedInStudy {
			f.Detail += fmt.Sprintf(" (it was launched so in study %d)", s.study.ID)
		}
		switch won := s.measuredWin(); {
		case won != "" && isRisk(f.Kind):
			f.Accepted, f.Cure = true, "none is needed: "+won
		case f.Kind == Kind(results.OccupancyLoss) && s.gridFits():
			f.Accepted, f.Cure = true, fmt.Sprintf("none is needed: in study %d the whole grid was resident at once", s.study.ID)
		case s.locked != nil && s.locked.Bound == s.kernel.Bound.String() && slices.Contains(s.locked.Accepted, f.Kind):
			f.Accepted, f.Cure = true, "none is needed: the lock accepts it"
		case updating:
			f.Cure = "none is needed: the lock now accepts it"
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// chooseReferences asks for another build only where it could show something.
func (s *subject) chooseReferences(c *guard.Case) error {
	k := s.kernel
	spills := k.Resources.Spill() > 0 && !s.spillsByChoice(k)
	if k.Bound.MinResident > 0 && (spills || s.arch.Occupancy(k.Resources, s.launch).Limit == gpu.LimitRegisters) {
		alone, err := s.other(s.survey.OneArgument)
		if err != nil {
			return err
		}
		// Blocks that the one-argument form buys with real spills, or by dropping setmaxnreg, are no loss.
		if alone != nil && (alone.Resources.Spill() <= k.Resources.Spill() || s.spillsByChoice(alone)) && dropsReallocation(alone) == dropsReallocation(k) {
			c.OneArgument = alone
		}
		if relieves(k, c.OneArgument) {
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
		if relieves(k, uncapped) || dropsReallocation(k) {
			c.Reference = uncapped
		}
	}
	if c.Reference != nil && !dropsReallocation(k) {
		c.Reference = withoutReallocation(c.Reference)
	}
	return nil
}

// withoutReallocation hides the pool of a build for another block size, which says nothing of the pool that a kernel needs.
func withoutReallocation(k *compile.Kernel) *compile.Kernel {
	bare := *k
	bare.Reallocation = nil
	return &bare
}

// relieves reports whether k's spills are its bound's doing: another build, with more registers, has fewer of them.
func relieves(k, other *compile.Kernel) bool {
	return other != nil && other.Resources.Spill() < k.Resources.Spill() && other.Resources.Registers > k.Resources.Registers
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
