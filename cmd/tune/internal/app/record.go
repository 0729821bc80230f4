package app

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
	"lbtune/measure"
	"lbtune/results"
)

// recording is what there is to tune in a program.
type recording struct {
	folder folder
	// items are in falling order of GPU time.
	items []runner.Item
	// skipped are the finished studies of the hot kernels that cannot even be compiled.
	skipped []*results.Study
}

// recorder is one call of record.
type recorder struct {
	Options
	device  measure.Device
	library inject.Library
	folder  folder
	survey  *inject.Survey
}

// record runs a program and gives the tasks that tune it on a device.
func record(ctx context.Context, o Options, sources []*source, pool *compile.Pool, device measure.Device) (*recording, error) {
	ctx, cancel := context.WithCancel(ctx) // ends the compiling of units that nobody asked for
	defer cancel()
	arch, err := gpu.Lookup(device.Arch)
	if err != nil {
		return nil, err
	}
	if arch.Vendor() != gpu.NVIDIA {
		return nil, fault.Inputf("only CUDA launches can be captured, and this is a %s: %s", device.Name, inject.HIPAdvice)
	}
	r, locator := &recorder{Options: o, device: device}, newLocator(ctx, pool, sources, arch)
	if r.library, err = buildLibrary(ctx, sources[0].spec.Compiler); err != nil {
		return nil, err
	}
	resumed, err := r.openFolder()
	if err != nil {
		return nil, err
	}
	recorded, err := r.runTwice(ctx, locator)
	if err != nil && !resumed {
		err = errors.Join(err, r.folder.remove())
	}
	return recorded, err
}

func (r *recorder) runTwice(ctx context.Context, l locator) (*recording, error) {
	if err := r.takeSurvey(ctx); err != nil {
		return nil, err
	}
	targets, err := r.chooseKernels(ctx, l)
	if err != nil {
		return nil, err
	}
	if err := r.capture(ctx, targets); err != nil {
		return nil, err
	}
	if err := r.folder.markUnfinished(r.Options, r.survey); err != nil || r.Folder != "" {
		return r.recording(targets), err
	}
	return r.recording(targets), cachedir.Trim(filepath.Dir(string(r.folder)), r.LimitBytes)
}

func buildLibrary(ctx context.Context, compiler string) (inject.Library, error) {
	nvcc, err := toolchain.CUDA("nvcc", compiler)
	if err != nil {
		return "", err
	}
	cupti, err := inject.FindCUPTI(nvcc)
	if err != nil {
		return "", err
	}
	return inject.Build(ctx, cupti)
}

// openFolder takes up the recording of a run that was interrupted, with its survey, or else begins one.
func (r *recorder) openFolder() (resumed bool, err error) {
	if r.folder, r.survey = findUnfinished(r.Options); r.survey != nil {
		r.notifyf("Going on with the launches recorded in %s; --fresh runs the program again.", r.folder)
		return true, nil
	}
	r.folder, err = newFolder(r.Options)
	return false, err
}

func (r *recorder) takeSurvey(ctx context.Context) (err error) {
	if r.survey != nil {
		return nil
	}
	r.notifyf("Running %s to survey its kernels.", r.Program.Args[0])
	if r.survey, err = r.library.Survey(ctx, r.Program, string(r.folder), r.SurveyTime); err != nil {
		return err
	}
	r.notifyf("It ran for %.2f s, and spent %s in kernels:\n%s", r.survey.Wall.Seconds(), r.survey.Time().Round(time.Microsecond), ranking(r.survey))
	return nil
}

func (r *recorder) notifyf(format string, args ...any) {
	r.notify(fmt.Sprintf(format, args...))
}
