#include "work.h"

__device__ float offset;

// With a negative offset it tells whether its code spills.
static __global__ void step(float* y, int rounds) {
  float sum = work(offset + threadIdx.x, rounds);
  y[blockIdx.x * blockDim.x + threadIdx.x] = offset < 0 ? scratch_bytes() > 0 : sum;
}

void set_offset(float value) { (void)hipMemcpyToSymbol(HIP_SYMBOL(offset), &value, sizeof value); }

void launch_step(float* y, int blocks, int threads, int rounds, hipStream_t stream) { step<<<blocks, threads, 0, stream>>>(y, rounds); }
