package app

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/proc"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// store leaves a database as `tune app` would where the winning bound has won, and whatever adjust adds.
func (r jitRig) store(db string, rec *recording, adjust ...func(*results.Study, *store.Store)) {
	ctx, k := r.t.Context(), rec.kernels[0]
	study := wonBy(r.t, k, winning)
	verdict := study.Verdict
	study.Verdict, study.Workloads = nil, []results.Workload{{Name: "program", Weight: 1, Launch: launchesSeen(k.Kernel)[0]}}
	study.Candidates[0].ID, study.Candidates[1].ID = 0, 0
	must := func(err error) {
		r.t.Helper()
		if err != nil {
			r.t.Fatal(err)
		}
	}
	_, _, err := rec.runWith(ctx, k.unit.Baseline, k.rebuilt)
	must(err)
	s, err := store.Open(ctx, db)
	must(err)
	defer s.Close()
	must(s.SaveStudy(ctx, &study))
	must(s.SaveCandidates(ctx, study.ID, &study.Candidates[0], &study.Candidates[1]))
	study.Verdict, verdict.Winner = verdict, study.Candidates[1].ID
	for _, f := range adjust {
		f(&study, s)
	}
	must(s.SaveStudy(ctx, &study))
	tuning, err := runner.Open(ctx, runner.Options{DB: db})
	must(err)
	defer tuning.Close()
	rec.program.runner, k.study = tuning, &study
	_, err = storeKernels(ctx, rec.program, rec.kernels)
	must(err)
}

// tuneProgram runs the real command, since `tune exec` turns into its program.
type tuneProgram struct {
	t        *testing.T
	path, db string
}

