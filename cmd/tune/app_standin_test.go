package main

import (
	"bufio"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// standInApp is a CUDA program of one source, on a stand-in GPU.
type standInApp struct {
	workbench
	gpu             injecttest.GPU
	source, program string
}

// newStandInApp builds a program, and makes its folder the working one. injecttest.NewGPU says what a model is.
func newStandInApp(t *testing.T, text, model string) standInApp {
	a := standInApp{workbench: newWorkbench(t, "nvcc"), gpu: injecttest.NewGPU(t, model)}
	t.Chdir(a.dir)
	a.source = testenv.Write(t, a.dir, "main.cu", text)
	a.program = a.gpu.Build(a.source)
	return a
}

// app runs `tune app` with more flags, and gives the stored studies by their kernels' names, and all that it printed.
func (a standInApp) app(flags ...string) (map[string]*results.Study, string) {
	a.t.Helper()
	stdout, stderr := a.tune(0, "app", append(flags, "--source", a.source, "--flags=-arch=sm_90", "--", a.program)...)
	a.t.Log("\n" + stderr + stdout)
	stored, err := winners.Stored(a.t.Context(), a.db, store.Filter{})
	if err != nil {
		a.t.Fatal(err)
	}
	studies := map[string]*results.Study{}
	for i := range stored {
		studies[stored[i].Kernel] = &stored[i]
	}
	return studies, stderr + stdout
}

// dotProgram has a kernel that takes more registers under the bound (128,1), and one whose code no bound changes.
const dotProgram = `__global__ void dot(float* y, const float* A, int n) {
  float s = 0;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}

__global__ void clear(float* y) { y[threadIdx.x] = 0; }

int main() {
  float *A, *y, *z, first;
  cudaMalloc(&A, 4096), cudaMalloc(&y, 4096), cudaMalloc(&z, 4096);
  for (int i = 0; i < 3; i++) {
    dot<<<1024, 128>>>(y, A, 8);
    clear<<<1024, 128>>>(z);
  }
  cudaMemcpy(&first, y, sizeof first, cudaMemcpyDeviceToHost);
  return cudaGetLastError();
}
`

func TestAppGoesFromItsCommandLineToAPatch(t *testing.T) {
	a := newStandInApp(t, dotProgram, `ms = registers > 32 ? 1 : 2; if (!replay) printf("%s took %g ms\n", name, ms);`)
	studies, said := a.app("--max-threads=128", "--min-blocks=1", "--levers=bounds")
	gain := studies["dot"].Written()
	if gain == nil || !gain.InProgram || gain.Speedup < 1.99 || gain.Speedup > 2.01 || gain.Candidate.Bound.String() != "(128,1)" {
		t.Fatalf("dot has the gain %+v, want (128,1) to be twice as fast in the program", gain)
	}
	if s := studies["clear"]; s.Verdict == nil || len(s.Gains()) > 0 {
		t.Errorf("clear has the verdict %+v", s.Verdict)
	}
	wantAll(t, said, "`tune apply --db")

	wantFast := func(program ...string) {
		t.Helper()
		if out, err := exec.Command(program[0], program[1:]...).CombinedOutput(); err != nil || strings.Count(string(out), "took 1 ms") != 3 {
			t.Errorf("%q did not run the winner (%v):\n%s", program, err, out)
		}
	}
	t.Run("exec", func(t *testing.T) { wantFast(testenv.Program(t), "exec", "--db", a.db, "--", a.program) })
	a.tune(0, "apply", "--write")
	wantFast(a.gpu.Build(a.source))
}

func TestAppTimesInTheProgramWhatItCannotReplay(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	a := newStandInApp(t, dotProgram, `if (registers > 32) ms = 0.5, output = 2;`)
	studies, _ := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	wantStatuses(t, studies["dot"], map[string]results.Status{"(128,1)": results.WrongOutput})
	if gains := studies["dot"].Gains(); len(gains) > 0 {
		t.Errorf("code that changes the output has the gain %+v", gains[0])
	}
}

func TestAppConfirmsAWinnerThatLowersNothing(t *testing.T) {
	program := strings.NewReplacer("main()", "main(int argc, char**)", "dot<<<1024, 128>>>", "dot<<<1024, 128 * argc>>>").Replace(dotProgram)
	a := newStandInApp(t, program, `ms = registers == 40 ? 0.5 : registers > 32 ? 1 : 2;`)
	studies, said := a.app("--kernel=dot", "--max-threads=128,1024", "--min-blocks=1,12", "--levers=bounds")
	gains := studies["dot"].Gains()
	if len(gains) != 2 || gains[0].Candidate.Bound.String() != "(128,12)" || gains[1].Candidate.Bound.String() != "(1024,1)" || !gains[0].InProgram || !gains[1].InProgram {
		t.Fatalf("got %+v", gains)
	}
	wantAll(t, said, "__launch_bounds__(1024, 1)", "--max-block 128")
	patch, warnings := a.tune(0, "apply")
	wantAll(t, patch+warnings, "__launch_bounds__(1024, 1)  // 2.00x faster", "gains 4.00x with (128,12), which is not written", "main.cu:13 is not known until the program runs")
	patch, _ = a.tune(0, "apply", "--max-block=128")
	wantAll(t, patch, "__launch_bounds__(128, 12)  // 4.00x faster")
}

// The last launch finds the wrong result there already, and so changes nothing.
func TestAppSeesWhatTheLaunchesBetweenTheWatchedOnesWrote(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	a := newStandInApp(t, dotProgram, `static int launches; if (registers > 32) ms = 0.5, output = launches++ ? 2 : 1;`)
	studies, _ := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	wantStatuses(t, studies["dot"], map[string]results.Status{"(128,1)": results.WrongOutput})
}

// Kokkos keeps an address of the host's in each allocation.
func TestAppComparesOnlyWhatAKernelChanges(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	program := "#include <unistd.h>\n" + strings.Replace(dotProgram, "  for (int i", "  int pid = getpid();\n  cudaMemcpy(y + 100, &pid, sizeof pid, cudaMemcpyHostToDevice);\n  for (int i", 1)
	studies, _ := newStandInApp(t, program, `if (registers > 32) ms = 0.5;`).app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	if gain := studies["dot"].Written(); gain == nil || gain.Candidate.Output != results.Identical {
		t.Errorf("got %+v", gain)
	}
}

func TestAppCallsNoOutputIdenticalThatDoesNotRepeat(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	a := newStandInApp(t, dotProgram, `output = getpid(); if (registers > 32) ms = 0.5;`)
	studies, said := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	if gain := studies["dot"].Written(); gain == nil || gain.Candidate.Output != results.Unchecked {
		t.Errorf("got %+v", gain)
	}
	wantAll(t, strings.Join(strings.Fields(said), " "), "output was not compared", "not replayed: it runs only as a node of a CUDA graph")
}

// Only the survey gets past the kernels, to where the program works on the host and then says so.
func TestAppEndsARunOnceItHasItsLaunches(t *testing.T) {
	ends := filepath.Join(t.TempDir(), "ends")
	if err := syscall.Mkfifo(ends, 0o600); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile(ends, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	t.Setenv("ENDS", ends)
	program := "#include <cstdio>\n#include <cstdlib>\n#include <unistd.h>\n" +
		strings.Replace(dotProgram, "  return", `  sleep(5), fputs("x", fopen(getenv("ENDS"), "w"));`+"\n  return", 1)
	studies, said := newStandInApp(t, program, `ms = registers > 32 ? 1 : 2;`).app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	whole := studies["dot"].Application.Program
	if gain := studies["dot"].Written(); gain == nil || !gain.InProgram || math.Abs(gain.Speedup-2) > 0.01 || whole.Wall.BeforeMS < 5000 || whole.Wall.AfterMS != 0 {
		t.Errorf("got %+v in %+v", gain, whole)
	}
	_, _ = pipe.WriteString("\n")
	if marks, _ := bufio.NewReader(pipe).ReadString('\n'); marks != "x\n" || strings.Contains(said, "whole run 5") {
		t.Errorf("the program left the marks %q of its ends", marks)
	}
}

func TestAppSaysFirstWhenTheLaunchIsTheLimit(t *testing.T) {
	program := strings.NewReplacer("dot<<<1024, 128>>>", "dot<<<dim3(240, 1920), dim3(16, 2)>>>", "clear<<<1024, 128>>>", "clear<<<8, 128>>>").Replace(dotProgram)
	a := newStandInApp(t, program, `ms = 0.5;`)
	studies, said := a.app("--max-threads=128", "--min-blocks=1", "--levers=bounds")
	wantAll(t, strings.Join(strings.Fields(said), " "), "(sm_90) Blocks that are too small limit dot", "0.4618 ms, or 0.05860 ms in blocks of 64x4. Launch larger blocks at main.cu:13")
	if l := studies["clear"].Application.Limit; l.Grid.Count() != 8 || l.TooManyBlocks() {
		t.Errorf("a grid of eight blocks gave %+v", l)
	}
}

func TestAppPrefersABlockThatAPatchCanWrite(t *testing.T) {
	program := "#ifndef BLOCK\n#define BLOCK 128\n#endif\n" + strings.NewReplacer("dot<<<1024, 128>>>", "dot<<<1024, BLOCK>>>", "(long)r * n + threadIdx.x", "(long)r * n + c",
		"  float s = 0;", "  int c = blockIdx.x * blockDim.x + threadIdx.x;\n  float s = 0;", "y[threadIdx.x] = s", "y[c] = s").Replace(dotProgram)
	a := newStandInApp(t, program, `ms = (max_threads < 1024 && registers == 40 ? 0.96 : 1) * (threads == 64 ? 0.7 : 1);`)
	studies, _ := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=12", "--levers=block")
	if gain := studies["dot"].WrittenWithLaunches(); gain == nil || gain.Lever != results.Block || gain.Speedup < 1.4 {
		t.Errorf("got %+v of %+v", gain, studies["dot"].Further)
	}
}
