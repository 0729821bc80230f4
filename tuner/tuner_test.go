package tuner

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
)

func testStore(t testing.TB) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "tune.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func jobTask(t testing.TB, text string, bounds Bounds) Task {
	t.Helper()
	job, err := configs.Load(testenv.Write(t, t.TempDir(), "job.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	task := Task{Notes: Notes{Job: job.Path}, Spec: compile.Spec{Input: compile.Input{Source: job.Source}, Arch: mustArch(t, "sm_90")}, Search: Search{Bounds: bounds}}
	if task.Workloads, err = job.Workloads(nil); err != nil {
		t.Fatal(err)
	}
	if len(job.Params) > 0 {
		task.Space = &Space{Job: job}
	}
	return task
}

// columnDot has three codes among its bounds: the baseline's, one with more registers, and one with the most.
func columnDot(t *testing.T) Task {
	return jobTask(t, fmt.Sprintf(columnDotJob, testenv.Case(t, "column_dot.cu"), 64), Bounds{MinBlocks: []int{1, 2, 12, 16, 17}})
}

func moreRegistersAreFaster(code loadedCode, _ int) float64 { return 100 / float64(code.registers) }

func mustTune(t testing.TB, tuner Tuner, task Task) *results.Study {
	t.Helper()
	if tuner.Pool = anyPool(t); task.Spec.Source != "" {
		tuner.Pool = sharedPool(t)
	}
	s, err := tuner.Tune(t.Context(), task)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// rows are sorted, since builds are taken as they come.
func rows(s *results.Study) (list []string) {
	for _, c := range s.Candidates {
		list = append(list, fmt.Sprint(c.Bound, " ", c.Status))
	}
	slices.Sort(list)
	return list
}

func TestAStudyFromEndToEnd(t *testing.T) {
	db, bench := testStore(t), &standIn{ms: moreRegistersAreFaster}
	s := mustTune(t, Tuner{Store: db, Bench: bench}, columnDot(t))
	// (128) was not named, but (128,1) loses occupancy against it and so must beat it.
	want := []string{"(128) ok", "(128,1) ok", "(128,12) ok", "(128,16) ok", "(128,17) ignored", "(128,2) ok", "none ok"}
	if !slices.Equal(rows(s), want) || s.Verdict.Kind != results.Improved || s.Winner().Bound.String() != "(128,1)" {
		t.Fatalf("rows %q, verdict %+v", rows(s), s.Verdict)
	}
	codes := map[string]bool{}
	for _, c := range s.Candidates {
		if codes[c.CodeHash] = true; (c.TimeMS > 0) != (c.Status == results.OK) {
			t.Errorf("%s is %s with %g ms", c.Bound, c.Status, c.TimeMS)
		}
	}
	if bench.prepared != len(codes) || bench.prepared >= 6 {
		t.Errorf("%d runs for %d codes", bench.prepared, len(codes))
	}
	stored, err := db.FindStudy(t.Context(), s.Key)
	if err != nil || !slices.Equal(rows(stored), want) || stored.Winner().TimeMS != s.Winner().TimeMS {
		t.Errorf("stored: %+v, %v", stored, err)
	}
	if samples, err := db.Samples(t.Context(), s.ID); err != nil || len(samples) != bench.samples {
		t.Errorf("%d of %d samples are stored: %v", len(samples), bench.samples, err)
	}
}

func TestFailuresAreRowsUnlessTheyAreTheBaselines(t *testing.T) {
	for status, fail := range map[results.Status]func() (measure.Output, error){
		results.WrongOutput: func() (measure.Output, error) { return measure.Wrong, nil },
		results.Crashed: func() (measure.Output, error) {
			return "", &measure.Failure{Kind: measure.Crashed, Message: "illegal address"}
		},
		results.Timeout: func() (measure.Output, error) { return "", &measure.Failure{Kind: measure.Timeout, Message: "over 1s"} },
	} {
		bench := &standIn{ms: moreRegistersAreFaster}
		bench.fails = func(code loadedCode) (measure.Output, error) {
			if code.registers > 40 { // more than (128,12) allows
				return fail()
			}
			return "", nil
		}
		s := mustTune(t, Tuner{Store: testStore(t), Bench: bench}, columnDot(t))
		unexplained := func(c results.Candidate) bool { return c.Status == status && c.Detail == "" }
		if got := rows(s); !slices.Contains(got, "(128,1) "+string(status)) || !slices.Contains(got, "(128,2) "+string(status)) ||
			slices.ContainsFunc(s.Candidates, unexplained) || s.Winner().Bound.String() != "(128,12)" {
			t.Errorf("%s: rows %q, verdict %+v", status, rows(s), s.Verdict)
		}
	}
	crash := func(loadedCode) (measure.Output, error) {
		return "", &measure.Failure{Kind: measure.Crashed, Message: "illegal address"}
	}
	s, err := (&Tuner{Pool: sharedPool(t), Store: testStore(t), Bench: &standIn{fails: crash}}).Tune(t.Context(), columnDot(t))
	if !fault.IsInput(err) || s.Verdict.Kind != results.Failed || s.Baseline().Status != results.Crashed {
		t.Errorf("a baseline that crashes: %v, %+v", err, s)
	}
}

func TestResumingTimesOnlyTheFinalistsAgain(t *testing.T) {
	db, task := testStore(t), columnDot(t)
	slow := func(code loadedCode, w int) float64 {
		if code.registers == 40 {
			return 50
		}
		return moreRegistersAreFaster(code, w)
	}
	first := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: slow, uuid: "a"}}, task)
	// On the second card everything takes ten times as long, so the stored times would all look like winners.
	bench := &standIn{ms: func(code loadedCode, w int) float64 { return 10 * slow(code, w) }, uuid: "b"}
	again := mustTune(t, Tuner{Store: db, Bench: bench}, task)
	if again.ID != first.ID || !slices.Equal(rows(again), rows(first)) || again.Verdict.Winner != first.Verdict.Winner || bench.prepared != 2 {
		t.Fatalf("study %d, rows %q, verdict %+v, %d codes run", again.ID, rows(again), again.Verdict, bench.prepared)
	}
	if ratio := again.Winner().TimeMS / first.Winner().TimeMS; ratio < 9.9 || !strings.Contains(strings.Join(again.Warnings, ""), "another card") {
		t.Errorf("the winner's time changed by %g; warnings %q", ratio, again.Warnings)
	}

	for name, change := range map[string]func(*Task){
		"fresh":    func(task *Task) { task.Fresh = true },
		"flag":     func(task *Task) { task.Spec.Flags, task.Bounds.MinBlocks = []string{"-DX"}, []int{} },
		"workload": func(task *Task) { task.Digest = "other data" },
	} {
		changed := task
		change(&changed)
		if s := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: slow}}, changed); s.ID == first.ID {
			t.Errorf("%s: the old study went on", name)
		}
	}
}

