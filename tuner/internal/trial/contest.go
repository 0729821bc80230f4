package trial

import (
	"cmp"
	"slices"

	"lbtune/tuner/internal/race"
)

// Contest is one lever of one kernel: its entrants, held against the best so far.
type Contest struct {
	// Entrants are in order of preference. If they are Ranked, a replay has timed them and the first that does not fail is
	// the finalist. Otherwise each code has a run, and the leader is.
	Entrants []*Entrant
	Ranked   bool
	// After is the bounds' contest, whose outcome this one must beat, or nil if this is that.
	After *Contest
	// Early is set if it is held with the bounds of other kernels, which saves runs of its own.
	Early bool
	// LeastGain, unless zero, is what a finalist must gain beyond being surely faster.
	LeastGain float64
	// MostRuns, unless zero, is how many runs a finalist gets, and MostScreened how many entrants that are in no batch get one.
	MostRuns, MostScreened int

	// Finalist is nil until one is chosen, and if none may gain. Lost are the finalists that failed.
	Finalist *Entrant
	Lost     []*Entrant
	Decision race.Decision
	// Minor is set if it got few runs because it could save too little.
	Minor bool

	trial  *Trial
	kernel *Kernel
	// since is how many runs had been made when it was begun.
	begun bool
	since int
}

// hopeless is how many times the source's time a spilling code must take for those that spill more to be left
// untimed. Each would cost a slow run of the whole program.
const hopeless = 1.5

// Winner gives the finalist if it was faster, or nil.
func (c *Contest) Winner() *Entrant {
	if c.Decision != race.Faster || c.Suspected() {
		return nil
	}
	return c.Finalist
}

// Suspected reports whether the last run with the finalist, or with what would be that, failed, and no runs were left to
// find the one at fault.
func (c *Contest) Suspected() bool {
	e := cmp.Or(c.Finalist, c.leader())
	return e != nil && c.kernel.suspected[e.Code]
}

// standing is what the entrants are held against.
func (c *Contest) standing() *Entrant {
	if c.After == nil {
		return nil
	}
	return c.After.Winner()
}

func (c *Contest) late() bool { return c.After != nil && !c.Early }

// open reports whether more runs could decide it.
func (c *Contest) open() bool {
	return c.Decision == race.Undecided && len(c.Entrants) > 0 && (c.MostRuns == 0 || len(c.runs().Own) < c.MostRuns)
}

// mostSaving gives the part of its kernel's time that it may still be found to save.
func (c *Contest) mostSaving() float64 {
	gain := 1 / (1 - untimedSaving)
	if runs, e := c.runs(), cmp.Or(c.Finalist, c.leader()); min(len(runs.Own), len(runs.Baseline)) >= race.FewestRuns {
		gain = runs.Gain().High
	} else if e != nil && e.Expected > 0 {
		gain = e.Expected
	} else if e != nil && len(c.screened(e)) > 0 && len(runs.Baseline) > 0 {
		gain = max(gain, slices.Max(runs.Baseline)/slices.Min(c.screened(e)))
	}
	return max(1-1/gain, 0)
}

// unsettled reports whether it may yet have a winner that is not known.
func (c *Contest) unsettled() bool {
	return c.Decision == race.Undecided && len(c.Entrants) > 0
}

// runs are the finalist's, and those of what it is held against.
func (c *Contest) runs() race.Runs {
	runs := race.Runs{Baseline: c.kernel.times(c.trial.History, c.standing(), false)}
	if c.Finalist != nil {
		runs.Own = c.kernel.times(c.trial.History, c.Finalist, false)
	}
	return runs
}

// Runs gives the finalist's runs beside those of what it was held against, and beside those of the source as written.
func (c *Contest) Runs() (held, written race.Runs) {
	held = c.runs()
	return held, race.Runs{Baseline: c.kernel.times(c.trial.History, nil, false), Own: held.Own}
}

// decide keeps the latest decision that the runs have reached.
func (c *Contest) decide() {
	runs := c.runs()
	if c.Finalist == nil || min(len(runs.Own), len(runs.Baseline)) < race.FewestRuns || len(c.kernel.times(c.trial.History[c.since:], c.standing(), false)) == 0 {
		return
	}
	decision, gain := runs.Decision(c.kernel.Share), runs.Gain().Mid
	if c.LeastGain > 0 && (decision == race.Faster && gain < 1+c.LeastGain || gain < 1+c.LeastGain/2) {
		decision = race.NoFaster
	}
	c.Decision = cmp.Or(decision, c.Decision)
}

