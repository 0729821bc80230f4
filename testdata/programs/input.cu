// The block comes from the program's input.
#include <cstdlib>

#include "column.cuh"

__global__ void project(const float* A, const float* x, float* y, int n) {
  y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n);
}

int main(int argc, char** argv) {
  int block = argc > 1 ? atoi(argv[1]) : 128;
  float *A = filled((size_t)size * size), *x = filled(size), *y = filled(size);
  report("project", y, size, [&] { project<<<size / block, block>>>(A, x, y, size); });
}
