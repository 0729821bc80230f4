package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/search"
)

// stage times one lever's variants against the best so far.
type stage struct {
	*further
	against *results.Candidate
	// answer is the lever's, which may add to it.
	answer results.Further
	// tried are the rows of its variants, and fresh the codes that only they gave.
	tried []*results.Candidate
	fresh map[string]bool
	// field has against for its baseline. It is nil until a variant needs timing.
	field *field.Field
}

// run gives the lever's winner, or nil.
func (st *stage) run(ctx context.Context, l lever) (winner *results.Candidate, err error) {
	st.fresh = map[string]bool{}
	defer func() {
		if st.field != nil {
			st.field.ReleaseAll()
		}
	}()
	switch whyNone, err := l.propose(ctx, st); {
	case err != nil || whyNone != "":
		st.answer.Reason = whyNone
		return nil, err
	case len(st.fresh) == 0:
		st.answer.Reason = fmt.Sprintf("no %s gives usable code that the bounds did not", l.noun)
		return nil, nil
	case st.bench == nil:
		st.answer.Reason = fmt.Sprintf("%s gave new code, and nothing was timed", phrase.Count(len(st.fresh), l.noun))
		return nil, nil
	}
	const mostFinalists = 8
	c := &contest{field: st.field, source: st.source, record: st.record, decision: race.NoFaster, afterRound: func(stage string, round int) error {
		st.record.report(stage, round, 0)
		return nil
	}}
	if st.field.Shortlist(mostFinalists); len(st.field.Contenders) > 0 {
		err = c.run(ctx)
	}
	f := &st.answer
	switch {
	case err != nil:
	case c.decision == race.Undecided:
		*f = results.Further{Lever: l.name, Reason: fmt.Sprintf("the samples ran out before any %s was shown to gain or not to; run it again with a longer --budget", l.noun)}
	case c.decision == race.NoFaster || c.confirmation.Gain().Mid < 1+l.least():
		*f = results.Further{Lever: l.name, Reason: fmt.Sprintf("no %s is faster than the best bound by %.0f%% or more (%d timed)%s", l.noun, 100*l.least(), st.timed(), f.Reason)}
	default:
		var gain race.Interval
		gain, err = st.gainOverWritten(ctx, c)
		winner = c.challenger
		f.Winner, f.Speedup, f.SpeedupLow, f.SpeedupHigh, f.Reason = winner.ID, gain.Mid, gain.Low, gain.High, l.reason(st.record.soFar(), winner)
		if err == nil && l.won != nil {
			err = l.won(ctx, st, winner)
		}
	}
	return winner, cmp.Or(err, st.flush(ctx))
}

// timed counts the codes that were timed, or the blocks if the variants have those.
func (st *stage) timed() int {
	seen := map[string]bool{}
	for _, c := range st.tried {
		if _, ok := st.score(c); ok && c.Block != (gpu.Dim{}) {
			seen[c.Block.String()] = true
		} else if ok {
			seen[c.CodeHash] = true
		}
	}
	return len(seen)
}

