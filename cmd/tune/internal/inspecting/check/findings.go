package check

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
)

// Kind names a rule.
type Kind = guard.Kind

// breaksBuild is the finding for a bound that the compiler or the linker refuses.
const breaksBuild = Kind(results.CompileError)

const nowAccepted = "none is needed: the lock now accepts it"

// rule describes a kind of finding to people, and to SARIF's readers.
type rule struct {
	kind    Kind
	level   string
	summary string
}

var rules = []rule{
	{guard.Unsafe, "error", "The bound would make the kernel hang or change how it runs."},
	{guard.LaunchError, "error", "The kernel cannot launch at its block size."},
	{guard.Ignored, "warning", "The compiler drops the bound."},
	{guard.OutOfReach, "warning", "Something other than registers keeps the residency that the bound asks for out of reach."},
	{guard.Spills, "warning", "The kernel spills more, or has more scratch memory, than under a looser bound."},
	{guard.OverConstrained, "warning", "The bound adds spills and no resident block."},
	{guard.OccupancyLoss, "warning", "The second argument lets registers grow, so fewer blocks fit than without it."},
	{Kind(Retune), "warning", "The kernel's occupancy, spills or bound changed since the lock was written."},
	{guard.CompilerRemark, "warning", "The compiler says that it made the kernel slower than its source asks for."},
	{breaksBuild, "error", "The bound keeps the source from compiling or linking."},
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

func (f Finding) needsCure() bool { return f.Cure == "" }

// isRisk tells the findings that timing can overrule from those that are faults at any speed.
func isRisk(kind Kind) bool {
	return !slices.Contains([]Kind{breaksBuild, guard.Unsafe, guard.LaunchError, guard.Ignored}, kind)
}

// problems leaves out the compiler's remark that it dropped setmaxnreg, where the guard has said so already, and a dropped
// second argument that asked for nothing.
func problems(c guard.Case) []guard.Problem {
	r := guard.Examine(c)
	return slices.DeleteFunc(r.Problems, func(p guard.Problem) bool {
		return p.Kind == guard.CompilerRemark && r.Fatal() == guard.Unsafe && dropsReallocation(c.Kernel) ||
			p.Kind == guard.Ignored && asksForNothing(c.Arch, c.Kernel)
	})
}

// asksForNothing reports whether all that the compiler can drop from k's bound is a second argument of 1. AMD's compiler
// does so for a block of over four waves, yet the kernel gets its one wave, or its one block, and no cure would change its code.
func asksForNothing(arch gpu.Arch, k *compile.Kernel) bool {
	rest := k.Bound
	rest.MinResident = 0
	return k.Bound.MinResident == 1 && k.MaxResident == 0 && arch.Ignored(rest) == ""
}

// refusal gives the one finding of a kernel that does not build as written.
func (s *subject) refusal() Finding {
	if m := s.misspelling; m != nil {
		return Finding{Kind: breaksBuild, Detail: m.Why + ", so the source does not compile", Cure: m.Cure}
	}
	if why := s.arch.Ignored(s.kernel.Bound); why != "" && !asksForNothing(s.arch, s.kernel) {
		return Finding{Kind: guard.Ignored, Detail: why + "; and that stops the build: " + s.refused}
	}
	limit := guard.RegisterLimit(s.arch, s.kernel)
	return Finding{Kind: breaksBuild, Detail: fmt.Sprintf("%s allows %d registers, and it builds with %d; the compiler says: %s",
		limit.Text, limit.Most, s.kernel.Resources.Registers, s.refused)}
}

func (s *subject) findings(updating bool) ([]Finding, error) {
	alone, err := s.oneArgument()
	if err != nil {
		return nil, err
	}
	s.judged = guard.Case{Arch: s.arch, Launches: s.launches, Kernel: s.kernel, OneArgument: alone}
	if s.judged.Reference, err = s.reference(s.kernel, alone); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, judged := range problems(s.judged) {
		f := Finding{Kind: judged.Kind, Detail: judged.Detail}
		if f.Kind == guard.LaunchError && s.launchedAt != "" {
			f.Detail += " (" + s.launchedAt + ")"
		}
		if f.Kind == guard.OccupancyLoss && s.sharedUnknown() {
			f.Detail += fmt.Sprintf(", unless a block has over %d bytes of dynamic shared memory (--shared-bytes)", s.mostSharedWithLoss())
		}
		switch won := s.measuredWin(); {
		case won != "" && isRisk(f.Kind):
			f.Accepted, f.Cure = true, "none is needed: "+won
		case s.siblingWon != "" && s.isLoop() && isRisk(f.Kind) && s.timedCode() == nil:
			f.Accepted, f.Cure = true, "none is needed: one call sets the bound of all its instantiations, and "+s.siblingWon
		case f.Kind == guard.OccupancyLoss && s.gridFits():
			f.Accepted, f.Cure = true, fmt.Sprintf("none is needed: in study %d the whole grid was resident at once", s.study.ID)
		case s.locked != nil && s.locked.Bound == s.kernel.Bound.String() && slices.Contains(s.locked.Accepted, f.Kind):
			f.Accepted, f.Cure = true, "none is needed: the lock accepts it"
		case updating:
			f.Cure = nowAccepted
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// mostSharedWithLoss gives the dynamic shared memory past which the one-argument form fits no more blocks than the kernel does.
func (s *subject) mostSharedWithLoss() int {
	const anyGPU = 1 << 20
	have := s.arch.Occupancy(s.kernel.Resources, s.launch).Blocks
	return sort.Search(anyGPU, func(bytes int) bool {
		return s.arch.Occupancy(s.judged.OneArgument.Resources, gpu.Launch{Block: s.launch.Block, SharedBytes: bytes + 1}).Blocks <= have
	})
}

func (s *subject) needsOneArgument() bool {
	r := s.kernel.Resources
	return s.refused == "" && s.secondArgumentActs() && (s.overflows(s.kernel) || s.arch.Occupancy(r, s.launch).Limit == gpu.LimitRegisters)
}

// oneArgument gives the kernel's build without its second argument, or nil where that could show nothing.
func (s *subject) oneArgument() (*compile.Kernel, error) {
	k := s.kernel
	if !s.needsOneArgument() {
		return nil, nil
	}
	alone, err := s.other(s.references.OneArgument)
	if alone == nil {
		return nil, err
	}
	// Blocks that the one-argument form buys with real spills, or by dropping setmaxnreg, are no loss.
	if alone.Resources.Spill() > k.Resources.Spill() && !s.spillsByChoice(alone) || dropsReallocation(alone) != dropsReallocation(k) {
		return nil, nil
	}
	return alone, nil
}

// reference gives the looser build that k, the kernel or a cure of it, is held against. It asks for another build than
// the one-argument form, which may be nil, only where that could show something.
func (s *subject) reference(k, oneArgument *compile.Kernel) (*compile.Kernel, error) {
	switch {
	case dropsReallocation(k):
		return s.other(s.references.Uncapped)
	case s.relieves(k, oneArgument):
		return withoutReallocation(oneArgument), nil
	case !s.overflows(k) || s.spillsByChoice(k) || !s.mayGainRegisters(k):
		return nil, nil
	}
	uncapped, err := s.other(s.references.Uncapped)
	if err != nil || !s.relieves(k, uncapped) {
		return nil, err
	}
	return withoutReallocation(uncapped), nil
}

// secondArgumentActs reports whether the kernel's code may differ under (T). AMD's compiler takes (T) to ask for the waves
// of one block already.
func (s *subject) secondArgumentActs() bool {
	b, implied := s.kernel.Bound, 0
	if s.arch.Vendor() == gpu.AMD && s.kernel.MaxResident == 0 {
		implied = s.arch.BoundForBlocks(b.MaxThreads, 1).MinResident
	}
	return b.MinResident > implied
}

// mayGainRegisters reports whether a looser bound could give k more registers. Where only the hardware limits them, that
// is so under (T) alone, since the compiler then holds back for another block. AMD's default is itself a bound.
func (s *subject) mayGainRegisters(k *compile.Kernel) bool {
	limit := guard.RegisterLimit(s.arch, k)
	return limit.Cause != guard.ByHardware || !k.Bound.IsZero() && k.Bound.MinResident == 0 && k.Resources.Registers < limit.Most
}

// withoutReallocation hides the pool of a build for another block size, which says nothing of the pool that a kernel needs.
func withoutReallocation(k *compile.Kernel) *compile.Kernel {
	bare := *k
	bare.Reallocation = nil
	return &bare
}

// overflows reports whether k has anything in memory that a looser bound might give registers.
func (s *subject) overflows(k *compile.Kernel) bool {
	return k.Resources.Spill() > 0 || guard.MoreScratch(s.arch, k.Resources, gpu.Resources{})
}

// relieves reports whether that is its bound's doing: another build has fewer spills and more registers, or less scratch memory.
func (s *subject) relieves(k, other *compile.Kernel) bool {
	if other == nil {
		return false
	}
	r, o := k.Resources, other.Resources
	return o.Spill() < r.Spill() && o.Registers > r.Registers || o.Spill() >= r.Spill() && guard.MoreScratch(s.arch, r, o)
}

// spillsByChoice tells the few bytes that ptxas, left to itself, gives for another resident block. The bound
// does not force them, and the only cure, a min-blocks of 1, would lose that block.
func (s *subject) spillsByChoice(k *compile.Kernel) bool {
	const fewBytes = 64
	r := k.Resources
	return k.Bound.MinResident == 0 && r.SpillStoreBytes > 0 && r.SpillStoreBytes <= fewBytes && r.Registers < guard.RegisterLimit(s.arch, k).Most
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
