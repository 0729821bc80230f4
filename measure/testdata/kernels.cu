// Kernels for the tests, built by nvcc, by hipcc, and by the host compiler for the stand-in drivers.
// Each runs one thread an element.
#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#elif !defined(__CUDACC__)
#include "standin_device.h"
#endif

#define KERNEL(name) extern "C" __global__ void name(float* out, float* in, int n)
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return

__device__ inline float nudged(float x) { return x * 1.000001f; }

// It adds to its output, so a launch that was not restored shows.
KERNEL(right) { INDEX; out[i] += 2 * in[i]; }
KERNEL(nearly) { INDEX; out[i] = nudged(out[i] + 2 * in[i]); }
KERNEL(wrong) { INDEX; out[i] += i == n - 7 ? 9 : 2 * in[i]; }
KERNEL(idle) {}
KERNEL(not_a_number) { INDEX; out[i] = (in[i] - in[i]) / (in[i] - in[i]); }
KERNEL(spoils_input) { INDEX; out[i] += 2 * in[i]; if (i == 3) in[i] = 77; }
KERNEL(past_end) { INDEX; out[i] += 2 * in[i]; if (i == 0) out[n + 1] = 1; }
KERNEL(crash) { INDEX; if (i == 0) *(volatile float*)(long)(n * 8) = 1; }

// The stand-in drivers read its bound from the variable.
extern "C" { unsigned narrow_max_threads = 64; }
extern "C" __global__ void __launch_bounds__(64) narrow(float* out, float* in, int n) { INDEX; out[i] += 2 * in[i]; }

// It ends by itself, after some seconds.
KERNEL(overrun) {
  INDEX;
  if (i == 0)
    for (long long start = clock64(); clock64() - start < 8000000000LL;) {}
}

// It writes into the previous workload's input.
__device__ float* previous;
KERNEL(strays) {
  INDEX;
  out[i] += 2 * in[i];
  if (i != 0) return;
  if (previous && previous != in) previous[1] = 77;
  previous = in;
}

// It traps on memory that an earlier launch has written.
__device__ int launches;
KERNEL(wants_fresh) {
  INDEX;
  if (out[i] != 1 || (i == 0 && launches++ != 0)) *(volatile float*)8 = 1;
  out[i] = 5;
}

KERNEL(atomic_sum) { INDEX; atomicAdd(&out[i % 64], in[i]); }
KERNEL(atomic_sum_doubled) { INDEX; atomicAdd(&out[i % 64], 2 * in[i]); }
KERNEL(clock_ticks) { INDEX; ((int*)out)[i] = (int)clock64(); }

__constant__ float scale[2] = {7, 7};
__device__ float total;
KERNEL(scaled) { INDEX; out[i] = in[i] * scale[1]; if (i == 0) total += scale[0]; }
KERNEL(scaled_by_three) { INDEX; out[i] = in[i] * 3; if (i == 0) total += 2; }
KERNEL(scaled_wrong_total) { INDEX; out[i] = in[i] * 3; if (i == 0) total += 4; }

// These copy 16-bit values, moved by some units in the last place.
#define MOVED(name, units) KERNEL(name) { INDEX; ((short*)out)[i] = ((short*)in)[i] + units; }
MOVED(copy16, 0)
MOVED(copy16_next, 1)
MOVED(copy16_far, 64)

#if defined(__CUDACC__) || defined(__HIPCC__)
extern __shared__ float dynamic[];
// It reads the last word of n floats of dynamic shared memory.
KERNEL(big_shared) {
  if (threadIdx.x == 0) dynamic[n - 1] = in[0];
  __syncthreads();
  out[threadIdx.x] = dynamic[n - 1];
}

// It needs more local memory than a context starts with.
KERNEL(big_stack) {
  INDEX;
  volatile float local[1024];
  local[i % 1024] = in[i];
  out[i] += 2 * local[(i + n * 1024u) % 1024];
}
#endif

#ifdef __CUDACC__
#include <cooperative_groups.h>
KERNEL(cooperative) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) in[i] += 1;
  cooperative_groups::this_grid().sync();
  if (i < n) out[i] = in[n - 1 - i];
}
#endif