func TestStoppingGivesTheBestSoFarAndGoesOnLater(t *testing.T) {
	db, task, stop := testStore(t), columnDot(t), make(chan struct{})
	task.Bounds.MinBlocks = []int{1, 2, 3, 4, 12} // whichever is built first is a gain
	stopAfterTwo := func(p Progress) {
		if p.Stage == "trying bounds" && p.Done == 2 {
			close(stop)
			time.Sleep(10 * time.Millisecond)
		}
	}
	s := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: moreRegistersAreFaster}, Stop: stop, Progress: stopAfterTwo}, task)
	if len(s.Candidates) > 3 || s.Verdict.Kind != results.Improved || !strings.Contains(strings.Join(s.Warnings, ""), "of 5 candidates: the run was interrupted") {
		t.Fatalf("rows %q, verdict %+v, warnings %q", rows(s), s.Verdict, s.Warnings)
	}
	if s = mustTune(t, Tuner{Store: db, Bench: &standIn{ms: moreRegistersAreFaster}}, task); len(s.Candidates) != 7 {
		t.Errorf("after resuming: %q", rows(s))
	}
	task.Deadline = time.Now()
	if _, err := (&Tuner{Pool: sharedPool(t), Store: db}).Tune(t.Context(), task); !errors.Is(err, ErrOutOfTime) {
		t.Errorf("with no time: %v", err)
	}
}

func TestParametersAreSearchedWithTheBound(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", "#if THREADS == 96\n#error not this one\n#endif\n__global__ void k(int* x) { x[threadIdx.x] = 1; }\n")
	task := jobTask(t, fmt.Sprintf("source: %q\nparams: {THREADS: [64, 96, 128, 256]}\nconstraints: [THREADS < 200]\n"+
		"workloads:\n  - {block: THREADS, grid: 1, args: [{name: x, type: int32, count: 256}]}\n", source), Bounds{MinBlocks: []int{0}})
	wider := func(code loadedCode, _ int) float64 { return 1000 / float64(code.threads) }
	db := testStore(t)
	task.Space.Method, task.Space.Trials = TPE, 2
	if s := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: wider}}, task); len(s.Candidates) != 3 || !strings.Contains(s.Warnings[0], "2 of 3") {
		t.Fatalf("two trials: %q, %q", rows(s), s.Warnings)
	}
	task.Space.Trials = 0
	s := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: wider}}, task)
	got := rows(s)
	if !slices.Equal(got, []string{"(128) ok", "(64) ok", "(96) compile-error", "none ok"}) || s.Winner().Params["THREADS"] != 128 {
		t.Errorf("rows %q, winner %+v", got, s.Winner())
	}
}

