// One of two units of a device link. Each has a hot kernel, and a file-local constant of the same name.
#include "column.cuh"

static __constant__ float scale;
extern __device__ float bias;
void other(const float* A, const float* x, float* y);

static __global__ void first(const float* A, const float* x, float* y, int n) { y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n) * scale + bias; }

int main() {
  float *A = filled(size * size), *x = filled(size), *y = filled(size), half = 0.5f;
  cudaMemcpyToSymbol(scale, &half, sizeof half);
  report("first", y, size, [&] { first<<<size / 128, 128>>>(A, x, y, size); });
  other(A, x, y);
}
