package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/trial"
)

// Program is a program that can be run with other code in the place of its own.
type Program interface {
	Device() measure.Device
	// Run runs it once, for long enough to time the kernels. A *measure.Failure says that it crashed or overran; any other error
	// ends the trial.
	Run(ctx context.Context, swaps []Swap, timed []*compile.Kernel) (ProgramRun, error)
}

// Swap is a module for a program to load in the place of its own.
type Swap struct {
	Module *compile.Module
	// Kernels gives, for each of the group's kernels that it holds, its code in Module.
	Kernels map[*compile.Kernel]*compile.Kernel
	// Blocks gives, for some of those, the block of the launches that are to change, and then the block that they get.
	Blocks map[*compile.Kernel][2]gpu.Dim
}

// ProgramRun is what one run of a program took. Its times are for the same launches in every run.
type ProgramRun struct {
	// WallMS is zero if the run was ended early.
	GPUMS, WallMS float64
	// KernelMS has the total time of each kernel of the swaps, and NotSwapped the reason for any that did not get its code.
	KernelMS   map[*compile.Kernel]float64
	NotSwapped map[*compile.Kernel]string
	// Output has what each timed kernel wrote.
	Output map[*compile.Kernel]Output
}

type (
	// Output is what a kernel wrote at some of its launches. Equal keys are the same launch in any two runs.
	Output = trial.Output
	// Written is what one launch wrote: the Digests of the allocations that changed, which are Partial if they cover only a sample.
	Written = trial.Written
)

// Trial is the last word on the studies of a group.
type Trial struct {
	Program Program
	// Studies are those that Tune gave for the group's members, and any others of the program, which get its totals.
	Studies []*results.Study
	Group   *Group
	// Runs is the most that the program is run, and RunTime about how long it takes.
	Runs    int
	RunTime time.Duration
	// Named is set if the user named the kernels, which then get their runs however little they could save.
	Named bool
	// Deadline is when the verdicts must be in, or zero.
	Deadline time.Time
}

// Try times the studies' candidates in their program, and replaces each study's verdict with what the program shows.
// It changes the studies and stores them, even where it then gives an error.
func (t *Tuner) Try(ctx context.Context, task Trial) error {
	x := &runs{Trial: task, ctx: ctx, tuner: t, clock: field.NewClock(task.Deadline, t.Stop), entries: map[*trial.Kernel]*entry{}}
	x.clock.Learn(task.RunTime)
	x.engine = &trial.Trial{Program: x, Runs: task.Runs}
	for _, m := range task.Group.members {
		if e := enrol(m); e != nil && task.Runs > 0 {
			e.Wanted = task.Named
			x.entries[e.Kernel], x.engine.Kernels = e, append(x.engine.Kernels, e.Kernel)
		}
	}
	x.ended = x.engine.Hold()
	for _, k := range x.engine.Kernels {
		x.judge(x.entries[k])
	}
	if x.ended == nil {
		x.ended = x.addTotals()
	}
	x.assembling.Wait()
	err := x.ended
	if errors.Is(err, ErrOutOfTime) || errors.As(err, new(*trial.Failure)) { // the verdicts say so
		err = nil
	}
	return errors.Join(err, x.save(context.WithoutCancel(ctx)))
}

// runs builds and runs the lineups that the trial names.
type runs struct {
	Trial
	ctx   context.Context
	tuner *Tuner
	clock *field.Clock

	engine     *trial.Trial
	entries    map[*trial.Kernel]*entry
	made       int
	assembling sync.WaitGroup
	// ended is what ended the runs, if they did not end by themselves.
	ended error
}

func (x *runs) HasTime(runs int) bool { return x.clock.Allows(runs) }

func (x *runs) Prepare(kernels []*trial.Kernel, with trial.Lineup) {
	x.assembling.Go(func() { _, _ = x.swaps(kernels, with) }) // its run reports a failure
}

