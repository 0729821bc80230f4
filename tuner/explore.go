package tuner

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"lbtune/results"
)

// explore builds, judges and screens candidates until the plan or the search's time is used up. Builds
// run ahead of the GPU. The search's context ends only them: a sample in hand is finished under ctx.
func (r *run) explore(ctx, searching context.Context, loaded func() error) error {
	q := newQueue(r)
	if r.field != nil && r.task.Space == nil { // every build is timed anyway, so the GPU need not wait for a slow one
		q.unordered = make(chan built)
	}
	building, stop := context.WithCancel(searching)
	defer q.close()
	defer stop()

	baseline := r.baselinePoint()
	q.push(building, request{point: baseline, baseline: true, id: r.storedBaseline()})
	if baseline.bound.IsZero() {
		r.plan.claim(baseline) // no second row for no bound
	}
	for _, c := range r.candidates {
		if r.pending(c) {
			q.push(building, request{point: r.plan.locate(c), id: c.ID})
		}
	}
	for added := 0; ; added++ {
		q.fill(building, added)
		b, ok := q.pop()
		switch {
		case searching.Err() != nil && added == 0:
			return context.Cause(searching)
		case !ok || searching.Err() != nil:
			return r.endSearch(ctx, context.Cause(searching))
		case added == 0 && b.err == nil:
			b.err = loaded()
		}
		if b.err != nil {
			return b.err
		}
		if err := r.admit(ctx, b); err != nil {
			return err
		}
		if err := r.track(ctx, added); err != nil {
			return err
		}
		// Such a bound wins only if it beats its one-argument form, which must therefore be timed.
		if alone := oneArgument(b.point.bound); r.field != nil && b.candidate.Has(results.OccupancyLoss) && r.plan.task.Space == nil {
			q.pushOnce(building, r.plan.locate(&results.Candidate{Bound: alone}))
		}
	}
}

func (r *run) baselinePoint() point {
	c := results.Candidate{Params: r.written.params}
	if r.kernel != nil {
		c.Bound = r.kernel.Bound
	}
	return r.plan.locate(&c)
}

// storedBaseline gives the ID of the baseline's row, or zero if it has none yet.
func (r *run) storedBaseline() int64 {
	if len(r.candidates) == 0 {
		return 0
	}
	return r.candidates[0].ID
}

// admit records a built candidate, and screens its code unless the guard or an earlier screen has settled it.
func (r *run) admit(ctx context.Context, b built) error {
	c := b.candidate
	if i := slices.IndexFunc(r.candidates, func(old *results.Candidate) bool { return c.ID != 0 && old.ID == c.ID }); i >= 0 {
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = r.candidates[i].Output, r.candidates[i].Timings, r.candidates[i].TimeMS, r.candidates[i].LowMS, r.candidates[i].HighMS
		r.candidates[i] = c
	} else {
		r.candidates = append(r.candidates, c)
	}
	// The baseline runs whatever the guard thinks of its bound: it is what the user has.
	runs := r.field != nil && (c.Status == results.OK || c.Baseline)
	if runs && !c.Baseline && !r.plan.sweeping && c.Resources != nil && r.field.entries[b.code.Key] == nil && r.gate.Hopeless(c.Resources.Spill()) {
		c.Notes, runs = append(c.Notes, results.Pruned), false
	}
	if err := r.Store.SaveCandidates(ctx, r.study.ID, c); err != nil {
		return err
	}
	if runs {
		if err := errors.Join(r.field.enter(ctx, b.code, c), r.flush(ctx)); err != nil {
			return err
		}
	}
	r.learn(b.point, c)
	r.log.Info("candidate", "id", c.ID, "bound", c.Bound.String(), "params", c.Params.String(), "status", c.Status, "ms", c.TimeMS, "detail", c.Detail)
	return nil
}

// learn tells the search how a candidate did.
func (r *run) learn(pt point, c *results.Candidate) {
	if r.field == nil || r.task.Space == nil || pt.at == nil {
		return
	}
	score := math.Inf(1)
	if e := r.field.entryOf[c]; e != nil && e.screen.own != nil && e.failure == nil {
		if score = r.field.score(e); c.Resources != nil && e.candidates[0] == c {
			r.gate.Observe(c.Resources.Spill(), score)
		}
	}
	r.plan.search.Tell(pt.at, score)
}

// flush commits the samples and the outcomes that the field has gathered.
func (r *run) flush(ctx context.Context) error {
	samples, changed := r.field.drain()
	if err := r.Store.AddSamples(ctx, r.study.ID, samples); err != nil {
		return err
	}
	return r.Store.SaveCandidates(ctx, r.study.ID, changed...)
}

// track reports progress, and now and then stores the expected total, which a budget makes drift.
func (r *run) track(ctx context.Context, added int) error {
	const storeEvery = 64
	rows := len(r.candidates) + r.forgotten
	r.study.Planned = max(r.planned(added), rows)
	r.report("trying bounds", rows, r.study.Planned)
	if added%storeEvery == storeEvery-1 {
		r.forget()
		return r.Store.SaveStudy(ctx, r.study)
	}
	return nil
}

// maxRemembered is how many candidates a timed search holds before it leaves the losers to the store.
var maxRemembered = 4096

// forget keeps memory flat over a long search. Its price is that a losing code may be timed again, should
// another bound give it much later.
func (r *run) forget() {
	if r.field == nil || len(r.candidates) < maxRemembered {
		return
	}
	r.field.forgetLosers()
	before := len(r.candidates)
	r.candidates = slices.DeleteFunc(r.candidates, func(c *results.Candidate) bool { return r.field.entryOf[c] == nil && !r.pending(c) })
	r.forgotten += before - len(r.candidates)
}

func (r *run) endSearch(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.plan.err != nil { // a space too large to walk beforehand shows its slips only now
		r.warnf("Some points were left out: %v.", r.plan.err)
	}
	done := r.forgotten
	for _, c := range r.candidates {
		if (!c.Baseline || c.Bound.IsZero()) && !r.pending(c) && r.plan.locate(c).at != nil {
			done++
		}
	}
	switch part := r.plan.coverage(done); {
	case part == "":
	case cause != nil:
		r.cutShort = true
		r.warnf("This is the best of %s: %v. The same command goes on from here.", part, cause)
	default:
		r.warnf("This is the best of %s. A larger --trials or a --budget goes on from here.", part)
	}
	r.log.Info("search ended", "candidates", len(r.candidates)+r.forgotten, "after", time.Since(r.clock.started))
	return nil
}
