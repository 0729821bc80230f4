package field

import (
	"context"
	"errors"
	"sync"
	"time"

	"lbtune/internal/fault"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/race"
)

// StopGrace is the time for the race and the confirmation after Stop.
var StopGrace = 5 * time.Second

// The reasons for which a search ends early.
var (
	// ErrStopped is why Tune gave no verdict when Stop left too little time for one.
	ErrStopped = fault.Interrupted(errors.New("the run was interrupted"))
	// ErrOutOfTime is the same for the deadline.
	ErrOutOfTime = errors.New("the budget ran out")
)

// Clock shares a study's time among the search, the race and the confirmation.
type Clock struct {
	Started  time.Time
	deadline time.Time
	stop     <-chan struct{}
	stopped  bool
	// SampleCost is the wall time of one sample of the baseline on every workload.
	SampleCost time.Duration
	// searchEnd fires when the search must end.
	searchEnd *time.Timer
}

// ConfirmSamples is what the shortest confirmation takes.
const ConfirmSamples = 2 * race.FewestRounds

// NewClock starts a clock. The deadline may be zero, and stop nil.
func NewClock(deadline time.Time, stop <-chan struct{}) *Clock {
	return &Clock{Started: time.Now(), deadline: deadline, stop: stop}
}

// Searching gives a context that ends at Stop, or when only the time kept for the verdict is left.
func (c *Clock) Searching(ctx context.Context, background *sync.WaitGroup) (context.Context, context.CancelCauseFunc) {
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

// Learn moves the search's end, now that the cost of a sample is known.
func (c *Clock) Learn(sampleCost time.Duration) {
	if c.SampleCost = sampleCost; c.searchEnd != nil {
		c.searchEnd.Reset(c.searchLeft())
	}
}

// searchLeft keeps back enough for a short race and a confirmation, but at most half of the time.
func (c *Clock) searchLeft() time.Duration {
	const samples = 12*race.MinRounds + 2*ConfirmSamples
	return time.Until(c.deadline) - plan.ForVerdict(c.deadline.Sub(c.Started), c.SampleCost, samples)
}

// Affordable gives how many more candidates the search has time for at its pace so far, or -1 without a deadline.
func (c *Clock) Affordable(done int) int {
	if c.deadline.IsZero() {
		return -1
	}
	pace := time.Since(c.Started) / time.Duration(max(done, 1))
	return max(int(c.searchLeft()/max(pace, 1)), 0)
}

// Cause says why time ran short.
func (c *Clock) Cause() error {
	if c.Allows(0); c.stopped {
		return ErrStopped
	}
	return ErrOutOfTime
}

// Allows reports whether that many more samples would end in time.
func (c *Clock) Allows(samples int) bool {
	select {
	case <-c.stop:
		if grace := time.Now().Add(StopGrace); c.deadline.IsZero() || grace.Before(c.deadline) {
			c.deadline = grace
		}
		c.stop, c.stopped = nil, true
	default:
	}
	return c.deadline.IsZero() || time.Until(c.deadline) > time.Duration(samples)*c.SampleCost*5/4
}

// Budgeted reports whether a deadline bounds the study.
func (c *Clock) Budgeted() bool { return !c.deadline.IsZero() }
