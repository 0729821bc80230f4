package tuner

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
	"lbtune/tuner/internal/plan"
)

// twoKernels both want more registers than they get as written. They are instantiations of one template.
const twoKernels = `template <int Step> __global__ void dot(const float* A, const float* x, float* y, int n) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  float s = 0;
  for (int r = 0; r < n; r++) s += A[(long)r * n + c] * x[r];
  y[c] = s * Step;
}
template __global__ void dot<2>(const float*, const float*, float*, int);
template __global__ void dot<3>(const float*, const float*, float*, int);
`

// fakeProgram makes up each kernel's time from the real registers of the code that it is given.
type fakeProgram struct {
	// ms and fails get the kernel's name and its code. Fails may be nil.
	ms     func(name string, code *compile.Kernel) float64
	fails  func(name string, code *compile.Kernel) (measure.Output, error)
	noise  float64
	random *rand.Rand
	runs   int
}

func (*fakeProgram) Device() measure.Device { return measure.Device{Name: "stand-in"} }

func (p *fakeProgram) Run(_ context.Context, swaps []Swap, _ []*compile.Kernel) (ProgramRun, error) {
	p.runs++
	run, level := ProgramRun{KernelMS: map[*compile.Kernel]float64{}, Output: map[*compile.Kernel]Output{}, WallMS: 1000}, 1+p.noise*p.random.NormFloat64()
	for _, swap := range swaps {
		for k, code := range swap.Kernels {
			run.Output[k] = p.wrote(measure.Identical)
			if p.fails != nil {
				output, err := p.fails(k.Name, code)
				if err != nil {
					return ProgramRun{}, err
				}
				if output != "" {
					run.Output[k] = p.wrote(output)
				}
			}
			run.KernelMS[k] = p.ms(k.Name, code) * level
			run.GPUMS += run.KernelMS[k]
		}
	}
	return run, nil
}

// wrote gives an output that is the usual one, or none, or else one that no other run has.
func (p *fakeProgram) wrote(output measure.Output) Output {
	return Output{"first": {Digests: [2][]uint64{map[measure.Output][]uint64{measure.Identical: {0}, measure.Wrong: {uint64(p.runs)}}[output]}}}
}

func byRegisters(_ string, code *compile.Kernel) float64 {
	return 1000 / float64(code.Resources.Registers)
}

// tried tunes twoKernels, the first on a bench if there is one, and then tries them in p.
func tried(t *testing.T, bench Bench, p *fakeProgram, runs int, bounds Bounds) []*results.Study {
	t.Helper()
	db := testStore(t)
	group, studies := replayed(t, db, bench, bounds, "")
	if p.random == nil {
		p.random = rand.New(rand.NewPCG(1, 1))
	}
	if err := (&Tuner{Store: db}).Try(t.Context(), Trial{Group: group, Program: p, Studies: studies, Runs: runs}); err != nil || p.runs > runs {
		t.Fatalf("%d runs of %d: %v", p.runs, runs, err)
	}
	for i, s := range studies {
		if studies[i] = stored(t, db, s.Key); studies[i].Finished.IsZero() || studies[i].AwaitsTrial() {
			t.Errorf("%s is left unfinished", s.Kernel)
		}
	}
	return studies
}

// replayed takes twoKernels as far as their trial. The digest stands for a recording of the program.
func replayed(t *testing.T, db *store.Store, bench Bench, bounds Bounds, digest string) (*Group, []*results.Study) {
	t.Helper()
	pool := sharedPool(t)
	unit, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: testenv.Write(t, cacheDir, "two.cu", twoKernels)}, Arch: mustArch(t, "sm_90")})
	if err != nil {
		t.Fatal(err)
	}
	launch := gpu.Launch{Block: gpu.Dim{128}}
	var members []*Member
	for _, k := range unit.Baseline.Kernels {
		members = append(members, &Member{Unit: unit, Kernel: k, Launches: []gpu.Launch{launch}, Share: 0.5})
	}
	group := NewGroup(t.Context(), pool, members, bounds, Levers{}, nil)
	t.Cleanup(group.Close)
	var studies []*results.Study
	for _, m := range members {
		studies, bench = append(studies, mustTune(t, Tuner{Store: db, Bench: bench}, Task{
			Spec: unit.Spec, Kernel: m.Kernel.Symbol, Member: m, Search: Search{Bounds: bounds}, Workloads: []configs.Workload{{Name: "w", Weight: 1, Launch: launch}},
			Notes: Notes{Digest: digest, Application: &results.Application{Launches: 10, TotalMS: 30, Program: &results.Program{}}},
		})), nil
	}
	return group, studies
}

