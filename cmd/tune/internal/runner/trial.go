package runner

import (
	"context"
	"errors"

	"lbtune/measure"
	"lbtune/tuner"
)

// HoldGPUs waits until no other tuner has the GPUs, and leaves nothing of this one's on them, so that a program can be timed
// there. They are held until Close. It gives the first.
func (r *Runner) HoldGPUs(ctx context.Context) (measure.Device, error) {
	sessions, err := r.gpus()
	if err != nil {
		return measure.Device{}, err
	}
	for _, s := range sessions {
		if err := s.Load(ctx, nil); err != nil {
			return measure.Device{}, err
		}
	}
	return sessions[0].Device(), nil
}

// Try tries the candidates of a group's studies in their program, and then exports the winners.
func (r *Runner) Try(ctx context.Context, trial tuner.Trial) error {
	defer r.progress.clear()
	if _, err := r.HoldGPUs(ctx); err != nil {
		return err
	}
	t := tuner.Tuner{Pool: r.Pool, Store: r.store, Stop: r.Stop, Progress: r.progress.update, Log: r.log}
	errs := []error{t.Try(ctx, trial)}
	for _, study := range trial.Studies {
		errs = append(errs, r.export(ctx, study))
	}
	return errors.Join(errs...)
}
