package tuner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

var allLevers = AllLevers()

func whyBlock(s *results.Study) string {
	return s.Further[slices.IndexFunc(s.Further, func(f results.Further) bool { return f.Lever == results.Block })].Reason
}

// smallBlocksAreFaster halves the time from 64 threads down. A code that keeps the workload's launch has no threads.
func smallBlocksAreFaster(code loadedCode, w int) float64 {
	if code.threads > 0 && code.threads <= 64 {
		return moreRegistersAreFaster(code, w) / 2
	}
	return moreRegistersAreFaster(code, w)
}

func TestEachLeverIsHeldAgainstTheBestBound(t *testing.T) {
	db, task := testStore(t), columnDot(t)
	task.Bounds = Bounds{MinBlocks: []int{12}} // 40 registers, of the 48 that it wants
	plain := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: smallBlocksAreFaster}}, task)
	task.Levers = allLevers
	var first *results.Study
	for range 2 { // the second run goes on with the same rows
		s := stored(t, db, mustTune(t, Tuner{Store: db, Bench: &standIn{ms: smallBlocksAreFaster}}, task).Key)
		if s.ID != plain.ID || outcomeOf(s) != "improved (128,12)" || s.Verdict.Speedup != plain.Verdict.Speedup || !slices.Equal(rows(s), rows(plain)) {
			t.Fatalf("the levers changed the verdict on the bounds: %+v, rows %q", s.Verdict, rows(s))
		}
		own := float64(s.Baseline().Resources.Registers)
		if f, c := s.Gain(results.Registers); c == nil || !c.Bound.IsZero() || c.Resources.Registers <= 40 || f.Speedup/(float64(c.Resources.Registers)/own) < 0.999 {
			t.Errorf("the cap: %+v, %+v", f, c)
		}
		f, c := s.Gain(results.Block)
		if c == nil || c.Block != (gpu.Dim{64, 1, 1}) || f.Speedup < 2.49 || fmt.Sprint(f.FromBlock, f.FromGrids) != "128 [32]" || f.Sites[0].File != task.Job {
			t.Fatalf("the block: %+v, %+v", f, c)
		}
		if first = cmp.Or(first, s); len(s.FurtherCandidates) != len(first.FurtherCandidates) {
			t.Errorf("%d rows became %d", len(first.FurtherCandidates), len(s.FurtherCandidates))
		}
	}
}

func TestATieGoesToTheBound(t *testing.T) {
	task := columnDot(t)
	task.Levers = allLevers
	s := mustTune(t, Tuner{Store: testStore(t), Bench: &standIn{ms: moreRegistersAreFaster, noise: 0.002}}, task)
	if outcomeOf(s) != "improved (128,1)" || s.Further[0].Winner+s.Further[1].Winner != 0 || !strings.Contains(whyBlock(s), "(5 timed)") {
		t.Errorf("got %s and %+v", outcomeOf(s), s.Further)
	}
}

// inexact reports its own output for the codes that have a block of 32.
type inexact struct {
	*standIn
	usual, small measure.Output
}

func (b inexact) Prepare(ctx context.Context, code measure.Code) (measure.Trial, error) {
	trial, err := b.standIn.Prepare(ctx, code)
	if trial.Output = b.usual; len(code.Launches) > 0 && code.Launches[0].Block.Count() == 32 {
		trial.Output = b.small
	}
	return trial, err
}

func TestOneBlockThatChangesTheOutputEndsAllAdvice(t *testing.T) {
	for outputs, want := range map[[2]measure.Output]string{
		{measure.Identical, measure.Wrong}:                 "wrong-output",
		{measure.Identical, measure.WithinTolerance}:       "no longer identical",
		{measure.Identical, measure.Unchecked}:             "could not be compared",
		{measure.Unchecked, measure.Unchecked}:             "would prove nothing",
		{measure.WithinTolerance, measure.WithinTolerance}: "the output was within tolerance",
	} {
		task := columnDot(t)
		task.Levers = Levers{results.Block}
		s := mustTune(t, Tuner{Store: testStore(t), Bench: inexact{&standIn{ms: smallBlocksAreFaster}, outputs[0], outputs[1]}}, task)
		if _, c := s.Gain(results.Block); (c != nil) != (outputs[0] == measure.WithinTolerance) || !strings.Contains(whyBlock(s), want) {
			t.Errorf("%v: got %+v", outputs, s.Further)
		}
	}
}