// try builds, side by side, the variants that have not been yet, stores their rows and screens their codes. A code that a
// bound gave is not timed again, so a tie goes to the bound. Check, unless nil, may end the stage at any row.
func (st *stage) try(ctx context.Context, variants []gpu.Variant, check func(*results.Candidate) error) error {
	variants = slices.DeleteFunc(order.Distinct(variants), func(v gpu.Variant) bool {
		return slices.ContainsFunc(st.tried, func(c *results.Candidate) bool { return c.Variant() == v })
	})
	all := make([]built, len(variants))
	var building sync.WaitGroup
	for i, v := range variants {
		building.Go(func() {
			all[i] = st.source.build(st.building, st.config, search.Candidate{Params: st.best.Params, Variant: v}, false)
		})
	}
	building.Wait()
	for _, b := range all {
		err := cmp.Or(context.Cause(st.building), b.err)
		if err == nil {
			err = st.admit(ctx, b)
		}
		if err == nil && check != nil {
			err = check(st.tried[len(st.tried)-1])
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(st.building)
}

func (st *stage) admit(ctx context.Context, b built) error {
	c, err := st.record.addFurther(ctx, b.candidate)
	if st.tried = append(st.tried, c); err != nil || c.Status != results.OK {
		return err
	}
	bounds := slices.DeleteFunc(st.bounds(), st.source.lowers)
	if i := slices.IndexFunc(bounds, func(old *results.Candidate) bool { return old.CodeHash == c.CodeHash }); i >= 0 && c.Block == (gpu.Dim{}) {
		old := bounds[i]
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = old.Output, old.Timings, old.TimeMS, old.LowMS, old.HighMS
		return st.record.save(ctx, c)
	}
	if st.fresh[b.code.Key] = true; st.bench == nil {
		return nil
	}
	if st.field == nil {
		if err := st.begin(ctx); err != nil {
			return err
		}
	}
	err = cmp.Or(st.field.Enter(ctx, b.code, c), st.flush(ctx))
	st.record.log.Info("candidate", "id", c.ID, "lever", label(c), "status", c.Status, "output", c.Output, "ms", c.TimeMS, "detail", c.Detail)
	st.record.report("trying "+string(st.answer.Lever), len(st.tried), 0)
	return err
}

func (st *stage) begin(ctx context.Context) error {
	st.field = field.New(st.bench, st.record.study.Workloads, st.clock)
	b, err := st.rebuild(st.against)
	if err == nil {
		err = st.field.EnterReference(ctx, b.code, b.candidate)
	}
	if lost, ok := errors.AsType[*field.BaselineError](err); ok {
		err = fmt.Errorf("the best bound failed when it ran again (%s): %s", lost.Status, lost.Detail)
	}
	return err
}

// rebuild gives the code of a bound's row, with a copy of that row, so that the row keeps the times of its verdict.
func (x *further) rebuild(c *results.Candidate) (built, error) {
	v := x.config
	if c == x.written {
		v = x.source.written
	}
	b := x.source.build(x.building, v, search.Candidate{Params: c.Params, Variant: c.Variant()}, c.Baseline)
	b.candidate.ID = c.ID
	return b, cmp.Or(context.Cause(x.building), b.err)
}

func (st *stage) flush(ctx context.Context) error {
	samples, changed := st.field.Drain()
	for i := range samples {
		samples[i].Phase = results.Beyond
	}
	if len(samples) > 0 {
		if err := st.record.store.AddSamples(ctx, st.record.study.ID, samples); err != nil {
			return err
		}
	}
	return st.record.save(ctx, slices.DeleteFunc(changed, func(c *results.Candidate) bool { return !slices.Contains(st.tried, c) })...)
}

// score is a screened candidate's time over the best bound's. It reports false for one that has no time.
func (st *stage) score(c *results.Candidate) (float64, bool) {
	if st.field == nil {
		return 0, false
	}
	e := st.field.EntryOf[c]
	if e == nil || e.Failed() || len(e.Screen) == 0 {
		return 0, false
	}
	return st.field.Rules.Score(e.Screen), true
}

// gainOverWritten times a confirmed challenger against the source as written, unless its confirmation was that.
func (st *stage) gainOverWritten(ctx context.Context, c *contest) (race.Interval, error) {
	if st.against == st.written {
		return c.confirmation.Gain(), nil
	}
	f := st.field
	b, err := st.rebuild(st.written)
	if err != nil {
		return race.Interval{}, err
	}
	written, _ := f.Join(b.code.Key, b.candidate)
	if _, err := f.Prepare(ctx, written, b.code); err != nil {
		return race.Interval{}, err
	}
	rounds := race.NewConfirmation(f.Rules, 0)
	for rounds.Rounds() < race.MinRounds {
		round, err := f.Round(ctx, []*field.Entry{f.Baseline, written, f.EntryOf[c.challenger]}, results.Confirm)
		if err != nil || round[1] == nil || round[2] == nil {
			return race.Interval{}, cmp.Or(err, fmt.Errorf("%s or the source as written failed when they were timed together", label(c.challenger)))
		}
		rounds.Add(round[1], round[2])
	}
	return rounds.Gain(), nil
}
