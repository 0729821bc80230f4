// A launch that reaches 10 GiB in which no two chunks are equal, and changes a part of it.
#include <cstdio>

constexpr size_t words = (10ull << 30) / 8, sums = 1 << 24;

__global__ void fill(size_t* data) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += sums) data[i] = i * 0x9e3779b97f4a7c15;
}

__global__ void fold(const size_t* data, size_t* out) {
  size_t first = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (size_t i = first; i < words; i += sums) sum = sum * 31 + data[i];
  out[first] = sum;
}

int main() {
  size_t *data, *out;
  cudaMalloc(&data, words * 8);
  cudaMalloc(&out, sums * 8);
  fill<<<sums / 256, 256>>>(data);
  fold<<<sums / 256, 256>>>(data, out);
  cudaError_t error = cudaDeviceSynchronize();
  puts(cudaGetErrorString(error));
  return error != cudaSuccess;
}