var fewBounds = Bounds{MinBlocks: []int{0, 1, 12}}

func outcomeOf(s *results.Study) string {
	if s.Winner() == nil {
		return string(s.Verdict.Kind)
	}
	return string(s.Verdict.Kind) + " " + s.Winner().Bound.String()
}

func TestOneRunTriesEveryKernel(t *testing.T) {
	p := &fakeProgram{ms: byRegisters, noise: 0.001}
	replay := &standIn{ms: func(code loadedCode, _ int) float64 { return 1e4 / float64(code.registers*code.registers) }}
	for i, s := range tried(t, replay, p, 40, fewBounds) {
		a, gain := s.Application, float64(s.Winner().Resources.Registers)/float64(s.Baseline().Resources.Registers)
		near := func(got, want float64) bool { return got > 0.99*want && got < 1.01*want }
		if outcomeOf(s) != "improved (128,1)" || !near(s.Verdict.Speedup, gain) || a.InProgram.Speedup != s.Verdict.Speedup || !s.Timed() || s.NotTimed != "" ||
			!near(a.Program.GPU.BeforeMS/a.Program.GPU.AfterMS, gain) || i == 0 && !near(a.ReplaySpeedup, gain*gain) || i == 1 && a.ReplaySpeedup != 0 {
			t.Errorf("%s: %s, %+v, %+v, %+v", s.Kernel, outcomeOf(s), s.Verdict, a, a.Program)
		}
	}
	if p.runs > 7 { // two codes to screen, and two or three of each to confirm
		t.Errorf("%d runs", p.runs)
	}
}

func TestTheProgramHasTheLastWord(t *testing.T) {
	p := &fakeProgram{ms: func(string, *compile.Kernel) float64 { return 5 }}
	studies := tried(t, &standIn{ms: moreRegistersAreFaster}, p, 40, fewBounds)
	if a := studies[0].Application; outcomeOf(studies[0]) != "keep none" || a.InProgram.Speedup != 1 || a.ReplaySpeedup < 1.2 || outcomeOf(studies[1]) != "keep none" ||
		strings.Contains(strings.Join(studies[0].Warnings, ""), "The winner") || a.Program.GPU.AfterMS != 10 || a.TotalMS != 5 {
		t.Errorf("got %s and %s, with %+v and %q", outcomeOf(studies[0]), outcomeOf(studies[1]), a, studies[0].Warnings)
	}
}

func TestAMinorKernelsMinorGainIsNamedAndNotPursued(t *testing.T) {
	db := testStore(t)
	group, studies := replayed(t, db, nil, Bounds{MinBlocks: []int{1}}, "")
	for _, m := range group.members {
		m.Share = 0.1
	}
	ms := func(_ string, code *compile.Kernel) float64 { return 10 - 0.18*float64(code.Bound.MinResident) }
	p := &fakeProgram{ms: ms, random: rand.New(rand.NewPCG(1, 1))}
	err := (&Tuner{Store: db}).Try(t.Context(), Trial{Group: group, Program: p, Studies: studies, Runs: 40})
	if v := studies[0].Verdict; err != nil || p.runs > 7 || v.Kind != results.Keep || !strings.Contains(v.Reason, "only 1.8% faster in the program") {
		t.Errorf("after %d runs: %+v, %v", p.runs, v, err)
	}
}

func TestACandidateThatBreaksTheProgramCondemnsNoOther(t *testing.T) {
	for status, fail := range map[results.Status]func() (measure.Output, error){
		results.WrongOutput: func() (measure.Output, error) { return measure.Wrong, nil },
		results.Crashed: func() (measure.Output, error) {
			return "", &measure.Failure{Kind: measure.Crashed, Message: "status 139"}
		},
		results.Timeout: func() (measure.Output, error) { return "", &measure.Failure{Kind: measure.Timeout, Message: "hung"} },
	} {
		for broken, bench := range map[int]Bench{0: &standIn{ms: moreRegistersAreFaster}, 1: nil} {
			p := &fakeProgram{ms: byRegisters, fails: func(name string, code *compile.Kernel) (measure.Output, error) {
				if name == []string{"dot<2>", "dot<3>"}[broken] && code.Bound.MinResident == 1 {
					return fail()
				}
				return "", nil
			}}
			studies := tried(t, bench, p, 40, fewBounds)
			if outcomeOf(studies[broken]) != "improved (128,12)" || !slices.Contains(rows(studies[broken]), "(128,1) "+string(status)) || outcomeOf(studies[1-broken]) != "improved (128,1)" {
				t.Errorf("%s in kernel %d: got %s and %s, rows %q", status, broken, outcomeOf(studies[0]), outcomeOf(studies[1]), rows(studies[broken]))
			}
		}
	}
}

