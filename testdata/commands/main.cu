// A plain program that times y = A^T x by itself.
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifndef TUNED_BOUNDS_column_dot
#define TUNED_BOUNDS_column_dot
#endif

__global__ void TUNED_BOUNDS_column_dot column_dot(const float* __restrict__ A, const float* __restrict__ x,
                                                   float* __restrict__ y, int rows, int cols) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= cols) return;
  float sum = 0;
  for (int row = 0; row < rows; row++) sum += A[row * cols + col] * x[row];
  y[col] = sum;
}

__global__ void fill(float* p) { p[blockIdx.x * blockDim.x + threadIdx.x] = (blockIdx.x + threadIdx.x) % 7; }

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "error: %s\n", cudaGetErrorString(status));
  exit(1);
}

int main() {
  const int rows = 8192, cols = 4096, repeats = 20;
  float *A, *x, *y, ms;
  check(cudaMalloc(&A, sizeof(float) * rows * cols));
  check(cudaMalloc(&x, sizeof(float) * rows));
  check(cudaMalloc(&y, sizeof(float) * cols));
  fill<<<rows * cols / 256, 256>>>(A);
  fill<<<rows / 256, 256>>>(x);

  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  for (int i = -1; i < repeats; i++) {
    if (i == 0) check(cudaEventRecord(start));
    column_dot<<<cols / 128, 128>>>(A, x, y, rows, cols);
    check(cudaGetLastError());
  }
  check(cudaEventRecord(stop));
  std::vector<float> result(cols);
  check(cudaMemcpy(result.data(), y, sizeof(float) * cols, cudaMemcpyDeviceToHost));
  check(cudaEventElapsedTime(&ms, start, stop));

  double sum = 0;
  for (float value : result) sum += value;
  printf("sum: %.0f\nkernel: %.5f ms\n", sum, ms / repeats);
}
