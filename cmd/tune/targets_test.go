package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/run"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// workbench is a database and a cache of one test's own.
type workbench struct {
	t       *testing.T
	dir, db string
}

func newWorkbench(t *testing.T, tools ...string) workbench {
	for _, tool := range tools {
		testenv.Tool(t, tool)
	}
	dir := t.TempDir()
	t.Setenv(cachedir.Variable, filepath.Join(dir, "cache"))
	return workbench{t, dir, filepath.Join(dir, "tune.db")}
}

// tune runs a command on the workbench's database, and fails unless it ends with the given status.
func (w workbench) tune(status int, command string, args ...string) (stdout, stderr string) {
	w.t.Helper()
	var out, errs strings.Builder
	if got := tune(w.t.Context(), append([]string{command, "--db", w.db}, args...), &out, &errs); got != status {
		w.t.Fatalf("tune %s %q: status %d, want %d\n%s%s", command, args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

// study runs `tune run` and gives the study that it stored.
func (w workbench) study(args ...string) *results.Study {
	w.t.Helper()
	out, _ := w.tune(0, "run", args...)
	w.t.Log("\n" + out)
	studies, err := run.Stored(w.t.Context(), w.db, store.Filter{})
	if err != nil {
		w.t.Fatal(err)
	}
	return &studies[len(studies)-1]
}

func wantStatuses(t *testing.T, s *results.Study, want map[string]results.Status) {
	t.Helper()
	for bound, status := range want {
		if !slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Bound.String() == bound && c.Status == status }) {
			t.Errorf("no candidate %s is %s", bound, status)
		}
	}
}

func TestHIPSweepsWavesAndGuardsTheSilentCases(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	s := w.study(testenv.Case(t, "gemm.hip"), "--block=16,16", "--shared-bytes=16384", "--arch=gfx942",
		"--max-threads=256,512", "--min-waves=0,1,9", "--min-blocks=3")
	wantStatuses(t, s, map[string]results.Status{
		"(256)": results.OK, "(256,1)": results.OK, "(256,9)": results.Ignored, "(512,1)": results.Ignored,
		"(256,3)": results.Unreachable, "(512,6)": results.Unreachable,
	})
	if !strings.Contains(strings.Join(s.Warnings, "\n"), "at 512 threads, min-blocks 3 became min-waves 6") {
		t.Errorf("the conversion is not shown: %q", s.Warnings)
	}
	if _, refusal := w.tune(2, "run", testenv.Case(t, "gemm.hip"), "--block=256", "--arch=gfx942", "--min-threads=64"); !strings.Contains(refusal, "LLVM IR") {
		t.Errorf("min-threads for C++: %s", refusal)
	}
}

func TestMinThreadsForAMDGPU(t *testing.T) {
	s := newWorkbench(t, "llc-19").study("--example=gemm_gfx942", "--compile-only", "--max-threads=256,512", "--min-waves=0", "--min-threads=256,512")
	wantStatuses(t, s, map[string]results.Status{"(256-256)": results.OK, "(512-256)": results.Ignored, "(512-512)": results.LaunchError})
}

func TestARequiredBlockLeavesMinBlocksToTune(t *testing.T) {
	w := newWorkbench(t, "ptxas")
	source := testenv.Write(t, w.dir, "k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() .reqntid 32, 16 .maxnreg 40 { ret; }\n")
	s := w.study(source, "--block=32,16", "--arch=sm_90")
	wantStatuses(t, s, map[string]results.Status{"(512,1)": results.OK, "(512,4)": results.OK})
	if slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Bound.MaxThreads != 512 }) || !strings.Contains(s.Warnings[0], ".maxnreg of 40 stays") {
		t.Errorf("candidates %v, warnings %q", s.Candidates, s.Warnings)
	}
}

func TestAMDGPUGEMMWantsTheBlockSize(t *testing.T) {
	w := newWorkbench(t, "llc-19")
	s := w.study("--example=gemm_gfx942", "--compile-only")
	first := s.Candidate(s.Verdict.Shortlist[0])
	if first.Bound != (gpu.Bound{MaxThreads: 256}) || first.Resources.Spill() != 0 || s.Baseline().Resources.Spill() == 0 {
		t.Errorf("the shortlist starts with %+v", first)
	}
}

func TestGPUTuningRemovesTheMatmulsSpills(t *testing.T) {
	testenv.GPU(t)
	for example, tool := range map[string]string{"matmul_ptx": "ptxas", "matmul_ir": "llc-19"} {
		t.Run(example, func(t *testing.T) {
			s := newWorkbench(t, tool).study("--example=" + example)
			baseline, winner, v := s.Baseline(), s.Winner(), s.Verdict
			if v.Kind != results.Improved || baseline.Resources.Spill() == 0 || winner.Resources.Spill() != 0 {
				t.Fatalf("the verdict is %+v", v)
			}
			t.Logf("%s, %s: %.4g ms at %d registers with %d bytes spilled; %s %.4g ms at %d; speed-up %.3f (%.3f to %.3f)",
				s.Device.Name, s.Build.CompilerVersion, baseline.TimeMS, baseline.Resources.Registers, baseline.Resources.Spill(),
				winner.Bound, winner.TimeMS, winner.Resources.Registers, v.Speedup, v.SpeedupLow, v.SpeedupHigh)
		})
	}
}