// shapedProgram is a fakeProgram in which another block multiplies a kernel's time, and may change the output.
type shapedProgram struct {
	fakeProgram
	factor float64
	output measure.Output
}

// quickeningProgram gets that much faster in everything, from its first run with another block on.
type quickeningProgram struct {
	*shapedProgram
	by    float64
	quick bool
}

func (p *quickeningProgram) Run(ctx context.Context, swaps []Swap, timed []*compile.Kernel) (ProgramRun, error) {
	run, err := p.shapedProgram.Run(ctx, swaps, timed)
	if p.quick = p.quick || len(swaps[0].Blocks) > 0; p.quick {
		for k := range run.KernelMS {
			run.KernelMS[k] /= p.by
		}
	}
	return run, err
}

// Of each stand-in program, fake gives the part that makes up times and counts runs.
func (p *shapedProgram) fake() *fakeProgram { return &p.fakeProgram }

type standInProgram interface {
	Program
	fake() *fakeProgram
}

func (p *shapedProgram) Run(ctx context.Context, swaps []Swap, timed []*compile.Kernel) (ProgramRun, error) {
	run, err := p.fakeProgram.Run(ctx, swaps, timed)
	for k := range swaps[0].Blocks {
		run.GPUMS += run.KernelMS[k] * (p.factor - 1)
		run.KernelMS[k], run.Output[k] = run.KernelMS[k]*p.factor, p.wrote(p.output)
	}
	return run, err
}

// triedWithLevers is tried with every lever. Only the first kernel is replayed.
func triedWithLevers(t *testing.T, p *shapedProgram, runs, minBlocks int) (replayed, other *results.Study) {
	t.Helper()
	return triedAfterReplays(t, p, runs, Bounds{MinBlocks: []int{minBlocks}}, allLevers, &standIn{ms: smallBlocksAreFaster}, nil)
}

func triedAfterReplays(t *testing.T, program standInProgram, runs int, bounds Bounds, levers Levers, benches ...Bench) (first, second *results.Study) {
	t.Helper()
	pool, db := sharedPool(t), testStore(t)
	unit, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: testenv.Write(t, cacheDir, "two.cu", twoKernels)}, Arch: mustArch(t, "sm_90")})
	if err != nil {
		t.Fatal(err)
	}
	launch := gpu.Launch{Block: gpu.Dim{128}, Grid: gpu.Dim{5}}
	var members []*Member
	for _, k := range unit.Baseline.Kernels {
		members = append(members, &Member{Unit: unit, Kernel: k, Launches: []gpu.Launch{launch}, Share: 0.5})
	}
	group := NewGroup(t.Context(), pool, members, bounds, levers, nil)
	defer group.Close()
	var studies []*results.Study
	for i, bench := range benches {
		studies = append(studies, mustTune(t, Tuner{Store: db, Bench: bench}, memberTask(members[i], bounds, levers)))
	}
	p := program.fake()
	p.ms, p.random = byRegisters, rand.New(rand.NewPCG(1, 1))
	if err := (&Tuner{Pool: pool, Store: db}).Try(t.Context(), Trial{Group: group, Program: program, Studies: studies, Runs: runs}); err != nil || p.runs > runs {
		t.Fatalf("%d runs of %d: %v", p.runs, runs, err)
	}
	return stored(t, db, studies[0].Key), stored(t, db, studies[1].Key)
}

