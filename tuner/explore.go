package tuner

import (
	"context"
	"slices"
	"time"

	"lbtune/gpu"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/search"
)

// explorer takes a study through its plan: it has candidates built and hands each to the judge.
type explorer struct {
	source *source
	record *record
	judge  judge
	clock  *field.Clock
	// extra are the bounds that were asked for beyond the plan.
	extra []gpu.Bound
	// starved are the points that wait for the others' times.
	starved []search.Candidate
}

func (x *explorer) timed() bool { return x.record.study.Device != nil }

// begin stores the study, or takes up the stored one that has its key.
func (x *explorer) begin(ctx context.Context) error {
	r, grid := x.record, x.source.grid
	r.study.Key = studyKey(r.study, r.task)
	if err := r.claim(ctx); err != nil {
		return err
	}
	if !r.task.Fresh {
		if err := r.resume(ctx); err != nil {
			return err
		}
	}
	for _, c := range r.rows {
		if !c.Baseline {
			grid.Claim(grid.Locate(c))
		}
	}
	if err := x.judge.restore(ctx, x.source); err != nil {
		return err
	}
	r.study.Planned = x.planned(0)
	if err := r.saveProgress(ctx); err != nil {
		return err
	}
	r.store.Heartbeat(ctx, r.study.ID)
	r.log.Info("study begun", "id", r.study.ID, "stored", len(r.rows), "planned", r.study.Planned)
	return nil
}

// explore builds, judges and screens candidates until the plan or the search's time is used up. Builds
// run ahead of the GPU. The search's context ends only them: a sample in hand is finished under ctx.
func (x *explorer) explore(ctx, searching context.Context, loaded func() error) error {
	q, r := newQueue(x.source), x.record
	if x.timed() && r.task.Space == nil { // every build is timed anyway, so the GPU need not wait for a slow one
		q.unordered = make(chan built)
	}
	building, stop := context.WithCancel(searching)
	defer q.close()
	defer stop()

	first := x.pushFirst(building, q)
	for added := 0; ; added++ {
		x.fill(building, q, added)
		if err := x.pushStarved(ctx, building, q); err != nil {
			return err
		}
		b, ok := q.pop()
		switch {
		case searching.Err() != nil && added < first:
			return context.Cause(searching)
		case !ok || searching.Err() != nil:
			return x.end(ctx, context.Cause(searching))
		case added == 0 && b.err == nil:
			b.err = loaded()
		}
		if b.err != nil {
			return b.err
		}
		c := b.candidate
		if err := r.add(ctx, c); err != nil {
			return err
		}
		if err := x.judge.admit(ctx, x.source, b); err != nil {
			return err
		}
		r.log.Info("candidate", "id", c.ID, "bound", c.Bound.String(), "params", c.Params.String(), "status", c.Status, "ms", c.TimeMS, "detail", c.Detail)
		if err := x.track(ctx, added); err != nil {
			return err
		}
		// Such a bound wins only if it beats its one-argument form, which must therefore be timed.
		if x.timed() && c.Has(results.OccupancyLoss) && r.task.Space == nil && !x.source.lowers(c) {
			x.pushOnce(building, q, plan.OneArgument(c.Bound))
		}
	}
}

// pushFirst asks for the baseline, any reference that stands in for it, and the stored rows that have yet to run.
// It gives how many of them a verdict cannot do without.
func (x *explorer) pushFirst(ctx context.Context, q *queue) (needed int) {
	s, rows := x.source, x.record.rows
	push := func(c *results.Candidate, is func(*results.Candidate) bool) {
		if i := slices.IndexFunc(rows, is); i >= 0 {
			c.ID = rows[i].ID
		}
		pt := s.grid.Locate(c)
		if !c.Baseline || c.Bound.IsZero() { // no second row for it
			s.grid.Claim(pt)
			x.extra = append(x.extra, c.Bound)
		}
		q.push(ctx, request{Candidate: pt, baseline: c.Baseline, first: true, id: c.ID})
		needed++
	}
	push(&results.Candidate{Baseline: true, Bound: s.kernel.Bound, Params: s.written.params}, func(c *results.Candidate) bool { return c.Baseline })
	if !s.reference.IsZero() {
		push(&results.Candidate{Bound: s.reference, Params: s.written.params}, s.isReference)
	}
	for _, c := range rows {
		if x.judge.awaits(c) && !s.isReference(c) && !s.lowers(c) {
			q.push(ctx, request{Candidate: s.grid.Locate(c), id: c.ID})
		}
	}
	return needed
}

