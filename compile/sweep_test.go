package compile

import (
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func TestASweepGivesEachKernelTheCodeOfItsOwnCompile(t *testing.T) {
	t.Parallel()
	const text = `#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
__device__ INLINE float dot(const float* a, int n) { float s = 0; for (int r = 0; r < n; r++) s += a[(long)r * n + threadIdx.x] * a[r]; return s; }
template <int N> __global__ void __launch_bounds__(256 * N) scaled(float* a, int n) { a[threadIdx.x] = N * dot(a, n); }
template __global__ void scaled<1>(float*, int);
template __global__ void scaled<2>(float*, int);
__global__ void twin(float* a, int n) { a[threadIdx.x] = dot(a, n); }
__global__ void twin(float* a) { a[threadIdx.x] = dot(a, a[0]); }
extern "C" __global__ void plain(float* a, int n) { a[1] = dot(a, n); }
`
	for _, c := range []struct {
		name, tool, source, arch string
		flags                    []string
		modules                  int
	}{
		{"CUDA", "nvcc", "k.cu", "sm_90", []string{"-DINLINE=__noinline__"}, 1},
		{"HIP", "hipcc", "k.hip", "gfx90a", []string{"-DINLINE=__forceinline__"}, 1},
		{"a shared callee", "nvcc", "k.cu", "sm_90", []string{"-DINLINE=__noinline__", "-rdc=true"}, 4}, // one for each declaration
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool)
			arch, _ := gpu.Lookup(c.arch)
			u, err := poolForMixing(t).Open(t.Context(), Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), c.source, text), Flags: c.flags}, Arch: arch})
			if err != nil {
				t.Fatal(err)
			}
			sweep, modules, bound := u.Sweep(t.Context()), map[string]bool{}, gpu.Bound{MaxThreads: 128, MinResident: 1}
			for _, k := range u.Baseline.Kernels {
				got, err := sweep.Build(t.Context(), k, bound.Variant())
				if err != nil {
					t.Fatal(err)
				}
				modules[got.Module.Key] = true
				if want, err := u.Build(t.Context(), k, bound); err != nil || got.Kernel.CodeHash != want.Kernel.CodeHash || got.Kernel.Bound != bound {
					t.Errorf("%s is %+v, and alone %+v (%v)", k.Name, got.Kernel, want.Kernel, err)
				}
			}
			if len(modules) != c.modules {
				t.Errorf("it took %d compiles, want %d", len(modules), c.modules)
			}
		})
	}
}
