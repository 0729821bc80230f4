// Each kernel's name ends with the axes on which its block may not change.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, int n, int m)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define J (blockIdx.y * blockDim.y + threadIdx.y)
#define K (blockIdx.z * blockDim.z + threadIdx.z)

KERNEL(guarded_) { if (I < n) y[I] = sin(double(x[I])); }
KERNEL(unguarded_) { y[I] = x[I]; }
KERNEL(wide_) { size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; y[i * m] = x[n - 1 - i]; }
KERNEL(only_24_bits_x) { y[__umul24(blockIdx.x, blockDim.x) + threadIdx.x] = 1; }
KERNEL(pointer_) { y += blockIdx.x * size_t(blockDim.x); y[threadIdx.x] = n; }
KERNEL(volume_) { if (I < n && J < m) y[(K * m + J) * n + I] = x[(K * m + J) * n + I + 1]; }
KERNEL(flattened_y) { y[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] = 1; }
KERNEL(stride_) { for (int i = I; i < n; i += gridDim.x * blockDim.x) y[i] = x[i]; }
KERNEL(split_stride_) { for (int b = blockIdx.x * blockDim.x; b + threadIdx.x < n; b += gridDim.x * blockDim.x) y[b + threadIdx.x] = 1; }
KERNEL(column_) { float s = 0; for (int r = 0; r < m; r++) s += x[r * n + blockIdx.x * blockDim.x + threadIdx.x]; y[I] = s; }
KERNEL(atomic_) { assert(n > 0); if (x[I] < 0) printf("%d\n", I); atomicAdd(y, x[I]); }

KERNEL(batch_y) { y[blockIdx.y * n + I] = 1; }
KERNEL(per_block_x) { atomicAdd(y + blockIdx.x, x[I]); }
KERNEL(first_thread_x) { if (threadIdx.x == 0) y[I] = 1; }
KERNEL(fixed_x) { y[blockIdx.x * 256 + threadIdx.x] = 1; }
KERNEL(block_stride_x) { for (int i = I; i < n; i += blockDim.x) y[i] = 1; }
KERNEL(block_count_x) { y[I] = gridDim.x; }
KERNEL(crossed_xy) { y[blockIdx.x * blockDim.y + threadIdx.x] = 1; }
KERNEL(chosen_x) { int i = I; for (int r = 0; r < m; r++) { y[i] += 1; if (x[r] > 0) i = threadIdx.x; } }
KERNEL(two_each_x) { int i = blockIdx.x * blockDim.x * 2 + threadIdx.x; y[i] = y[i + blockDim.x]; }
__device__ __noinline__ float lane(const float* x) { return x[threadIdx.x]; }
KERNEL(callee_x) { y[I] = lane(x); }

KERNEL(barrier_xyz) { y[I] = 1; __syncthreads(); y[I + n] = y[I ^ 1]; }
KERNEL(shared_xyz) { __shared__ float s; atomicAdd(&s, x[I]); y[I] = s; }
KERNEL(dynamic_shared_xyz) { extern __shared__ float d[]; y[I] = d[n]; }
KERNEL(shuffle_xyz) { y[I] = __shfl_down_sync(~0u, x[I], 1); }
KERNEL(vote_xyz) { y[I] = __any_sync(~0u, x[I] > 0); }
KERNEL(lane_xyz) { unsigned l; asm("mov.u32 %0, %%laneid;" : "=r"(l)); y[I] = l; }
KERNEL(signal_xyz) { y[I] = 1; __threadfence(); y[I + n] = 2; }
KERNEL(lockstep_xyz) { volatile float* v = y; v[I] += v[I + 16]; }
KERNEL(heap_xyz) { ((void**)y)[I] = malloc(n); }
KERNEL(rank_xyz) { y[I] = cooperative_groups::this_thread_block().thread_rank(); }
extern "C" __global__ void __cluster_dims__(2) cluster_xyz(float* y) { y[I] = 1; }
