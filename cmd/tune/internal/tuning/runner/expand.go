package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
	"lbtune/tuner"
)

// expand makes one piece of work for each of an item's architectures and kernels.
func (r *Runner) expand(ctx context.Context, item Item) ([]*work, error) {
	archs, err := r.archs(ctx, item)
	if len(archs) == 0 {
		return nil, err
	}
	works, failure := r.expandFor(ctx, item, archs)
	return works, errors.Join(err, failure)
}

func (r *Runner) expandFor(ctx context.Context, item Item, archs []gpu.Arch) (works []*work, err error) {
	if item.Task.Bounds.MinResident != nil && !slices.ContainsFunc(archs, isAMD) {
		return nil, fault.Inputf("%s: min-waves is for AMD's architectures; for %s give min-blocks", item.name(), archs[0].Name())
	}
	if item.Task.Bounds.MinThreads != nil && (!slices.ContainsFunc(archs, isAMD) || compile.LanguageOf(item.Task.Spec.Source) != compile.LLVM) {
		return nil, fault.Inputf("%s: only LLVM IR for AMD's architectures can state min-threads; leave it out", item.name())
	}
	if language := compile.LanguageOf(item.Task.Spec.Source); item.Task.Space != nil && language != compile.CXX {
		return nil, fault.Inputf("%s: params are macros, which %s does not have; emit a file for each choice, with a job of its own", item.name(), language)
	}
	for _, arch := range archs {
		task := item.Task
		task.Spec.Arch, task.Fresh, task.Describe, task.Levers = arch, task.Fresh || r.Fresh, r.Project.Describe, r.Levers
		task.Relaunch = r.Project.Relaunch
		if !isAMD(arch) {
			task.Bounds.MinResident, task.Bounds.MinThreads = nil, nil
		}
		if task.NotTimed == "" {
			if task.NotTimed, err = r.whyNotTimed(task); err != nil {
				return nil, err
			}
		}
		// Results taken under other limits are not this run's: a longer one may cure a timeout.
		// The text is part of a stored study's key, and must stay as it is.
		task.Digest = fmt.Sprintf("%s%t %s %s", task.Digest, r.Measure.WarmCache, r.Measure.Timeout, r.Compile.Timeout)
		if task.Workloads[0].Command != nil {
			if err := r.forCommands(ctx, &task, len(archs)); err != nil {
				return works, err
			}
			works = append(works, &work{task: task})
			continue
		}
		kernels, err := r.kernels(ctx, item, &task)
		if err != nil {
			return works, err
		}
		for _, task.Kernel = range kernels {
			works = append(works, &work{task: task, item: item})
		}
	}
	return works, nil
}

func isAMD(arch gpu.Arch) bool { return arch.Vendor() == gpu.AMD }

// archs gives an error beside the others if the flags build for an architecture that is not known.
func (r *Runner) archs(ctx context.Context, item Item) ([]gpu.Arch, error) {
	if len(item.Archs) > 0 {
		return item.Archs, nil
	}
	sessions, err := r.gpus()
	if err == nil {
		arch, err := gpu.Lookup(sessions[0].Device().Arch)
		if err != nil {
			return nil, fmt.Errorf("%s has an %w", sessions[0].Device().Name, err)
		}
		return []gpu.Arch{arch}, nil
	}
	if !r.mayGoWithout(err) {
		return nil, err
	}
	switch built, unknown, err := r.Pool.Targets(ctx, compile.AllFlags(item.Task.Spec.Input, item.Task.Spec.Compiler), item.Task.Spec.Compiler); {
	case err != nil:
		return nil, err
	case len(unknown) > 0:
		return built, fault.Inputf("%s: the flags build for %s, whose limits this tune does not know: "+
			"name the other architectures with --arch, or use a newer tune", item.name(), strings.Join(unknown, ", "))
	case len(built) > 0:
		return built, nil
	case item.Fallback != nil:
		return []gpu.Arch{item.Fallback}, nil
	}
	return nil, fault.Inputf("%s: there is no GPU to take the architecture from (%w): name one, as in --arch sm_90", item.name(), err)
}

// mayGoWithout reports whether err only says that the machine has no GPU, and none was asked for by number.
func (r *Runner) mayGoWithout(err error) bool {
	return errors.Is(err, measure.ErrNoDevice) && len(r.Devices) == 0
}

// whyNotTimed gives nothing for a task that can be timed.
func (r *Runner) whyNotTimed(task tuner.Task) (string, error) {
	switch w := task.Workloads[0]; {
	case r.CompileOnly:
		return "--compile-only was given", nil
	case !w.Runs():
		return "the kernel's arguments are not known; describe them in a job (`tune init`), or capture them (`tune app`)", nil
	case w.Command != nil:
		return "", nil
	}
	sessions, err := r.gpus()
	if r.mayGoWithout(err) {
		return err.Error(), nil
	}
	if err != nil {
		return "", err
	}
	d := sessions[0].Device()
	runs := gpu.Chip(d.Arch) == gpu.Chip(task.Spec.Arch.Name())
	if here, err := gpu.Lookup(d.Arch); err == nil && isAMD(here) { // which has modes and generic targets
		runs = gpu.Runs(here, task.Spec.Arch)
	}
	if !runs {
		return fmt.Sprintf("the GPU here, %s, is %s", d.Name, d.Arch), nil
	}
	return "", nil
}

// kernels names those to tune. All the kernels of a source share the task's compiles.
func (r *Runner) kernels(ctx context.Context, item Item, task *tuner.Task) ([]string, error) {
	if !item.EveryKernel {
		return []string{item.Task.Kernel}, nil
	}
	read, err := r.Pool.Read(ctx, task.Spec)
	if err != nil {
		return nil, err
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { _, _ = read.Host(ctx) }) // each study asks for its kernel's launches
	unit, err := read.Open(ctx)
	if err != nil {
		return nil, err
	}
	task.Sweep = unit.Sweep(ctx)
	if len(unit.Baseline.Kernels) == 0 {
		_, err = unit.Find("")
	}
	var names []string
	for _, k := range unit.Baseline.Kernels {
		names = append(names, k.Name)
	}
	return names, err
}

// space gives a task's parameters the run's method, and the best of the job's earlier studies to start from.
func (r *Runner) space(ctx context.Context, task tuner.Task) (*tuner.Space, error) {
	const hints = 8
	space := r.Search
	space.Job = task.Space.Job
	if r.Fresh {
		return &space, nil
	}
	earlier, err := r.store.Studies(ctx, store.Filter{Kernel: task.Kernel})
	for _, s := range slices.Backward(earlier) {
		if s.Job == task.Job {
			timed := slices.DeleteFunc(s.Candidates, func(c results.Candidate) bool { return c.TimeMS == 0 })
			slices.SortFunc(timed, func(a, b results.Candidate) int { return cmp.Compare(a.TimeMS, b.TimeMS) })
			space.Hints = append(space.Hints, timed[:min(len(timed), hints)]...)
		}
	}
	return &space, err
}
