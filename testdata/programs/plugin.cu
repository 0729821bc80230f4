// A shared library, whose grid follows from an occupancy query.
#include "column.cuh"

__global__ void project(const float* A, const float* x, float* y, int n) {
  if (blockIdx.x * blockDim.x < n) y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n);
}

extern "C" void run() {
  float *A = filled(size * size), *x = filled(size), *y = filled(size);
  int resident;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, project, 128, 0);
  report("project", y, size, [&] { project<<<size / 128 + resident, 128>>>(A, x, y, size); });
}
