// The program crashes if one kernel gets more registers, and stalls on the host if another does. The third may have them.
#include <unistd.h>

#include <cstdlib>

#include "column.cuh"

#define KERNEL(name, factor) \
  __global__ void name(const float* A, const float* x, float* y, int n) { y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n) * factor; }
KERNEL(crashes, 2)
KERNEL(stalls, 3)
KERNEL(sound, 5)

template <class Kernel>
bool grown(Kernel kernel) {
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, kernel);
  return attributes.numRegs > 40;
}

int main() {
  if (grown(crashes)) abort();
  if (grown(stalls)) sleep(60);
  float *A = filled(size * size), *x = filled(size), *y = filled(size);
  for (auto kernel : {crashes, stalls, sound}) report("kernel", y, size, [&] { kernel<<<size / 128, 128>>>(A, x, y, size); });
}
