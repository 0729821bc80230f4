// Kernels whose arguments nobody could describe by hand: a library's, a lambda, and linked lists.
#include <cstdio>

#include "pipeline.h"

template <class Body>
__global__ void for_each(int count, Body body) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}

static __global__ void walk(const Node* const* heads, float* sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (const Node* node = heads[i]; node; node = node->next) sum = weigh(sum, node->value);
  sums[i] = sum;
}

template <class T>
static T* allocate(int count) {
  T* p = nullptr;
  cudaMalloc(&p, count * sizeof(T));
  return p;
}

int main() {
  // More memory than is captured without asking what a launch can reach.
  constexpr int values = 1 << 26, lists = 1 << 18, nodes = 16 * lists, block = 256;
  int16_t *in = allocate<int16_t>(values), *out = allocate<int16_t>(values);
  for_each<<<values / block, block>>>(values, [=] __device__(int i) { in[i] = i * 2654435761u >> 29; });
  for (int i = 0; i < 3; i++) scan(in, out, values);

  Node* pool = allocate<Node>(nodes);
  const Node** heads = allocate<const Node*>(lists);
  for_each<<<nodes / block, block>>>(nodes, [=] __device__(int i) {
    pool[i] = {i + lists < nodes ? pool + i + lists : nullptr, float(out[i])};
    if (i < lists) heads[i] = pool + i * 7 % lists;
  });
  walk<<<lists / block, block>>>(heads, allocate<float>(lists));

  cudaError_t error = cudaDeviceSynchronize();
  puts(cudaGetErrorString(error));
  return error != cudaSuccess;
}
