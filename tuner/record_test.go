package tuner

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
	"lbtune/tuner/internal/field"
)

// The digests are those of the first release. Its stored studies are found by them.
func TestStudyKeysNeverChange(t *testing.T) {
	launch := gpu.Launch{Block: gpu.Dim{16, 16}, Grid: gpu.Dim{4, 2, 3}, SharedBytes: 512, Cooperative: true}
	s := &results.Study{
		Kernel: `k<"ü">`, Arch: "sm_90", Build: results.Build{Source: "/src/k.cu", SourceHash: "abc"}, Device: &results.Device{Name: "H100"},
		Workloads: []results.Workload{{Name: "small one", Weight: 1e-5, Launch: launch}, {Name: "b", Weight: 1.0 / 3}},
	}
	task := &Task{Notes: Notes{Digest: "d"}, Launches: []gpu.Launch{launch, {}}}
	task.Bounds = Bounds{MaxThreads: []int{128, 256}, MinBlocks: []int{}, MinThreads: []int{1}, Exhaustive: true}
	if got := studyKey(s, task); got != "382e482613c8fd118592543978d51d67d1a2b8b4d360325c0d37b384314f9db8" {
		t.Errorf("a full task has the key %s", got)
	}
	if got := studyKey(&results.Study{}, &Task{}); got != "63fee2c70da1ccba857d225540b4fcf4f141967928a2284583574625d72d4641" {
		t.Errorf("an empty task has the key %s", got)
	}
}

// blind is a study that needs no compiler. Its (128,2) takes half the time of the rest.
func blind(t *testing.T) (Task, func() *standIn) {
	task := jobTask(t, "kernel: k\nworkloads:\n  - {block: 128, command: {run: 'true', pattern: '([0-9]+) ms'}}\n", Bounds{MinBlocks: []int{1, 2}})
	task.Kernel = "k"
	return task, func() *standIn {
		return &standIn{ms: func(code loadedCode, _ int) float64 {
			if isWinner(code) {
				return 5
			}
			return 10
		}}
	}
}

func isWinner(code loadedCode) bool { return strings.Contains(code.key, "(128,2)") }

func failing(b *standIn, which func(loadedCode) bool, transient bool) *standIn {
	b.fails = func(code loadedCode) (measure.Output, error) {
		if which(code) {
			return "", &measure.Failure{Kind: measure.Crashed, Message: "killed", Transient: transient}
		}
		return "", nil
	}
	return b
}

func stored(t *testing.T, db *store.Store, key string) *results.Study {
	t.Helper()
	s, err := db.FindStudy(context.Background(), key)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAVerdictStaysUntilAnotherReplacesIt(t *testing.T) {
	db := testStore(t)
	task, bench := blind(t)
	won := stored(t, db, mustTune(t, Tuner{Store: db, Bench: bench()}, task).Key)
	intact := func(when string) {
		if s := stored(t, db, won.Key); !reflect.DeepEqual(s.Verdict, won.Verdict) || !reflect.DeepEqual(s.Candidates, won.Candidates) {
			t.Fatalf("%s, the store has %+v and %q", when, s.Verdict, rows(s))
		}
	}
	every, slower := func(loadedCode) bool { return true }, &standIn{ms: func(loadedCode, int) float64 { return 20 }}
	for name, c := range map[string]struct {
		bench *standIn
		class error
	}{
		"the program is broken":       {failing(bench(), every, false), gpu.ErrInput},
		"the machine fails every run": {failing(bench(), every, true), gpu.ErrDevice},
		"it fails the winner":         {failing(bench(), isWinner, true), nil},
	} {
		if _, err := (&Tuner{Pool: anyPool(t), Store: db, Bench: c.bench}).Tune(t.Context(), task); !errors.Is(err, c.class) {
			t.Errorf("%s: got %v", name, err)
		}
		intact(name)
	}
	// A kill may come between any two steps.
	s := mustTune(t, Tuner{Store: db, Bench: slower, Progress: func(p Progress) { intact("while " + p.Stage) }}, task)
	if s = stored(t, db, s.Key); s.Verdict.Kind != results.Keep || s.Baseline().TimeMS != 20 {
		t.Errorf("a rerun that ended left %+v", s.Verdict)
	}
}

func TestOnlyTheMachinesFailuresAreTriedAgain(t *testing.T) {
	for transient, want := range map[bool]results.Kind{true: results.Improved, false: results.Keep} {
		db := testStore(t)
		task, bench := blind(t)
		mustTune(t, Tuner{Store: db, Bench: failing(bench(), isWinner, transient)}, task)
		s := stored(t, db, mustTune(t, Tuner{Store: db, Bench: bench()}, task).Key)
		if s.Verdict.Kind != want || len(s.Candidates) != 3 || slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Has(results.Transient) }) {
			t.Errorf("transient %v: %+v, rows %q", transient, s.Verdict, rows(s))
		}
	}
}

