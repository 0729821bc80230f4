package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/measure"
	"lbtune/tuner"
)

// GPUs describes those that are used, without waiting for them.
func (r *Runner) GPUs() (devices []measure.Device, err error) {
	sessions, err := r.gpus()
	for _, s := range sessions {
		devices = append(devices, s.Device())
	}
	return devices, err
}

// WithGPUs waits until no other tuner has the GPUs, and runs f with nothing of this one's on them, so that a program can be
// timed there. Other tuners may have them afterwards.
func (r *Runner) WithGPUs(ctx context.Context, f func() error) error {
	waiting, cancel := r.Until(ctx)
	defer cancel()
	sessions, err := r.gpus()
	for _, s := range sessions {
		if err == nil {
			err = s.Load(waiting, nil)
		}
	}
	if err == nil {
		err = f()
	}
	for _, s := range sessions {
		err = cmp.Or(err, s.Leave())
	}
	return err
}

// TimeEmpty gives the time of an empty kernel on each launch, or none where the GPU cannot tell.
func (r *Runner) TimeEmpty(ctx context.Context, launches []gpu.Launch) ([]float64, error) {
	sessions, err := r.gpus()
	if err != nil || len(launches) == 0 {
		return nil, err
	}
	ms, err := sessions[0].TimeEmpty(ctx, launches)
	if errors.As(err, new(*measure.Failure)) { // no verdict rests on it
		r.log.Info("no empty kernel was timed", "error", err)
		err = nil
	}
	return ms, cmp.Or(err, sessions[0].Leave())
}

// Try tries the candidates of a group's studies in their program, and then exports the winners.
func (r *Runner) Try(ctx context.Context, trial tuner.Trial) error {
	step := progress.Begin(ctx, "trying the finalists in the program")
	defer step.End()
	showRun := func(at tuner.Progress) {
		step.Set(fmt.Sprintf("trying the finalists in the program, run %d of at most %d", at.Done, at.Total))
	}
	t := tuner.Tuner{Pool: r.Pool, Store: r.store, Stop: r.Stop, Progress: showRun, Log: r.log}
	errs := []error{r.WithGPUs(ctx, func() error { return t.Try(ctx, trial) })}
	for _, study := range trial.Studies {
		errs = append(errs, r.export(ctx, study))
	}
	return errors.Join(errs...)
}

// Until gives a context that also ends when the user asks to stop, or at the deadline.
func (r *Runner) Until(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var late <-chan time.Time
	if !r.Deadline.IsZero() {
		late = time.After(time.Until(r.Deadline))
	}
	go func() {
		select {
		case <-r.Stop:
			cancel(tuner.ErrStopped)
		case <-late:
			cancel(fault.Inputf("%w before any bound was timed: allow more time, or lower --survey-time", tuner.ErrOutOfTime))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
