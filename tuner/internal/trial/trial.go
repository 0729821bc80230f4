// Package trial decides, for all the kernels of a program and for every lever, which variants are faster in that program.
// It names the variants of each run and is told what happened. It builds and runs nothing, and reads no clock.
package trial

import (
	"cmp"
	"maps"
	"slices"

	"lbtune/tuner/internal/race"
)

// Program runs lineups.
type Program interface {
	// Run runs the program once with a lineup, and with the kernels' modules rebuilt. An error ends the trial.
	Run(kernels []*Kernel, with Lineup) (Outcome, error)
	// Prepare tells of a lineup that is likely to be asked for after the next run.
	Prepare(kernels []*Kernel, with Lineup)
	// HasTime reports whether that many more runs would end in time.
	HasTime(runs int) bool
}

// Kernel is one kernel's part in a trial.
type Kernel struct {
	// Share is its part of the program's GPU time. Kernels of one Module are loaded together.
	Share  float64
	Module int
	// Code names the machine code of the source as written.
	Code string
	// Wanted is set if it is to have runs however little it could save.
	Wanted bool
	// Contests are held in order. The first is that of the bounds, and may have no entrant.
	Contests []*Contest

	// Excluded says why the kernel left the trial.
	Excluded string
	// suspected has the codes whose last run failed.
	suspected map[string]bool
}

// Entrant is a variant of a kernel. A nil Entrant is the source as written.
type Entrant struct {
	// Code is equal for entrants that must take the same time.
	Code string
	// Batch, unless zero, is the build that has it. A run of a whole batch needs no new build, so an entrant that
	// Rides is run with its batch even where that tells nothing.
	Batch int
	Rides bool
	// Inexact is set if its output is known to be close to the source's, and not identical.
	Inexact bool
	// Expected is what a replay found it to gain on the source as written, or zero.
	Expected float64
	// Spill is what it spills, and Spills is set if that is more than the source does.
	Registers, Spill int
	Spills           bool
	// Yields are the entrants that it must be clearly faster than.
	Yields []*Entrant

	// Pruned is set if it spills too much to be worth a run, and Failure if it failed in one.
	Pruned  bool
	Failure *Failure
}

func (e *Entrant) usable() bool { return !e.Pruned && e.Failure == nil }

// Lineup is the entrant that each kernel has in a run. Those that it leaves out are as written.
type Lineup map[*Kernel]*Entrant

func (l Lineup) with(other Lineup) Lineup {
	joined := Lineup{}
	maps.Copy(joined, l)
	maps.Copy(joined, other)
	maps.DeleteFunc(joined, func(_ *Kernel, e *Entrant) bool { return e == nil })
	return joined
}

// Outcome is what happened in one run.
type Outcome struct {
	GPUMS, WallMS float64
	// MS has each kernel's total time, and Missed the reason for any that did not get its variant.
	MS     map[*Kernel]float64
	Missed map[*Kernel]string
	// Output has what each kernel wrote.
	Output map[*Kernel]Output
	// Failure is set if the run could not be built, crashed or overran.
	Failure *Failure
}

// Failure is why a run failed.
type Failure struct {
	// Kind is WrongOutput, NotLaunched, or the Program's own name for it.
	Kind, Detail, Log string
	// Transient is set if the cause was the machine's.
	Transient bool
}

// The failures that the trial finds for itself.
const (
	WrongOutput = "wrong-output"
	NotLaunched = "launch-error"
)

// Run is a run that did not fail.
type Run struct {
	Lineup Lineup
	Outcome
	// Screening is set if it served to choose finalists, and so has no say on whether they gain.
	Screening bool
}

// Trial is the runs of one program.
type Trial struct {
	Program Program
	Kernels []*Kernel
	// Runs is the most that the program is run.
	Runs int

	History []Run
	// made counts the runs, and limit is how many may have been made for now.
	made, limit int
	// retried is set once a failed run has been made again.
	retried bool
}

const (
	// leverRuns of a trial's runs are kept for the levers, but no more than a third, and none unless that makes fewestLeverRuns.
	leverRuns, fewestLeverRuns = 12, race.FewestRuns + 1
	// ConfirmingRuns is what it usually takes to confirm finalists.
	ConfirmingRuns = 3 * race.FewestRuns
	// LeastSaving is the part of the program's GPU time that matters. A contest of which nothing is known yet is taken to save
	// untimedSaving of its kernel's.
	LeastSaving, untimedSaving = 0.01, 0.25
	// MinorRuns are all that a trial makes for contests that together could save less than that.
	MinorRuns = 12
)

