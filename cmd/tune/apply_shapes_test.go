package main

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

const boundMacros = `#pragma once
#if __CUDA_ARCH__ == 860
constexpr int kResident = 1536;
#else
constexpr int kResident = 2048;
#endif
#define FIT(t, b) ((t) * (b) <= kResident ? (b) : kResident / (t))
#define BOUNDS(t, b) __launch_bounds__((t), (FIT((t), (b))))
#define AT_MOST_4(t, b) __launch_bounds__(t, b < 4 ? b : 4)
#define FULL(t) __launch_bounds__(t, 1024 / (t))
#define ANY(...) __launch_bounds__(__VA_ARGS__)
#define KERNEL(t, b) __global__ void __launch_bounds__(t, b)
#if __CUDA_ARCH__ >= 900
#define BY_GPU __launch_bounds__(512, 2)
#else
#define BY_GPU __launch_bounds__(256)
#endif
#ifdef BIG
#define BY_OPTION(b) __launch_bounds__(1024)
#else
#define BY_OPTION(b) __launch_bounds__(256, b)
#endif
`

const macroKernels = `#include "bounds.h"
#define SWAPPED(b, why, t) BOUNDS(t, b)
constexpr int kThreads = 256;
BOUNDS(kThreads, 2)
__global__ void fitted(int* x) { *x = 1; }
__global__ void SWAPPED(2, "a, b", 128) nested(int* x) { *x = 2; }
__global__ void FULL(256) derived(int* x) { *x = 4; }
__global__ void ANY(256) variadic(int* x) { *x = 5; }
static KERNEL(256, 2) whole(int* x) { *x = 6; }
__global__ void BY_OPTION(2) optional(int* x) { *x = 7; }
template <class T, int N> __global__ void AT_MOST_4(128, 1) sized(T* x) { *x = N; }
template <class F> __global__ void BOUNDS(128, 2) each(F f) { f(); }
void run(int* x) {
  whole<<<1, 32>>>(x);
  sized<int, 1><<<1, 32>>>(x), sized<int, 2><<<1, 32>>>(x), sized<int, 3><<<1, 32>>>(x);
  each<<<1, 32>>>([=] __device__() { *x = 8; });
}
`

func TestAWinnerGoesIntoTheArgumentsOfABoundsMacro(t *testing.T) {
	for _, style := range []string{"--style=guarded", "--style=plain"} {
		w := newWorkbench(t, "nvcc")
		testenv.Write(t, w.dir, "bounds.h", boundMacros)
		source := testenv.Write(t, w.dir, "k.cu", "\ufeff"+strings.ReplaceAll(macroKernels, "\n", "\r\n"))
		want := bounds{"fitted": "256,8", "nested": "256,3", "derived": "512,2", "variadic": "256,4", "whole": "256,5",
			"optional": "256,3", "sized<int, 1>": "128,3", "each": "128,5"}
		hashes := w.win(source, "sm_90", want)
		w.tune(0, "apply", "--write", style)
		text := testenv.Read(t, source)
		wantAll(t, text, "BOUNDS(kThreads, 8)", `SWAPPED(3, "a, b", 256)`, "FULL(512)", "ANY(256, 4)", "KERNEL(256, 5)",
			"BY_OPTION(3)", "AT_MOST_4(128, ((lbtune::is_same<T, int>::value && N == 1) ? 3 : 1))")
		delete(want, "sized<int, 1>")
		w.wantPlainBuild(source, "sm_90", want, hashes)
		w.wantPlainBuild(source, "sm_86", bounds{"fitted": map[string]string{"--style=guarded": "256,2", "--style=plain": "256,6"}[style]}, nil)
		if again, _ := w.tune(0, "apply", style); again != "" {
			t.Errorf("the same winners again give:\n%s", again)
		}

		w.db = filepath.Join(w.dir, "later.db")
		w.win(source, "sm_90", bounds{"fitted": "256,4", "sized<int, 2>": "256,2"})
		w.tune(0, "apply", "--write", style)
		w.wantPlainBuild(source, "sm_90", bounds{"fitted": "256,4", "IiLi1": "128,3", "IiLi2": "256,2", "IiLi3": "128,1"}, nil)
		if text := testenv.Read(t, source); !strings.Contains(text, "BOUNDS(kThreads, 4)") || strings.Contains(text, "__launch_bounds__") {
			t.Errorf("a later run gives:\n%s", text)
		}
	}
}

