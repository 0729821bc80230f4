// Package app is the workflow of `tune app`, which tunes an unmodified CUDA program. It runs the program once to see
// which kernels take its GPU time, finds their translation units, and runs it again to capture launches, on whose replays
// the finalists are chosen. Those are then tried in the program itself. It assumes that all runs launch much the same kernels.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure"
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

	// These come from the runner. Fresh runs the program again even if an unfinished run left a recording.
	fresh, compileOnly bool
	notify             func(string)
	withGPUs           func(context.Context, func() error) error
}

// Tune records the program and tunes its hot kernels. It gives their studies, the hottest first, even beside an error.
func Tune(ctx context.Context, r *runner.Runner, o Options) ([]results.Study, error) {
	if r.CompileOnly {
		o.Runs = 0
	}
	recording, cancel := r.Until(ctx)
	defer cancel()
	rec, locator, err := begin(recording, r, o, true)
	if err != nil {
		return nil, err
	}
	defer locator.close()
	rec.announce()
	var group *tuner.Group
	err = rec.record(recording, locator, func() { group = tuner.NewGroup(ctx, r.Pool, rec.members(), o.Bounds, r.Levers, rec.launched()) })
	if group != nil {
		defer group.Close()
	}
	if err != nil {
		return nil, err
	}

	deadline := rec.replayDeadline(r.Deadline)
	group.Await(recording, deadline) // the GPU is left to other tuners until there is something to time
	items, skipped := rec.items(group, deadline)
	studies, err := r.Tune(ctx, items)
	for _, study := range skipped {
		err = errors.Join(err, r.Record(ctx, study))
		studies = append(studies, *study)
	}
	slices.SortStableFunc(studies, func(a, b results.Study) int { return cmp.Compare(b.Application.Share, a.Application.Share) })
	if ctx.Err() == nil { // or the replays' error says so
		err = errors.Join(err, rec.try(ctx, r, group, studies))
	}
	if err = errors.Join(err, rec.handOver(ctx, r, studies)); err == nil && recording.Err() == nil { // or the same command goes on with these captures
		err = rec.folder.markFinished()
	}
	return studies, err
}

// begin checks what can be checked without running the program, and may start to compile its units. The locator must be closed.
func begin(ctx context.Context, r *runner.Runner, o Options, mayCompile bool) (*recorder, *locator, error) {
	o.fresh, o.compileOnly, o.notify, o.withGPUs = r.Fresh, r.CompileOnly, r.Notify, r.WithGPUs
	sources := sourcesOf(o.Build)
	if len(sources) == 0 && o.Build != nil {
		return nil, nil, fault.Inputf("%s compiles only HIP, and only CUDA programs can be watched: %s", o.Build.Origin, inject.HIPAdvice)
	}
	if err := o.Program.Check(); err != nil {
		return nil, nil, err
	}
	var compiler string
	switch {
	case o.Build != nil:
		compiler = sources[0].spec.Compiler
		o.notify("Using " + o.Build.Origin + ".")
		for _, warning := range o.Build.Warnings {
			o.notify("tune: warning: " + warning)
		}
	case o.Program.HasOnlyBuiltKernels():
		return nil, nil, o.NoBuild
	case !errors.Is(o.NoBuild, units.ErrNoBuild):
		o.notify(fmt.Sprintf("Only kernels that are compiled at run time can be tuned, since %v.", o.NoBuild))
	}
	device, err := r.GPU()
	if errors.Is(err, measure.ErrNoDevice) {
		err = fmt.Errorf("`tune app` runs the program, and so needs a GPU: %w. Without one, use `tune run SOURCE --block N --arch ARCH` or `tune check`", err)
	}
	if err != nil {
		return nil, nil, err
	}
	arch, err := gpu.Lookup(device.Arch)
	if err != nil {
		return nil, nil, err
	}
	if arch.Vendor() != gpu.NVIDIA {
		return nil, nil, fault.Inputf("only CUDA programs can be watched, and this is a %s: %s", device.Name, inject.HIPAdvice)
	}
	locator := newLocator(ctx, r.Pool, sources, arch, r.DB)
	if mayCompile {
		locator.startIfFew() // while the libraries are built and the program runs
	}
	rec, err := newRecorder(ctx, o, device, compiler)
	if err != nil {
		locator.close()
		return nil, nil, err
	}
	return rec, locator, nil
}

func (o Options) announce() {
	const surveyAndCaptures = 3
	if o.compileOnly {
		return
	}
	o.notify(fmt.Sprintf("%s may be run up to %d times: once to survey it, once or twice to capture launches, and up to %d times to try bounds in it (--runs).",
		o.Program.Args[0], surveyAndCaptures+o.Runs, o.Runs))
}
