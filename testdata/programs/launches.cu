// With no argument, a kernel that a bound makes faster. "small N" times N tiny launches of it. "unfit" launches it in the
// ways that a winner for blocks of 128 refuses, and prints what they computed.
#include <chrono>
#include <cstring>

#include "column.cuh"

__device__ unsigned blocks_run;
__constant__ float scale;

__global__ void project(const float* A, const float* x, float* y, int n) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  float s = 0;
  for (int r = 0; r < n; r++) s += A[(long)r * n + c] * x[r];
  y[c] = s * scale;
  if (threadIdx.x == 0) atomicAdd(&blocks_run, 1);
}

void unfit(float* A, float* x, float* y) {
  int n = size, shared_bytes = 60 << 10;
  void* args[] = {&A, &x, &y, &n};
  auto check = [&](const char* how) {
    unsigned blocks;
    float last;
    cudaDeviceSynchronize();
    cudaMemcpyFromSymbol(&blocks, blocks_run, sizeof blocks);
    cudaMemcpy(&last, y + size - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%s: %u blocks, %.8g, %s\n", how, blocks, last, cudaGetErrorName(cudaGetLastError()));
    cudaMemset(y, 0, size * sizeof(float));
  };
  project<<<size / 128, 128>>>(A, x, y, n);
  check("as tuned");
  cudaFuncSetAttribute(project, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  project<<<size / 1024, 1024, shared_bytes>>>(A, x, y, n);
  check("a larger block");

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  project<<<size / 256, 256, 0, stream>>>(A, x, y, n);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphNode_t node;
  cudaKernelNodeParams params = {(void*)project, size / 512, 512, 0, args, nullptr};
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &params);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);
  check("a graph");

  int multiprocessors, threads;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0);
  n = 0, y = A;
  cudaLaunchCooperativeKernel(project, multiprocessors * threads / 128, 128, args);
  check("a cooperative launch that fills the GPU");
}

int main(int argc, char** argv) {
  float *A = filled(size * size), *x = filled(size), *y = filled(size), two = 2;
  cudaMemcpyToSymbol(scale, &two, sizeof two);
  if (argc == 1) {
    report("project", y, size, [&] { project<<<size / 128, 128>>>(A, x, y, size); });
  } else if (strcmp(argv[1], "unfit") == 0) {
    unfit(A, x, y);
  } else {
    project<<<1, 128>>>(A, x, y, 0);
    cudaDeviceSynchronize();
    auto begin = std::chrono::steady_clock::now();
    for (int i = atoi(argv[2]); i > 0; i--) project<<<1, 128>>>(A, x, y, 0);
    cudaDeviceSynchronize();
    printf("small %.3f ms, checksum 0\n", std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin).count());
  }
}