func TestATrialThatCannotDecideSaysSo(t *testing.T) {
	warned := func(s *results.Study, words string) bool {
		return strings.Contains(strings.Join(s.Warnings, " "), words)
	}
	slightly := func(_ string, code *compile.Kernel) float64 { return 100 - float64(code.Resources.Registers)/8 }
	s := tried(t, &standIn{ms: moreRegistersAreFaster}, &fakeProgram{ms: slightly, noise: 0.05}, 10, fewBounds)[0]
	if s.Verdict.Kind != results.Open || s.Verdict.SpeedupHigh <= 1.02 || !strings.Contains(s.Verdict.Reason, "raise --runs") {
		t.Errorf("a noisy program gave %+v", s.Verdict)
	}

	studies := tried(t, &standIn{ms: moreRegistersAreFaster}, &fakeProgram{}, 0, fewBounds)
	if s := studies[0]; outcomeOf(s) != "improved (128,1)" || s.Application.InProgram != nil || s.Application.Program.GPU.AfterMS != 0 || outcomeOf(studies[1]) != "shortlist" {
		t.Errorf("with no runs: %s and %s, %+v", outcomeOf(s), outcomeOf(studies[1]), s.Application)
	}

	always := func(string, *compile.Kernel) (measure.Output, error) {
		return "", &measure.Failure{Kind: measure.Crashed, Message: "the program failed"}
	}
	const cause = "with its source rebuilt unchanged, the program failed"
	studies = tried(t, &standIn{ms: moreRegistersAreFaster}, &fakeProgram{fails: always}, 40, fewBounds)
	if !warned(studies[0], cause) || !strings.HasPrefix(studies[1].NotTimed, cause) {
		t.Errorf("a program that fails as written gave the warnings %q for a replayed kernel, and %q for the other", studies[0].Warnings, studies[1].NotTimed)
	}
	for _, s := range studies {
		if s.Application.InProgram != nil || slices.Contains(rows(s), "(128,1) crashed") {
			t.Errorf("a program that fails as written gave %q", rows(s))
		}
	}

	erratic := func(string, *compile.Kernel) (measure.Output, error) { return measure.Wrong, nil }
	if s := tried(t, nil, &fakeProgram{ms: byRegisters, fails: erratic}, 40, fewBounds)[0]; outcomeOf(s) != "improved (128,1)" || s.Winner().Output != results.Unchecked {
		t.Errorf("a program whose output never repeats gave %s and %q", outcomeOf(s), s.Warnings)
	}
}

func TestTheProgramComparesTheOutputThatAReplayCannot(t *testing.T) {
	replay := &standIn{ms: moreRegistersAreFaster, fails: func(loadedCode) (measure.Output, error) { return measure.Unchecked, nil }}
	if s := tried(t, replay, &fakeProgram{ms: byRegisters}, 40, fewBounds)[0]; outcomeOf(s) != "improved (128,1)" || s.Winner().Output != results.Identical ||
		s.Baseline().Output != results.Unchecked {
		t.Errorf("got %s, with the output %s", outcomeOf(s), s.Winner().Output)
	}
}

func TestTooFewRunsAreNeverAKeepOrAGain(t *testing.T) {
	lastIsBest := func(_ string, code *compile.Kernel) float64 { return 10 - float64(code.Bound.MinResident/12*5) }
	if s := tried(t, nil, &fakeProgram{ms: lastIsBest}, 4, fewBounds)[0]; s.Verdict.Kind != results.Open || !strings.Contains(s.Verdict.Reason, "raise --runs") {
		t.Errorf("with a code untimed: %+v", s.Verdict)
	}
	crashes := func(_ string, code *compile.Kernel) (measure.Output, error) {
		if code.Bound.MinResident == 1 {
			return "", &measure.Failure{Kind: measure.Crashed, Message: "status 139"}
		}
		return "", nil
	}
	for runs := 2; runs <= 5; runs++ {
		s := tried(t, &standIn{ms: moreRegistersAreFaster}, &fakeProgram{ms: byRegisters, fails: crashes}, runs, fewBounds)[0]
		if s.Verdict.Kind != results.Open || strings.Contains(strings.Join(s.Warnings, ""), "The winner") {
			t.Errorf("a winner that crashes, in %d runs: %+v, %q", runs, s.Verdict, s.Warnings)
		}
	}
}

