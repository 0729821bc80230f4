// Every kernel leaves most of the GPU idle, and so would be faster in smaller blocks. Only the last three may have them.
#include "column.cuh"

__device__ float orbit(double v) {
  for (int k = 0; k < 200; k++) v = sin(v) + 0.25;
  return v;
}

__global__ void reduction(const float* x, float* y) {
  __shared__ float sums[512];
  sums[threadIdx.x] = orbit(x[blockIdx.x * blockDim.x + threadIdx.x]);
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) y[blockIdx.x] = sums[0];
}

__global__ void shuffle(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = __shfl_xor_sync(~0u, orbit(x[i]), 1);
}

__global__ void fixed(const float* x, float* y) {
  int i = blockIdx.x * 512 + threadIdx.x;
  y[i] = orbit(x[i]) + 1;
}

// On this input every block writes the same, so the output alone would not show the dependence.
__global__ void per_block(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = orbit(x[i]) + (x[blockIdx.x] > 1 ? 100 : 2);
}

// Its threads depend on nothing, but it writes what is there already.
__global__ void unchanged(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (orbit(x[i]) > 100) y[i] = 0;
}

__global__ void stride(const float* x, float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = orbit(x[i]) + 3;
}

__global__ void unguarded(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = orbit(x[i]) + 4;
}

__global__ void plane(const float* x, float* y) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y) * 64 + blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = orbit(x[i]) + 5;
}

int main() {
  float *x = filled(size), *y = filled(size);
  report("reduction", y, size, [&] { reduction<<<8, 512>>>(x, y); });
  report("shuffle", y, size, [&] { shuffle<<<8, 512>>>(x, y); });
  report("fixed", y, size, [&] { fixed<<<8, 512>>>(x, y); });
  report("per_block", y, size, [&] { per_block<<<8, 512>>>(x, y); });
  report("unchanged", y, size, [&] { unchanged<<<8, 512>>>(x, y); });
  report("stride", y, size, [&] { stride<<<3, 512>>>(x, y, size); });
  report("unguarded", y, size, [&] { unguarded<<<7, 512>>>(x, y); });
  cudaLaunchConfig_t config = {dim3(2, 2), dim3(32, 32)};
  report("plane", y, size, [&] { cudaLaunchKernelEx(&config, plane, x, y); });
}