func (p tuneProgram) run(env []string, command string, args ...string) (stdout, stderr string, status syscall.WaitStatus) {
	var out, errs strings.Builder
	cmd := exec.Command(p.path, append([]string{command, "--db", p.db}, args...)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), strings.NewReader("input\n"), &out, &errs
	_ = cmd.Run() // the status tells
	return out.String(), progressLine.ReplaceAllString(errs.String(), ""), cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// progressLine matches what tune says only if the machine is slow.
var progressLine = regexp.MustCompile(`(?m)^\[[\dms]+\] .*\n`)

// want runs a program under `tune exec`, and wants these sentences and no others.
func (p tuneProgram) want(env, program []string, output string, sentences ...string) {
	p.t.Helper()
	stdout, stderr, status := p.run(env, "exec", append([]string{"--"}, program...)...)
	ok := status == 0 && stdout == output && strings.Count(stderr, "\n") == len(sentences)
	for _, sentence := range sentences {
		ok = ok && strings.Contains(stderr, sentence)
	}
	if !ok {
		p.t.Errorf("with %q got status %d, the output %q and\n%swant %q and %q", env, status, stdout, stderr, output, sentences)
	}
}

func TestExecUnderAStandInDriver(t *testing.T) {
	path := testenv.Program(t)
	r := newJITRig(t)
	t.Setenv("TMPDIR", t.TempDir())
	t.Run("no winner", func(t *testing.T) {
		testExecWithoutWinners(tuneProgram{t, path, filepath.Join(t.TempDir(), "tune.db")})
	})
	t.Run("a caught kernel", func(t *testing.T) {
		r.t = t
		testExecOfACaughtKernel(r, tuneProgram{t, path, filepath.Join(t.TempDir(), "tune.db")})
	})
	t.Run("a caught kernel's block", func(t *testing.T) {
		r.t = t
		testExecOfACaughtKernelsBlock(r, tuneProgram{t, path, filepath.Join(t.TempDir(), "tune.db")})
	})
	t.Run("a kernel from nvcc", func(t *testing.T) {
		r.t = t
		testExecOfAKernelFromNVCC(r, tuneProgram{t, path, filepath.Join(t.TempDir(), "tune.db")})
	})
}

func testExecWithoutWinners(tune tuneProgram) {
	t, dir := tune.t, tune.t.TempDir()
	tune.want(nil, []string{"cat"}, "input\n", "cat runs as it is: there is no "+tune.db)
	if left, _ := os.ReadDir(filepath.Dir(tune.db)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	script := testenv.Write(t, dir, "script", `echo "$@"`)
	for _, missing := range []string{"no-such-program", script, dir} {
		if _, stderr, status := tune.run(nil, "exec", missing); status.ExitStatus() != 2 || !strings.Contains(stderr, missing) {
			t.Errorf("%s gave %v and %s", missing, status, stderr)
		}
	}
	if err := os.Chmod(script, 0o700); err != nil {
		t.Fatal(err)
	}
	tune.want(nil, []string{script, "--db", "a b"}, "--db a b\n", "runs as it is") // it has no #! line

	for _, trap := range []string{":", `trap "" HUP INT QUIT PIPE TERM`} {
		const signals = `grep '^Sig[IB]' /proc/self/status`
		out, err := exec.Command("sh", "-c", trap+"; "+signals+`; echo -; "$0" exec --db "$1" `+signals, tune.path, tune.db).Output()
		if alone, under, _ := strings.Cut(string(out), "-\n"); err != nil || alone != under {
			t.Errorf("after %s, the signals ignored and blocked differ (%v):\n%s", trap, err, out)
		}
	}
}

func testExecOfACaughtKernel(r jitRig, tune tuneProgram) {
	const swapped = "dot<float> runs with the bound (128,1), which was 2.00x faster"
	args := r.args(byNVRTC, "")
	tune.want(nil, args, "", "there is no "+tune.db)
	r.store(tune.db, r.run(byNVRTC, ""))

	tune.want(nil, args, "", "building the winning code", swapped)
	tune.want(nil, append([]string{"sh", "-c", `"$@" && "$@" && cat`, "sh"}, args...), "input\n", swapped)
	tune.want([]string{"BLOCK=256"}, args, "its own code ran\n", swapped, "a launch did not fit")
	tune.want([]string{"BLOCK=64 128 128 256 64 256 128"}, args, "its own code ran\nits own code ran\n", swapped, "a launch did not fit")
	tune.want([]string{"STANDIN_MAJOR=8", "BLOCK=256"}, args, "", "another kind of GPU")
	tune.want([]string{"BLOCK=256"}, append(args, "-USTART", "-DSTART=2"), "", "dot<float> ran as it is, since its code no longer matches")
	tune.want([]string{"DAMAGED=1"}, args, "", swapped)
	other := slices.Replace(slices.Clone(args), 3, 4, "dot<double>")
	tune.want(nil, other, "", "compiles ran as it is, since it loaded none of the kernels that have a winner")
	tune.want(nil, append([]string{"sh", "-c", `"$@" && ` + proc.Quote(other...), "sh"}, args...), "", swapped)
	driver := filepath.Join(os.Getenv(inject.CUPTIVariable), "lib")
	withRPATH := append([]string{injecttest.Compiles(r.t, "-fno-plt", "-Wl,--disable-new-dtags,-rpath,"+driver)}, args[1:]...)
	tune.want([]string{"BLOCK=256", "LD_LIBRARY_PATH="}, withRPATH, "its own code ran\n", swapped, "a launch did not fit")
	for _, launcher := range [][]string{{"env", withRPATH[0]}, {"env", "LD_LIBRARY_PATH=" + driver, args[0]}} {
		tune.want(nil, append(launcher, args[1:]...), "", "ran as it is, since it loaded "+driver)
	}
	if _, _, status := tune.run(nil, "exec", "sh", "-c", "exit 7"); status.ExitStatus() != 7 {
		r.t.Errorf("status 7 became %v", status)
	}
	if _, _, status := tune.run(nil, "exec", "sh", "-c", "kill -TERM $$"); status.Signal() != syscall.SIGTERM {
		r.t.Errorf("SIGTERM became %v", status)
	}

	for command, want := range map[string]string{"explain": "source.cu:7", "apply": "`__launch_bounds__(128, 1)`", "report": "To use it, write", "export": "compiled at run time"} {
		if stdout, stderr, _ := tune.run(nil, command, "--kernel=dot"); !strings.Contains(stdout+stderr, want) {
			r.t.Errorf("tune %s does not say %q:\n%s%s", command, want, stdout, stderr)
		}
	}
	testenv.Write(r.t, filepath.Dir(tune.db), filepath.Base(tune.db), "not a database")
	tune.want(nil, args, "", "runs as it is")
}

func testExecOfACaughtKernelsBlock(r jitRig, tune tuneProgram) {
	const text = `extern "C" __global__ void fill(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = VALUE; }`
	filling := route{way: "nvrtc", source: strings.Replace(text, "VALUE", "1", 1), kernel: "fill", options: []string{"-arch=sm_90"}}
	r.store(tune.db, r.run(filling, ""), func(s *results.Study, db *store.Store) {
		c := s.Candidates[1]
		c.ID, c.Block = 0, gpu.Dim{96, 1, 1}
		if err := db.SaveCandidates(r.t.Context(), s.ID, &c); err != nil {
			r.t.Fatal(err)
		}
		s.FurtherCandidates, s.Further = []results.Candidate{c}, []results.Further{{Lever: results.Block, Winner: c.ID, Speedup: 3, Runs: 4, FromBlock: gpu.Dim{192, 1, 1}}}
	})
	const swapped = "fill runs with the bound (128,1) and blocks of 96 in the place of 192, which was 3.00x faster"
	args := r.args(filling, "")
	tune.want([]string{"STANDIN_SHAPES=1", "BLOCK=192 64 192 256"}, args, "200 of 96\n100 of 64\n200 of 96\n100 of 256\nits own code ran\n", "building", swapped, "a launch did not fit")
	namesake := testenv.Write(r.t, r.dir, "second", strings.Replace(text, "VALUE", "threadIdx.x", 1))
	tune.want([]string{"STANDIN_SHAPES=1", "BLOCK=192", "SECOND=" + namesake}, args, "200 of 96\n50 of 192\n", swapped)
}

func testExecOfAKernelFromNVCC(r jitRig, tune tuneProgram) {
	const text = `namespace {
__device__ float bias = %d;
__global__ void dot(const float* A, float* y, int n) {
  float s = bias++;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}}
void* use = (void*)dot;`
	r.Build = r.source("dot.cu", fmt.Sprintf(text, 1))
	cubin := r.cubin("dot.cu", "sm_90")
	module, err := compile.ReadCubin([]byte(testenv.Read(r.t, cubin)))
	if err != nil {
		r.t.Fatal(err)
	}
	args := []string{r.program, "as-it-is", cubin, module.Kernels[0].Symbol}
	r.store(tune.db, r.record(func(o *Options) { o.Program.Args = args }))

	if err := os.Remove(filepath.Join(r.dir, "dot.cu")); err != nil {
		r.t.Fatal(err)
	}
	tune.want(nil, args, "", "left out dot: find its source", "runs as it is")
	r.source("dot.cu", fmt.Sprintf(text, 2))
	tune.want(nil, args, "", "its source or compiler has changed", "runs as it is")
	r.source("dot.cu", fmt.Sprintf(text, 1))
	tune.want([]string{"BLOCK=256"}, args, "its own code ran\n", "building", "dot runs with", "a launch did not fit")
}