func (x *runs) Run(kernels []*trial.Kernel, with trial.Lineup) (trial.Outcome, error) {
	var run ProgramRun
	swaps, err := x.swaps(kernels, with)
	if err == nil {
		if x.made++; x.tuner.Progress != nil {
			x.tuner.Progress(Progress{Stage: "run", Done: x.made, Total: x.Runs})
		}
		var timed []*compile.Kernel
		for _, k := range kernels {
			timed = append(timed, x.entries[k].member.Kernel)
		}
		run, err = x.Program.Run(x.ctx, swaps, timed)
		cmp.Or(x.tuner.Log, slog.New(slog.DiscardHandler)).Info("trial run", "number", x.made, "candidates", len(with),
			"gpu_ms", run.GPUMS, "wall_ms", run.WallMS, "error", err)
	}
	if lost, ok := errors.AsType[*measure.Failure](err); ok {
		return trial.Outcome{Failure: &trial.Failure{Kind: string(lost.Kind), Detail: lost.Message, Log: lost.Log, Transient: lost.Transient}}, nil
	}
	if refusal, ok := errors.AsType[*compile.Error](err); ok {
		return trial.Outcome{Failure: &trial.Failure{Kind: string(results.CompileError), Detail: refusal.Summary, Log: refusal.Log}}, nil
	}
	o := trial.Outcome{GPUMS: run.GPUMS, WallMS: run.WallMS, MS: map[*trial.Kernel]float64{}, Missed: map[*trial.Kernel]string{}, Output: map[*trial.Kernel]Output{}}
	for _, k := range kernels {
		own := x.entries[k].member.Kernel
		o.MS[k], o.Missed[k], o.Output[k] = run.KernelMS[own], run.NotSwapped[own], run.Output[own]
	}
	return o, err
}

// swaps builds the module of each kernel, with the lineup's variants in it.
func (x *runs) swaps(kernels []*trial.Kernel, with trial.Lineup) ([]Swap, error) {
	var modules []*module
	for _, k := range kernels {
		if m := x.entries[k].member.module; !slices.Contains(modules, m) {
			modules = append(modules, m)
		}
	}
	swaps, errs := make([]Swap, len(modules)), make([]error, len(modules))
	var building sync.WaitGroup
	for i, m := range modules {
		swap, variants := &swaps[i], compile.Variants{}
		swap.Kernels, swap.Blocks = map[*compile.Kernel]*compile.Kernel{}, map[*compile.Kernel][2]gpu.Dim{}
		for k, entrant := range with {
			if e := x.entries[k]; e.member.module == m {
				v := e.candidates[entrant].Variant()
				if variants[e.member.Kernel] = v; v.Block != (gpu.Dim{}) {
					swap.Blocks[e.member.Kernel] = [2]gpu.Dim{e.block, v.Block}
				}
			}
		}
		building.Go(func() {
			swap.Module, errs[i] = m.mixer.Build(x.ctx, variants)
			for _, k := range m.members {
				if errs[i] == nil {
					swap.Kernels[k.Kernel] = m.mixer.Find(swap.Module, k.Kernel)
				}
			}
		})
	}
	building.Wait()
	return swaps, cmp.Or(errs...)
}

// cutShort reports whether an error, the user or the budget ended the trial.
func (x *runs) cutShort() bool {
	return x.Runs > 0 && (x.ended != nil || !x.clock.Allows(trial.ConfirmingRuns+1))
}

// shortOf says what ended the trial before a contest was decided.
func (x *runs) shortOf(c *trial.Contest) string {
	switch {
	case x.cutShort():
		return cmp.Or(x.ended, x.clock.Cause()).Error()
	case c.Minor || c.After != nil && c.After.Minor && c.After.Decision == race.Undecided:
		return fmt.Sprintf("it could save under %.0f%% of the GPU time, and so got few runs; name it with --kernel to give it more", 100*trial.LeastSaving)
	}
	return fmt.Sprintf("the program may be run only %d times; raise --runs", x.Runs)
}
