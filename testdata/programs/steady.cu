// Launches one kernel for a number of steps, and then works on the host. Run it as: steady STEPS HOST_SECONDS
#include <unistd.h>

#include <cstdlib>

#include "column.cuh"

__global__ void project(const float* A, const float* x, float* y, int n) { y[blockIdx.x * blockDim.x + threadIdx.x] += column_sum(A, x, n); }

int main(int, char** argv) {
  float *A = filled(size * size), *x = filled(size), *y = filled(size);
  int steps = atoi(argv[1]);
  report("project", y, size, [&] {
    for (int i = 0; i < steps; i++) project<<<size / 128, 128>>>(A, x, y, size);
  });
  sleep(atoi(argv[2]));
}
