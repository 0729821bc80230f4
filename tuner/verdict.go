package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/search"
)

// timed is the judge of a study that has a bench.
type timed struct {
	task    *Task
	record  *record
	field   *field.Field
	gate    search.SpillGate
	flushed time.Time
}

func (t *timed) load(ctx context.Context) error { return t.field.Bench.Load(ctx, t.task.Workloads) }

func (t *timed) warnings() []string { return t.field.Warnings() }

// restore lets stored times decide only which candidates are finalists: those are timed afresh.
func (t *timed) restore(ctx context.Context, s *source) error {
	reference := slices.IndexFunc(t.record.rows, s.isReference)
	if reference < 0 {
		return nil
	}
	screens, err := t.record.storedScreens(ctx, t.record.rows[reference].ID)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(t.record.rows), func(c *results.Candidate) bool { return c.Baseline || s.isReference(c) || s.lowers(c) })
	for _, c := range others {
		launches, err := s.grid.Launches(c.Params)
		if err != nil {
			return err
		}
		if c.Status == results.OK && len(c.Timings) > 0 {
			t.field.Restore(s.codeKey(c, launches), c, screens[c.ID])
		}
	}
	for _, c := range others {
		if !t.awaits(c) {
			t.learn(s, s.grid.Locate(c), c)
		}
	}
	return nil
}

func (t *timed) awaits(c *results.Candidate) bool {
	return !c.Baseline && c.Status == results.OK && len(c.Timings) == 0 && !c.Has(results.Pruned)
}

// admit screens a candidate's code, unless the guard or an earlier screen has settled it.
func (t *timed) admit(ctx context.Context, s *source, b built) (err error) {
	c := b.candidate
	switch {
	case s.isReference(c): // it runs whatever the guard thinks of its bound: it is what the user has
		err = t.field.EnterReference(ctx, b.code, c)
	case c.Status != results.OK, s.lowers(c):
	case c.Resources != nil && t.field.Entries[b.code.Key] == nil && (!s.grid.Sweeping && t.gate.Hopeless(c.Resources.Spill()) || s.spillsHeavily(c) && t.outclassed(s, c.Resources.Registers)):
		c.Notes = append(c.Notes, results.Pruned)
		err = t.record.save(ctx, c)
	default:
		err = t.field.Enter(ctx, b.code, c)
	}
	if err = errors.Join(err, t.flush(ctx)); err == nil {
		t.learn(s, b.point, c)
	}
	return err
}

// outclassed reports whether a code with more registers than that spills heavily, and took twice as long as the source.
func (t *timed) outclassed(s *source, registers int) bool {
	const verySlow = 2
	for c, e := range t.field.EntryOf {
		if s.spillsHeavily(c) && c.Resources.Registers > registers && len(e.Screen) > 0 && t.field.Rules.Score(e.Screen) > verySlow {
			return true
		}
	}
	return false
}

// learn tells the search how a candidate did.
func (t *timed) learn(s *source, pt search.Candidate, c *results.Candidate) {
	if t.task.Space == nil || pt.At == nil {
		return
	}
	score := math.Inf(1)
	if e := t.field.EntryOf[c]; e != nil && len(e.Screen) > 0 && !e.Failed() {
		if score = t.field.Rules.Score(e.Screen); c.Resources != nil && e.Candidates[0] == c {
			t.gate.Observe(c.Resources.Spill(), score)
		}
	}
	s.grid.Tell(pt, score)
}

// flush commits the samples and the outcomes that the field has gathered.
func (t *timed) flush(ctx context.Context) error {
	samples, changed := t.field.Drain()
	if t.flushed = time.Now(); len(samples) > 0 {
		if err := t.record.store.AddSamples(ctx, t.record.study.ID, samples); err != nil {
			return err
		}
	}
	return t.record.save(ctx, changed...)
}

func (t *timed) forget() func(*results.Candidate) bool {
	t.field.ForgetLosers()
	return func(c *results.Candidate) bool { return !c.Baseline && t.field.EntryOf[c] == nil && !t.awaits(c) }
}