func TestOneBadRunCostsNoGain(t *testing.T) {
	for name, test := range map[string]struct {
		failures map[int]error // by run
		later    measure.Output
	}{
		"the source as written crashes once": {failures: map[int]error{1: &measure.Failure{Kind: measure.Crashed}}},
		"a run is killed from outside":       {failures: map[int]error{2: &measure.Failure{Kind: measure.Crashed, Transient: true}}},
		"the output repeats only once":       {later: measure.Wrong},
	} {
		p := &fakeProgram{ms: byRegisters}
		p.fails = func(string, *compile.Kernel) (measure.Output, error) {
			if p.runs == 1 {
				return "", test.failures[1]
			}
			return test.later, test.failures[p.runs]
		}
		if s := tried(t, nil, p, 40, Bounds{MinBlocks: []int{1}})[0]; outcomeOf(s) != "improved (128,1)" {
			t.Errorf("%s: %s, rows %q", name, outcomeOf(s), rows(s))
		}
	}
}

func TestTheTotalHasNoLoserInIt(t *testing.T) {
	ms := func(name string, code *compile.Kernel) float64 {
		if code.Bound.MaxThreads == 0 {
			return 10
		}
		return map[string]float64{"dot<2>": 14, "dot<3>": 5}[name]
	}
	for runs, want := range map[int]float64{6: 0, 7: 15} {
		if got := tried(t, &standIn{ms: moreRegistersAreFaster}, &fakeProgram{ms: ms}, runs, fewBounds)[0].Application.Program.GPU; got.AfterMS != want {
			t.Errorf("in %d runs the program went %+v", runs, got)
		}
	}
}

func TestARerunThatEndsBeforeItsTrialLeavesTheProgramsVerdict(t *testing.T) {
	for _, recording := range []string{"first", "second"} {
		db, bench := testStore(t), func() Bench { return &standIn{ms: moreRegistersAreFaster} }
		current := func() *results.Study {
			studies, err := db.Studies(t.Context(), store.Filter{Kernel: "dot<2>"})
			if err != nil {
				t.Fatal(err)
			}
			return &studies[0]
		}
		group, studies := replayed(t, db, bench(), fewBounds, "first")
		if s := current(); outcomeOf(s) != "improved (128,1)" || !s.AwaitsTrial() {
			t.Errorf("before its trial it is %s, with %q", outcomeOf(s), s.Warnings)
		}
		p := &fakeProgram{ms: func(string, *compile.Kernel) float64 { return 5 }, random: rand.New(rand.NewPCG(1, 1))}
		if err := (&Tuner{Store: db}).Try(t.Context(), Trial{Group: group, Program: p, Studies: studies, Runs: 40}); err != nil {
			t.Fatal(err)
		}
		if replayed(t, db, bench(), fewBounds, recording); outcomeOf(current()) != "keep none" {
			t.Errorf("the replays of the %s recording left %s", recording, outcomeOf(current()))
		}
	}
}

func TestASlowUnitGetsAFewCompilesForAllItsKernels(t *testing.T) {
	costs(t, 2*time.Second)
	bounds := map[gpu.Bound]bool{}
	for _, s := range tried(t, nil, &fakeProgram{ms: byRegisters}, 40, Bounds{}) {
		for _, c := range s.Candidates[1:] {
			bounds[c.Bound] = true
		}
		if outcomeOf(s) != "improved (128,1)" || !strings.Contains(strings.Join(s.Warnings, ""), "slow to compile") {
			t.Errorf("%s: %s, rows %q, warnings %q", s.Kernel, outcomeOf(s), rows(s), s.Warnings)
		}
	}
	if len(bounds) > plan.MostBatches {
		t.Errorf("the two kernels took %d bounds", len(bounds))
	}
}
