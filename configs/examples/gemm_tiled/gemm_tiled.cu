// C = A * B for row-major n x n matrices, n a multiple of 128. A block computes a BM x BN tile of C, BK
// columns of A at a time, and each thread TM x TN of it. Launch with a (BN/TN) x (BM/TM) block and an
// (n/BN) x (n/BM) grid. The job, or an exported header, defines the five sizes.
extern "C" __global__ void gemm_tiled(const float* __restrict__ A, const float* __restrict__ B,
                                      float* __restrict__ C, int n) {
  constexpr int columns = BN / TN, threads = columns * (BM / TM);
  __shared__ float As[BK][BM + 4], Bs[BK][BN];
  const int tx = threadIdx.x, ty = threadIdx.y, t = ty * columns + tx;
  const int row = blockIdx.y * BM, col = blockIdx.x * BN;
  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < n; k0 += BK) {
    for (int i = t; i < BM * BK; i += threads) As[i % BK][i / BK] = A[(row + i / BK) * n + k0 + i % BK];
    for (int i = t; i < BK * BN; i += threads) Bs[i / BN][i % BN] = B[(k0 + i / BN) * n + col + i % BN];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < BK; k++)
#pragma unroll
      for (int i = 0; i < TM; i++)
#pragma unroll
        for (int j = 0; j < TN; j++) acc[i][j] += As[k][ty * TM + i] * Bs[k][tx * TN + j];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < TM; i++)
#pragma unroll
    for (int j = 0; j < TN; j++) C[(row + ty * TM + i) * n + col + tx * TN + j] = acc[i][j];
}
