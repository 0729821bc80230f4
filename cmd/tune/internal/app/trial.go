package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/compile"
	"lbtune/internal/symbol"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

const (
	// A trial run may take this many times as long as the survey, and this much more, before it counts as hung.
	trialSlowdown, trialAllowance = 5, 10 * time.Second
	// usualRuns is what a trial mostly takes once its finalists are known.
	usualRuns = 8
)

func (r *recorder) members() (members []tuner.Member) {
	for _, t := range r.kernels {
		if t.unit != nil {
			members = append(members, tuner.Member{
				Unit: t.unit, Kernel: t.rebuilt, Launches: launchesSeen(t.Kernel), Share: share(t.Kernel, r.survey), NoReplay: t.refusal != "",
			})
		}
	}
	return members
}

// launched tells the kernels that the program launches or asks about. It gives nil where the survey cannot have seen them all.
func (r *recorder) launched() func(*compile.Kernel) bool {
	if r.survey.Stopped || r.survey.Dropped > 0 {
		return nil
	}
	seen := map[string]bool{}
	for _, k := range r.survey.Kernels {
		seen[symbol.Signature(k.Symbol)] = true
	}
	for _, image := range r.survey.Images {
		for _, name := range image.Names {
			seen[symbol.Signature(name)] = true
		}
	}
	for _, t := range r.kernels {
		if t.unit != nil && len(t.unit.Link) > 0 { // a kernel may be launched by another, which the survey does not see
			return nil
		}
	}
	return func(k *compile.Kernel) bool { return seen[k.Signature] }
}

// replayDeadline keeps time back for the trial, but no more than half of what is left.
func (r *recorder) replayDeadline(deadline time.Time) time.Time {
	if deadline.IsZero() {
		return deadline
	}
	runs := usualRuns
	if slices.ContainsFunc(r.kernels, func(t *hotKernel) bool { return t.unit != nil && len(t.captured) == 0 }) {
		runs += screeningRuns
	}
	return deadline.Add(-min(time.Duration(min(runs, r.Runs))*r.survey.Wall*5/4+2*time.Second, time.Until(deadline)/2))
}

// try gives the studies their verdicts from the program.
func (r *recorder) try(ctx context.Context, tuning *runner.Runner, group *tuner.Group, studies []results.Study) error {
	p := &program{recorder: r, reference: r.survey, timeout: tuning.Measure.Timeout, deadline: tuning.Deadline}
	trial := tuner.Trial{Group: group, Program: p, Runs: r.Runs, RunTime: r.survey.Wall, Deadline: tuning.Deadline}
	for i := range studies {
		trial.Studies = append(trial.Studies, &studies[i])
	}
	return errors.Join(tuning.Try(ctx, trial), os.RemoveAll(inject.TrialFolder(string(r.folder))))
}

// program runs the surveyed program with rebuilt modules swapped in.
type program struct {
	*recorder
	// reference is the run of the unchanged program that the others are held against.
	reference *inject.Survey
	timeout   time.Duration
	deadline  time.Time
}

func (p *program) Device() measure.Device { return p.device }

