package tuner

import (
	"cmp"
	"fmt"
	"slices"

	"lbtune/gpu"
	"lbtune/results"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/trial"
)

const (
	// mostLeverRuns is how many runs a lever's finalist gets to show its gain.
	mostLeverRuns = 6
	// mostScreenedVariants is how many variants that are not bounds get a run, where no replay has timed them.
	mostScreenedVariants = 3
)

// entry is a study as the trial sees it.
type entry struct {
	*trial.Kernel
	member *Member
	study  *results.Study
	// replayed tells whether a replay has timed its candidates, and block is the one that another would replace.
	replayed bool
	block    gpu.Dim

	candidates map[*trial.Entrant]*results.Candidate
	// answers has the answer that each contest but the first is to replace.
	answers map[*trial.Contest]*results.Further
}

func needsTrial(s *results.Study) bool {
	return s.Verdict != nil && s.Baseline() != nil && slices.Contains([]results.Kind{results.Improved, results.Open, results.Shortlist}, s.Verdict.Kind)
}

// enrol gives a member a contest for its bounds, and one for each lever that needs the program's word. It gives nil if
// there is nothing to try.
func enrol(m *Member) *entry {
	s := m.Study
	if s == nil || s.Verdict == nil || s.Baseline() == nil || s.Baseline().Resources == nil {
		return nil
	}
	e := &entry{Kernel: &trial.Kernel{Share: m.Share, Module: m.module.number, Code: s.Baseline().CodeHash}, member: m, study: s,
		replayed: s.Device != nil, block: s.Workloads[0].Launch.Block.Axes(),
		candidates: map[*trial.Entrant]*results.Candidate{}, answers: map[*trial.Contest]*results.Further{}}
	bounds := &trial.Contest{Ranked: e.replayed}
	if e.Contests = append(e.Contests, bounds); needsTrial(s) {
		e.enterBounds(bounds)
	}
	for _, l := range levers {
		i := slices.IndexFunc(s.Further, func(f results.Further) bool { return f.Lever == l.name })
		if i < 0 {
			continue
		}
		c := &trial.Contest{After: bounds, Ranked: e.replayed, LeastGain: l.least(), MostRuns: mostLeverRuns}
		c.Early = l.name == results.MaxBlock && len(bounds.Entrants) == 0 // it is a bound too, and has none to wait for
		if winner := s.Further[i].Winner; winner != 0 {
			e.enter(c, []*results.Candidate{s.Candidate(winner)})
		} else if !e.replayed {
			e.enter(c, e.rows(l.name))
		}
		if len(c.Entrants) > 0 && c.Entrants[0].Batch == 0 {
			c.MostScreened = mostScreenedVariants
		}
		if len(c.Entrants) > 0 {
			e.Contests, e.answers[c] = append(e.Contests, c), &s.Further[i]
		}
	}
	if len(e.Contests) == 1 && !slices.ContainsFunc(bounds.Entrants, func(in *trial.Entrant) bool { return in.Code != e.Code }) {
		return nil
	}
	return e
}

// rows gives the usable candidates of a lever, or of the bounds, the most preferred first. A lever has no use for a code
// that a bound gives.
func (e *entry) rows(lever results.Lever) (rows []*results.Candidate) {
	s, known := e.study, map[string]bool{}
	if lever != "" {
		for _, c := range e.rows("") {
			known[c.CodeHash] = true
		}
	}
	for _, c := range rowsOf(s) {
		of := c.Lever()
		if of == "" && s.Obstacle(c) == results.Lowers {
			of = results.MaxBlock
		}
		if of == lever && !c.Baseline && c.Status == results.OK && !c.Has(results.Pruned) && !known[c.CodeHash] {
			rows = append(rows, c)
		}
	}
	slices.SortFunc(rows, e.member.planned.Preference().Compare)
	return rows
}

// enterBounds enters every bound that no replay has timed. After replays it enters their winner, then those that would
// take its place, and then those that are safe to run beside other kernels' bounds.
func (e *entry) enterBounds(c *trial.Contest) {
	rows, own := e.rows(""), e.study.Baseline()
	if !e.replayed {
		e.enter(c, rows)
		return
	}
	gaining := slices.DeleteFunc(slices.Clone(rows), func(c *results.Candidate) bool {
		return c != e.study.Winner() && (c.TimeMS == 0 || c.CodeHash == own.CodeHash || c.TimeMS*(1+race.MinGain) >= own.TimeMS)
	})
	best := own.TimeMS
	for _, c := range gaining {
		best = min(best, c.TimeMS)
	}
	rank := func(c *results.Candidate) float64 {
		if c == e.study.Winner() {
			return 0
		}
		return max(c.TimeMS, best*(1+race.TieMargin))
	}
	slices.SortStableFunc(gaining, func(a, b *results.Candidate) int { return cmp.Compare(rank(a), rank(b)) })
	e.enter(c, gaining)
	for _, in := range c.Entrants {
		in.Rides = false
	}
	e.enter(c, slices.DeleteFunc(rows, func(c *results.Candidate) bool { return c.Output != results.Identical || c.TimeMS > 2*own.TimeMS }))
}

func (e *entry) enter(c *trial.Contest, rows []*results.Candidate) {
	for _, row := range rows {
		in := &trial.Entrant{Code: row.CodeHash, Rides: !c.Ranked || c.After == nil, Inexact: row.Output == results.WithinTolerance,
			Registers: row.Resources.Registers, Spill: row.Resources.Spill(), Spills: row.Has(results.Spills)}
		in.Pruned = e.study.Vendor == gpu.AMD && !e.member.module.Chosen && plan.Outdone(row, e.study.Baseline(), rows) // where no replay screens, runs are dear
		if e.replayed && row.TimeMS > 0 {
			in.Expected = e.study.Baseline().TimeMS / row.TimeMS
		}
		if row.Block != (gpu.Dim{}) {
			in.Code = fmt.Sprint(row.CodeHash, row.Block)
		} else if row.Lever() == "" {
			in.Batch = 1 + e.member.batchOf(e.member.module.batches, row.Variant())
		}
		c.Entrants, e.candidates[in] = append(c.Entrants, in), row
	}
	for _, in := range c.Entrants {
		in.Yields = slices.DeleteFunc(slices.Clone(c.Entrants), func(other *trial.Entrant) bool { return !plan.MustBeat(e.candidates[in], e.candidates[other]) })
	}
}

// lineup gives each kernel's entrant for the best gain that a use accepts. It reports false if the program has not
// confirmed one of those.
func (x *runs) lineup(best func(*results.Study) *results.Gain) (_ trial.Lineup, confirmed bool) {
	l := trial.Lineup{}
	for _, m := range x.Group.members {
		if m.Study == nil || best(m.Study) == nil {
			continue
		}
		gain := best(m.Study)
		if !gain.InProgram {
			return nil, false
		}
		for k, e := range x.entries {
			for _, c := range k.Contests {
				if e.candidates[c.Finalist] == gain.Candidate {
					l[k] = c.Finalist
				}
			}
		}
	}
	return l, true
}
