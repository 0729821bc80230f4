#include "gemm.cu"

int main() {
  float *A, *C;
  cudaMalloc(&A, 4096), cudaMalloc(&C, 4096);
  for (int i = 0; i < 3; i++) gemm<<<dim3(2, 2), dim3(16, 16)>>>(A, A, C, 32);
  return cudaDeviceSynchronize();
}