func TestLeversAreConfirmedInTheProgram(t *testing.T) {
	p := &shapedProgram{factor: 0.625, output: measure.Identical}
	replayed, other := triedWithLevers(t, p, 40, 12)
	near := func(got, want float64) bool { return got > 0.999*want && got < 1.001*want }
	var capGain float64
	for _, s := range []*results.Study{replayed, other} {
		f, c := s.Gain(results.Registers)
		if c == nil || f.Runs < 4 || outcomeOf(s) != "improved (128,12)" {
			t.Fatalf("%s: %s, %+v", s.Kernel, outcomeOf(s), s.Further)
		}
		if capGain = float64(c.Resources.Registers) / float64(s.Baseline().Resources.Registers); !near(f.Speedup, capGain) {
			t.Errorf("%s: the cap gives %+v, not %g", s.Kernel, f, capGain)
		}
	}
	total := replayed.Application.Program
	if f, c := replayed.Gain(results.Block); c == nil || !near(f.Speedup/f.ReplaySpeedup, 0.8) || !near(total.GPU.BeforeMS/total.GPU.AfterMS, capGain) ||
		total.AdvisedGPUMS == 0 || total.AdvisedGPUMS >= total.GPU.AfterMS {
		t.Errorf("the block: %+v, in %+v", f, total)
	}
	if _, c := other.Gain(results.Block); c != nil || !strings.Contains(whyBlock(other), "no launch of it was replayed") {
		t.Errorf("a kernel that was not replayed: %+v", other.Further)
	}
	t.Logf("%d runs", p.runs)
}

func onlyBlocksMatter(code loadedCode, w int) float64 {
	return smallBlocksAreFaster(code, w) / moreRegistersAreFaster(code, w)
}

func TestAMachineThatSpeedsUpGivesNoAdvice(t *testing.T) {
	for _, by := range []float64{1.02, 1.04, 1.1, 1.5} {
		p := &quickeningProgram{shapedProgram: &shapedProgram{factor: 1, output: measure.Identical}, by: by}
		s, _ := triedAfterReplays(t, p, 40, Bounds{MinBlocks: []int{1}}, Levers{results.Block}, &standIn{ms: onlyBlocksMatter}, &standIn{ms: moreRegistersAreFaster})
		if _, c := s.Gain(results.Block); c != nil || !p.quick {
			t.Errorf("%g times as fast: %+v", by, s.Further)
		}
	}
}

func TestALeverIsNeverCreditedWithTheBoundsGain(t *testing.T) {
	for runs := 4; runs <= 12; runs++ {
		p := &shapedProgram{factor: 1, output: measure.Identical}
		s, _ := triedAfterReplays(t, p, runs, Bounds{MinBlocks: []int{1}}, Levers{results.Block}, &standIn{ms: smallBlocksAreFaster}, nil)
		if _, c := s.Gain(results.Block); c != nil || !strings.Contains(whyBlock(s), "A replay gave") {
			t.Errorf("in %d runs: %+v", runs, s.Further)
		}
	}
}

func TestALeverIsHeldAgainstTheRunsThatTheBoundsHad(t *testing.T) {
	try := func(levers Levers) (runs int, kept *results.Study) {
		p := &shapedProgram{factor: 0.5, output: measure.Identical}
		kept, won := triedAfterReplays(t, p, 40, Bounds{MinBlocks: []int{1}}, levers, &standIn{ms: onlyBlocksMatter}, &standIn{ms: moreRegistersAreFaster})
		if kept.Verdict.Kind != results.Keep || won.Verdict.Kind != results.Improved {
			t.Fatalf("got %s and %s", outcomeOf(kept), outcomeOf(won))
		}
		return p.runs, kept
	}
	forBounds, _ := try(Levers{})
	runs, s := try(Levers{results.Block})
	f, c := s.Gain(results.Block)
	if c == nil || math.Abs(f.Speedup-2) > 1e-6 || runs != forBounds+race.FewestRuns+1 {
		t.Errorf("the bounds took %d runs, and with the block %d: %+v", forBounds, runs, s.Further)
	}
	if total := s.Application.Program; total.AdvisedGPUMS == 0 || total.AdvisedGPUMS >= total.GPU.AfterMS || total.GPU.AfterMS >= total.GPU.BeforeMS {
		t.Errorf("the totals are %+v", total)
	}
}

