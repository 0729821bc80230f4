// Package app is the workflow of `tune app`, which tunes an unmodified CUDA program. It runs the program once to see
// which kernels take its GPU time, finds their translation units, and runs it again to capture launches that
// stand for the rest. It assumes that the two runs launch much the same kernels.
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
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// Options say what to run and which of its kernels to tune.
type Options struct {
	Program inject.Program
	// CompileCommands is the build's database. Without one, Sources are the program's translation units.
	CompileCommands string
	Sources         []compile.Spec
	// Compiler, if set, is used in place of the build's own.
	Compiler string

	// Kernels names the kernels to tune. Without names, the hottest are taken until they make up Coverage,
	// from 0 to 1, of the GPU time that has a source.
	Kernels  []string
	Coverage float64
	// Launches is the most that are captured of one kernel.
	Launches int
	// SurveyTime cuts the program short, unless it is zero.
	SurveyTime time.Duration

	// Folder holds a folder for each recording. Empty means the cache, where older ones give way to LimitBytes.
	Folder     string
	LimitBytes uint64
	// AllMemory captures every allocation, even where no pointer to it is seen.
	AllMemory bool
	Bounds    tuner.Bounds

	// These come from the runner. Fresh runs the program again even if an unfinished run left a recording.
	fresh  bool
	notify func(string)
}

// Tune records the program and tunes its hot kernels. It gives their studies, the hottest first, even beside an error.
func Tune(ctx context.Context, r *runner.Runner, o Options) ([]results.Study, error) {
	o.fresh, o.notify = r.Fresh, r.Notify
	sources, err := o.sources()
	if err = cmp.Or(o.Program.Check(), err); err != nil {
		return nil, err
	}
	device, err := firstDevice(ctx, r.Devices)
	if err != nil {
		return nil, err
	}
	recordCtx, cancel := until(ctx, r.Stop, r.Deadline)
	defer cancel()
	recorded, err := record(recordCtx, o, sources, r.Pool, device)
	if err != nil {
		return nil, err
	}
	studies, err := r.Tune(ctx, recorded.items)
	for _, study := range recorded.skipped {
		err = errors.Join(err, r.Record(ctx, study))
		studies = append(studies, *study)
	}
	slices.SortStableFunc(studies, func(a, b results.Study) int { return cmp.Compare(b.Application.Share, a.Application.Share) })
	if err == nil && recordCtx.Err() == nil { // or the same command goes on with these captures
		err = recorded.folder.markFinished()
	}
	return studies, err
}

// firstDevice describes the GPU to tune on without making a context there, which could keep the program out.
func firstDevice(ctx context.Context, chosen []int) (measure.Device, error) {
	devices, err := measure.Devices(ctx)
	if err != nil {
		return measure.Device{}, fmt.Errorf("`tune app` runs the program, and so needs a GPU: %w. Without one, use `tune run SOURCE --block N` or `tune check`", err)
	}
	index := append(slices.Clone(chosen), 0)[0]
	if index >= len(devices) {
		return measure.Device{}, fault.Inputf("there is no GPU %d: choose from 0 to %d", index, len(devices)-1)
	}
	return devices[index], nil
}

// until gives a context that also ends when the user asks to stop, or at a deadline other than zero.
func until(ctx context.Context, stop <-chan struct{}, deadline time.Time) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline))
	}
	go func() {
		select {
		case <-stop:
			cancel(tuner.ErrStopped)
		case <-late:
			cancel(fault.Inputf("the time ran out while the program was running: allow more, or lower --survey-time"))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (o Options) sources() ([]*source, error) {
	var sources []*source
	for _, spec := range o.Sources {
		sources = append(sources, &source{spec: spec, stale: missing(spec.Source)})
	}
	if o.CompileCommands != "" {
		db, err := units.Load(o.CompileCommands)
		if err != nil {
			return nil, err
		}
		if sources = sourcesOf(db, o.Program.Args[0]); len(sources) == 0 {
			return nil, fault.Inputf("%s compiles only HIP, and only CUDA launches can be captured: %s", db.Path, inject.HIPAdvice)
		}
	}
	usable := 0
	for _, s := range sources {
		if o.Compiler != "" {
			s.spec.Compiler = o.Compiler
		}
		if s.stale == nil {
			usable++
		} else if o.CompileCommands == "" {
			return nil, s.stale
		}
	}
	if usable == 0 {
		return nil, sources[0].stale
	}
	return sources, nil
}
