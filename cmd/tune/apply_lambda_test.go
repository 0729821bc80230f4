package main

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

const sharedKernel = `#pragma once
template <class F> __global__ void __launch_bounds__(BS, 8) each(F f) { f(threadIdx.x); }
template <class F> void forall(F f) { each<<<1, BS>>>(f); }
`

func TestABoundStaysWithItsLambda(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "each.cuh", sharedKernel)
	source := testenv.Write(t, w.dir, "k.cu", `#ifndef BS
#define BS 128
#endif
#include "each.cuh"
#define LAMBDA [=] __host__ __device__
#define TIMED(call) do { call; } while (0)
void run(int* x, int* y) {
  forall([=] __device__(int i) { x[i] = 1; });
  auto held = LAMBDA(int i) { x[i] = 2; };
  forall(held);
  TIMED(
      forall([=] __device__(int i) { x[i] = 3; }));
}
`)
	const name = "each<run(int*, int*)::{lambda(int)#"
	w.win(source, "sm_90", bounds{name + "2}>": "128,1", name + "3}>": "256,2"})
	w.win(source, "sm_80", bounds{name + "2}>": "128,4"})
	w.tune(0, "apply", "--write")
	// The bounds' lambdas capture more, and a new one takes the number of the first.
	testenv.Write(t, w.dir, "k.cu", strings.NewReplacer("= 2;", "= y[i];", "int* y) {\n", "int* y) {\n  forall([=] __device__(int i) { x[i] = 0; });\n").Replace(testenv.Read(t, source)))
	for build, want := range map[string]string{
		"sm_90 -DBS=128": "(128,8) (128,8) (128,1) (256,2)",
		"sm_80 -DBS=128": "(128,8) (128,8) (128,4) (128,8)",
		"sm_86 -DBS=128": "(128,8) (128,8) (128,8) (128,8)",
		"sm_90 -DBS=256": "(256,8) (256,8) (256,8) (256,8)",
	} {
		arch, flag, _ := strings.Cut(build, " ")
		if got := boundsOf(w.compiled(source, arch, flag)); got != want {
			t.Errorf("%s has the bounds %s, want %s", build, got, want)
		}
	}
	testenv.Build(t, "nvcc", "-c", "-std=c++11", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra", "--extended-lambda", "-arch=sm_90", source)
}

func TestALambdaThatCannotCarryABoundBlocksNoOther(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "each.cuh", "#define BS 128\n"+sharedKernel)
	source := testenv.Write(t, w.dir, "k.cu", `#include "each.cuh"
#define FILL(x) forall([=] __device__(int i) { x[i] = 0; })
void generated(int* x) { FILL(x); }
template <class T> void generic(T* x) { forall([=] __device__(int i) { x[i] = 1; }); }
template void generic(int*);
template void generic(char*);
void easy(int* x) { forall([=] __device__(int i) { x[i] = 2; }); }
`)
	w.win(source, "sm_90", bounds{"each<generated(int*)::{lambda(int)#1}>": "128,1", "each<generic<int>(int*)::{lambda(int)#1}>": "128,2", "each<easy(int*)::{lambda(int)#1}>": "128,3"})
	_, said := w.tune(1, "apply", "--write")
	wantAll(t, said, source+":3: ", "a macro generates its lambda", source+":4: ", "would change the bound of each<generic<char>")
	if got := boundsOf(w.compiled(source, "sm_90")); got != "(128,3) (128,8) (128,8) (128,8)" {
		t.Errorf("the bounds are %s", got)
	}
}

func TestALambdaInTheArgumentOfAnyMacro(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "each.cuh", "#define BS 128\n"+sharedKernel+"#define par_for(body) forall(body)\n#define TIMED(block) do block while (0)\n")
	source := testenv.Write(t, w.dir, "k.cu", `#include "each.cuh"
void lower(int* x) { par_for([=] __device__(int i) { x[i] = 1; }); }
void braced(int* x) { TIMED({ auto f = [=] __device__(int i) { x[i] = 2; }; forall(f); }); }
`)
	w.win(source, "sm_90", bounds{"each<lower(int*)::{lambda(int)#1}>": "128,1", "each<braced(int*)::{lambda(int)#1}>": "128,2"})
	w.tune(0, "apply", "--write")
	if again, _ := w.tune(0, "apply"); again != "" || boundsOf(w.compiled(source, "sm_90")) != "(128,2) (128,1)" {
		t.Errorf("got:\n%s\nand then:\n%s", testenv.Read(t, source), again)
	}
}