func TestTheProgramCanTakeAdviceAway(t *testing.T) {
	for want, test := range map[string]struct {
		program shapedProgram
		runs    int
	}{
		"not worth a change":         {shapedProgram{factor: 1, output: measure.Identical}, 40},
		"write other bytes":          {shapedProgram{factor: 0.5, output: measure.Wrong}, 40},
		"was not confirmed in the p": {shapedProgram{factor: 0.5, output: measure.Identical}, 4},
	} {
		s, _ := triedWithLevers(t, &test.program, test.runs, 12)
		_, capped := s.Gain(results.Registers)
		if _, c := s.Gain(results.Block); c != nil || !strings.Contains(whyBlock(s), want) || (capped != nil) != (test.runs == 40) {
			t.Errorf("want %q, got %+v", want, s.Further)
		}
	}
}

func TestACapIsTimedInTheProgramWhereNoBoundWas(t *testing.T) {
	_, s := triedWithLevers(t, &shapedProgram{factor: 1, output: measure.Identical}, 40, 0)
	if _, c := s.Gain(results.Registers); c == nil || c.Output != results.Identical || outcomeOf(s) != "no-effect none" || s.Device == nil || s.Baseline().TimeMS <= c.TimeMS {
		t.Errorf("got %s on %v, with %+v", outcomeOf(s), s.Device, s.Further)
	}
}

// unknownBlocks tunes twoKernels as a program whose blocks come from its input, the first with replays.
func unknownBlocks(t *testing.T, ms func(registers int) float64) []*results.Study {
	t.Helper()
	pool, db := sharedPool(t), testStore(t)
	members := openMembers(t, pool, testenv.Write(t, cacheDir, "two.cu", twoKernels))
	for i, m := range members {
		m.Launches[0].Block, m.Blocks, m.NoReplay = gpu.Dim{128}, results.Blocks{Seen: 128, Doubt: results.AtRunTime}, i == 1
	}
	bounds := Bounds{MaxThreads: []int{128, 1024}, MinBlocks: []int{1, 12}}
	trial := Trial{Group: NewGroup(t.Context(), pool, members, bounds, nil, nil), Runs: 40,
		Program: &fakeProgram{ms: func(_ string, code *compile.Kernel) float64 { return ms(code.Resources.Registers) }, random: rand.New(rand.NewPCG(1, 1))}}
	defer trial.Group.Close()
	for i, bench := range []Bench{&standIn{ms: func(code loadedCode, _ int) float64 { return ms(code.registers) }}, nil} {
		trial.Studies = append(trial.Studies, mustTune(t, Tuner{Store: db, Bench: bench}, memberTask(members[i], bounds, nil)))
	}
	if err := (&Tuner{Store: db}).Try(t.Context(), trial); err != nil {
		t.Fatal(err)
	}
	return []*results.Study{stored(t, db, trial.Studies[0].Key), stored(t, db, trial.Studies[1].Key)}
}

func TestTheWinnerLowersNothingWhereLaunchesAreUnknown(t *testing.T) {
	for _, s := range unknownBlocks(t, func(registers int) float64 { return 1000 / float64(registers) }) {
		if len(s.Gains()) != 1 || outcomeOf(s) != "improved (1024,1)" {
			t.Errorf("%s: %s, with %+v", s.Kernel, outcomeOf(s), s.Further)
		}
	}
}

func TestABoundThatLowersIsConfirmedBesideOneThatDoesNot(t *testing.T) {
	for _, s := range unknownBlocks(t, func(registers int) float64 { return map[int]float64{32: 10, 40: 5, 48: 8}[registers] }) {
		gains, total := s.Gains(), s.Application.Program.GPU
		if outcomeOf(s) != "improved (1024,1)" || len(gains) != 2 || s.Written().Candidate != s.Winner() || total.BeforeMS != 20 || total.AfterMS != 16 {
			t.Fatalf("%s: %s, with %+v and %+v", s.Kernel, outcomeOf(s), s.Further, total)
		}
		if g := gains[0]; g.Lever != results.MaxBlock || g.Candidate.Bound.String() != "(128,12)" || math.Abs(g.Speedup-2) > 1e-6 || !g.InProgram {
			t.Errorf("%s: %+v", s.Kernel, g)
		}
	}
}
