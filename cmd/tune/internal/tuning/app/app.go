// Package app is the workflow of `tune app`, which tunes an unmodified GPU program. It runs the program once to see
// which kernels take its GPU time, finds their translation units, and runs it again to capture launches, on whose replays
// the finalists are chosen. Those are then tried in the program itself. It assumes that all runs launch much the same kernels.
package app

import (
	"context"
	"errors"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/results"
	"lbtune/tuner"
)

// Options say what to run and which of its kernels to tune.
type Options struct {
	Program inject.Program
	// Build has the program's translation units. Where it is nil, NoBuild says why, and only the kernels that the program
	// compiles at run time can be tuned.
	Build   *units.Database
	NoBuild error

	// Kernels names the kernels to tune. Without names, the hottest are taken until they make up Coverage,
	// from 0 to 1, of the GPU time that has a source.
	Kernels  []string
	Coverage float64
	// Launches is the most that are captured of one kernel.
	Launches int
	// SurveyTime cuts the program short, unless it is zero.
	SurveyTime time.Duration
	// Runs is the most runs of the program for trials. Zero leaves the verdicts to the replays.
	Runs int

	// Folder holds a folder for each recording. Empty means the cache, where older ones give way to LimitBytes.
	Folder     string
	LimitBytes uint64
	// AllMemory captures every allocation, even where no pointer to it is seen.
	AllMemory bool
	Bounds    tuner.Bounds
}

// Tune gives the studies of the program's hot kernels, the hottest first, even beside an error.
func Tune(ctx context.Context, r *runner.Runner, o Options) ([]results.Study, error) {
	untimed, cancel := r.Until(ctx) // until something is timed, a stop or the deadline leaves nothing to conclude
	defer cancel()
	p, err := newProgram(r, o)
	if err != nil {
		return nil, err
	}
	defer p.close()
	sources := newLocator(untimed, p)
	defer sources.close()
	sources.startIfFew() // while the libraries are built and the program runs

	// Survey.
	p.announce()
	if err := p.takeSurvey(untimed); err != nil {
		return nil, err
	}

	// Plan.
	kernels, err := chooseKernels(untimed, p, sources)
	if err != nil {
		return nil, err
	}
	t, err := startTuning(ctx, untimed, p, kernels) // the candidates compile while the launches are captured
	if err != nil {
		return nil, err
	}
	defer t.close()

	// Replay.
	if err := captureKernels(untimed, p, kernels); err != nil {
		return nil, err
	}
	if err := findLimits(untimed, p, kernels); err != nil {
		return nil, err
	}
	err = t.replay(ctx, untimed)

	// Trial.
	if ctx.Err() == nil { // or the replays' error says so
		err = errors.Join(err, t.try(ctx))
	}

	// Store.
	studies, storeErr := storeKernels(ctx, p, kernels)
	if err = errors.Join(err, storeErr); err == nil && untimed.Err() == nil { // or the same command goes on with these captures
		err = p.folder.markFinished()
	}
	return studies, err
}
