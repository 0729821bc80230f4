package tuner

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/race"
)

// runner is a candidate with its true time on each workload. The first of a list is the baseline.
type runner struct {
	bound string
	note  results.Note
	ms    []float64
}

// judgeRunners screens and races the runners on a stand-in, and gives the judge and its verdict.
func judgeRunners(t *testing.T, bench *standIn, runners ...runner) (*timed, *results.Verdict) {
	t.Helper()
	var workloads []configs.Workload
	for i := range runners[0].ms {
		workloads = append(workloads, configs.Workload{Name: fmt.Sprint("w", i), Launch: gpu.Launch{Block: gpu.Dim{128}}, Weight: 1 / float64(len(runners[0].ms))})
	}
	if bench.ms == nil {
		bench.ms = func(code loadedCode, w int) float64 {
			return runners[slices.IndexFunc(runners, func(r runner) bool { return r.bound == code.key })].ms[w]
		}
	}
	var codes []measure.Code
	var rows []*results.Candidate
	for _, each := range runners {
		bound, err := gpu.ParseBound(each.bound)
		if err != nil {
			t.Fatal(err)
		}
		codes = append(codes, measure.Code{Key: each.bound})
		rows = append(rows, &results.Candidate{Bound: bound, Notes: []results.Note{each.note}})
	}
	return judgeCodes(t, bench, mustArch(t, "sm_90"), workloads, codes, rows)
}

// judgeCodes screens and races codes that need no building. The first is the baseline.
func judgeCodes(t *testing.T, bench Bench, arch gpu.Arch, workloads []configs.Workload, codes []measure.Code, rows []*results.Candidate) (*timed, *results.Verdict) {
	t.Helper()
	task := &Task{Spec: compile.Spec{Arch: arch}, Workloads: workloads}
	record := newRecord(&Tuner{Bench: bench, Store: nowhere{}}, task)
	judge := newJudge(bench, task, record, field.NewClock(time.Time{}, nil)).(*timed)
	source, err := openSource(t.Context(), nil, task, record, new(sync.WaitGroup))
	if err = errors.Join(err, judge.load(t.Context())); err != nil {
		t.Fatal(err)
	}
	for i, c := range rows {
		c.ID, c.Baseline, c.Status, c.Resources, c.Occupancy = int64(i+1), i == 0, results.OK, &gpu.Resources{}, &gpu.Occupancy{}
		record.rows, source.grid.Sweeping = append(record.rows, c), true
		if err := judge.admit(t.Context(), source, built{candidate: c, code: codes[i]}); err != nil {
			t.Fatal(err)
		}
	}
	verdict, err := judge.decide(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	return judge, verdict
}

func ms(times ...float64) []float64 { return times }

func TestWhoWins(t *testing.T) {
	base := runner{"none", "", ms(10)}
	for name, c := range map[string]struct {
		want, reason string
		runners      []runner
	}{
		"the fastest":                         {"(256,3)", "Use (256,3)", []runner{base, {"256", "", ms(9)}, {"256,3", "", ms(8)}, {"256,8", "", ms(140)}}},
		"under one percent is no gain":        {"none", "no other bound is clearly faster", []runner{base, {"256", "", ms(9.95)}}},
		"a tie goes to one argument":          {"(512)", "", []runner{base, {"256,1", "", ms(7.99)}, {"512", "", ms(8)}}},
		"but first to the launched block":     {"(128,4)", "", []runner{base, {"512", "", ms(7.99)}, {"128,4", "", ms(8)}}},
		"then to the least constraint":        {"(256,2)", "", []runner{base, {"256,4", "", ms(7.99)}, {"256,2", "", ms(8)}}},
		"spills that only tie lose":           {"(256,2)", "", []runner{base, {"512", results.Spills, ms(7.99)}, {"256,2", "", ms(8)}}},
		"spills that clearly win":             {"(512)", "spills less", []runner{base, {"512", results.Spills, ms(7.8)}, {"256,2", "", ms(8)}}},
		"lost occupancy that clearly wins":    {"(256,1)", "", []runner{base, {"256,1", results.OccupancyLoss, ms(7)}, {"256", "", ms(8)}}},
		"the best overall slows one workload": {"(512)", "", []runner{{"none", "", ms(10, 1)}, {"256", "", ms(5, 1.1)}, {"512", "", ms(9, 1)}}},
		"every gain slows one workload":       {"none", "slows workload w1", []runner{{"none", "", ms(10, 1)}, {"256", "", ms(5, 1.1)}}},
		"a gain within the timer's noise":     {"none", "", []runner{{"none", "", ms(0.005)}, {"256", "", ms(0.0048)}}},
	} {
		t.Run(name, func(t *testing.T) {
			r, verdict := judgeRunners(t, &standIn{noise: 0.0005}, c.runners...)
			if got := r.record.rows[verdict.Winner-1].Bound.String(); got != c.want || !strings.Contains(verdict.Reason, c.reason) || (verdict.Kind == results.Keep) != (got == "none") {
				t.Errorf("got %s, %+v; want %s and %q", got, verdict, c.want, c.reason)
			}
		})
	}
}

func TestNoiseIsNotAGain(t *testing.T) {
	copies := []runner{{"none", "", ms(1)}}
	for i := range 8 {
		copies = append(copies, runner{fmt.Sprint(128 + 32*i), "", ms(1)})
	}
	for _, noise := range []float64{0.001, 0.03} {
		improved := 0
		for seed := range uint64(50) {
			if _, v := judgeRunners(t, &standIn{noise: noise, random: rand.New(rand.NewPCG(seed, 0))}, copies...); v.Kind == results.Improved {
				improved++
			}
		}
		if improved > 1 {
			t.Errorf("with %g noise, %d of 50 studies were called improved", noise, improved)
		}
	}
}

func TestAGainIsFoundThroughNoiseAndSlowSamples(t *testing.T) {
	found := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		bench := &standIn{noise: 0.02, random: random, ms: func(code loadedCode, _ int) float64 {
			ms := map[string]float64{"none": 10, "256": 10, "256,2": 10 / 1.05, "256,3": 10.5}[code.key]
			if random.IntN(20) == 0 {
				ms *= 4
			}
			return ms
		}}
		if _, v := judgeRunners(t, bench, runner{"none", "", ms(0)}, runner{"256", "", nil}, runner{"256,2", "", nil}, runner{"256,3", "", nil}); v.Winner == 3 {
			found++
		}
	}
	if found < 96 {
		t.Errorf("a 5%% gain was found in %d of 100 studies", found)
	}
}

