package tuner

import (
	"fmt"
	"hash/fnv"
	"runtime"
	"slices"
	"testing"
	"time"

	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// endless is a study of 10^12 points that needs no compiler, and a bench that gives each its own time.
func endless(t testing.TB, trials int) (Task, *standIn) {
	task := jobTask(t, "kernel: k\nparams: {A: 1-1000, B: 1-1000, C: 1-1000, D: 1-1000}\n"+
		"workloads:\n  - {block: 128, command: {run: 'true', pattern: '([0-9]+) ms'}}\n", Bounds{MinBlocks: []int{0}})
	task.Kernel, task.Space.Trials = "k", trials
	return task, &standIn{ms: func(code loadedCode, _ int) float64 {
		h := fnv.New32a()
		h.Write([]byte(code.key))
		return 1 + float64(h.Sum32()%10000)/1000
	}}
}

func TestTrialsLimitWhatIsPlannedUnderABudget(t *testing.T) {
	const trials = 30
	task, bench := endless(t, trials)
	task.Deadline = time.Now().Add(10 * time.Hour)
	most := 0
	s := mustTune(t, Tuner{Store: testStore(t), Bench: bench, Progress: func(p Progress) { most = max(most, p.Total) }}, task)
	if most > trials+1 || s.Planned > trials+1 {
		t.Errorf("%d trials and the baseline were shown as %d candidates, and stored as %d", trials, most, s.Planned)
	}
}

func TestALongSearchOfAVastSpaceLosesNoRowAndRepeatsNone(t *testing.T) {
	const trials = 300
	defer func(usual int) { maxRemembered = usual }(maxRemembered)
	maxRemembered = 100
	task, bench := endless(t, trials)
	s := mustTune(t, Tuner{Store: testStore(t), Bench: bench}, task)
	points := map[string]bool{}
	for _, c := range s.Candidates {
		points[fmt.Sprint(c.Bound, c.Params)] = true
	}
	if len(s.Candidates) < trials || len(points) != len(s.Candidates) {
		t.Errorf("%d rows hold %d points of %d", len(s.Candidates), len(points), trials)
	}
	if best := s.Winner().TimeMS; slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.TimeMS*(1+2*race.TieMargin) < best }) {
		t.Errorf("the winner, at %g ms, is not among the fastest", best)
	}
}

// BenchmarkLongSearch reports the most live memory in the first and the last tenth of a search.
func BenchmarkLongSearch(b *testing.B) {
	const trials, every = 50_000, 512
	for b.Loop() {
		task, bench := endless(b, trials)
		var tenths [11]float64
		watch := func(p Progress) {
			if p.Total > 0 && p.Done%every == 0 {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				tenths[p.Done*10/trials] = max(tenths[p.Done*10/trials], float64(memory.HeapAlloc)/1e6)
			}
		}
		mustTune(b, Tuner{Store: testStore(b), Bench: bench, Progress: watch}, task)
		b.ReportMetric(tenths[0], "first-tenth-MB")
		b.ReportMetric(tenths[9], "last-tenth-MB")
	}
}
