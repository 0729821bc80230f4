// The kernel and its constant are file-local, and it runs only as a node of a graph that is built by hand.
#include "column.cuh"

namespace {
__constant__ float scale;

__global__ void project(const float* A, const float* x, float* y, int n) { y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n) * scale; }
}

int main() {
  float *A = filled(size * size), *x = filled(size), *y = filled(size), half = 0.5f;
  int n = size;
  cudaMemcpyToSymbol(scale, &half, sizeof half);
  void* args[] = {&A, &x, &y, &n};
  cudaKernelNodeParams launch{(void*)project, size / 128, 128, 0, args};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t step;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);
  cudaGraphInstantiate(&step, graph);
  report("project", y, size, [&] { cudaGraphLaunch(step, 0); });
}