// Hold holds the contests of the bounds, and then the others, with the bounds' winners in every run.
func (t *Trial) Hold() error {
	kept := 0
	for _, k := range t.Kernels {
		k.suspected = map[string]bool{}
		for _, c := range k.Contests {
			if c.kernel, c.trial = k, t; c.late() && t.Runs/3 >= fewestLeverRuns {
				kept = min(leverRuns, t.Runs/3)
			}
		}
	}
	defer func() { t.limit = t.Runs }()
	if t.limit = t.Runs - kept; !t.allows(2) {
		return nil
	}
	if err := t.hold(false, t.Runs-kept); err != nil {
		return err
	}
	return t.hold(true, t.Runs)
}

// allows reports whether there is time, and room under the limit, for that many more runs.
func (t *Trial) allows(runs int) bool { return t.made+runs <= t.limit && t.Program.HasTime(runs) }

func (t *Trial) onTrial() []*Kernel {
	return slices.DeleteFunc(slices.Clone(t.Kernels), func(k *Kernel) bool { return k.Excluded != "" })
}

// hold takes each kernel through its early or its late contests, one at a time and beside those of the others. A finalist stays in
// the runs after its decision, so that nothing is built again.
func (t *Trial) hold(late bool, limit int) error {
	forConfirming, prepared := min(ConfirmingRuns, (limit-t.made)/2), false
	for {
		var live []*Contest
		reference := Lineup{}
		for _, k := range t.onTrial() {
			if c := t.current(k, late); c != nil {
				live, reference[k] = append(live, c), c.standing()
			} else {
				reference[k] = k.Contests[0].Winner()
			}
		}
		t.limit = limit
		most := limit
		if areMinor(live) {
			most = min(limit, MinorRuns)
		}
		for _, c := range live {
			c.Minor = most < limit && c.open() || c.Minor && !c.open()
		}
		if !slices.ContainsFunc(live, (*Contest).open) || t.made >= most || !t.allows(1) {
			if ran, err := t.compareApart(reference, live); !ran || err != nil {
				return err
			}
			continue
		}
		challengers, screening, chose := t.next(live, t.made == 1 || t.made+forConfirming < most && t.allows(1+forConfirming))
		if chose {
			continue
		}
		if !prepared { // the other side's module is assembled while this one runs
			t.prepare(reference, challengers, live)
			prepared = true
		}
		if err := t.play(Lineup{}.with(reference), challengers, screening); err != nil {
			return err
		}
		for _, c := range live {
			c.decide()
		}
	}
}

// areMinor reports whether what the open contests could still gain is too little to matter to the program.
func areMinor(live []*Contest) bool {
	saving := 0.0
	for _, c := range live {
		if c.open() && c.kernel.Wanted {
			return false
		} else if c.open() {
			saving += c.kernel.Share * c.mostSaving()
		}
	}
	return saving < LeastSaving
}

// current gives the first of those contests of a kernel that is open, or else the last that was held.
func (t *Trial) current(k *Kernel, late bool) (last *Contest) {
	for _, c := range k.Contests {
		if c.late() != late || c.After != nil && c.After.unsettled() { // it would be credited with that one's gain
			continue
		}
		if !c.begun {
			c.begun, c.since = true, len(t.History)
		}
		if last = c; c.open() {
			break
		}
	}
	return last
}

func (t *Trial) prepare(reference, challengers Lineup, live []*Contest) {
	if len(challengers) == 0 {
		if challengers = t.toScreen(live); len(challengers) == 0 {
			challengers = Lineup{}
			for _, c := range live {
				challengers[c.kernel] = c.leader()
			}
		}
		reference = reference.with(challengers)
	}
	t.Program.Prepare(t.onTrial(), Lineup{}.with(reference))
}

