// One kernel for each way of launching and each kind of memory. Those named refused_* cannot be replayed.
// Each changes its output, so that a replay which missed an input shows.
#include <cooperative_groups.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(call) \
  if (cudaError_t e = (call)) exit((printf("line %d: %s\n", __LINE__, cudaGetErrorString(e)), 1))
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x

constexpr int block = 128, grid = 16, n = block * grid;

__global__ void pitched(float* rows, size_t pitch) { ((float*)((char*)rows + blockIdx.x * pitch))[threadIdx.x] += threadIdx.x; }
__global__ void pooled(const float* in, float* out) { INDEX; out[i] = in[i] + 1; }
__global__ void on_host(const float* mapped, float* registered) { INDEX; registered[i] += mapped[i]; }

__managed__ float offset;
__global__ void managed(float* data) { INDEX; data[i] += offset; }

namespace {
__constant__ float scale;
}
static __device__ float history[n];
__device__ float table[n], *alias = table;
__device__ float twice(float x) { return 2 * x; }
__device__ float halved(float x) { return x / 2; }
__device__ float (*steps[])(float) = {twice, halved};
__global__ void globals(float* table_by_address, float* out) {
  static const float weights[] = {3, 1, 4, 1, 5};
  static float calls[n];
  INDEX;
  history[i] += steps[i % 2](scale) * weights[i % 5] + ++calls[i];
  table_by_address[i] += sin((double)history[i]);
  __syncthreads();
  out[i] = alias[i ^ 1];
}

__global__ void large_shared(float* out, int words) {
  extern __shared__ float shared[];
  shared[words - 1 - threadIdx.x] = threadIdx.x;
  __syncthreads();
  INDEX;
  out[i] += shared[words - block + threadIdx.x];
#if __CUDA_ARCH__ >= 900
  out[i] += cooperative_groups::this_cluster().block_rank();
#endif
}

__global__ void cooperative(float* a, float* b) {
  INDEX;
  a[i] += i;
  cooperative_groups::this_grid().sync();
  b[i] = a[n - 1 - i];
}

__device__ __noinline__ float descend(int depth) {
  volatile float frame[16];
  frame[depth % 16] = depth;
  return depth ? descend(depth - 1) + frame[depth % 16] : 0;
}
__global__ void needs_limits(float* out, int depth) {
  void* scratch = malloc(12 << 20); // more than the default heap
  *out += descend(depth) + (scratch ? 1000 : 0);
  free(scratch);
}

__global__ void atomics(const float* in, float* sum, int* queue) {
  INDEX;
  atomicAdd(sum, in[i] / 7);
  queue[1 + atomicAdd(queue, 1)] = i;
}

__global__ void refused_graph(float* out) { INDEX; out[i] += 1; }
__global__ void refused_texture(cudaTextureObject_t texture, float* out) { INDEX; out[i] += tex1Dfetch<float>(texture, i); }
__global__ void fill_heap(float** slot) { *(*slot = (float*)malloc(4)) = 42; }
__global__ void refused_heap(float** slot, float* out) { *out += **slot; }

static float ramp[n];

static float* device_ramp() {
  float* p;
  CHECK(cudaMalloc(&p, sizeof ramp));
  CHECK(cudaMemcpy(p, ramp, sizeof ramp, cudaMemcpyHostToDevice));
  return p;
}

static void use_memory_of_each_kind() {
  float *rows, *unified, *mapped, *registered = (float*)aligned_alloc(4096, sizeof ramp);
  size_t pitch;
  CHECK(cudaMallocPitch(&rows, &pitch, (block + 3) * sizeof(float), grid));
  CHECK(cudaMemset2D(rows, pitch, 0x3f, block * sizeof(float), grid));
  pitched<<<grid, block>>>(rows, pitch);

  std::thread([] {
    float *in, *out;
    CHECK(cudaMallocAsync(&in, sizeof ramp, cudaStreamPerThread));
    CHECK(cudaMallocAsync(&out, sizeof ramp, cudaStreamPerThread));
    CHECK(cudaMemcpyAsync(in, ramp, sizeof ramp, cudaMemcpyHostToDevice, cudaStreamPerThread));
    pooled<<<grid, block, 0, cudaStreamPerThread>>>(in, out);
    CHECK(cudaFreeAsync(in, cudaStreamPerThread));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();

  CHECK(cudaMallocManaged(&unified, sizeof ramp));
  memcpy(unified, ramp, sizeof ramp);
  offset = 5;
  managed<<<grid, block>>>(unified);

  CHECK(cudaHostAlloc(&mapped, sizeof ramp, cudaHostAllocMapped));
  CHECK(cudaHostRegister(registered, sizeof ramp, cudaHostRegisterMapped));
  memcpy(mapped, ramp, sizeof ramp);
  memcpy(registered, ramp, sizeof ramp);
  on_host<<<grid, block>>>(mapped, registered);

  float *address, three = 3;
  CHECK(cudaGetSymbolAddress((void**)&address, table));
  CHECK(cudaMemcpyToSymbol(scale, &three, sizeof three));
  CHECK(cudaMemcpyToSymbol(history, ramp, sizeof ramp));
  globals<<<grid, block>>>(address, device_ramp());
}

static void launch_in_each_way() {
  int major, shared = 60 << 10, resident, *queue;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  CHECK(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
  CHECK(cudaFuncSetCacheConfig(large_shared, cudaFuncCachePreferShared));
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {grid, block, (size_t)shared, 0, &cluster, major >= 9};
  CHECK(cudaLaunchKernelEx(&config, large_shared, device_ramp(), shared / 4));

  float *a = device_ramp(), *b = device_ramp();
  void* args[] = {&a, &b};
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, cooperative, block, 0));
  CHECK(cudaLaunchCooperativeKernel((void*)cooperative, grid, block, args));

  needs_limits<<<1, 1>>>(a, 30);

  CHECK(cudaMalloc(&queue, (n + 1) * sizeof(int)));
  CHECK(cudaMemset(queue, 0, sizeof(int)));
  atomics<<<grid, block>>>(device_ramp(), b, queue);
}

static void do_what_cannot_be_replayed() {
  float *out = device_ramp(), **slot;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  refused_graph<<<grid, block, 0, stream>>>(out);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, stream));

  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {device_ramp(), cudaCreateChannelDesc<float>(), sizeof ramp};
  cudaTextureDesc description = {};
  cudaTextureObject_t texture;
  CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
  refused_texture<<<grid, block>>>(texture, out);

  CHECK(cudaMalloc(&slot, sizeof *slot));
  fill_heap<<<1, 1>>>(slot);
  refused_heap<<<1, 1>>>(slot, out);
}

int main() {
  for (int i = 0; i < n; i++) ramp[i] = i;
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  use_memory_of_each_kind();
  launch_in_each_way();
  do_what_cannot_be_replayed();
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}