func TestALambdaThatIsConstOrReferredToOrOneOfTwo(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `template <class F> __global__ void each(F f) { f(0); }
template <class F> void forall(F&& f) { each<<<1, 1>>>([=] __device__(int i) { f(i + 1); }); }
template <class A, class B> __global__ void two(A a, B b) { b(a()); }
void held(int* x) {
  const auto f = [=] __device__(int i) { x[i] = 1; };
  forall(f);
  const auto g = [=] __device__(int i) { x[i] = 2; };
  each<decltype(g)><<<1, 1>>>(g);
  forall([=] __device__(int i) { x[i] = 3; });
}
void pairs(int* x) {
  auto zero = [] __device__() { return 0; };
  two<<<1, 1>>>(zero, [=] __device__(int i) { x[i] = 4; });
  two<<<1, 1>>>(zero, [=] __device__(int i) { x[i] = 5; });
  two<<<1, 1>>>([] __device__() { return 1; }, [=] __device__(int i) { x[i] = 6; });
}
`)
	winners := bounds{}
	for _, k := range w.compiled(source, "sm_90").Kernels {
		for part, bound := range map[string]string{"#1} const&>": "64,1", "#2} const>": "64,2", "#1}, pairs(int*)::{lambda(int)#2}>": "64,3", "#2}, pairs": "64,4"} {
			if strings.Contains(k.Name, part) {
				winners[k.Name] = bound
			}
		}
	}
	w.win(source, "sm_90", winners)
	w.tune(0, "apply", "--write")
	if got := boundsOf(w.compiled(source, "sm_90")); got != "(64,1) none (64,2) none (64,3) (64,4)" {
		t.Errorf("the bounds are %s in:\n%s", got, testenv.Read(t, source))
	}
	if again, _ := w.tune(0, "apply"); again != "" {
		t.Errorf("the same winners again give:\n%s", again)
	}
}

func TestALambdaUnderHIP(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	source := testenv.Write(t, w.dir, "k.hip", `#include <hip/hip_runtime.h>
template <class F> __global__ void each(F f) { f(threadIdx.x); }
void run(int* x) {
  each<<<1, 64>>>([=](int i) { x[i] = 1; });
  each<<<1, 64>>>([=](unsigned i) { x[i] = 2; });
}
`)
	w.win(source, "gfx942", bounds{"each<run(int*)::{lambda(unsigned int)#1}>": "64,2"})
	w.tune(0, "apply", "--write")
	for arch, want := range map[string]string{"gfx942": "(1024) (64,2)", "gfx90a": "none none"} {
		if got := boundsOf(w.compiled(source, arch)); got != want {
			t.Errorf("%s has the bounds %s, want %s", arch, got, want)
		}
	}
}

// The libraries are stood in for by kernels of their names.
func TestALibrarysKernelIsAnsweredWithTheUsersCall(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, filepath.Join("vendored", "Kokkos_Core.hpp"), `namespace Kokkos {
struct Cuda;
template <class> struct RangePolicy {};
template <class F, class Policy> struct ParallelFor { F f; };
template <class D> __global__ void cuda_parallel_launch_local_memory(D d) { d.f(0); }
template <class F> void parallel_for(int, F f) { cuda_parallel_launch_local_memory<<<1, 1>>>(ParallelFor<F, RangePolicy<Cuda>>{f}); }
}
namespace RAJA {
template <class F> __global__ void forall_cuda_kernel(F f) { f(0); }
template <int, class F> void forall(F f) { forall_cuda_kernel<<<1, 1>>>([=] __device__(int i) { f(i); }); }
}
namespace cub { __global__ void DeviceScanKernel() {} }
namespace thrust { void sort() {} void inclusive_scan() {} }
`)
	const text = `#include "vendored/Kokkos_Core.hpp"
struct Fill { int* x; __device__ void operator()(int) const { *x = 3; } };
void a(int* x) { Kokkos::parallel_for(1, [=] __device__(int) { *x = 1; }); }
void b(int* x) { RAJA::forall<0>([=] __device__(int) { *x = 2; }); }
void c(int* x) { Kokkos::parallel_for(1, Fill{x}); }
void d() { thrust::sort(); }
void e() { thrust::inclusive_scan(); }
void f(int* x) { Kokkos::parallel_for(1, [=] __device__(int) { *x = sizeof(Fill); }); }
`
	source, winners := testenv.Write(t, w.dir, "k.cu", text), bounds{}
	for _, k := range w.compiled(source, "sm_90").Kernels {
		winners[k.Name] = "128,2"
	}
	w.win(source, "sm_90", winners)
	patch, said := w.tune(1, "apply")
	if strings.Contains(said, "each call") {
		t.Errorf("a functor's call is in doubt:\n%s", said)
	}
	for line, want := range map[string]string{"3": "the lambda in a (study", "8": "Kokkos::RangePolicy<Kokkos::LaunchBounds<128, 2>>(0, 1)", "4": "RAJA::cuda_exec_explicit<128, 2, Async>", "5": "Kokkos::LaunchBounds<128, 2>", "7": "no way to set one"} {
		_, after, _ := strings.Cut(said, source+":"+line+": ")
		if advice, _, _ := strings.Cut(after, "\n"); patch != "" || !strings.Contains(advice, want) {
			t.Errorf("line %s is not told %q in:\n%s%s", line, want, patch, said)
		}
	}
}
