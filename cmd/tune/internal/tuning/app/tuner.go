package app

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// tuning hands a program's kernels to package tuner, and is its tuner.Program.
type tuning struct {
	program *program
	kernels []*hotKernel
	// tuned are the kernels that have a unit, by their code there.
	tuned map[*compile.Kernel]*hotKernel
	group *tuner.Group
	// runs is nil until the trial's first.
	runs *trialRuns
}

// startTuning starts to build the candidates. It must be closed. The wait for the kernels' launches ends with waiting.
func startTuning(ctx, waiting context.Context, p *program, kernels []*hotKernel) (*tuning, error) {
	if err := p.runner.Begin(ctx); err != nil {
		return nil, err
	}
	x := &tuning{program: p, kernels: kernels, tuned: map[*compile.Kernel]*hotKernel{}}
	var members []*tuner.Member
	defer progress.Begin(ctx, "finding the hot kernels' launches").End()
	var describing errgroup.Group
	for _, t := range kernels {
		if t.unit != nil {
			t.member = &tuner.Member{Unit: t.unit, Kernel: t.rebuilt, Launches: launchesSeen(t.Kernel), Seen: everyLaunch(t.Kernel), Share: t.share, NoReplay: t.refusal != ""}
			x.tuned[t.rebuilt], members = cmp.Or(x.tuned[t.rebuilt], t), append(members, t.member)
			describing.Go(func() error { return x.findBlocks(waiting, t.member) })
		}
	}
	if err := describing.Wait(); err != nil {
		return nil, err
	}
	x.group = tuner.NewGroup(ctx, p.runner.Pool, members, p.Bounds, p.runner.Levers, x.launched())
	return x, nil
}

// findBlocks tells a member how far a patch may lower its largest block, which decides the bounds that are worth building.
func (x *tuning) findBlocks(ctx context.Context, m *tuner.Member) error {
	s := results.Study{Symbol: m.Kernel.Symbol, Application: &results.Application{}, Blocks: results.Blocks{Seen: m.Launches[0].Block.Count()}}
	err := x.program.runner.Project.Describe(ctx, &s, m.Unit, m.Kernel)
	m.Blocks = s.Blocks
	return err
}

func (x *tuning) close() { x.group.Close() }

// launched tells the kernels that the program launches or asks about. It gives nil where the survey cannot have seen them all,
// as when a device link lets one kernel launch another.
func (x *tuning) launched() func(*compile.Kernel) bool {
	s := x.program.survey
	if s.Stopped || len(s.Gaps) > 0 || slices.ContainsFunc(x.kernels, func(t *hotKernel) bool { return t.unit != nil && len(t.unit.Link) > 0 }) {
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

func (x *tuning) withUnits() []*hotKernel { return slices.Collect(maps.Values(x.tuned)) }

// replay gives each kernel its study. The wait for the first candidate ends with waiting.
func (x *tuning) replay(ctx, waiting context.Context) error {
	p, r := x.program, x.program.runner
	screening := slices.ContainsFunc(x.kernels, func(t *hotKernel) bool { return t.unit != nil && len(t.captured) == 0 })
	deadline := tuner.ReplayDeadline(r.Deadline, p.runTime(x.withUnits()), p.Runs, screening)
	step := progress.Begin(ctx, "building the candidates")
	x.group.Await(waiting, deadline) // the GPU is left to other tuners until there is something to time
	step.End()
	var items []runner.Item
	for _, t := range x.kernels {
		if t.unit != nil {
			items = append(items, runner.Item{Task: x.task(t, deadline), Archs: []gpu.Arch{t.unit.Arch}, WhyNotReplayed: t.whyNotReplayed})
		}
	}
	_, err := r.Tune(ctx, items)
	for _, t := range x.kernels {
		if t.unit != nil {
			t.study = t.member.Study
			continue
		}
		t.study = t.skipped(p, x.kernels)
		err = errors.Join(err, r.Record(ctx, t.study))
	}
	return err
}

func (x *tuning) task(t *hotKernel, deadline time.Time) tuner.Task {
	p := x.program
	task := tuner.Task{
		Spec: t.unit.Spec, Kernel: t.rebuilt.Symbol, Launches: launchesSeen(t.Kernel), Workloads: t.workloads(), Member: t.member,
		Search: tuner.Search{Bounds: p.Bounds, Deadline: deadline},
		Notes:  tuner.Notes{Digest: t.key(p), Application: t.application(p, x.kernels), Warnings: t.warnings(p)},
	}
	if len(t.captured) == 0 {
		task.NotTimed, task.Fresh = t.refusal, true // its rows take no GPU time, and a trial starts anew
	}
	return task
}

// try gives the studies their verdicts from the program.
func (x *tuning) try(ctx context.Context) error {
	p := x.program
	trial := tuner.Trial{Group: x.group, Program: x, Runs: p.Runs, RunTime: p.runTime(x.withUnits()), Named: len(p.Kernels) > 0, Deadline: p.runner.Deadline}
	for _, t := range x.kernels {
		if t.study != nil {
			trial.Studies = append(trial.Studies, t.study)
		}
	}
	return errors.Join(p.runner.Try(ctx, trial), p.Program.EndTrials())
}

func (x *tuning) Device() measure.Device { return x.program.device }

func (x *tuning) Run(ctx context.Context, swaps []tuner.Swap, timed []*compile.Kernel) (run tuner.ProgramRun, err error) {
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
	if x.runs == nil {
		x.runs = newTrialRuns(p, slices.DeleteFunc(x.withUnits(), func(t *hotKernel) bool { return !slices.Contains(timed, t.rebuilt) }))
	}
	s, err := x.runs.runWith(ctx, list)
	for _, t := range x.kernels {
		if t.study != nil && t.study.Application.Program != nil {
			t.study.Application.Program.Gaps = p.survey.Gaps
		}
	}
	if err != nil {
		return run, err
	}
	run = tuner.ProgramRun{WallMS: wholeMS(s), KernelMS: map[*compile.Kernel]float64{}, NotSwapped: map[*compile.Kernel]string{}, Output: map[*compile.Kernel]tuner.Output{}}
	for _, k := range p.survey.Kernels {
		run.GPUMS += ms(cmp.Or(x.runs.window.TimeOf(s, k), k.Time))
	}
	for _, k := range timed {
		run.Output[k] = x.runs.output(s, x.tuned[k])
	}
	for _, w := range list {
		if run.KernelMS[w.kernel.rebuilt] = ms(w.time); w.missed != "" {
			run.NotSwapped[w.kernel.rebuilt] = w.missed
		}
	}
	return run, nil
}