func TestArgumentsAreChecked(t *testing.T) {
	good := fmt.Sprintf(columnDotJob, testenv.Case(t, "column_dot.cu"), 64)
	for _, c := range [][3]string{
		{"      - {name: cols, type: int32, value: cols}\n", "", "gives 4 arguments, but column_dot takes 5"},
		{"x, type: float32", "x, type: float64", "job.yaml:8: argument 2 of column_dot is const float* __restrict__ x, but x is float64; write type: float32"},
		{"y, type: float32, count: cols", "y, type: float32, value: 1", "y is a scalar"},
		{"rows, type: int32, value: rows", "rows, type: int32, count: 4", "rows is a buffer"},
		{"rows, type: int32", "rows, type: int64", "has 8 bytes and not 4"},
		{"rows, type: int32", "rows, type: float32", "write type: int32"},
		{"    args:", "    symbols: [{name: gain, type: float32, count: 4}]\n    args:", `no __constant__ or __device__ variable "gain"`},
		{"    args:", "    shared_bytes: 240000\n    args:", "cannot be launched on sm_90: 0 static and 240000 dynamic bytes"},
		{"grid: cols / 128", "grid: 5000\n    cooperative: true", "cooperative grid of 5000 blocks"},
	} {
		db := testStore(t)
		_, err := (&Tuner{Pool: sharedPool(t), Store: db, Bench: &standIn{}}).Tune(t.Context(), jobTask(t, strings.Replace(good, c[0], c[1], 1), Bounds{}))
		if stored, _ := db.Studies(t.Context(), store.Filter{All: true}); !fault.IsInput(err) || !strings.Contains(err.Error(), c[2]) || len(stored) > 0 {
			t.Errorf("got %v and %d studies, want %q", err, len(stored), c[2])
		}
	}
}

func TestAParameterThatChangesNothingIsNamed(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", "__global__ void k(int* x) { *x = TILE; }\n")
	task := jobTask(t, fmt.Sprintf("source: %q\nparams: {TILE: [1, 2], TLIE: [1, 2]}\nworkloads: [{block: '16,2'}]\n", source), Bounds{MinBlocks: []int{0}})
	if s := mustTune(t, Tuner{Store: testStore(t)}, task); len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "TLIE changes nothing") {
		t.Errorf("warnings: %q", s.Warnings)
	}
}

func TestASourceThatCannotLaunchGetsTheBoundsThatCan(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", strings.Replace(testenv.Read(t, testenv.Case(t, "column_dot.cu")), "__global__ void", "__global__ void __launch_bounds__(64)", 1))
	task := jobTask(t, fmt.Sprintf(columnDotJob, source, 64), Bounds{MinBlocks: []int{1, 12}})
	for want, ms := range map[string]func(loadedCode, int) float64{"(128,1)": moreRegistersAreFaster, "(128)": func(loadedCode, int) float64 { return 1 }} {
		db := testStore(t)
		for range 2 { // and once more, resumed
			s := mustTune(t, Tuner{Store: db, Bench: &standIn{ms: ms}}, task)
			if s.Verdict.Kind != results.Improved || s.Winner().Bound.String() != want || s.Baseline().Status != results.LaunchError ||
				s.Baseline().TimeMS != 0 || len(s.Candidates) != 4 || !strings.Contains(s.Verdict.Reason, "cannot be launched") {
				t.Fatalf("rows %q, verdict %+v; want %s", rows(s), s.Verdict, want)
			}
		}
	}
	if s := mustTune(t, Tuner{Store: testStore(t)}, task); s.Verdict.Kind != results.Shortlist || len(s.Verdict.Shortlist) != 3 {
		t.Errorf("without a bench: rows %q, verdict %+v", rows(s), s.Verdict)
	}
}

func TestATieDoesNotLowerTheLimitThatTheSourceStates(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", strings.Replace(testenv.Read(t, testenv.Case(t, "column_dot.cu")), "__global__ void", "__global__ void __launch_bounds__(256)", 1))
	s := mustTune(t, Tuner{Store: testStore(t), Bench: &standIn{ms: moreRegistersAreFaster}}, jobTask(t, fmt.Sprintf(columnDotJob, source, 64), Bounds{}))
	if got := s.Winner().Bound.String(); got != "(256,1)" {
		t.Errorf("the winner is %s, of %q", got, rows(s))
	}
}

func TestCodesThatSpillMoreThanAVerySlowOneAreNotTimed(t *testing.T) {
	job, _, _ := strings.Cut(fmt.Sprintf(columnDotJob, testenv.Case(t, "gemm.cu"), 64), "    args:")
	task := jobTask(t, job+"    args:\n"+strings.Repeat("      - {type: float32, count: 16}\n", 3)+"      - {type: int32, value: 4}\n", Bounds{})
	task.Workloads[0].Launch.Block = gpu.Dim{256}
	bench := &standIn{ms: func(code loadedCode, _ int) float64 { return math.Pow(120/float64(min(code.registers, 120)), 3) }}
	task.Levers = allLevers
	s := mustTune(t, Tuner{Store: testStore(t), Bench: bench}, task)
	pruned := 0
	for _, c := range s.Candidates {
		if c.Has(results.Pruned) {
			pruned++
		}
		if limit := task.Spec.Arch.RegisterCap(c.Bound); c.Has(results.Pruned) && (limit > 64 && c.Resources == nil || c.TimeMS > 0) || c.TimeMS > 0 && limit < 64 {
			t.Errorf("%s, with at most %d registers, took %g ms", c.Bound, limit, c.TimeMS)
		}
	}
	if pruned == 0 || s.Verdict.Kind != results.Keep || len(s.Warnings) > 0 {
		t.Errorf("%d pruned, and %+v", pruned, s.Verdict)
	}
}
