package tuner

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/search"
)

// recorded is one point of a sweep. One that the guard refused has no time.
type recorded struct {
	code  string
	spill int
	ms    float64
}

// sweep is the gemm_tiled example as two H100 80GB HBM3 cards timed it, with nvcc 13.0.88 and one sample for most codes.
// Their baselines agreed to 0.1%.
type sweep struct {
	task   Task
	points map[string]recorded
	codes  int
	bestMS float64
}

func loadSweep(t testing.TB) sweep {
	job, err := configs.Load(filepath.Join(testenv.Root(t), "configs", "examples", "gemm_tiled", "gemm_tiled.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	s := sweep{task: Task{Search: Search{Space: &Space{Job: job, Method: TPE}}}, points: map[string]recorded{}, bestMS: math.Inf(1)}
	file, err := os.Open("testdata/gemm_tiled_h100.csv")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	codes := map[string]bool{}
	for _, row := range rows[1:] { // params, bound, code, spill, ms
		spill, _ := strconv.Atoi(row[3])
		ms, _ := strconv.ParseFloat(row[4], 64)
		if s.points[row[0]+row[1]] = (recorded{row[2], spill, ms}); ms > 0 {
			codes[row[2]], s.bestMS = true, min(s.bestMS, ms)
		}
	}
	s.codes = len(codes)
	return s
}

// replay searches the sweep until it has spent a tenth of the sweep's timings, and gives how far its best
// is behind the sweep's and how many points it compiled. Like a run on 16 cores, it learns each result late.
func (s sweep) replay(t testing.TB, seed uint64, guided bool) (behind float64, compiled int) {
	const ahead = 18
	task, space := s.task, *s.task.Space
	task.Space, space.Seed, space.Trials = &space, seed, len(s.points)
	p, err := search.NewGrid(task.Space, nil, nil, mustArch(t, "sm_90"), gpu.Resources{}, (&source{task: &task, arch: mustArch(t, "sm_90")}).bounds)
	if err != nil {
		t.Fatal(err)
	}
	var gate search.SpillGate
	var queue []search.Candidate
	timed, best := map[string]bool{}, math.Inf(1)
	for ; len(timed) < s.codes/10; compiled++ {
		for len(queue) < ahead {
			pt, _ := p.Next(-1, guided)
			queue = append(queue, pt)
		}
		pt := queue[0]
		queue = queue[1:]
		r := s.points[fmt.Sprint(pt.Params)+pt.Bound.String()]
		score := math.Inf(1)
		if r.ms > 0 && (timed[r.code] || !guided || !gate.Hopeless(r.spill)) {
			if !timed[r.code] {
				gate.Observe(r.spill, r.ms)
			}
			score, timed[r.code], best = r.ms, true, min(best, r.ms)
		}
		p.Tell(pt, score)
	}
	return best/s.bestMS - 1, compiled
}

type outcome struct{ median, worstTenth, compiled float64 }

func (s sweep) replaySeeds(t testing.TB, seeds int, guided bool) outcome {
	var behind, compiled []float64
	for seed := range seeds {
		b, c := s.replay(t, uint64(seed), guided)
		behind, compiled = append(behind, 100*b), append(compiled, float64(c))
	}
	slices.Sort(behind)
	return outcome{race.Median(behind).Mid, behind[seeds*9/10], race.Median(compiled).Mid}
}

func TestTheSearchBeatsRandomOnARecordedSweep(t *testing.T) {
	s := loadSweep(t)
	if guided, random := s.replaySeeds(t, 11, true), s.replaySeeds(t, 11, false); guided.median > 2 || guided.median >= random.median {
		t.Errorf("percent behind the best: the search %+v, random %+v", guided, random)
	}
}

func BenchmarkReplay(b *testing.B) {
	s := loadSweep(b)
	b.Logf("%d points, %d distinct codes", len(s.points), s.codes)
	for _, method := range []string{"search", "random"} {
		b.Run(method, func(b *testing.B) {
			for b.Loop() {
				o := s.replaySeeds(b, 100, method == "search")
				b.ReportMetric(o.median, "median-%-behind")
				b.ReportMetric(o.worstTenth, "p90-%-behind")
				b.ReportMetric(o.compiled, "points-compiled")
			}
		})
	}
}
