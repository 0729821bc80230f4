package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/runner"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// usualRuns is what a trial mostly takes once its finalists are known.
const usualRuns = 8

// tuning hands a program's kernels to package tuner, and is its tuner.Program.
type tuning struct {
	program *program
	kernels []*hotKernel
	// tuned are the kernels that have a unit, by their code there.
	tuned map[*compile.Kernel]*hotKernel
	group *tuner.Group
}

// startTuning starts to build the candidates. It must be closed.
func startTuning(ctx context.Context, p *program, kernels []*hotKernel) *tuning {
	x := &tuning{program: p, kernels: kernels, tuned: map[*compile.Kernel]*hotKernel{}}
	var members []tuner.Member
	for _, t := range kernels {
		if t.unit != nil {
			x.tuned[t.rebuilt] = cmp.Or(x.tuned[t.rebuilt], t)
			members = append(members, tuner.Member{Unit: t.unit, Kernel: t.rebuilt, Launches: launchesSeen(t.Kernel), Share: t.share, NoReplay: t.refusal != ""})
		}
	}
	x.group = tuner.NewGroup(ctx, p.runner.Pool, members, p.Bounds, p.runner.Levers, x.launched())
	return x
}

func (x *tuning) close() { x.group.Close() }

// launched tells the kernels that the program launches or asks about. It gives nil where the survey cannot have seen them all,
// as when a device link lets one kernel launch another.
func (x *tuning) launched() func(*compile.Kernel) bool {
	s := x.program.survey
	if s.Stopped || s.Dropped > 0 || slices.ContainsFunc(x.kernels, func(t *hotKernel) bool { return t.unit != nil && len(t.unit.Link) > 0 }) {
		return nil
	}
	seen := map[string]bool{}
	for _, k := range s.Kernels {
		seen[symbol.Signature(k.Symbol)] = true
	}
	for _, image := range s.Images {
		for _, name := range image.Names {
			seen[symbol.Signature(name)] = true
		}
	}
	return func(k *compile.Kernel) bool { return seen[k.Signature] }
}

// replay gives each kernel its study. The wait for the first candidate ends with waiting.
func (x *tuning) replay(ctx, waiting context.Context) error {
	r, deadline := x.program.runner, x.replayDeadline()
	x.group.Await(waiting, deadline) // the GPU is left to other tuners until there is something to time
	var items []runner.Item
	for _, t := range x.kernels {
		if t.unit != nil {
			items = append(items, runner.Item{
				Task: x.task(t, deadline), Archs: []gpu.Arch{t.unit.Arch}, WhyNotReplayed: t.whyNotReplayed, Tuned: func(s *results.Study) { t.study = s },
			})
		}
	}
	_, err := r.Tune(ctx, items)
	for _, t := range x.kernels {
		if t.unit == nil {
			t.study = t.skipped(x.program, x.kernels)
			err = errors.Join(err, r.Record(ctx, t.study))
		}
	}
	return err
}

func (x *tuning) task(t *hotKernel, deadline time.Time) tuner.Task {
	p := x.program
	task := tuner.Task{
		Spec: t.unit.Spec, Kernel: t.rebuilt.Symbol, Launches: launchesSeen(t.Kernel), Seen: everyLaunch(t.Kernel), Workloads: t.workloads(), Bounds: p.Bounds,
		Digest: t.key(p), Application: t.application(p, x.kernels), Warnings: t.warnings(p), Group: x.group, Deadline: deadline,
	}
	if len(t.captured) == 0 {
		task.NotTimed, task.Fresh = t.refusal, true // its rows take no GPU time, and a trial starts anew
	}
	return task
}

// replayDeadline keeps time back for the trial, but no more than half of what is left.
func (x *tuning) replayDeadline() time.Time {
	p, deadline, runs := x.program, x.program.runner.Deadline, usualRuns
	if deadline.IsZero() {
		return deadline
	}
	if slices.ContainsFunc(x.kernels, func(t *hotKernel) bool { return t.unit != nil && len(t.captured) == 0 }) {
		runs += screeningRuns
	}
	return deadline.Add(-min(time.Duration(min(runs, p.Runs))*p.survey.Wall*5/4+2*time.Second, time.Until(deadline)/2))
}

// try gives the studies their verdicts from the program.
func (x *tuning) try(ctx context.Context) error {
	p := x.program
	trial := tuner.Trial{Group: x.group, Program: x, Runs: p.Runs, RunTime: p.survey.Wall, Deadline: p.runner.Deadline}
	for _, t := range x.kernels {
		if t.study != nil {
			trial.Studies = append(trial.Studies, t.study)
		}
	}
	return errors.Join(p.runner.Try(ctx, trial), p.Program.EndTrials())
}

func (x *tuning) Device() measure.Device { return x.program.device }

func (x *tuning) Run(ctx context.Context, swaps []tuner.Swap) (run tuner.ProgramRun, err error) {
	p := x.program
	if !p.runner.Deadline.IsZero() {
		var cancel func()
		ctx, cancel = context.WithDeadlineCause(ctx, p.runner.Deadline, tuner.ErrOutOfTime)
		defer cancel()
	}
	var list []*swap
	for _, s := range swaps {
		for k, built := range s.Kernels {
			list = append(list, &swap{kernel: x.tuned[k], module: s.Module, built: built, from: s.Blocks[k][0], to: s.Blocks[k][1]})
		}
	}
	s, err := runWith(ctx, p, list)
	if err != nil {
		return run, err
	}
	run = tuner.ProgramRun{WallMS: ms(s.Wall), Output: s.Readback.Compare(p.survey.Readback), KernelMS: map[*compile.Kernel]float64{}, NotSwapped: map[*compile.Kernel]string{}}
	for _, k := range p.survey.Kernels {
		run.GPUMS += ms(cmp.Or(s.TimeOf(k), k.Time))
	}
	for _, w := range list {
		if run.KernelMS[w.kernel.rebuilt] = ms(w.time); w.missed != "" {
			run.NotSwapped[w.kernel.rebuilt] = w.missed
		}
	}
	return run, nil
}