// fill keeps the compilers busy while the GPU works. A model learns only from points that are done, so
// it is asked for fewer ahead.
func (x *explorer) fill(ctx context.Context, q *queue, added int) {
	grid, ahead := x.source.grid, x.source.pool.Jobs()+2
	if grid.Sweeps(x.clock.Affordable(added)) {
		ahead *= 3
	}
	for len(q.waiting) < ahead && ctx.Err() == nil && takesBounds(x.source.kernel) {
		pt, ok := grid.Next(x.clock.Affordable(added), x.timed())
		if !ok {
			return
		}
		if x.timed() && x.source.starves(pt.Bound) {
			x.starved = append(x.starved, pt)
		} else {
			q.push(ctx, request{Candidate: pt})
		}
	}
}

// pushStarved builds the points that have waited, once nothing else is left. One that cannot win is a row with no code.
func (x *explorer) pushStarved(ctx, building context.Context, q *queue) error {
	if len(q.waiting)+len(q.heavy) > 0 {
		return nil
	}
	for _, pt := range x.starved {
		if !x.judge.outclassed(x.source, x.source.arch.RegisterCap(pt.Bound)) {
			q.push(building, request{Candidate: pt})
		} else if err := x.record.add(ctx, &results.Candidate{Bound: pt.Bound, Status: results.OK, Notes: []results.Note{results.Pruned},
			Detail: "it was not built, since code with more registers already spills heavily and is far slower"}); err != nil {
			return err
		}
	}
	x.starved = nil
	return nil
}

// pushOnce adds a bound that the plan lacks, unless the study has it.
func (x *explorer) pushOnce(ctx context.Context, q *queue, b gpu.Bound) {
	pt, has := x.source.grid.Locate(&results.Candidate{Bound: b}), func(c *results.Candidate) bool { return c.Bound == b }
	if pt.At == nil && x.source.canBuild(b) && !slices.Contains(x.extra, b) && !slices.ContainsFunc(x.record.rows, has) {
		x.extra = append(x.extra, b)
		q.push(ctx, request{Candidate: pt})
	}
}

// planned is the rows that the study expects to end with, given how many this run has added.
func (x *explorer) planned(added int) int {
	grid, affordable := x.source.grid, x.clock.Affordable(added)
	left := grid.Left(affordable)
	if left < 0 {
		left = affordable
	} else if affordable >= 0 && added > 0 && !grid.Sweeping {
		left = min(left, affordable)
	}
	return grid.Tried + left + 1
}

// maxRemembered is how many candidates a timed search holds before it leaves the losers to the store. That keeps
// memory flat. Its price is that a losing code may be timed again, should another bound give it much later.
var maxRemembered = 4096

// track reports progress, and now and then stores the expected total, which a budget makes drift.
func (x *explorer) track(ctx context.Context, added int) error {
	const storeEvery = 64
	r := x.record
	rows := len(r.rows) + r.forgotten
	r.study.Planned = max(x.planned(added), rows)
	r.report("trying bounds", rows, r.study.Planned)
	if added%storeEvery != storeEvery-1 {
		return nil
	}
	if len(r.rows) >= maxRemembered {
		r.rows = slices.DeleteFunc(r.rows, x.judge.forget())
		r.forgotten = rows - len(r.rows)
	}
	return r.saveProgress(ctx)
}

// end says how much of the plan the verdict will rest on.
func (x *explorer) end(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r, grid := x.record, x.source.grid
	if grid.Err != nil { // a space too large to walk beforehand shows its slips only now
		r.warnf("Some points were left out: %v.", grid.Err)
	}
	done := r.forgotten
	for _, c := range r.rows {
		if (!c.Baseline || c.Bound.IsZero()) && (!x.judge.awaits(c) || x.source.lowers(c)) && grid.Locate(c).At != nil {
			done++
		}
	}
	switch part := grid.Coverage(done); {
	case part == "" || !takesBounds(x.source.kernel):
	case cause != nil:
		r.cutShort = true
		r.warnf("This is the best of %s: %v. The same command goes on from here.", part, cause)
	default:
		r.warnf("This is the best of %s. A larger --trials or a --budget goes on from here.", part)
	}
	x.source.warnOfIdleParams(r)
	r.log.Info("search ended", "candidates", len(r.rows)+r.forgotten, "after", time.Since(x.clock.Started))
	return nil
}
