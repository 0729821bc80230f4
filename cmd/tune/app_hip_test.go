package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/results/store"
)

// hipProject is a folder with testdata/programs/hip, whose function work spills without a bound.
type hipProject struct{ workbench }

func newHIPProject(t *testing.T, tools ...string) hipProject {
	p := hipProject{newWorkbench(t, tools...)}
	p.must(os.CopyFS(p.dir, os.DirFS(filepath.Join(testenv.Root(t), "testdata", "programs", "hip"))))
	t.Chdir(p.dir)
	t.Setenv("HIP_PLATFORM", "amd")
	return p
}

func (p hipProject) run(args ...string) string {
	p.t.Helper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

func (p hipProject) exec(program ...string) string {
	p.t.Helper()
	self, err := os.Executable()
	p.must(err)
	tune := filepath.Join(p.t.TempDir(), "tune")
	p.must(os.Symlink(self, tune))
	return p.run(append([]string{tune, "exec", "--db", p.db, "--"}, program...)...)
}

// app gives the studies by their kernels' names, less any template arguments.
func (p hipProject) app(args ...string) map[string]*results.Study {
	p.t.Helper()
	stdout, stderr := p.tune(0, "app", args...)
	if p.t.Log("\n" + stderr + stdout); strings.Contains(stderr, "warning") {
		p.t.Error("it warned")
	}
	stored, err := winners.Stored(p.t.Context(), p.db, store.Filter{})
	p.must(err)
	studies := map[string]*results.Study{}
	for i, s := range stored {
		name, _, _ := strings.Cut(s.Kernel, "<")
		studies[name] = &stored[i]
	}
	return studies
}

func wantWrongOutput(t *testing.T, s *results.Study) {
	t.Helper()
	if len(s.Gains()) > 0 || s.NotTimed != "" || !slices.ContainsFunc(s.Candidates, func(c results.Candidate) bool { return c.Status == results.WrongOutput }) {
		t.Errorf("%s has the gains %+v, was not timed (%s), or has no wrong output", s.Kernel, s.Gains(), s.NotTimed)
	}
}

const spillsCostDouble = `ms = scratch_bytes ? 2 : 1; printf("%s of %d: %g ms\n", strstr(name, "step") ? "step" : "other", threads, ms);`

// With an argument it launches step with that block too, plainly and as a node that it changes.
const hipMain = `#include <cstdlib>
#include "work.h"
template <class Body> __global__ void for_each(Body body) { body(threadIdx.x); }
__global__ void step(float* y);
int main(int argc, char** argv) {
  float *a, *b;
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t steps;
  if (hipMalloc(&a, 4096) || hipMalloc(&b, 4096) || hipStreamCreate(&stream) || hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)) return 1;
  step<<<8, 64, 0, stream>>>(a);
  if (hipStreamEndCapture(stream, &graph) || hipGraphInstantiate(&steps, graph, nullptr, nullptr, 0)) return 2;
  for (int i = 0; i < 3; i++) {
    if (hipGraphLaunch(steps, stream)) return 3;
    for_each<<<8, 64>>>([=] __device__(int at) { b[at] = work(at, 1); });
  }
#ifdef LARGER
  if (argc > 1) {
    hipGraphNode_t node;
    hipKernelNodeParams params;
    size_t count = 1;
    step<<<8, atoi(argv[1])>>>(a);
    if (hipGraphGetNodes(graph, &node, &count) || hipGraphKernelNodeGetParams(node, &params) || params.func != (void*)step) return 4;
    params.blockDim.x = atoi(argv[1]);
    if (hipGraphKernelNodeSetParams(node, &params) || hipGraphLaunch(steps, stream)) return 5;
  }
#endif
  return hipGetLastError();
}
`

const hipStep = "#include \"work.h\"\n__global__ void step(float* y) { y[threadIdx.x] = work(threadIdx.x, 1); }\n"

func TestAppTunesAHIPProgramToAPatchAndAPassingCheck(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	injecttest.NewHIP(t, spillsCostDouble)
	testenv.Write(t, p.dir, "main.hip", hipMain)
	testenv.Write(t, p.dir, "step.hip", hipStep)
	testenv.Script(t, p.dir, "build", "hipcc -O3 --offload-arch=gfx90a -fPIC -shared step.hip -o libstep.so &&\n"+
		"hipcc -O3 --offload-arch=gfx90a -g main.hip -o main -L. -lstep -Wl,-rpath,$PWD")
	studies := p.app("--build=./build", "--max-block=64", "--", "./main")
	for _, name := range []string{"step", "for_each"} {
		wantGainInProgram(t, studies[name])
		if !slices.ContainsFunc(studies[name].Candidates, func(c results.Candidate) bool { return c.Has(results.Pruned) && c.TimeMS == 0 }) {
			t.Errorf("every code of %s had a run", name)
		}
	}
	wantFast := func(out string) {
		t.Helper()
		if strings.Count(out, ": 1 ms") != 6 {
			t.Errorf("the winners did not run:\n%s", out)
		}
	}
	testenv.Write(t, p.dir, "step.hip", strings.Replace(hipStep, ", 1)", ", 2)", 1))
	if out := p.exec("./main"); !strings.Contains(out, "left out step") || strings.Count(out, "other of 64: 1 ms") != 3 {
		t.Errorf("want a changed source to cost only its own unit's winner:\n%s", out)
	}
	testenv.Write(t, p.dir, "step.hip", hipStep)
	wantFast(p.exec("./main"))
	p.tune(0, "apply", "--write", "--lock=tune.lock", "--max-block=64")
	p.run("./build")
	wantFast(p.run("./main"))
	p.withoutDB(0, "check", "--lock=tune.lock")
}

func TestExecGivesAHIPLaunchThatNoWinnerAllowsItsOwnCode(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	injecttest.NewHIP(t, spillsCostDouble)
	testenv.Write(t, p.dir, "main.hip", hipMain+hipStep)
	flags := "-O3 -DLARGER --offload-arch=gfx90a --offload-arch=gfx1030"
	p.run(append([]string{"hipcc", "main.hip", "-o", "main"}, strings.Fields(flags)...)...)
	p.app("--source=main.hip", "--flags="+flags, "--kernel=step", "--max-threads=64", "--min-blocks=0", "--", "./main")
	out := p.exec("./main", "1024")
	if strings.Count(out, "step of 64: 1 ms") != 3 || strings.Count(out, "step of 1024: 2 ms") != 2 {
		t.Errorf("got\n%s", out)
	}
	wantAll(t, out, "step runs with the bound (64)", "got the kernel's own code")

	t.Setenv("STANDIN_TARGET", "gfx1030")
	wantAll(t, p.exec("./main", "1024"), "step of 64: 2 ms", "another kind of GPU")
}

// Under -fgpu-rdc the units are loaded as one, and their file-local names differ in each compile.
func TestAppTunesTheUnitsOfAHIPDeviceLink(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	injecttest.NewHIP(t, spillsCostDouble+`if (strstr(name, "fragile")) variables = scratch_bytes ? 1 : 2;`)
	const kernel = "#include \"work.h\"\nstatic __global__ void NAME(float* y) { y[threadIdx.x] = work(threadIdx.x, 1); }\n"
	testenv.Write(t, p.dir, "step.hip", strings.Replace(kernel, "NAME", "step", 1)+"void launch(float* y) { step<<<8, 64>>>(y); }\n")
	testenv.Write(t, p.dir, "main.hip", strings.Replace(kernel, "NAME", "first", 1)+`__device__ int count;
__global__ void fragile(float* y) { y[threadIdx.x] = count += work(threadIdx.x, 1); }
void launch(float* y);
int main() {
  float *a, *b, *c;
  void* address;
  if (hipMalloc(&a, 4096) || hipMalloc(&b, 4096) || hipMalloc(&c, 4096) || hipGetSymbolAddress(&address, HIP_SYMBOL(count))) return 1;
  first<<<8, 64>>>(a), launch(b), fragile<<<8, 64>>>(c);
}
`)
	testenv.Script(t, p.dir, "build", `H="hipcc -O3 --offload-arch=gfx90a -fgpu-rdc"; $H -c main.hip && $H -c step.hip && $H main.o step.o -o main`)
	studies := p.app("--build=./build", "--max-threads=64", "--min-blocks=0", "--", "./main")
	wantGainInProgram(t, studies["first"])
	wantGainInProgram(t, studies["step"])
	wantWrongOutput(t, studies["fragile"])
	wantAll(t, p.exec("./main"), "other of 64: 1 ms\nstep of 64: 1 ms\nother of 64: 2 ms")
}

func TestAppTimesTheHIPBoundsThatItIsGivenThoughTheySpill(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	injecttest.NewHIP(t, `ms = scratch_bytes > 450 ? 1 : 2;`)
	testenv.Write(t, p.dir, "main.hip", hipStep+"int main() { float* y; if (hipMalloc(&y, 4096)) return 1; step<<<8, 64>>>(y); }\n")
	s := p.app("--build=hipcc -O3 --offload-arch=gfx90a main.hip -o main", "--max-threads=64", "--min-waves=5,8", "--", "./main")["step"]
	if wantGainInProgram(t, s); s.Gains()[0].Candidate.Bound.MinResident != 8 {
		t.Errorf("the winner is %s", s.Gains()[0].Candidate.Bound)
	}
}

func TestAppSaysWhyTheProgramCouldNotTimeAHIPKernel(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	injecttest.NewHIP(t, spillsCostDouble)
	const twin = "#include \"work.h\"\nstatic __global__ void twin(float* y) { y[threadIdx.x] = work(threadIdx.x, ROUNDS); }\n"
	testenv.Write(t, p.dir, "step.hip", "#define ROUNDS 1\n"+twin+"void launch() { twin<<<8, 64>>>(nullptr); }\n")
	testenv.Write(t, p.dir, "main.hip", "#define ROUNDS 2\n"+twin+"void launch();\nint main() { twin<<<8, 64>>>(nullptr), launch(); }\n")
	said, _ := p.tune(0, "app", "--build=hipcc -O3 --offload-arch=gfx90a main.hip step.hip -o main", "--max-threads=64", "--min-blocks=0", "--", "./main")
	wantAll(t, said, "Nothing was timed: the program has different kernels of this name")
}

func TestAppRefusesAHIPProgramThatItCannotTime(t *testing.T) {
	p := newHIPProject(t, "hipcc")
	testenv.Write(t, p.dir, "main.hip", `#include <dlfcn.h>
#include <hip/hip_runtime.h>
__global__ void clear(float* y) { *y = 0; }
int main() {
  clear<<<1, 1>>>(nullptr);
  if (void* take = dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback")) ((void (*)(int (*)()))take)([] { return -1; });
  clear<<<1, 1>>>(nullptr);
  _exit(0);
}
`)
	p.run("hipcc", "--offload-arch=gfx90a", "-include", "unistd.h", "main.hip", "-o", "main", "-ldl")
	for flag, want := range map[string]string{"-DWITHOUT_HOOK": "ROCm 5.3 or later", "-DWITH_HOOK": "has taken the HIP runtime's one hook"} {
		injecttest.NewHIP(t, "", flag)
		_, said := p.tune(3, "app", "--source=main.hip", "--flags=--offload-arch=gfx90a -include unistd.h", "--", "./main")
		wantAll(t, said, want)
	}
}

// The project has a shared library, a graph, a lambda and a variable. Its kernels look at their own scratch
// memory, so the gain is there by design, and shows that the code was swapped.
func TestGPUAppTunesACMakeHIPProject(t *testing.T) {
	if testenv.GPU(t); !testenv.OnAMD() {
		t.Skip("needs an AMD GPU")
	}
	p := newHIPProject(t, "cmake")
	devices, err := measure.Devices(t.Context())
	p.must(err)
	size := []string{"1024", "100000"}
	if testenv.Small() {
		size = []string{"1", "4000"}
	}
	p.run("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_HIP_ARCHITECTURES="+gpu.Chip(devices[0].Arch))
	p.run("cmake", "--build", "build")
	studies := p.app(append([]string{"--max-threads=64", "--min-blocks=0", "--max-block=64", "--", "build/main"}, size...)...)
	wantGainInProgram(t, studies["step"])
	wantGainInProgram(t, studies["for_each"])
	wantWrongOutput(t, studies["fragile"])

	wantAll(t, p.run("build/main", "1", "0", "64"), "spills: 1")
	wantAll(t, p.exec("build/main", "1", "0", "64"), "spills: 0")
	wantAll(t, p.exec("build/main", "1", "0", "1024"), "spills: 1", "got the kernel's own code")
	const sums = "sums: 20300 20100 19901"
	wantAll(t, p.exec("build/main", "1", "0"), sums, "step runs with the bound (64)")

	p.tune(0, "apply", "--write", "--lock=tune.lock", "--max-block=64")
	p.run("cmake", "--build", "build")
	wantAll(t, p.run("build/main", "1", "0", "64"), "spills: 0")
	wantAll(t, p.run("build/main", "1", "0"), sums)
	p.withoutDB(0, "check", "--lock=tune.lock")
}
