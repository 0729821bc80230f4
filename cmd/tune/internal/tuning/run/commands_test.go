package run_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/tuning/run"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
)

func tuneCommands(t *testing.T, job string, timeout time.Duration) (*results.Study, error) {
	t.Helper()
	items, err := run.Items(units.Options{}, []string{job})
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(job)
	r, err := runner.Open(t.Context(), runner.Options{
		DB: filepath.Join(dir, "tune.db"), Compile: compile.Options{CacheDir: t.TempDir()}, Measure: measure.Options{Timeout: timeout},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	studies, err := r.Tune(t.Context(), items)
	if len(studies) == 0 {
		return nil, err
	}
	return &studies[0], err
}

func warnsOf(s *results.Study, words string) bool {
	return slices.ContainsFunc(s.Warnings, func(w string) bool { return strings.Contains(w, words) })
}

func TestUnguardedCommandsAreRacedAndTheirFailuresAreRows(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "program", `case "$TUNE_MAX_THREADS,$TUNE_MIN_WAVES" in
256,2) echo right; echo took 5 ;;
256,3) exit 1 ;;
256,4) sleep 60 ;;
256,5) echo wrong; echo took 1 ;;
*) echo right; echo took 10 ;;
esac`)
	s, err := tuneCommands(t, testenv.Write(t, dir, "pipeline.yaml", `
arch: gfx90a
max_threads: 128,256
min_waves: 0,2-6,9
workloads:
  - block: 256
    command:
      build: tail -1 "$TUNE_HEADER" >> builds && test "$TUNE_BOUND" != "256, 6" && cp program "$TUNE_BUILD_DIR"
      run: sh "$TUNE_BUILD_DIR/program"
      check: grep right "$TUNE_OUTPUT"
      pattern: took (\d+)
`), 2*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	if s.Verdict.Kind != results.Improved || s.Verdict.Speedup != 2 || s.Winner().Bound.String() != "(256,2)" || s.Kernel != "pipeline" || !warnsOf(s, "names no `source`") {
		t.Errorf("%s: verdict %+v, warnings %q", s.Kernel, s.Verdict, s.Warnings)
	}
	statuses := map[string]results.Status{}
	for _, c := range s.Candidates {
		statuses[c.Bound.String()] = c.Status
	}
	for bound, want := range map[string]results.Status{
		"(256)": results.OK, "(256,3)": results.Crashed, "(256,4)": results.Timeout, "(256,5)": results.WrongOutput,
		"(256,6)": results.CompileError, "(256,9)": results.Ignored, "(128)": results.LaunchError,
	} {
		if statuses[bound] != want {
			t.Errorf("%s is %q, want %s", bound, statuses[bound], want)
		}
	}
	builds, _ := os.ReadFile(filepath.Join(dir, "builds"))
	if text := string(builds); strings.Count(text, "\n") != 7 || !strings.HasPrefix(text, "#define TUNED_BOUNDS\n") ||
		strings.Count(text, "#define TUNED_BOUNDS __launch_bounds__(256, 2)\n") != 1 {
		t.Errorf("the builds saw:\n%s", builds)
	}
}

func TestAFinishedCommandJobIsTimedAfresh(t *testing.T) {
	job := testenv.Write(t, t.TempDir(), "job.yaml", `
arch: sm_90
max_threads: 128
min_blocks: 0,1
workloads:
  - command: {run: 'test "$TUNE_MIN_BLOCKS" = 1 && echo $TOOK || echo 2', pattern: '(\d+)'}
`)
	for _, c := range []struct {
		took string
		want results.Kind
	}{{"9", results.Keep}, {"1", results.Improved}} {
		t.Setenv("TOOK", c.took) // no file shows this change
		if s, err := tuneCommands(t, job, 0); err != nil || s.Verdict.Kind != c.want {
			t.Fatalf("with %s ms against 2, got %+v, %v", c.took, s, err)
		}
	}
}

// The "time" is the registers of the code that the build made, which shows that the header reached nvcc.
func TestGuardedCommandsBuildEachCodeOnce(t *testing.T) {
	testenv.Tool(t, "nvcc")
	dir := t.TempDir()
	gemm := testenv.Read(t, testenv.Case(t, "gemm.cu"))
	testenv.Write(t, dir, "gemm.cu", "#ifndef TUNED_BOUNDS_gemm\n#define TUNED_BOUNDS_gemm\n#endif\n"+
		strings.Replace(gemm, "void gemm", "void TUNED_BOUNDS_gemm gemm", 1))
	s, err := tuneCommands(t, testenv.Write(t, dir, "job.yaml", `
source: gemm.cu
arch: sm_90
max_threads: 256
min_blocks: 0,2,3,9
workloads:
  - command:
      build: echo >> builds; nvcc -arch=$TUNE_ARCH -include "$TUNE_HEADER" -cubin -res-usage -o /dev/null gemm.cu 2> "$TUNE_BUILD_DIR/usage"
      run: cat "$TUNE_BUILD_DIR/usage"
      pattern: Used (\d+) registers
`), 0)
	if err != nil {
		t.Fatal(err)
	}
	codes := map[string]bool{}
	for _, c := range s.Candidates {
		if c.Bound.MinResident == 9 {
			if c.Status != results.Ignored || c.TimeMS != 0 {
				t.Errorf("%s is %s, with a time of %g", c.Bound, c.Status, c.TimeMS)
			}
		} else if codes[c.CodeHash] = true; c.TimeMS != float64(c.Resources.Registers) {
			t.Errorf("%s has %d registers, and its build had %g", c.Bound, c.Resources.Registers, c.TimeMS)
		}
	}
	if builds, _ := os.ReadFile(filepath.Join(dir, "builds")); len(builds) != len(codes) || len(codes) < 2 {
		t.Errorf("%d builds for %d codes", len(builds), len(codes))
	}
	if warnsOf(s, "names no `source`") || warnsOf(s, "not declared with") || !warnsOf(s, "256 threads a block") {
		t.Errorf("warnings %q", s.Warnings)
	}
}

func TestParametersReachCommands(t *testing.T) {
	s, err := tuneCommands(t, testenv.Write(t, t.TempDir(), "job.yaml", `
kernel: ns::scan<float>
arch: sm_90
params: {TILE: [8, 4]}
max_threads: 64
min_blocks: 0
workloads:
  - command:
      run: >
        test "$TUNE_DEFINES" = -DTILE=$TUNE_PARAM_TILE && grep 'define TUNED_BOUNDS_scan(...)' "$TUNE_HEADER" && cat "$TUNE_HEADER"
      pattern: define TILE (\d+)
`), 0)
	if err != nil {
		t.Fatal(err)
	}
	if w := s.Winner(); w.Params["TILE"] != 4 || s.Verdict.Speedup != 2 {
		t.Errorf("winner %+v, verdict %+v", w, s.Verdict)
	}
}

func TestCommandsThatCannotBeRacedAreBadInput(t *testing.T) {
	for command, words := range map[string]string{
		`{build: touch program, run: echo 1, pattern: (\d)}`: "left nothing in $TUNE_BUILD_DIR",
		`{run: echo done, pattern: (\d)}`:                    "nothing in the output matches",
		`{run: no-such-program, pattern: (\d)}`:              "no-such-program",
	} {
		job := testenv.Write(t, t.TempDir(), "job.yaml", "arch: sm_90\nworkloads:\n  - command: "+command)
		if _, err := tuneCommands(t, job, 0); !fault.IsInput(err) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want bad input with %q", command, err, words)
		}
	}
}

func TestGPUACommandWorkloadTunesAProgramBuiltByMake(t *testing.T) {
	testenv.GPU(t)
	devices, err := measure.Devices(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(devices[0].Arch, "sm_") {
		t.Skip("needs an NVIDIA GPU")
	}
	s, err := tuneCommands(t, filepath.Join(testenv.Root(t), "testdata", "commands", "job.yaml"), 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range s.Candidates {
		if t.Logf("%s: %.4f ms", c.Bound, c.TimeMS); c.Status != results.OK || c.TimeMS == 0 || c.Output != results.WithinTolerance {
			t.Errorf("%s is %s, %s: %s", c.Bound, c.Status, c.Output, c.Detail)
		}
	}
	if t.Logf("%s: %+v", devices[0].Name, *s.Verdict); s.Arch == "sm_90" && s.Verdict.Kind != results.Improved {
		t.Error("more registers should speed this kernel up on sm_90")
	}
}