// Every other sample is 20% off, so that no number of them tells whether the code gains.
func TestTooFewSamplesLeaveTheVerdictOpen(t *testing.T) {
	bench := &standIn{ms: func(code loadedCode, _ int) float64 {
		if code.key == "none" {
			return 10
		}
		return 8 + 4*float64(code.samples%2)
	}}
	_, v := judgeRunners(t, bench, runner{"none", "", ms(0)}, runner{"256", "", nil})
	if v.Kind != results.Open || v.Winner != 1 || v.SpeedupHigh != 1.25 || !strings.Contains(v.Reason, "up to 25.0% faster") {
		t.Errorf("got %+v", v)
	}
}

func TestLosersGetFewSamples(t *testing.T) {
	r, _ := judgeRunners(t, &standIn{noise: 0.001}, runner{"none", "", ms(5)}, runner{"256", "", ms(4)}, runner{"256,2", "", ms(4.5)}, runner{"256,3", "", ms(10)}, runner{"256,8", "", ms(140)})
	var samples []int
	for _, c := range r.record.rows {
		samples = append(samples, c.Timings[0].Samples)
	}
	if want := []int{race.MinRounds + race.FewestRounds, race.MinRounds + race.FewestRounds, 2, 2, 1}; !slices.Equal(samples, want) {
		t.Errorf("samples %v, want %v", samples, want)
	}
}

func TestALuckyLeaderIsNotConfirmed(t *testing.T) {
	bench := &standIn{ms: func(code loadedCode, _ int) float64 {
		if code.key == "256" && code.samples <= 1+race.MinRounds {
			return 0.9
		}
		return 1
	}}
	if _, v := judgeRunners(t, bench, runner{"none", "", ms(1)}, runner{"256", "", nil}); v.Kind != results.Keep || !strings.Contains(v.Reason, "on fresh samples") {
		t.Errorf("got %+v", v)
	}
}

func TestALeaderThatCrashesLateGivesWay(t *testing.T) {
	bench := &standIn{fails: func(code loadedCode) (measure.Output, error) {
		if code.key == "256" && code.samples > race.MinRounds+2 {
			return "", &measure.Failure{Kind: measure.Crashed, Message: "illegal address"}
		}
		return "", nil
	}}
	r, v := judgeRunners(t, bench, runner{"none", "", ms(10)}, runner{"256", "", ms(8)}, runner{"256,2", "", ms(9)})
	if c := r.record.rows[1]; v.Winner != 3 || c.Status != results.Crashed || c.TimeMS != 0 {
		t.Errorf("verdict %+v, the leader %+v", v, c)
	}
	if warnings := r.record.study.Warnings; !slices.Contains(warnings, "The finalist (256) failed (crashed): illegal address.") {
		t.Errorf("warnings %q", warnings)
	}
}

func TestDisturbedSamplesAreTakenAgain(t *testing.T) {
	bench := &standIn{disturbed: func(sample int) string {
		if sample%7 == 0 {
			return "the GPU was throttled"
		}
		return ""
	}}
	r, v := judgeRunners(t, bench, runner{"none", "", ms(10)}, runner{"256", "", ms(8)})
	if c := r.record.rows[1]; v.Winner != 2 || c.HighMS != 8 || !strings.Contains(strings.Join(r.field.Warnings(), ""), "taken again: the GPU was throttled") {
		t.Errorf("verdict %+v, winner %+v, warnings %q", v, c, r.field.Warnings())
	}
}

func TestADriftingBaselineIsNoticed(t *testing.T) {
	// The card slows by half just before the best code is screened, which would put that out of the race.
	bench := &standIn{}
	bench.ms = func(code loadedCode, _ int) float64 {
		base := map[string]float64{"none": 10, "256": 9.5, "256,2": 9}[code.key]
		if bench.prepared == 3 {
			return 1.5 * base
		}
		return base
	}
	r, v := judgeRunners(t, bench, runner{"none", "", ms(0)}, runner{"256", "", nil}, runner{"256,2", "", nil})
	if v.Winner != 3 || !strings.Contains(strings.Join(r.field.Warnings(), ""), field.Drifted) {
		t.Errorf("verdict %+v, warnings %q", v, r.field.Warnings())
	}
}

func TestOnlyContendersStayLoaded(t *testing.T) {
	runners := []runner{{"none", "", ms(10)}}
	for i := range 1000 {
		runners = append(runners, runner{fmt.Sprint(128+i%800, ",", i/800), "", ms(10 - float64(i)/500)})
	}
	bench := &standIn{}
	if _, v := judgeRunners(t, bench, runners...); v.Speedup < 1.24 || bench.mostLoaded > 2*race.MaxEntrants+1 {
		t.Errorf("speed-up %g with %d codes loaded", v.Speedup, bench.mostLoaded)
	}
}
