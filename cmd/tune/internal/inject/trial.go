package inject

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"lbtune/internal/proc"
	"lbtune/measure"
)

const trialName = "trial"

// Trial says how one run differs from a survey.
type Trial struct {
	// Swaps has other code for the images with those IDs.
	Swaps    map[string][]byte
	Reshapes []Reshape
	// Watches are the launches whose output is hashed.
	Watches []Request
	// Limit stops the program, unless it is zero. So does Enough, which may be nil, once it accepts the run so far.
	Limit  time.Duration
	Enough func(*Survey) bool
}

// ErrWatch is joined to the failure of a run that crashed or hung while a launch's output was being hashed.
var ErrWatch = errors.New("while a launch was being watched")

// EndTrials removes what the last trial left, other than its log.
func (p Program) EndTrials() error { return os.RemoveAll(filepath.Join(p.Dir, trialName)) }

// trial adds to the vendor's own orders.
func (r *run) trial(ctx context.Context, t Trial, orders map[string][]byte) (*Survey, error) {
	if err := r.program.EndTrials(); err != nil {
		return nil, err
	}
	for id, image := range t.Swaps {
		orders[id+".swap"] = image
	}
	for _, reshape := range t.Reshapes { // as reshape.c reads them
		from, to := reshape.From.Axes(), reshape.To.Axes()
		orders["reshapes"] = fmt.Appendln(orders["reshapes"], reshape.Symbol, from[0], from[1], from[2], to[0], to[1], to[2])
	}
	if len(t.Watches) > 0 {
		orders["requests"] = encodeRequests(t.Watches)
	}
	if t.Enough != nil {
		r.enough = func() bool {
			s, err := r.read()
			return err == nil && !r.serving() && t.Enough(s)
		}
	}
	s, err := r.survey(ctx, orders)
	failure := &measure.Failure{Kind: measure.Timeout, Message: fmt.Sprintf("the program had not ended after %s", t.Limit.Round(time.Second))}
	if failed, ok := errors.AsType[*failedRun](err); ok {
		failure = &measure.Failure{Kind: measure.Crashed, Message: fmt.Sprintf("the program failed (%v)", failed.exit), Log: failed.tail,
			Transient: proc.MachineCause(failed.exit, failed.tail) != ""}
	} else if err != nil || !s.Stopped || r.hadEnough {
		return s, err
	}
	if r.serving() {
		return s, errors.Join(failure, ErrWatch)
	}
	return s, failure
}
