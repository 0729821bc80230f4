package check

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// dots has two instantiations that lose occupancy under their bound.
const dots = `template <int K> __global__ void __launch_bounds__(128, 1) dot(const float* a, const float* x, float* y, int rows, int cols) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  if (c >= cols) return;
  float s = K;
  for (int r = 0; r < rows; r++) s += a[(long)r * cols + c] * x[r];
  y[c] = s;
}
template __global__ void dot<1>(const float*, const float*, float*, int, int);
template __global__ void dot<2>(const float*, const float*, float*, int, int);
`

// studyOfDot stands for a study of dot<1> in which (128,1) is candidate 1 and wins, and (128) is candidate 2.
func studyOfDot(t *testing.T, pool *compile.Pool, r Request) winners.Choice {
	t.Helper()
	unit, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: r.Sources[0]}, Arch: r.Archs[0]})
	if err != nil {
		t.Fatal(err)
	}
	k := unit.Baseline.Match("dot<1>")[0]
	study := &results.Study{ID: 7, Kernel: k.Name, Symbol: k.Symbol, Arch: "sm_90", Build: results.Build{Source: unit.Source},
		Workloads: []results.Workload{{Launch: gpu.Launch{Block: gpu.Dim{64}, Grid: gpu.Dim{1 << 20}}}},
		Device:    &results.Device{Multiprocessors: 100}, Verdict: &results.Verdict{Kind: results.Improved, Winner: 1, Speedup: 2}}
	for i, b := range []gpu.Bound{k.Bound, {MaxThreads: 128}} {
		built, err := unit.Build(t.Context(), k, b)
		if err != nil {
			t.Fatal(err)
		}
		study.Candidates = append(study.Candidates, results.Candidate{ID: int64(i + 1), Bound: b, Status: results.OK,
			Resources: &built.Kernel.Resources, CodeHash: built.Kernel.CodeHash, TimeMS: float64(i + 1)})
	}
	return winners.Choice{Study: study, Candidate: &study.Candidates[0], Unit: unit, Kernel: k}
}

func TestWhatWasMeasuredDecidesARisk(t *testing.T) {
	pool, dir := newPool(t), t.TempDir()
	r := request(t, "sm_90", testenv.Write(t, dir, "k.cu", dots))
	for name, c := range map[string]struct {
		change   func(*results.Study)
		accepted bool
		cure     string
	}{
		"the winner":                    {func(*results.Study) {}, true, "2.00x faster"},
		"kept":                          {func(s *results.Study) { s.Verdict.Kind = results.Keep }, true, "no other bound was faster"},
		"undecided":                     {func(s *results.Study) { s.Verdict.Kind = results.Open }, false, "time it against (128)"},
		"changed code":                  {func(s *results.Study) { s.Candidates[0].CodeHash = "other" }, false, "tune it again before you change the bound"},
		"a loser":                       {func(s *results.Study) { s.Verdict.Winner, s.Candidates[0].TimeMS = 2, 3 }, false, "tune apply --write --study 7"},
		"a loser that no patch reaches": {func(s *results.Study) { s.Verdict.Winner, s.Candidates[0].TimeMS, s.NoPatch = 2, 3, "it is fetched" }, false, "give it (128) by hand"},
		"a small grid":                  {func(s *results.Study) { s.Verdict, s.Workloads[0].Launch.Grid = nil, gpu.Dim{100} }, true, "whole grid"},
		"too large":                     {func(s *results.Study) { s.Workloads[0].Launch.Block = gpu.Dim{256} }, false, "__launch_bounds__(256)"},
	} {
		study := studyOfDot(t, pool, r).Study
		c.change(study)
		r.Studies = []results.Study{*study}
		report := mustRun(t, pool, r)
		tuned, other := named(t, report, "dot<1>"), named(t, report, "dot<2>")
		if f := tuned.Findings[0]; f.Accepted != c.accepted || !strings.Contains(f.Cure, c.cure) || tuned.Block != study.Workloads[0].Launch.Block.String() {
			t.Errorf("%s: got %+v", name, tuned)
		}
		if f := other.Findings[0]; f.Accepted || strings.Contains(f.Cure, "write") || other.Block != "128" {
			t.Errorf("%s: the kernel that was not tuned has %+v", name, other)
		}
		gained := study.Verdict != nil && study.Verdict.Kind == results.Improved && study.Verdict.Winner == 1
		if cure := other.Findings[0].Cure; strings.Contains(cure, "this instantiation alone, since dot<1> was measured") != gained {
			t.Errorf("%s: the kernel that shares its bound has the cure %q", name, cure)
		}
	}
}

func TestARecordedLockPassesOrSaysWhatIsLeft(t *testing.T) {
	pool, dir := newPool(t), t.TempDir()
	c := studyOfDot(t, pool, request(t, "sm_90", testenv.Write(t, dir, "k.cu", dots)))
	r := Request{Lock: filepath.Join(dir, "tune.lock")}
	record := func(want string) *Report {
		t.Helper()
		warnings, err := Record(t.Context(), pool, r.Lock, false, nil, []winners.Choice{c})
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Fatalf("got %q, %v; want %q", warnings, err, want)
		}
		return mustRun(t, pool, r)
	}
	report := record("also accepts 1 finding")
	if wantDrift(t, report, map[string]Verdict{"dot<1>": Unchanged, "dot<2>": Unchanged}); report.Found() || named(t, report, "dot<1>").Block != "64" {
		t.Errorf("the new lock fails, or lacks the launch: %+v", named(t, report, "dot<1>"))
	}
	c.Candidate = &c.Study.Candidates[1]
	wantDrift(t, record("does not have yet"), map[string]Verdict{"dot<1>": Retune, "dot<2>": Unchanged})
}