func (p *program) Run(ctx context.Context, swaps []tuner.Swap) (run tuner.ProgramRun, err error) {
	if !p.deadline.IsZero() {
		var cancel func()
		ctx, cancel = context.WithDeadlineCause(ctx, p.deadline, tuner.ErrOutOfTime)
		defer cancel()
	}
	limit := cmp.Or(p.timeout, trialSlowdown*p.survey.Wall+trialAllowance)
	if p.survey.Stopped {
		limit = p.SurveyTime
	}
	if p.reference.Images == nil { // the survey of the first release's recordings lacks what a trial needs
		if p.reference, err = p.library.Trial(ctx, p.Program, string(p.folder), nil, limit); err != nil {
			p.reference = p.survey
			return run, err
		}
	}
	run = tuner.ProgramRun{KernelMS: map[*compile.Kernel]float64{}, NotSwapped: map[*compile.Kernel]string{}}
	cubins := map[string][]byte{}
	for _, swap := range swaps {
		for k := range swap.Kernels {
			if why := p.place(p.hot(k), swap.Module, cubins); why != "" {
				run.NotSwapped[k] = why
			}
		}
	}
	reshapes := p.reshapes(swaps)
	s, err := p.library.Trial(ctx, p.Program, string(p.folder), cubins, limit, slices.Collect(maps.Values(reshapes))...)
	if err != nil {
		return run, err
	}
	checkReshapes(s, reshapes, run)
	if s.Stopped && !p.survey.Stopped {
		return run, &measure.Failure{Kind: measure.Timeout, Message: fmt.Sprintf("the program had not ended after %s", limit.Round(time.Second))}
	}
	run.WallMS, run.Output = ms(s.Wall), s.Readback.Compare(p.reference.Readback)
	for _, k := range p.reference.Kernels {
		run.GPUMS += ms(cmp.Or(s.TimeOf(k), k.Time))
	}
	modules := readModules(s.Modules)
	for _, swap := range swaps {
		for k, built := range swap.Kernels {
			t := p.hot(k)
			t.noteSwaps(s.Images)
			run.KernelMS[k] = ms(s.TimeOf(cmp.Or(p.reference.Find(t.Kernel), t.Kernel)))
			if run.NotSwapped[k] == "" && run.KernelMS[k] > 0 && !ranOnly(built, t.Kernel, modules, s.Images) {
				run.NotSwapped[k] = "the driver loaded other code for it than was swapped in"
			}
		}
	}
	return run, nil
}

func (p *program) hot(k *compile.Kernel) *hotKernel {
	return p.kernels[slices.IndexFunc(p.kernels, func(t *hotKernel) bool { return t.rebuilt == k })]
}

// ranOnly proves that a swap took effect: the driver loaded the built code, and the program took the kernel from no other image.
func ranOnly(built *compile.Kernel, k *inject.Kernel, loadedModules modules, images []inject.Image) bool {
	return slices.ContainsFunc(loadedModules.with(k.Symbol), func(m loaded) bool { return m.kernel.CodeHash == built.CodeHash }) &&
		!slices.ContainsFunc(images, func(image inject.Image) bool { return !image.Swapped && image.Holds(k) })
}

// place adds a rebuilt module as the swap for each image that the program takes a kernel from, or says why it cannot be.
func (p *program) place(t *hotKernel, rebuilt *compile.Module, cubins map[string][]byte) (why string) {
	images := slices.DeleteFunc(slices.Clone(p.reference.Images), func(image inject.Image) bool { return !image.Holds(t.Kernel) })
	switch {
	case len(images) == 0 || len(t.ran) == 0:
		return "the program loads its code by a way that cannot be followed, as old CUDA runtimes do; build it with a newer toolkit"
	case slices.ContainsFunc(t.ran, func(m loaded) bool { return m.kernel.CodeHash != t.ran[0].kernel.CodeHash }):
		return "the program has different kernels of this name; give one of them another name"
	}
	placed := map[string][]byte{}
	for _, image := range images {
		i := slices.IndexFunc(t.ran, func(m loaded) bool { return hasAll(m.module, image.Names) })
		cubin, symbols, err := inject.Rename(rebuilt.Image, t.ran[max(i, 0)].module.Image)
		if err != nil {
			return err.Error()
		}
		for _, name := range image.Names {
			if !slices.Contains(symbols, name) {
				return fmt.Sprintf("the program loads it together with %s, which %s does not have; rebuild the program, or name the other units of its device link", symbol.Name(name), t.unit.Source)
			}
		}
		if other, taken := cubins[image.ID]; taken && !slices.Equal(other, cubin) {
			return "the program loads it together with a kernel of another unit; name the units of their device link"
		}
		placed[image.ID] = cubin
	}
	maps.Copy(cubins, placed)
	return ""
}
