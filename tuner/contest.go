package tuner

import (
	"context"
	"slices"
	"time"

	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/race"
)

// maxUnbudgetedRounds ends a confirmation that noise keeps undecided, where no budget does.
const maxUnbudgetedRounds = 320

// contest is the race among a study's finalists, and the confirmation of its leader. It supplies the samples
// and applies the guard's conditions. Package race makes the decisions.
type contest struct {
	field      *field.Field
	source     *source
	record     *record
	afterRound func(stage string, round int) error

	// entrants are the race's, by number.
	entrants []*field.Entry
	race     *race.Race
	// confirmations counts those so far. The last was of challenger, which is nil if no code seemed to gain.
	confirmations int
	challenger    *results.Candidate
	confirmation  *race.Confirmation

	decision race.Decision
	// hidden is, while that is Undecided, the most that a finalist may yet gain. It is zero if too few samples were taken to tell.
	hidden float64
}

// run goes on until there is a decision or no time. If a finalist fails on the way, those that it pushed out
// get their turn in a new race.
func (c *contest) run(ctx context.Context) error {
	f := c.field
	if err := f.CheckLevel(ctx); err != nil {
		return err
	}
	for {
		c.challenger, c.decision, c.hidden = nil, race.Undecided, 0
		loaded, err := c.loadFinalists(ctx)
		if err == nil && loaded {
			err = c.runRace(ctx)
		}
		for err == nil && loaded && !c.anyFailed() && c.chooseChallenger() {
			if err = c.confirm(ctx); c.decision != race.NoFaster {
				break
			}
		}
		if err != nil || !c.anyFailed() {
			return err
		}
		for _, e := range f.Contenders {
			if e.Failed() {
				f.Publish(e)
				c.record.warnf("%s", finalistFailed(e.Candidates[0]))
			}
		}
		f.Reopen()
	}
}

func (c *contest) anyFailed() bool {
	return slices.ContainsFunc(c.field.Contenders, (*field.Entry).Failed)
}

// loadFinalists gives the bench those that it does not hold, as after a resume, and reports whether there was time.
// Their builds mostly come from the cache, but not on another machine, so they are made at once.
func (c *contest) loadFinalists(ctx context.Context) (bool, error) {
	f, q := c.field, newQueue(c.source)
	building, stop := context.WithCancel(ctx)
	defer q.close()
	defer stop()
	absent := slices.DeleteFunc(slices.Clone(f.Contenders), func(e *field.Entry) bool { return e.Loaded })
	for _, e := range absent {
		q.push(building, request{Candidate: c.source.grid.Locate(e.Candidates[0])})
	}
	for _, e := range absent {
		if !f.Clock.Allows(2 * field.ConfirmSamples) {
			return false, nil
		}
		b, _ := q.pop()
		if b.err != nil {
			return false, b.err
		}
		if b.code.Key != e.Code.Key {
			c.record.warnf("The finalist %s was left out, since the compiler now gives other code for it than was timed. --fresh times that code.", label(e.Candidates[0]))
			f.Contenders = slices.DeleteFunc(f.Contenders, func(other *field.Entry) bool { return other == e })
		} else if _, err := f.Prepare(ctx, e, b.code); err != nil {
			return false, err
		}
	}
	return true, nil
}

// runRace runs interleaved rounds until one code leads or those left are tied.
func (c *contest) runRace(ctx context.Context) error {
	f := c.field
	c.entrants = append([]*field.Entry{f.Baseline}, f.Contenders...)
	c.race = race.New(f.Rules, len(c.entrants))
	for !c.race.Settled && (c.race.Rounds() == 0 || f.Clock.Allows(len(c.race.Running())+field.ConfirmSamples)) {
		running := c.running()
		round, err := f.Round(ctx, running, results.Race)
		if err != nil {
			return err
		}
		c.race.Add(round)
		if err := c.afterRound("racing", c.race.Rounds()); err != nil {
			return err
		}
	}
	c.record.log.Info("race ended", "codes", len(c.entrants), "rounds", c.race.Rounds(), "after", time.Since(f.Clock.Started))
	return nil
}

func (c *contest) running() []*field.Entry {
	var entries []*field.Entry
	for _, i := range c.race.Running() {
		entries = append(entries, c.entrants[i])
	}
	return entries
}

// chooseChallenger takes, of the candidates tied for the lead that the guard's notes let win, the one most
// preferred. If none may gain it decides so, unless the race was too short to tell.
func (c *contest) chooseChallenger() bool {
	var eligible []*results.Candidate
	var entrants []int
	for _, i := range c.race.Running()[1:] {
		for _, candidate := range c.entrants[i].Candidates {
			if c.race.MayGain(i) && c.race.Slowed(i) < 0 && c.meetsConditions(candidate, i) {
				eligible, entrants = append(eligible, candidate), append(entrants, i)
			}
		}
	}
	if len(eligible) == 0 {
		if c.decision = race.Undecided; c.race.Rounds() >= race.MinRounds || len(c.race.Running()) == 1 {
			c.decision = race.NoFaster
		}
		return false
	}
	leader := c.race.Fastest(entrants)
	eligible = slices.DeleteFunc(eligible, func(candidate *results.Candidate) bool { return !c.race.Ties(c.numberOf(candidate), leader) })
	c.challenger = slices.MinFunc(eligible, c.source.preference().Compare)
	return true
}

func (c *contest) numberOf(candidate *results.Candidate) int {
	return slices.Index(c.entrants, c.field.EntryOf[candidate])
}

// meetsConditions reports whether a candidate has beaten each rival that its notes say it must. The baseline
// is left to the confirmation.
func (c *contest) meetsConditions(candidate *results.Candidate, entrant int) bool {
	for _, rival := range c.race.Running()[1:] {
		if rival != entrant && c.race.MayGain(rival) && c.race.Slowed(rival) < 0 && !c.race.Beats(entrant, rival) &&
			slices.ContainsFunc(c.entrants[rival].Candidates, func(other *results.Candidate) bool { return plan.MustBeat(candidate, other) }) {
			return false
		}
	}
	return true
}

// confirm times the challenger against the baseline afresh. One that is no faster leaves the race.
func (c *contest) confirm(ctx context.Context) error {
	f, entrant := c.field, c.numberOf(c.challenger)
	pair := []*field.Entry{f.Baseline, c.entrants[entrant]}
	c.confirmation, c.decision = race.NewConfirmation(f.Rules, c.confirmations), race.Undecided
	c.confirmations++
	for c.decision == race.Undecided && f.Clock.Allows(len(pair)) && (f.Clock.Budgeted() || c.confirmation.Rounds() < maxUnbudgetedRounds) {
		round, err := f.Round(ctx, pair, results.Confirm)
		if err != nil || pair[1].Failed() {
			return err
		}
		c.confirmation.Add(round[0], round[1])
		c.decision = c.confirmation.Decision()
		if err := c.afterRound("confirming", c.confirmation.Rounds()); err != nil {
			return err
		}
	}
	switch {
	case c.decision == race.NoFaster:
		c.race.Withdraw(entrant)
	case c.confirmation.Rounds() >= race.MinRounds:
		c.hidden = c.confirmation.Gain().High
	case c.race.Rounds() >= race.MinRounds:
		c.hidden = c.race.Gain(entrant).High
	}
	return nil
}