// rivals are the usable entrants whose code is not what they are held against.
func (c *Contest) rivals() []*Entrant {
	rivals := slices.DeleteFunc(slices.Clone(c.Entrants), func(e *Entrant) bool {
		return e.Code == c.kernel.codeOf(c.standing()) || e.Code == c.kernel.Code || c.Ranked && e.Rides
	})
	if c.MostScreened > 0 && len(rivals) > c.MostScreened && c.standing() != nil { // those nearest to the best code are the likeliest to gain
		distance := func(e *Entrant) int {
			return max(e.Registers-c.standing().Registers, c.standing().Registers-e.Registers)
		}
		slices.SortStableFunc(rivals, func(a, b *Entrant) int { return distance(a) - distance(b) })
	}
	if c.MostScreened > 0 {
		rivals = rivals[:min(len(rivals), c.MostScreened)]
	}
	return slices.DeleteFunc(rivals, func(e *Entrant) bool { return !e.usable() })
}

func (c *Contest) screened(e *Entrant) []float64 { return c.kernel.times(c.trial.History, e, true) }

func (c *Contest) awaits(e *Entrant) bool {
	return !c.Ranked && c.Finalist == nil && c.Decision == race.Undecided && len(c.screened(e)) == 0 && slices.Contains(c.rivals(), e)
}

// Screened reports whether the program has timed any entrant that no replay did.
func (c *Contest) Screened() bool {
	return !c.Ranked && slices.ContainsFunc(c.rivals(), func(e *Entrant) bool { return len(c.screened(e)) > 0 })
}

// Untimed counts the entrants that neither a replay nor the program has timed.
func (c *Contest) Untimed() (n int) {
	for _, e := range c.rivals() {
		if !c.Ranked && len(c.trial.Times(c.kernel, e)) == 0 {
			n++
		}
	}
	return n
}

// lead gives the screened entrants that are tied for the lead, and those that are near enough to need another run.
func (c *Contest) lead() (leaders, near []*Entrant) {
	timed, baseline := slices.DeleteFunc(c.rivals(), func(e *Entrant) bool { return len(c.screened(e)) == 0 }), c.runs().Baseline
	if c.Ranked || len(timed) == 0 || len(baseline) == 0 {
		return nil, nil
	}
	var runs [][]float64
	for _, e := range timed {
		runs = append(runs, c.screened(e))
	}
	tied, again := race.Lead(baseline, runs)
	for _, i := range tied {
		leaders = append(leaders, timed[i])
	}
	for _, i := range again {
		near = append(near, timed[i])
	}
	return leaders, near
}

// leader gives the most preferred of the leaders that need not beat another of them, or nil.
func (c *Contest) leader() *Entrant {
	if rivals := c.rivals(); c.Ranked && len(rivals) > 0 {
		return rivals[0]
	}
	leaders, _ := c.lead()
	for _, e := range leaders {
		if !slices.ContainsFunc(leaders, func(other *Entrant) bool { return other.Code != e.Code && slices.Contains(e.Yields, other) }) {
			return e
		}
	}
	return nil
}

// choose gives a contest that has no finalist one, or ends it. It reports whether it did either.
func (c *Contest) choose() bool {
	if c.Finalist != nil {
		return false
	}
	if c.Finalist = c.leader(); c.Finalist == nil {
		c.Decision = race.NoFaster
	}
	return true
}

// prune gives up on the codes that spill more than one which is hopeless.
func (t *Trial) prune(k *Kernel, slow *Entrant) {
	own, written := k.times(t.History, slow, true), k.times(t.History, nil, false)
	if !slow.Spills || len(own) == 0 || len(written) == 0 || slices.Min(own) <= hopeless*slices.Min(written) {
		return
	}
	for _, c := range k.Contests {
		for _, e := range c.Entrants {
			e.Pruned = e.Pruned || c.awaits(e) && e.Spill > slow.Spill
		}
	}
}