func TestAMacroThatCannotGiveTheWinnerIsReplacedOnlyWhereThatIsSafe(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", boundMacros[len("#pragma once\n"):]+`__global__ void BY_GPU target(int* x) { *x = 1; }
__global__ void BY_OPTION(2) option(int* x) { *x = 2; }
__global__ void AT_MOST_4(128, 2) clamped(int* x) { *x = 3; }
#ifdef BIG
#define LARGE __launch_bounds__(1024)
#else
#define LARGE
#endif
__global__ void LARGE empty(int* x) { *x = 4; }
`)
	want := bounds{"target": "512,3", "option": "512,1", "clamped": "128,6", "empty": "1024,2"}
	w.win(source, "sm_90", want)
	_, said := w.tune(1, "apply", "--style=plain")
	wantAll(t, said, "no argument of the macro BY_GPU gives the winner, and only --style guarded", "4 winners were left out")
	w.tune(0, "apply", "--write")
	w.wantPlainBuild(source, "sm_90", want, nil)
	w.wantPlainBuild(source, "sm_80", bounds{"target": "256", "option": "256,2", "clamped": "128,2", "empty": ""}, nil)
	if got := boundsOf(w.compiled(source, "sm_90", "-DBIG")); got != "(128,6) (1024) (1024) (512,3)" {
		t.Errorf("the other build has the bounds %s in:\n%s", got, testenv.Read(t, source))
	}
	if again, _ := w.tune(0, "apply"); again != "" {
		t.Errorf("the same winners again give:\n%s", again)
	}
}

func TestEachVendorsWinnerGoesIntoItsOwnArgument(t *testing.T) {
	w := newWorkbench(t, "nvcc", "hipcc")
	header := testenv.Write(t, w.dir, "k.h", `#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define BOUNDS(t, blocks, waves) __launch_bounds__(t, waves)
#else
#define BOUNDS(t, blocks, waves) __launch_bounds__(t, blocks)
#endif
__global__ void BOUNDS(256, 2, 1) k(int* x) { *x = 1; }
#ifdef __HIPCC__
__global__ __launch_bounds__(512)
#else
__global__ __launch_bounds__(128)
#endif
void apart(int* x) { *x = 2; }
`)
	w.win(testenv.Write(t, w.dir, "k.cu", `#include "k.h"`), "sm_90", bounds{"k": "256,4", "apart": "128,5"})
	w.win(testenv.Write(t, w.dir, "k.hip", `#include "k.h"`), "gfx942", bounds{"k": "256,3", "apart": "512,2"})
	w.tune(0, "apply", "--write")
	wantAll(t, testenv.Read(t, header), "BOUNDS(256, 4, 1)", "BOUNDS(256, 2, 3)", "#else\nBOUNDS(256, 2, 1)\n")
}

const chosenDeclarators = `#define LIB(name) solver_##name
#define renamed other_name
__global__ void __launch_bounds__(256, 2) LIB(a)(int* x) { *x = 1; }
extern "C" __global__ void renamed(int* x) { *x = 2; }
__global__ void
#ifdef SHORT
__launch_bounds__(256, 2) c32(int* x, short n
#else
__launch_bounds__(256, 2) c64(int* x, long n
#endif
#ifdef TRACE
    , int* trace
#endif
    ) { *x = n; }
__global__ void
#ifndef SHORT
d64(long* x
#else
d32(short* x
#endif
    ) { *x = 4; }
__global__ void __launch_bounds__(256)
#if defined(SHORT) && SHORT > 0
LIB(e32)(short* x)
#else
LIB(e64)(long* x)
#endif
{ *x = 5; }
#ifdef SHORT
__global__ void __launch_bounds__(128) f(short* x) {
#else
__global__ void f(long* x) {
#endif
  *x = 6;
}
#ifdef SHORT
__launch_bounds__(64)
#else
#if __CUDA_ARCH__ >= 800
__launch_bounds__(256, 1)
#else
__launch_bounds__(128, 1)
#endif
#endif
__global__ void g(int* x) { *x = 7; }
#ifdef SHORT
template <int M> __global__ __launch_bounds__(64)
#else
template <int N> __global__ __launch_bounds__(256)
#endif
void h(int* x) { *x = 8; }
void run(int* x) { h<1><<<1, 32>>>(x); }
`

