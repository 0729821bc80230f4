// A kernel that reaches constants, globals, a string, a jump table and callees. PAD moves what follows it,
// and EXTRA adds a kernel with a global and a string of its own.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define printf(...)
#else
#include <cstdio>
#endif

#ifndef PAD
#define PAD 4
#endif
#ifndef FACTOR
#define FACTOR 1.23456789
#endif
#ifndef CALLEE_TERM
#define CALLEE_TERM 1
#endif

__constant__ float pad[PAD];
__constant__ float coefficients[16];
__constant__ int scale;

#ifdef EXTRA
__device__ float bias[4];
__global__ void extra(float* x) {
  x[0] = bias[threadIdx.x];
  printf("extra\n");
}
#endif

static __device__ int counter;

__global__ void padded(float* x) { x[0] = pad[threadIdx.x]; }

namespace {
__device__ float hidden[4];
__device__ __noinline__ float helper(float x) { return x * hidden[CALLEE_TERM]; }

__global__ void busy(float* x, int n, double* d) {
  switch (n) {
    case 0: x[1] = x[3] * 2; break;
    case 1: x[2] = x[7] + 3; break;
    case 2: x[9] /= x[4]; break;
    case 3: x[11] = x[0]; break;
    case 4: x[13] *= x[1]; break;
    case 5: x[21] -= x[2]; break;
    case 6: x[50] = 4; break;
    case 7: x[52] += 3; break;
  }
  x[0] = coefficients[threadIdx.x] + coefficients[3] * scale + helper(x[5]);
  d[0] = d[1] * FACTOR;
  hidden[n] = atomicAdd(&counter, 1);
  printf("busy %d\n", n);
}
}  // namespace

int main() { busy<<<1, 1>>>(nullptr, 0, nullptr); }
