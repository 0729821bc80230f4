package tuner

import (
	"context"
	"errors"
	"sync"
	"time"

	"lbtune/internal/fault"
	"lbtune/tuner/internal/race"
)

// stopGrace is the time for the race and the confirmation after Stop.
var stopGrace = 5 * time.Second

// The reasons for which a search ends early.
var (
	// ErrStopped is why Tune gave no verdict when Stop left too little time for one.
	ErrStopped = fault.Interrupted(errors.New("the run was interrupted"))
	// ErrOutOfTime is the same for the deadline.
	ErrOutOfTime = errors.New("the budget ran out")
)

// clock shares a study's time among the search, the race and the confirmation.
type clock struct {
	started  time.Time
	deadline time.Time
	stop     <-chan struct{}
	stopped  bool
	// sampleCost is the wall time of one sample of the baseline on every workload.
	sampleCost time.Duration
	// searchEnd fires when the search must end.
	searchEnd *time.Timer
}

// confirmSamples is what the shortest confirmation takes.
const confirmSamples = 2 * race.FewestRounds

func newClock(deadline time.Time, stop <-chan struct{}) *clock {
	return &clock{started: time.Now(), deadline: deadline, stop: stop}
}

// searching gives a context that ends at Stop, or when only the time kept for the verdict is left.
func (c *clock) searching(ctx context.Context, background *sync.WaitGroup) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(ctx)
	if !c.deadline.IsZero() {
		c.searchEnd = time.AfterFunc(c.searchLeft(), func() { end(ErrOutOfTime) })
	}
	stop := c.stop // allows clears the field
	background.Go(func() {
		select {
		case <-stop:
			end(ErrStopped)
		case <-ctx.Done():
		}
	})
	return ctx, end
}

// learn moves the search's end, now that the cost of a sample is known.
func (c *clock) learn(sampleCost time.Duration) {
	if c.sampleCost = sampleCost; c.searchEnd != nil {
		c.searchEnd.Reset(c.searchLeft())
	}
}

// searchLeft keeps back enough for a short race and a confirmation, but at most half of the time.
func (c *clock) searchLeft() time.Duration {
	const samples = 12*race.MinRounds + 2*confirmSamples
	return time.Until(c.deadline) - min(time.Second+samples*c.sampleCost, c.deadline.Sub(c.started)/2)
}

// affordable gives how many more candidates the search has time for at its pace so far, or -1 without a deadline.
func (c *clock) affordable(done int) int {
	if c.deadline.IsZero() {
		return -1
	}
	pace := time.Since(c.started) / time.Duration(max(done, 1))
	return max(int(c.searchLeft()/max(pace, 1)), 0)
}

// cause says why time ran short.
func (c *clock) cause() error {
	if c.allows(0); c.stopped {
		return ErrStopped
	}
	return ErrOutOfTime
}

// allows reports whether that many more samples would end in time.
func (c *clock) allows(samples int) bool {
	select {
	case <-c.stop:
		if grace := time.Now().Add(stopGrace); c.deadline.IsZero() || grace.Before(c.deadline) {
			c.deadline = grace
		}
		c.stop, c.stopped = nil, true
	default:
	}
	return c.deadline.IsZero() || time.Until(c.deadline) > time.Duration(samples)*c.sampleCost*5/4
}

// budgeted reports whether a deadline bounds the study.
func (c *clock) budgeted() bool { return !c.deadline.IsZero() }
