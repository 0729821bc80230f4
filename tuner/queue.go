package tuner

import (
	"context"
	"maps"
	"slices"
	"sync"

	"lbtune/gpu"
	"lbtune/results"
)

// queue is the builds in flight. They are taken in the order planned, so that a seed gives the same rows on any machine.
type queue struct {
	*run
	waiting []chan built
	// unordered, if set, has all but the baseline taken as they come instead. Closed lets go of those not taken.
	unordered chan built
	closed    chan struct{}
	workers   sync.WaitGroup
	// last is kept for the next point, which in a sweep mostly has the same parameters.
	last  *variant
	extra []gpu.Bound
}

func newQueue(r *run) *queue {
	return &queue{run: r, last: r.written, closed: make(chan struct{})}
}

// close waits for the builds, whose context must have ended.
func (q *queue) close() {
	close(q.closed)
	q.workers.Wait()
}

// fill keeps the compilers busy while the GPU works. A model learns only from points that are done, so
// it is asked for fewer ahead.
func (q *queue) fill(ctx context.Context, added int) {
	ahead := q.Pool.Jobs() + 2
	if q.plan.sweeps(q.clock.affordable(added)) {
		ahead *= 3
	}
	// A kernel that requires its block size takes no bound, unless that size counts as its max-threads.
	for len(q.waiting) < ahead && ctx.Err() == nil && (q.kernel == nil || q.kernel.RequiredBlock == gpu.Dim{} || q.kernel.Bound.MaxThreads > 0) {
		pt, ok := q.plan.next(q.clock.affordable(added), q.field != nil)
		if !ok {
			return
		}
		q.push(ctx, request{point: pt})
	}
}

// request is a build to make.
type request struct {
	point
	baseline bool
	// id is that of a stored row to build again, or zero.
	id int64
}

func (q *queue) push(ctx context.Context, pt request) {
	done := make(chan built, 1)
	if !pt.baseline && q.unordered != nil {
		done = q.unordered
	}
	q.waiting = append(q.waiting, done)
	if !maps.Equal(pt.params, q.last.params) {
		launches, err := q.plan.launches(pt.params)
		if err != nil {
			done <- built{err: err}
			return
		}
		q.last = q.newVariant(ctx, pt.params, launches)
	}
	v := q.last
	q.workers.Go(func() {
		b := q.build(ctx, v, pt.point, pt.baseline)
		b.candidate.ID = pt.id
		select {
		case done <- b:
		case <-q.closed:
		}
	})
}

// pushOnce adds a point that the plan lacks, unless the study has it.
func (q *queue) pushOnce(ctx context.Context, pt point) {
	has := func(c *results.Candidate) bool { return c.Bound == pt.bound }
	if pt.at == nil && !slices.Contains(q.extra, pt.bound) && !slices.ContainsFunc(q.candidates, has) {
		q.extra = append(q.extra, pt.bound)
		q.push(ctx, request{point: pt})
	}
}

func (q *queue) pop() (built, bool) {
	if len(q.waiting) == 0 {
		return built{}, false
	}
	done := q.waiting[0]
	q.waiting = q.waiting[1:]
	return <-done, true
}
