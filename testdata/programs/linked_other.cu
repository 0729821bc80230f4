#include "column.cuh"

static __constant__ float scale;
__device__ float bias = 7;

static __global__ void second(const float* A, const float* x, float* y, int n) { y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n) * scale - bias; }

void other(const float* A, const float* x, float* y) {
  float three = 3;
  cudaMemcpyToSymbol(scale, &three, sizeof three);
  report("second", y, size, [&] { second<<<size / 128, 128>>>(A, x, y, size); });
}
