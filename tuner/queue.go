package tuner

import (
	"context"
	"maps"
	"slices"
	"sync"

	"lbtune/tuner/internal/search"
)

// queue is the builds in flight. They are taken in the order planned, so that a seed gives the same rows on any machine.
type queue struct {
	source  *source
	waiting []chan built
	// unordered, if set, has the builds taken as they come instead. Closed lets go of those not taken.
	unordered chan built
	closed    chan struct{}
	// heavy are the builds that spill far more than the source, which are taken last, the lightest first.
	heavy   []built
	workers sync.WaitGroup
	// last is kept for the next point, which in a sweep mostly has the same parameters.
	last *config
}

func newQueue(s *source) *queue {
	return &queue{source: s, last: s.written, closed: make(chan struct{})}
}

// close waits for the builds, whose context must have ended.
func (q *queue) close() {
	close(q.closed)
	q.workers.Wait()
}

// request is a build to make.
type request struct {
	search.Candidate
	baseline bool
	// first is set for a build that must be taken in its turn.
	first bool
	// id is that of a stored row to build again, or zero.
	id int64
}

func (q *queue) push(ctx context.Context, pt request) {
	done := make(chan built, 1)
	if !pt.first && q.unordered != nil {
		done = q.unordered
	}
	q.waiting = append(q.waiting, done)
	if !maps.Equal(pt.Params, q.last.params) {
		launches, err := q.source.grid.Launches(pt.Params)
		if err != nil {
			done <- built{err: err}
			return
		}
		q.last = q.source.newConfig(ctx, pt.Params, launches)
	}
	v := q.last
	q.workers.Go(func() {
		b := q.source.build(ctx, v, pt.Candidate, pt.baseline)
		b.candidate.ID = pt.id
		select {
		case done <- b:
		case <-q.closed:
		}
	})
}

func (q *queue) pop() (built, bool) {
	if len(q.waiting) == 0 && len(q.heavy) == 0 {
		return built{}, false
	}
	if len(q.waiting) == 0 {
		slices.SortFunc(q.heavy, func(a, b built) int { return b.candidate.Resources.Spill() - a.candidate.Resources.Spill() })
		lightest := q.heavy[len(q.heavy)-1]
		q.heavy = q.heavy[:len(q.heavy)-1]
		return lightest, true
	}
	done := q.waiting[0]
	q.waiting = q.waiting[1:]
	b := <-done
	if done == q.unordered && b.err == nil && q.source.spillsHeavily(b.candidate) {
		q.heavy = append(q.heavy, b)
		return q.pop()
	}
	return b, true
}