func TestADeclaratorThatThePreprocessorMakesOrChooses(t *testing.T) {
	for _, text := range []string{chosenDeclarators, "\ufeff" + strings.ReplaceAll(chosenDeclarators, "\n", "\r\n")} {
		w := newWorkbench(t, "nvcc")
		source := testenv.Write(t, w.dir, "k.cu", text)
		want := bounds{"solver_a": "256,4", "other_name": "1024,1", "c64": "256,5", "d64": "1024,1", "solver_e64": "256,6", "f": "1024,2", "g": "256,7", "h": "256,8"}
		hashes := w.win(source, "sm_90", want)
		_, said := w.tune(1, "apply", "--style=plain")
		wantAll(t, said, "solver_e64 on sm_90 is not changed, since an #if chooses its name", "2 winners were left out")
		w.tune(0, "apply", "--write")
		w.wantPlainBuild(source, "sm_90", nil, hashes)
		const others = "(256,2) none (128) (64) (64) (1024,1) (256,4) (256)" // the first two kernels are in every build
		if got := boundsOf(w.compiled(source, "sm_90", "-DSHORT=1", "-DTRACE")); got != others {
			t.Errorf("the other build has the bounds %s in:\n%s", got, testenv.Read(t, source))
		}
		if again, _ := w.tune(0, "apply"); again != "" {
			t.Errorf("the same winners again give:\n%s", again)
		}
	}
}

const dispatchedLambdas = `template <class F> __global__ void __launch_bounds__(256) each(F f) { f(threadIdx.x); }
template <class F> void forall(F f) { each<<<1, 32>>>(f); }
#define FOR_TYPE(T, ...) [&] { using real = T; return __VA_ARGS__(); }()
#define CASE(n, T, ...) case n: { using real = T; return __VA_ARGS__(); }
#define DISPATCH(kind, ...) [&] { switch (kind) { CASE(0, float, __VA_ARGS__) default: CASE(1, double, __VA_ARGS__) } }()
#define BACKWARDS(a, b) do { b(); a(); } while (0)
#define SET(value) x[i] = value
void nested(float* x) {
  FOR_TYPE(float, [&] {
    FOR_TYPE(int, [&] {
      forall([=] __device__(int i) { SET(1); });
      forall([=] __device__(int i) {
#ifdef NEVER
        x[0] = 0;
#endif
        SET(real(2));
      });
    });
  });
}
void repeated(void* x, int kind) {
  DISPATCH(kind, [&] {
    forall([=] __device__(int i) { static_cast<real*>(x)[i] = 3; });
    forall([=] __device__(int i) { static_cast<real*>(x)[i] = 4; });
  });
}
void swapped(float* x) {
  BACKWARDS([&] { forall([=] __device__(int i) { x[i] = 5; }); },
            [&] { forall([=] __device__(int i) { x[i] = 6; }); });
}
`

func TestALambdaInADispatchMacrosArgument(t *testing.T) {
	for _, c := range []struct{ compiler, arch, name, prefix string }{{"nvcc", "sm_90", "k.cu", ""}, {"hipcc", "gfx942", "k.hip", "#include <hip/hip_runtime.h>\n"}} {
		w := newWorkbench(t, c.compiler)
		source := testenv.Write(t, w.dir, c.name, c.prefix+dispatchedLambdas)
		kernels, winners := w.compiled(source, c.arch).Kernels, bounds{}
		for i, bound := range map[int]string{1: "256,2", 3: "256,3", 5: "256,3", 6: "256,4"} {
			winners[kernels[i].Name] = bound
		}
		w.win(source, c.arch, winners)
		w.tune(0, "apply", "--write")
		if got := boundsOf(w.compiled(source, c.arch)); got != "(256) (256,2) (256) (256,3) (256) (256,3) (256,4) (256)" {
			t.Errorf("%s has the bounds %s in:\n%s", c.arch, got, testenv.Read(t, source))
		}
		if again, _ := w.tune(0, "apply"); again != "" {
			t.Errorf("the same winners again give:\n%s", again)
		}
	}
}

func TestAHeaderFollowsAMacroWithADefinitionForEachGPU(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "bounds.h", boundMacros)
	before, after := withMacros("#include \"bounds.h\"\n__global__ void «TUNED_BOUNDS_k|BY_GPU» k(int* x) { *x = 1; }\n")
	w.win(testenv.Write(t, w.dir, "k.cu", before), "sm_90", bounds{"k": "512,3"})
	w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", "")
	source := testenv.Write(t, w.dir, "k.cu", after)
	w.wantPlainBuild(source, "sm_90", bounds{"k": "512,3"}, nil)
	w.wantPlainBuild(source, "sm_80", bounds{"k": "256"}, nil)
}
