// Twelve hot kernels in one unit that is slow to compile. They differ in their registers, blocks and bounds, and all but
// two could take another block.
#include "column.cuh"

constexpr int threads = 64 * 1024;

// Each thread keeps that many values in registers.
template <int Values>
__device__ __forceinline__ float relax(const float* x, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v[Values], sum = 0;
#pragma unroll
  for (int k = 0; k < Values; k++) v[k] = x[(i + k * 4099) % threads];
  for (int step = 0; step < steps; step++) {
#pragma unroll
    for (int k = 0; k < Values; k++) v[k] = 0.5f * v[k] + 0.25f * expf(-v[(k + 1) % Values]) + 0.25f / (2 + v[(k + 7) % Values]);
  }
#pragma unroll
  for (int k = 0; k < Values; k++) sum += v[k];
  return sum;
}

#define ALONE(name, bound, values)                                      \
  __global__ void bound name(const float* x, float* y, int steps) {     \
    y[blockIdx.x * blockDim.x + threadIdx.x] = relax<values>(x, steps); \
  }

#define IN_WARPS(name, values)                                                                   \
  __global__ void name(const float* x, float* y, int steps) {                                    \
    y[blockIdx.x * blockDim.x + threadIdx.x] = __shfl_xor_sync(~0u, relax<values>(x, steps), 1); \
  }

ALONE(k1, , 16)
ALONE(k2, , 32)
ALONE(k3, , 56)
ALONE(k4, , 80)
ALONE(k5, __launch_bounds__(128), 24)
ALONE(k6, __launch_bounds__(256), 40)
ALONE(k7, __launch_bounds__(256, 4), 72)
ALONE(k8, __launch_bounds__(512), 120)
ALONE(k9, __launch_bounds__(1024), 64)
ALONE(k10, __launch_bounds__(1024), 88)
IN_WARPS(k11, 48)
IN_WARPS(k12, 96)

int main() {
  const struct {
    const char* name;
    void (*kernel)(const float*, float*, int);
    int block, values;
  } all[] = {{"k1", k1, 256, 16},  {"k2", k2, 256, 32},    {"k3", k3, 128, 56},   {"k4", k4, 256, 80},
             {"k5", k5, 128, 24},  {"k6", k6, 256, 40},    {"k7", k7, 256, 72},   {"k8", k8, 512, 120},
             {"k9", k9, 1024, 64}, {"k10", k10, 1024, 88}, {"k11", k11, 256, 48}, {"k12", k12, 128, 96}};
  float *x = filled(threads), *y = filled(threads);
  for (auto k : all) report(k.name, y, threads, [&] { k.kernel<<<threads / k.block, k.block>>>(x, y, 35000 / k.values); });
}
