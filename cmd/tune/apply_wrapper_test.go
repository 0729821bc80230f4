package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestAWrappedLambdaIsToItsLauncherWhatItWas(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `#include <cstdio>
#include <type_traits>
#include <typeinfo>
template <class F> __global__ void __launch_bounds__(128) each(F f) { f(threadIdx.x); }
template <class F> void forall(F f, bool launch) {
  static_assert(__nv_is_extended_device_lambda_closure_type(F) || __nv_is_extended_host_device_lambda_closure_type(F), "");
  printf("%d %zu %d %s\n", __nv_is_extended_host_device_lambda_closure_type(F), sizeof(F), std::is_trivially_copyable<F>::value, typeid(F).name());
  if (launch) each<<<1, 128>>>(f);
}
int main(int argc, char**) {
  int* x = nullptr;
  forall([=] __host__ __device__(int i) { x[i] = 1; }, argc > 1);
  forall([=] __device__(int i) { x[i] = 2; }, argc > 1);
}
`)
	answers := func(nvcc string) string {
		out, err := exec.Command(testenv.Build(t, nvcc, "--extended-lambda", "-arch=sm_90", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra", source)).Output()
		w.must(err)
		return string(out)
	}
	before := answers("nvcc")
	hashes := w.win(source, "sm_90", bounds{"each<main::{lambda(int)#1}>": "128,2", "each<main::{lambda(int)#2}>": "128,3"})
	w.tune(0, "apply", "--write")
	if after := answers("nvcc"); after != before {
		t.Errorf("the launcher was told:\n%sand is now told:\n%s", before, after)
	}
	w.wantPlainBuild(source, "sm_90", bounds{"UliE_": "128,2", "UliE0_": "128,3"}, hashes)
	old := os.Getenv("LBTUNE_TEST_OLD_NVCC")
	if old == "" {
		testenv.Missing(t, "an old nvcc in LBTUNE_TEST_OLD_NVCC")
	}
	wantAll(t, testenv.Read(t, testenv.Build(t, old, "-ptx", "--extended-lambda", "-arch=sm_90", "-Werror=all-warnings", source)), ".minnctapersm 2", ".minnctapersm 3")
}

func TestAWrapperIsDefinedWhereverItsLambdaIsCompiled(t *testing.T) {
	w := newWorkbench(t, "nvcc", "g++")
	kernel := testenv.Write(t, w.dir, "each.cuh", "#pragma once\ntemplate <class F> __global__ void __launch_bounds__(128) each(F f) { f(0); }\n")
	testenv.Write(t, w.dir, "gpu.h", "#include \"each.cuh\"\ntemplate <class F> void forall(F f) { each<<<1, 1>>>([=] __device__(int i) { f(i + 1); }); }\n")
	testenv.Write(t, w.dir, filepath.Join("cpu", "launcher.h"), "#define __device__\ntemplate <class F> void forall(F f) { f(1); }\n")
	testenv.Write(t, w.dir, "body.inc", "forall([=] __device__(int i) { x[i] = 2; });\n")
	source := testenv.Write(t, w.dir, "k.cu", `#ifndef LAUNCHER
#define LAUNCHER "gpu.h"
#endif
#include LAUNCHER
namespace app {
void included(int* x) {
#include "body.inc"
}
void written(int* x) { forall([=] __device__(int i) { x[i] = 1; }); }
}
`)
	winners := bounds{}
	for _, k := range w.compiled(source, "sm_90").Kernels {
		winners[k.Name] = "128,2"
	}
	w.win(source, "sm_90", winners)
	w.tune(0, "apply", "--write")
	testenv.Build(t, "g++", "-c", "-xc++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", `-DLAUNCHER="cpu/launcher.h"`, source)
	alone := testenv.Write(t, w.dir, "alone.cu", testenv.Read(t, kernel)+"struct Op { __device__ void operator()(int) {} };\ntemplate __global__ void each<Op>(Op);\n")
	wantAll(t, w.nvrtc(alone), ".maxntid 128")
	if again, _ := w.tune(0, "apply"); again != "" || boundsOf(w.compiled(alone, "sm_90")) != "(128)" {
		t.Errorf("a second patch:\n%s", again)
	}
}

func TestAWrapperThatDerivesFromItsLambdaIsRenewed(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	header := testenv.Write(t, w.dir, "each.cuh", `#ifndef WITH_LAUNCH_BOUNDS
#define WITH_LAUNCH_BOUNDS
template <class F, int Threads, int Blocks, class Target, int Own> struct BoundedLambda : F { BoundedLambda(const F& f) : F(f) {} };
template <int Threads, int Blocks, class Target = void, int Own = Threads, class F>
BoundedLambda<F, Threads, Blocks, Target, Own> with_launch_bounds(const F& f) { return f; }
template <class F, int Threads, int Blocks, class Target = void> struct LambdaBounds { static constexpr int threads = Threads, blocks = Blocks; };
template <class F, int T, int B, int Own, int Threads, int Blocks, class Target>
struct LambdaBounds<BoundedLambda<F, T, B, Target, Own>, Threads, Blocks, Target> { static constexpr int threads = T, blocks = B; };
#endif
struct on_sm_80;
template <class F>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
__launch_bounds__(LambdaBounds<F, 0, 0, on_sm_80>::threads, LambdaBounds<F, 0, 0, on_sm_80>::blocks)
#endif
__global__ void each(F f) { f(); }
`)
	source := testenv.Write(t, w.dir, "k.cu", `#include "each.cuh"
void a(int* x) { each<<<1, 1>>>(with_launch_bounds<64, 2, on_sm_80>([=] __device__() { *x = 1; })); }
void b(int* x) { each<<<1, 1>>>([=] __device__() { *x = 2; }); }
`)
	w.win(source, "sm_80", bounds{"each<b(int*)::{lambda()#1}>": "64,3"})
	w.tune(0, "apply", "--write")
	if text := testenv.Read(t, header); strings.Contains(text, "BoundedLambda") || boundsOf(w.compiled(source, "sm_80")) != "(64,2) (64,3)" {
		t.Error(text)
	}
}