// decide races the finalists and gives the verdict.
func (t *timed) decide(ctx context.Context, s *source) (*results.Verdict, error) {
	f, r := t.field, t.record
	defer f.ReleaseAll()
	c := &contest{field: f, source: s, record: r, afterRound: func(stage string, round int) error {
		if r.report(stage, round, 0); time.Since(t.flushed) < time.Second {
			return nil
		}
		return t.flush(ctx)
	}}
	err := c.run(ctx)
	if err = errors.Join(err, t.flush(ctx)); err != nil {
		return nil, err
	}
	why, reference := reasons{r.baseline()}, f.Baseline.Candidates[0]
	verdict := &results.Verdict{Kind: results.Keep, Winner: reference.ID, Speedup: 1, SpeedupLow: 1, SpeedupHigh: 1}
	switch {
	case c.decision == race.Faster:
		gain := c.confirmation.Gain()
		verdict = &results.Verdict{Kind: results.Improved, Winner: c.challenger.ID, Reason: why.improved(c.challenger),
			Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High}
	case c.decision == race.Undecided && c.hidden == 0, r.cutShort && len(f.Entries) == 1 && r.forgotten == 0:
		return nil, f.Clock.Cause()
	case !s.reference.IsZero():
		verdict.Kind, verdict.Reason = results.Improved, why.improved(reference)
	case c.decision == race.Undecided:
		verdict.Kind, verdict.SpeedupHigh = results.Open, c.hidden
		verdict.Reason = why.open(c.challenger, c.hidden, "Run it again with a longer --budget, or make the workload less noisy")
	case s.noEffect(r):
		verdict.Kind, verdict.Reason = results.NoEffect, why.noEffect()
	default:
		verdict.Reason = c.whyKeep(why)
	}
	if !s.reference.IsZero() {
		verdict.Reason += fmt.Sprintf(" The bounds that can be launched were timed against %s, and this one is %.2f times as fast.", s.reference, verdict.Speedup)
	}
	if verdict.Kind == results.Keep && slices.ContainsFunc(r.rows, s.lowers) {
		verdict.Reason += fmt.Sprintf(" Bounds that do not allow blocks of %d threads are judged apart.", s.least)
	}
	if slices.ContainsFunc(r.rows, func(c *results.Candidate) bool { return c.Has(results.Transient) }) {
		r.warnf("This machine failed some candidates, as their rows say. The same command tries them again.")
	}
	return verdict, nil
}

// whyKeep says what kept the nearest candidate from winning.
func (c *contest) whyKeep(why reasons) string {
	f, rows := c.field, c.record.rows
	tooSlow := func(candidate *results.Candidate, how string, workload int) string {
		return why.keep("%s %s, but slows workload %s by over %.0f%%", label(candidate), how, f.Workloads[workload].Name, 100*race.WorkloadTolerance)
	}
	switch {
	case !takesBounds(c.source.kernel):
		return why.keep("%s", guard.TakesNoBound(c.source.kernel))
	case c.challenger != nil && c.confirmation.Slowed() >= 0:
		return tooSlow(c.challenger, "led the race", c.confirmation.Slowed())
	case c.challenger != nil:
		gain := c.confirmation.Gain()
		return why.keep("%s led the race, but on fresh samples its speed-up of %.3f to %.3f is no sure gain", label(c.challenger), gain.Low, gain.High)
	}
	others := slices.DeleteFunc(slices.Clone(rows), func(c *results.Candidate) bool { return c.TimeMS == 0 || f.EntryOf[c] == f.Baseline })
	if len(others) == 0 {
		return why.keep("no other code ran; the rows say why")
	}
	best, margin := slices.MinFunc(others, func(a, b *results.Candidate) int { return cmp.Compare(a.TimeMS, b.TimeMS) }), f.Rules.Margin(race.MinGain)
	if i := slices.Index(c.entrants, f.EntryOf[best]); i >= 0 && best.TimeMS*margin < rows[0].TimeMS && c.race.Slowed(i) >= 0 {
		return tooSlow(best, "is faster overall", c.race.Slowed(i))
	}
	return why.noneFaster(best, margin)
}
