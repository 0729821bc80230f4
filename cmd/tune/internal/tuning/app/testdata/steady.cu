// Launches one kernel a few times.
__global__ void column_sums(const float* A, float* y, int rows, int cols) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  float s = 1;
  for (int r = 0; r < rows; r++) s += A[(long)r * cols + c] * A[r];
  y[c] = s;
}

int main() {
  const int rows = 1024, cols = 4096;
  float *A, *y;
  cudaMalloc(&A, sizeof(float) * rows * cols);
  cudaMalloc(&y, sizeof(float) * cols);
  cudaMemset(A, 0, sizeof(float) * rows * cols);
  for (int i = 0; i < 20; i++) column_sums<<<cols / 128, 128>>>(A, y, rows, cols);
  return cudaDeviceSynchronize();
}
