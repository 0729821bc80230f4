package compile

import "testing"

func TestDynamicSharedMemoryIsSeenThroughCallees(t *testing.T) {
	t.Parallel()
	const text = `extern __shared__ float pool[];
__device__ __attribute__((noinline)) float staged(int i) { return pool[i]; }
extern "C" __global__ void __launch_bounds__(64) direct(float* p) { *p = pool[threadIdx.x]; }
extern "C" __global__ void indirect(float* p) { *p = staged(threadIdx.x); }
extern "C" __global__ void fixed(float* p) { __shared__ float pool2[64]; pool2[threadIdx.x] = *p; __syncthreads(); *p = pool2[3]; }
`
	for _, u := range []*Unit{openText(t, "k.cu", text, "sm_90", "nvcc"), openText(t, "k.hip", text, "gfx942", "hipcc", "-O3")} {
		for name, want := range map[string]bool{"direct": true, "indirect": true, "fixed": false} {
			if k, err := u.Find(name); err != nil || k.DynamicShared != want {
				t.Errorf("%s on %s: got %+v, %v", name, u.Arch.Name(), k, err)
			}
		}
	}
}
