package tuner

import (
	"cmp"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

// preference orders candidates that are equally fast by how readily a reviewer would accept them.
type preference struct {
	arch gpu.Arch
	// stated is the source's own max-threads, or zero, and block the largest that is launched.
	stated, block int
	params        results.Params
}

func (s *source) preference() preference {
	return preference{s.arch, s.kernel.Bound.MaxThreads, s.block(), s.written.params}
}

// compare prefers the baseline, then its parameters, a bound that lowers no limit which the source states, one
// whose max-threads is the source's or the launched block, the one-argument form, and the bound that constrains
// least. The last keys only make the order the same in every run.
func (p preference) compare(a, b *results.Candidate) int {
	by := func(worse func(*results.Candidate) bool) int { return order.FalseFirst(worse(a), worse(b)) }
	return cmp.Or(
		by(func(c *results.Candidate) bool { return !c.Baseline }),
		by(func(c *results.Candidate) bool { return c.Params.String() != p.params.String() }),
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

// mustBeat reports whether the guard's notes let c win only if it is clearly faster than other: spills must beat
// a code without them, and lost occupancy the same max-threads alone.
func mustBeat(c, other *results.Candidate) bool {
	return c.Has(results.Spills) && !other.Has(results.Spills) ||
		c.Has(results.OccupancyLoss) && other.Bound == oneArgument(c.Bound) && other.Params.String() == c.Params.String()
}
