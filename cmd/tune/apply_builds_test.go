package main

import (
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestAPatchedHeaderStillCompilesInOtherUnits(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "own.cuh", "#pragma once\nstruct Own {};\n")
	testenv.Write(t, w.dir, "ops.cuh", "#include \"own.cuh\"\nnamespace phys { struct Square {}; }\nstruct Cube {};\nenum Power { fourth };\n")
	header := testenv.Write(t, w.dir, "k.cuh", "#include \"own.cuh\"\ntemplate <class Op> __global__ void k(int* x) { *x = 1; }\ntemplate <auto P> __global__ void p(int* x) { *x = P; }\n")
	source := testenv.Write(t, w.dir, "a.cu", `#include "ops.cuh"
#include "k.cuh"
template __global__ void k<phys::Square>(int*);
template __global__ void k<Cube>(int*);
template __global__ void k<Own>(int*);
template __global__ void k<float4>(int*);
template __global__ void p<fourth>(int*);
`)
	w.win(source, "sm_90", bounds{"k<phys::Square>": "128,1", "k<Cube>": "128,2", "k<Own>": "128,3", "k<float4>": "128,4", "p<(Power)0>": "128,5"})
	w.tune(0, "apply", "--write")
	wantAll(t, testenv.Read(t, header), `<Op>("Cube")`, `<Op>("phys::Square")`, "<Op, Own>", "<Op, float4>", "is_enum_fourth<")
	other := testenv.Write(t, w.dir, "b.cu", "#include \"k.cuh\"\ntemplate __global__ void k<int>(int*);\n")
	if got := boundsOf(w.compiled(other, "sm_90")); got != "none" {
		t.Errorf("the other unit has the bounds %s", got)
	}
}

func TestHeadersPatchedOneGPUAtATimeCompileTogether(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	for name, archs := range map[string][]string{"a": {"sm_80"}, "b": {"sm_80", "sm_90"}} {
		testenv.Write(t, w.dir, name+".cuh", "template <class F> __global__ void "+name+"(F f) { f(); }\n")
		source := testenv.Write(t, w.dir, name+".cu", "#include \""+name+".cuh\"\nvoid run(int* x) { "+name+"<<<1, 1>>>([=] __device__() { *x = 1; }); }\n")
		for _, arch := range archs {
			w.win(source, arch, bounds{name: "128,2"})
			w.tune(0, "apply", "--write", "--kernel="+name, "--arch="+arch)
		}
	}
	if got := boundsOf(w.compiled(testenv.Write(t, w.dir, "both.cu", "#include \"a.cuh\"\n#include \"b.cu\"\n"), "sm_90")); got != "(128,2)" {
		t.Errorf("the bounds are %s", got)
	}
}

func TestAPatchedLambdaStillCompilesForTheCPU(t *testing.T) {
	w := newWorkbench(t, "nvcc", "g++")
	testenv.Write(t, w.dir, "each.cuh", "#define BS 128\n"+sharedKernel)
	testenv.Write(t, w.dir, "forall.h", `#ifndef FORALL_H
#define FORALL_H
#ifdef __CUDACC__
#include "each.cuh"
#else
#define __device__
template <class F> void forall(F f) { f(0); }
#endif
#endif
`)
	source := testenv.Write(t, w.dir, "k.cu", "#include \"forall.h\"\nvoid run(int* x) { forall([=] __device__(int i) { x[i] = 1; }); }\n")
	w.win(source, "sm_90", bounds{"each<run(int*)::{lambda(int)#1}>": "128,1"})
	w.tune(0, "apply", "--write")
	testenv.Build(t, "g++", "-c", "-xc++", source)
	if again, _ := w.tune(0, "apply"); again != "" {
		t.Errorf("a second patch:\n%s", again)
	}
}

func TestAWrappedLambdaIsTheRecordedCode(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	source := testenv.Write(t, w.dir, "k.cu", `template <class F> __global__ void each(int n, F f) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) f(i);
}
template <class F> void forall(int n, F f) { each<<<(n + 127) / 128, 128>>>(n, f); }
#define PAR(n, body) forall(n, body)
void copy(float* a, float* b, int n) {
  PAR(n, [=] __device__(int i) { a[i] = b[i]; });
}
`)
	const name = "each<copy(float*, float*, int)::{lambda(int)#1}>"
	w.win(source, "sm_90", bounds{name: "128,4"})
	w.win(source, "sm_80", bounds{name: "128,2"})
	_, said := w.tune(0, "apply", "--arch=sm_90", "--write", "--lock=tune.lock")
	wantAll(t, said, "the recorded code", "lowers the largest block that can be launched, to 128 threads")
	out, _ := w.tune(0, "check", "--lock=tune.lock")
	if wantAll(t, out, "1 unchanged"); strings.Contains(said, "does not have yet") {
		t.Error(said)
	}
	w.tune(0, "apply", "--write")
	if again, _ := w.tune(0, "apply"); again != "" || boundsOf(w.compiled(source, "sm_80")) != "(128,2)" {
		t.Errorf("a further patch:\n%s", again)
	}
}

