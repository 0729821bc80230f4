package plan

import (
	"cmp"
	"math"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/results"
)

// Preference orders candidates that are equally fast by how readily a reviewer would accept them.
type Preference struct {
	arch gpu.Arch
	// stated is the source's own max-threads or the largest block that a patch must allow, and block the largest that is launched.
	stated, block int
	params        results.Params
	// own is the source's bound, and shape the block that another would replace.
	own   gpu.Bound
	shape gpu.Dim
}

// Prefer gives the order for a kernel with those launches and default parameters, whose patch must allow blocks of least threads.
func Prefer(arch gpu.Arch, k *code.Kernel, least int, launches []gpu.Launch, params results.Params) Preference {
	return Preference{arch, max(k.Bound.MaxThreads, least), guard.Largest(launches).Block.Count(), params, k.Bound, launches[0].Block}
}

// OneArgument gives a bound without its second argument.
func OneArgument(b gpu.Bound) gpu.Bound {
	b.MinResident = 0
	return b
}

// Compare prefers the baseline, then its parameters, a bound that lowers no limit which the source states, one
// whose max-threads is the source's or the launched block, the one-argument form, and the bound that constrains
// least. The last keys only make the order the same in every run.
func (p Preference) Compare(a, b *results.Candidate) int {
	by := func(worse func(*results.Candidate) bool) int { return order.FalseFirst(worse(a), worse(b)) }
	return cmp.Or(
		by(func(c *results.Candidate) bool { return !c.Baseline }),
		by(func(c *results.Candidate) bool { return c.Params.String() != p.params.String() }),
		p.compareLevers(a, b),
		by(func(c *results.Candidate) bool { return !c.Bound.IsZero() && c.Bound.MaxThreads < p.stated }),
		by(func(c *results.Candidate) bool { return c.Bound.MaxThreads != max(p.stated, p.block) }),
		by(func(c *results.Candidate) bool { return c.Bound.MaxThreads != p.block }),
		by(func(c *results.Candidate) bool { return c.Bound.MinResident > 0 }),
		by(func(c *results.Candidate) bool { return c.Bound.IsZero() }),
		p.arch.RegisterCap(b.Bound)-p.arch.RegisterCap(a.Bound),
		a.Bound.MaxThreads-b.Bound.MaxThreads,
		a.Bound.MinResident-b.Bound.MinResident,
		a.Bound.MinThreads-b.Bound.MinThreads,
		cmp.Compare(a.Params.String(), b.Params.String()),
	)
}

// MustBeat reports whether the guard's notes let c win only if it is clearly faster than other: spills must beat
// a code without them, and lost occupancy the same max-threads alone.
func MustBeat(c, other *results.Candidate) bool {
	return c.Has(results.Spills) && !other.Has(results.Spills) ||
		c.Has(results.OccupancyLoss) && other.Bound == OneArgument(c.Bound) && other.Params.String() == c.Params.String()
}

// Outdone reports whether c spills too much to be worth a run of a program: another code spills less, and either keeps as
// many blocks resident, or is worth a run itself and already spills more than the source does.
func Outdone(c, source *results.Candidate, others []*results.Candidate) bool {
	all := append(slices.Clip(others), source)
	spillsInVain := func(c *results.Candidate) bool {
		return slices.ContainsFunc(all, func(other *results.Candidate) bool {
			return other.Resources.Spill() < c.Resources.Spill() && c.Occupancy != nil && other.Occupancy != nil && other.Occupancy.Blocks >= c.Occupancy.Blocks
		})
	}
	return spillsInVain(c) || slices.ContainsFunc(all, func(other *results.Candidate) bool {
		spill := other.Resources.Spill()
		return source.Resources.Spill() < spill && spill < c.Resources.Spill() && !spillsInVain(other)
	})
}

// compareLevers prefers the tighter cap, which is the nearer to what the code uses. Of other blocks it prefers one that leaves the kernel as it is written, then one
// that divides the present block, and so fits any grid, and then the nearest.
func (p Preference) compareLevers(a, b *results.Candidate) int {
	if a.Lever() != results.Block || b.Lever() != results.Block {
		return a.MaxRegisters - b.MaxRegisters
	}
	divides := func(c *results.Candidate) bool { _, ok := gpu.Launch{Block: p.shape}.WithBlock(c.Block); return ok }
	distance := func(c *results.Candidate) (steps float64) {
		for axis, size := range p.shape.Axes() {
			steps += math.Abs(math.Log2(float64(c.Block[axis]) / float64(size)))
		}
		return steps
	}
	return cmp.Or(order.FalseFirst(a.Bound != p.own, b.Bound != p.own), order.FalseFirst(!divides(a), !divides(b)),
		cmp.Compare(distance(a), distance(b)), slices.Compare(b.Block[:], a.Block[:]))
}
