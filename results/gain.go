package results

import (
	"cmp"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/guard"
)

// Gain is a candidate that was confirmed to be faster than the source as written.
type Gain struct {
	// Lever is empty for the verdict's winner.
	Lever     Lever
	Candidate *Candidate
	// Speedup is the baseline's time over the candidate's, with its 95% interval.
	Speedup, SpeedupLow, SpeedupHigh float64
	// InProgram is set if the figures are from runs of the kernel's program.
	InProgram bool
}

// Gains gives all that a study has confirmed, the fastest first. It is the one answer to the question of what won.
func (s *Study) Gains() (gains []Gain) {
	if s.Verdict == nil {
		return nil
	}
	for _, f := range s.Further {
		if c := s.Candidate(f.Winner); c != nil && f.isOffered() {
			gains = append(gains, Gain{f.Lever, c, f.Speedup, f.SpeedupLow, f.SpeedupHigh, f.Runs > 0})
		}
	}
	slices.SortStableFunc(gains, func(a, b Gain) int { return cmp.Compare(b.Speedup, a.Speedup) })
	// A lever has beaten the verdict's winner, whatever the figures of other runs say.
	if v := s.Verdict; v.Kind == Improved && s.Winner() != nil {
		gains = append(gains, Gain{"", s.Winner(), v.Speedup, v.SpeedupLow, v.SpeedupHigh, s.Application != nil && s.Application.InProgram != nil})
	}
	return gains
}

// Best gives the fastest gain that a use accepts, or nil.
func (s *Study) Best(accepts func(Gain) bool) *Gain {
	gains := s.Gains()
	if i := slices.IndexFunc(gains, accepts); i >= 0 {
		return &gains[i]
	}
	return nil
}

// KeepsLaunches reports whether a gain needs no other block, so that a bound or a cap alone gives it.
func (g Gain) KeepsLaunches() bool { return g.Lever != Block }

// Obstacle is what keeps a candidate out of a patch or a header.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	NeedsBlock          // it needs another block, which no launch in the source can be given
	NeedsCap            // the source cannot take its register cap
	Lowers              // it allows a smaller block than the kernel may be launched with
)

// Obstacle decides whether a candidate may be written, by what the study knows of the source. Another block is written
// only by `tune apply --launches`.
func (s *Study) Obstacle(c *Candidate) Obstacle {
	switch r := s.Relaunch(c); {
	case c.Lever() == Block && (r == nil || len(r.Edited) == 0):
		return NeedsBlock
	case c.Lever() == Registers && !c.Baseline && s.NoCap != "":
		return NeedsCap
	case s.Baseline() != nil && s.MostThreads(c) < s.LeastBlock(c):
		return Lowers
	}
	return NoObstacle
}

// LeastBlock gives the largest block that a candidate must allow, in a study that has a baseline.
func (s *Study) LeastBlock(c *Candidate) int {
	return s.Relaunch(c).Least(s.Blocks, s.MostThreads(s.Baseline()))
}

// Written gives the gain that is to be written into the source where its launches are left alone, or nil.
func (s *Study) Written() *Gain {
	return s.Best(func(g Gain) bool { return g.KeepsLaunches() && s.Obstacle(g.Candidate) == NoObstacle })
}

// WrittenWithLaunches gives the gain that `tune apply --launches` writes, or nil.
func (s *Study) WrittenWithLaunches() *Gain {
	return s.Best(func(g Gain) bool { return s.Obstacle(g.Candidate) == NoObstacle })
}

// Advised gives the gain that is to be written, or another block if that is faster, whether or not a patch can write it.
func (s *Study) Advised() *Gain {
	return s.Best(func(g Gain) bool { return !g.KeepsLaunches() || s.Obstacle(g.Candidate) == NoObstacle })
}

// MostThreads gives the largest block that a candidate's bound and registers allow.
func (s *Study) MostThreads(c *Candidate) int {
	arch, err := gpu.Lookup(s.Arch)
	if err != nil || c.Resources == nil {
		return cmp.Or(c.Bound.MaxThreads, gpu.MaxBlockThreads)
	}
	return guard.MostThreads(arch, c.Bound, *c.Resources)
}