func TestASecondTunerOfOneStudyIsToldToWait(t *testing.T) {
	db := testStore(t)
	task, bench := blind(t)
	var second error
	s := mustTune(t, Tuner{Store: db, Bench: bench(), Progress: func(p Progress) {
		if p.Stage == "racing" && second == nil {
			_, second = (&Tuner{Pool: anyPool(t), Store: db, Bench: bench()}).Tune(t.Context(), task)
		}
	}}, task)
	if second == nil || !strings.Contains(second.Error(), "wait until it ends") || len(stored(t, db, s.Key).Candidates) != 3 {
		t.Errorf("the second tuner got %v", second)
	}
}

// hurried tunes with time that is up once every candidate has had its first sample.
func hurried(t *testing.T, db Store, bench *standIn, task Task) (*results.Study, error) {
	stop := make(chan struct{})
	usual := bench.ms
	bench.ms = func(code loadedCode, w int) float64 {
		if strings.HasPrefix(code.key, "none") && code.samples == field.LevelSamples+1 {
			close(stop)
		}
		return usual(code, w)
	}
	defer func(grace time.Duration) { field.StopGrace = grace }(field.StopGrace)
	field.StopGrace = 0
	return (&Tuner{Pool: anyPool(t), Store: db, Bench: bench, Stop: stop}).Tune(t.Context(), task)
}

func TestRunningOutOfTimeIsNeverAKeep(t *testing.T) {
	db := testStore(t)
	task, bench := blind(t)
	if s, err := hurried(t, db, bench(), task); !errors.Is(err, gpu.ErrInterrupted) || s.Verdict != nil || !s.Finished.IsZero() {
		t.Fatalf("a first run: %v, %+v", err, s)
	}
	won := mustTune(t, Tuner{Store: db, Bench: bench()}, task)
	if s, err := hurried(t, db, bench(), task); err != nil || s.Verdict.Winner != won.Verdict.Winner || s.Verdict.Kind != results.Improved {
		t.Errorf("a rerun: %v, %+v", err, s)
	}
}

// slowToLoad is a bench whose Load ends only some time after it is told to.
type slowToLoad struct {
	*standIn
	ended bool
}

func (b *slowToLoad) Load(ctx context.Context, _ []configs.Workload) error {
	<-ctx.Done()
	for range 1000 {
		runtime.Gosched()
	}
	b.ended = true
	return ctx.Err()
}

func TestNoGoroutineOutlivesTune(t *testing.T) {
	task, bench := blind(t)
	task.Spec.Source = "missing.cu"
	slow := &slowToLoad{standIn: bench()}
	if _, err := (&Tuner{Pool: anyPool(t), Store: testStore(t), Bench: slow}).Tune(t.Context(), task); !errors.Is(err, gpu.ErrInput) || !slow.ended {
		t.Errorf("got %v, and the bench's Load had ended: %v", err, slow.ended)
	}
}