func TestALambdaInAHeadersTemplateIsWarnedOf(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	header := testenv.Write(t, w.dir, "f.cuh", "#define BS 128\n"+sharedKernel+`template <class T> void twice(T* x) { forall([=] __device__(int i) { x[i] *= 2; }); }
inline void once(int* x) { forall([=] __device__(int i) { x[i] = 1; }); }
`)
	source := testenv.Write(t, w.dir, "k.cu", "#include \"f.cuh\"\nvoid run(int* x) { twice(x), once(x); }\n")
	w.win(source, "sm_90", bounds{"each<twice<int>(int*)::{lambda(int)#1}>": "128,1", "each<once(int*)::{lambda(int)#1}>": "128,2"})
	if _, said := w.tune(0, "apply"); strings.Count(said, "a file that is not known gets its bound too") != 1 || !strings.Contains(said, header+":5: the lambda in twice") {
		t.Error(said)
	}
}

func TestAPatchKeepsTheLayoutAroundIt(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `// NOLINTNEXTLINE
__global__ void __launch_bounds__(512) own(int* x,
                                           int y) { *x = y; }
__global__ void bare(int* x,
                     int y) { *x = -y; }
`)
	w.win(source, "sm_80", bounds{"own": "256,2", "bare": "64"})
	if patch, _ := w.tune(0, "apply", "--kernel=bare", "--style=plain"); changedLines(patch) != "+__launch_bounds__(64)\n" {
		t.Error(patch)
	}
	w.tune(0, "apply", "--write")
	wantAll(t, testenv.Read(t, source), "#endif\n// NOLINTNEXTLINE\n__global__ void own(int* x,\n                    int y)")
}

func TestAPatchInANamespaceThatAMacroOpens(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `#define NS_BEGIN namespace lib {
#define NS_END }
NS_BEGIN
enum class Mode { slow, fast };
template <Mode M, class T> __global__ void scan(int* x) { *x = sizeof(T); }
template <class F> __global__ void each(F f) { f(); }
template <class T> struct Late {};
template __global__ void scan<Mode::fast, Late<int>>(int*);
template __global__ void scan<Mode::slow, Late<int>>(int*);
NS_END
void run(int* x) { lib::each<<<1, 1>>>([=] __device__() { *x = 1; }); }
`)
	w.win(source, "sm_90", bounds{"lib::scan<(lib::Mode)1, lib::Late<int> >": "128,2", "each": "64,3"})
	w.tune(0, "apply", "--write")
	if got := boundsOf(w.compiled(source, "sm_90")); got != "(64,3) none (128,2)" {
		t.Errorf("the bounds are %s", got)
	}
	wantAll(t, testenv.Read(t, source), "M == Mode::fast && ")
}

func TestALockPassesWithKernelsThatWereTunedAndNotApplied(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	source := testenv.Write(t, w.dir, "k.cu", `__global__ void applied(int* x) { *x = 1; }
__global__ void __launch_bounds__(256) passed(int* x) { *x = 2; }
__global__ void __launch_bounds__(256) later(int* x) { *x = 3; }
`)
	w.win(source, "sm_90", bounds{"applied": "64,2", "passed": "64,2"})
	w.tune(0, "apply", "--kernel=applied", "--write", "--lock=tune.lock")
	if lock := testenv.Read(t, "tune.lock"); strings.Count(lock, `block: "32"`) != 2 {
		t.Errorf("want the launches of both studies:\n%s", lock)
	}
	w.win(source, "sm_90", bounds{"later": "keep"})
	out, _ := w.tune(0, "check", "--lock=tune.lock")
	wantAll(t, out, "3 unchanged")
}

func TestWhatStandsInAnInlineNamespaceGoesByItsUsualName(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `namespace lib { inline namespace v2 {
enum class Mode { slow, fast };
template <Mode M> __global__ void __launch_bounds__(128, 1) pick(int* x) { *x = int(M); }
template <class F> __global__ void each(F f) { f(threadIdx.x); }
template <class F> void forall(F f) { each<<<1, 32>>>(f); }
void run(int* x) {
  pick<Mode::slow><<<1, 1>>>(x), pick<Mode::fast><<<1, 1>>>(x);
  forall([=] __device__(int i) { x[i] = 1; });
}
} }
`)
	w.win(source, "sm_90", bounds{"pick<(lib::v2::Mode)1>": "128,4", "each": "64,2"})
	w.tune(0, "apply", "--write", "--style=plain")
	if text := testenv.Read(t, source); !strings.Contains(text, "(128, M == Mode::fast ? 4 : 1)") || !strings.Contains(text, "64, 2") {
		t.Error(text)
	}
}