// next gives the entrants of the next run, which are none for a run of what they are held against. It reports instead if
// it has chosen a finalist or found that there is none. Room is set while runs can be spared for screening.
func (t *Trial) next(live []*Contest, room bool) (challengers Lineup, screening, chose bool) {
	open := slices.DeleteFunc(slices.Clone(live), func(c *Contest) bool { return !c.open() })
	needs := func(runs int) bool {
		return slices.ContainsFunc(open, func(c *Contest) bool {
			return len(c.Entrants) > 0 && len(c.runs().Baseline) < runs && (runs == 1 || c.Screened())
		})
	}
	if needs(1) {
		return nil, false, false
	}
	if next := t.toScreen(live); room && len(next) > 0 {
		return next, true, false
	}
	if needs(race.FewestRuns) { // to show what two runs differ by
		return nil, false, false
	}
	challengers = Lineup{}
	for _, c := range open {
		if _, near := c.lead(); room && c.Finalist == nil && len(near) > 0 {
			challengers[c.kernel] = near[0]
		}
	}
	if len(challengers) > 0 {
		return challengers, true, false
	}
	for _, c := range open {
		chose = c.choose() || chose
	}
	for _, c := range live {
		if c.Finalist != nil {
			challengers[c.kernel] = c.Finalist
		}
	}
	if chose || !t.finalistsTurn(open) {
		return nil, false, chose
	}
	return challengers, false, false
}

// finalistsTurn alternates the finalists with what they are held against, two and two, so that a drift favours neither.
// Earlier runs of the latter count too, but never alone, since the machine may have changed its speed since.
func (t *Trial) finalistsTurn(open []*Contest) bool {
	behind := false
	for _, c := range open {
		runs, fresh := c.runs(), len(c.kernel.times(t.History[c.since:], c.standing(), false))
		if len(runs.Own) > fresh+1 || len(runs.Own) > fresh && len(runs.Baseline) > fresh {
			return false
		}
		behind = behind || len(runs.Own) < len(runs.Baseline)
	}
	c, last := open[0], t.History[len(t.History)-1]
	runs := c.runs()
	return behind || len(runs.Own) == len(runs.Baseline) && last.Lineup[c.kernel] == c.Finalist
}

// toScreen gives entrants that await their one run. For each module it takes the first batch that has one, and as much of
// that batch as is safe.
func (t *Trial) toScreen(live []*Contest) Lineup {
	next, first := Lineup{}, map[int]int{}
	// The bounds' batches also hold the bounds of later contests.
	entrants := func(c *Contest, each func(*Contest, *Entrant)) {
		for _, other := range c.kernel.Contests {
			for _, e := range other.Entrants {
				if other == c || c.After == nil && e.Batch > 0 {
					each(other, e)
				}
			}
		}
	}
	for _, c := range live {
		entrants(c, func(of *Contest, e *Entrant) {
			if m := c.kernel.Module; e.Batch > 0 && of.awaits(e) {
				first[m] = min(cmp.Or(first[m], e.Batch), e.Batch)
			}
		})
	}
	for _, c := range live {
		entrants(c, func(of *Contest, e *Entrant) {
			if e.Batch == first[c.kernel.Module] && next[c.kernel] == nil && (of.awaits(e) || e.Batch > 0 && e.Rides && e.usable()) {
				next[c.kernel] = e
			}
		})
	}
	return next
}

// With gives the runs that had exactly a lineup. If none did it makes one, where that is allowed, and gives a *Failure
// if that fails.
func (t *Trial) With(l Lineup) ([]Run, error) {
	l = Lineup{}.with(l)
	runs := slices.DeleteFunc(slices.Clone(t.History), func(r Run) bool { return r.Screening || !maps.Equal(r.Lineup, l) })
	if len(runs) > 0 || len(t.History) == 0 || !t.allows(1) {
		return runs, nil
	}
	o, err := t.run(t.onTrial(), l)
	switch why := t.fault(o, l); {
	case err != nil:
		return nil, err
	case why == nil:
		t.History = append(t.History, Run{Lineup: l, Outcome: o})
	case !t.mayRetry():
		return nil, why
	}
	return t.With(l)
}

// Times gives a kernel's time in each run with an entrant's code that has a say on its gain, or else in those that screened it.
func (t *Trial) Times(k *Kernel, e *Entrant) []float64 {
	if times := k.times(t.History, e, false); len(times) > 0 {
		return times
	}
	return k.times(t.History, e, true)
}

func (k *Kernel) codeOf(e *Entrant) string {
	if e == nil {
		return k.Code
	}
	return e.Code
}

func (k *Kernel) times(runs []Run, e *Entrant, screening bool) (ms []float64) {
	for _, r := range runs {
		if r.Screening == screening && k.codeOf(r.Lineup[k]) == k.codeOf(e) && r.MS[k] > 0 && r.Missed[k] == "" {
			ms = append(ms, r.MS[k])
		}
	}
	return ms
}
