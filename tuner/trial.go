package tuner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// Program is a program that can be run with other code in the place of its own.
type Program interface {
	Device() measure.Device
	// Run runs it once. A *measure.Failure says that it crashed or overran; any other error ends the trial.
	Run(ctx context.Context, swaps []Swap) (ProgramRun, error)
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
	GPUMS, WallMS float64
	// KernelMS has the total time of each kernel of the swaps, and NotSwapped the reason for any that did not get its code.
	KernelMS   map[*compile.Kernel]float64
	NotSwapped map[*compile.Kernel]string
	// Output is how what the program read back from the GPU compares with the unchanged program's.
	Output measure.Output
}

// Trial is the last word on the studies of a group.
type Trial struct {
	Group   *Group
	Program Program
	// Studies are those that Tune gave. Of one that was timed, the best bound is tried. Of one that was not, all are.
	Studies []*results.Study
	// Runs is the most that the program is run, and RunTime about how long it takes.
	Runs    int
	RunTime time.Duration
	// Deadline is when the verdicts must be in, or zero.
	Deadline time.Time
}

// Try times the studies' candidates in their program, and replaces each study's verdict with what the program shows.
// It changes the studies and stores them, even where it then gives an error.
func (t *Tuner) Try(ctx context.Context, task Trial) error {
	x := &trial{Trial: task, clock: newClock(task.Deadline, t.Stop), log: cmp.Or(t.Log, slog.New(slog.DiscardHandler)), progress: t.Progress}
	x.clock.sampleCost = task.RunTime
	for _, s := range task.Studies {
		s.Warnings = slices.DeleteFunc(s.Warnings, func(w string) bool { return w == awaitsTrial })
		if k := newKernelTrial(task.Group.find(s.Build.Source, s.Symbol), s); k != nil {
			x.kernels = append(x.kernels, k)
		}
	}
	all := slices.Clone(x.kernels)
	x.kept = task.runsForLevers()
	err := x.run(ctx)
	if x.failure = err; errors.Is(err, ErrOutOfTime) { // the verdicts say so
		err = nil
	}
	err = errors.Join(err, x.conclude(context.WithoutCancel(ctx), t.Store, all))
	x.kept = 0
	return errors.Join(err, x.tryLevers(ctx, t.Store, all))
}

// trial is one call of Try.
type trial struct {
	Trial
	clock    *clock
	log      *slog.Logger
	progress func(Progress)

	// kernels are those that are still on trial.
	kernels []*kernelTrial
	// runs have been made, and kept are not to be made yet.
	runs, kept int
	// before are the runs of the source as written, and after those with the winners and nothing else.
	before, after []ProgramRun
	// repeats tells whether the source as written has always read back the same bytes.
	repeats bool
	// retried tells whether a failed run has been made again.
	retried bool
	// failure is what ended the runs of the bounds, if they did not end by themselves.
	failure error
}

// lineup is the candidate that each kernel is to have in a run. Those that it leaves out have the source's.
type lineup map[*kernelTrial]*results.Candidate

func (x *trial) run(ctx context.Context) error {
	if len(x.kernels) == 0 || !x.allows(2) {
		return nil
	}
	// The first candidates are assembled while the source as written has its first run.
	var assembling sync.WaitGroup
	first, kernels := x.nextToScreen(), slices.Clone(x.kernels)
	if len(first) == 0 {
		first = x.finalists()
	}
	assembling.Go(func() { _, _ = swapsFor(ctx, kernels, first) }) // its run reports a failure
	x.repeats = true
	err := x.runBaseline(ctx)
	if assembling.Wait(); err != nil {
		return err
	}
	if err := x.screen(ctx); err != nil {
		return err
	}
	return x.confirm(ctx)
}

// allows reports whether there is time, and room under the limit, for that many more runs.
func (x *trial) allows(runs int) bool {
	return len(x.kernels) > 0 && x.runs+runs <= x.Runs-x.kept && x.clock.allows(runs)
}

// screen gives one run to each code of the kernels that no replay has timed, and then finds their finalists.
func (x *trial) screen(ctx context.Context) error {
	kept := min(3*race.FewestRuns, (x.Runs-x.kept)/2) // for the confirmation
	for next := x.nextToScreen(); len(next) > 0 && (x.runs == 1 && x.allows(1) || x.allows(1+kept)); next = x.nextToScreen() {
		if err := x.try(ctx, next, results.Screen); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(x.kernels, (*kernelTrial).screened) {
		return nil
	}
	if x.allows(1) { // to show what two runs differ by
		if err := x.runBaseline(ctx); err != nil {
			return err
		}
	}
	for x.allows(1 + kept) {
		again := lineup{}
		for _, k := range x.kernels {
			if _, near := k.lead(); len(near) > 0 {
				again[k] = near[0]
			}
		}
		if len(again) == 0 {
			break
		}
		if err := x.try(ctx, again, results.Screen); err != nil {
			return err
		}
	}
	return nil
}

// nextToScreen takes, for each module, the first batch that holds a code which awaits its run. It keeps as much of
// that batch as is safe, since the whole of it needs no new assembly.
func (x *trial) nextToScreen() lineup {
	next := lineup{}
	for _, m := range x.Group.modules {
		for _, b := range m.batches {
			of, awaits := lineup{}, false
			for _, k := range x.kernels {
				if built, ok := b.choices[k.member]; ok && built.registers == 0 {
					if c := k.toScreen(built.bound); c != nil {
						of[k], awaits = c, awaits || k.awaits(c)
					}
				}
			}
			if awaits {
				maps.Copy(next, of)
				break
			}
		}
	}
	return next
}

func (x *trial) finalists() lineup {
	finalists := lineup{}
	for _, k := range x.kernels {
		if k.chooseFinalist(); k.finalist != nil {
			finalists[k] = k.finalist
		}
	}
	return finalists
}

// confirm alternates the finalists with the source as written, two and two, until each kernel has its decision.
// A finalist stays in the runs after that, so that nothing is built again.
func (x *trial) confirm(ctx context.Context) error {
	for turn := 0; x.allows(1); turn++ {
		finalists, undecided, fewest := x.finalists(), false, len(x.before)
		for k := range finalists {
			undecided, fewest = undecided || k.decide() == race.Undecided, min(fewest, len(k.codeOf(k.finalist).confirmed))
		}
		var err error
		switch {
		case !undecided:
			return x.runWinners(ctx)
		case fewest < len(x.before) || fewest == len(x.before) && turn%2 == 1:
			err = x.try(ctx, finalists, results.InProgram)
		default:
			err = x.runBaseline(ctx)
		}
		if err != nil {
			return err
		}
	}
	return x.runWinners(ctx)
}

// runWinners makes sure of a run with the winners and no other candidate that matters, for the program's total.
func (x *trial) runWinners(ctx context.Context) error {
	winners, othersMS := x.finalists(), 0.0
	for k := range winners {
		switch runs := k.runs(); k.decide() {
		case race.Undecided:
			return nil // there will be no total
		case race.NoFaster:
			othersMS += race.Median(runs.Own).Mid - race.Median(runs.Baseline).Mid
			delete(winners, k)
		}
	}
	if len(x.after) > 0 && math.Abs(othersMS) <= race.TieMargin*x.after[0].GPUMS {
		return nil
	}
	if x.after = nil; len(winners) == 0 || !x.allows(1) {
		return nil
	}
	return x.try(ctx, winners, results.InProgram)
}
