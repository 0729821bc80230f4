package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/cachedir"
	"lbtune/internal/phrase"
	"lbtune/internal/toolchain"
	"lbtune/measure"
)

// recorder learns what there is to tune in a program.
type recorder struct {
	Options
	device  measure.Device
	library inject.Library
	folder  folder
	// resumed is set where the folder is that of a run that was interrupted.
	resumed bool
	survey  *inject.Survey
	modules modules
	// kernels are in falling order of GPU time.
	kernels []*hotKernel
}

func newRecorder(ctx context.Context, o Options, device measure.Device, compiler string) (r *recorder, err error) {
	r = &recorder{Options: o, device: device}
	if r.library, err = buildLibrary(ctx, compiler); err != nil {
		return nil, err
	}
	if r.folder, r.survey = findUnfinished(o); r.survey != nil {
		r.resumed = true
		r.notifyf("Going on with the launches recorded in %s; --fresh runs the program again.", r.folder)
	} else if r.folder, err = newFolder(o); err != nil {
		return nil, err
	}
	return r, r.prepareCatching(ctx)
}

// record surveys the program, chooses its kernels and captures their launches. It calls chosen before the captures, so
// that the candidates can compile meanwhile. The recording is then marked as one to go on with.
func (r *recorder) record(ctx context.Context, l *locator, chosen func()) error {
	err := r.takeSurvey(ctx)
	if err == nil {
		r.kernels, err = r.chooseKernels(ctx, l)
	}
	if err == nil {
		for _, t := range r.kernels {
			if t.unit != nil {
				t.refusal = r.cannotReplay(ctx, t)
			}
		}
		chosen()
		err = r.capture(ctx, r.kernels)
	}
	if err != nil {
		return errors.Join(err, r.discard())
	}
	if err := r.folder.markUnfinished(r.Options, r.survey); err != nil || r.Folder != "" {
		return err
	}
	return cachedir.Trim(filepath.Dir(string(r.folder)), r.LimitBytes)
}

// discard removes a recording that is of no use, unless an earlier run made it.
func (r *recorder) discard() error {
	if r.resumed {
		return nil
	}
	return r.folder.remove()
}

func buildLibrary(ctx context.Context, compiler string) (inject.Library, error) {
	nvcc, err := toolchain.CUDA("nvcc", compiler)
	if err != nil && os.Getenv(inject.CUPTIVariable) == "" { // a program that compiles its own kernels needs no nvcc
		return "", err
	}
	cupti, err := inject.FindCUPTI(nvcc)
	if err != nil {
		return "", err
	}
	return inject.Build(ctx, cupti)
}

func (r *recorder) takeSurvey(ctx context.Context) (err error) {
	if r.survey == nil {
		err = r.withGPUs(ctx, func() (err error) {
			r.notifyf("Running %s to survey its kernels.", r.Program.Args[0])
			if r.survey, err = r.library.Survey(ctx, r.Program, string(r.folder), r.SurveyTime); err != nil {
				return err
			}
			return r.surveyWarm(ctx)
		})
		if err != nil {
			return err
		}
		r.notifyf("It ran for %.2f s, and spent %s in %s.", r.survey.Wall.Seconds(), r.survey.Time().Round(time.Microsecond), phrase.Count(len(r.survey.Kernels), "kernel"))
	}
	r.modules = readModules(r.survey.Modules)
	return nil
}

func (r *recorder) notifyf(format string, args ...any) {
	r.notify(fmt.Sprintf(format, args...))
}
