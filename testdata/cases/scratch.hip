// Local arrays that are indexed at run time have registers only if the bound leaves room, and otherwise scratch memory.
#include <hip/hip_runtime.h>

template <int N> __device__ __forceinline__ void tally(double* p, const int* picks, int n) {
  double a[N], b[N], c[N], d[N], sum = 0;
  for (int i = 0; i < N; i++) a[i] = p[threadIdx.x + 64 * i], b[i] = p[threadIdx.x + 96 * i + 1], c[i] = 2 * a[i], d[i] = b[i] - 1;
  for (int r = 0; r < n; r++) {
    int j = picks[r] & (N - 1);
    a[j] += b[3 * j & (N - 1)], c[j] += d[5 * j & (N - 1)];
  }
  for (int i = 0; i < N; i++) sum += a[i] * b[i] + c[i] * d[i];
  p[threadIdx.x] = sum;
}

__global__ void unbounded(double* p, const int* picks, int n) { tally<16>(p, picks, n); }
__global__ void __launch_bounds__(256) roomy(double* p, const int* picks, int n) { tally<16>(p, picks, n); }
__global__ void __launch_bounds__(1024) squeezed(double* p, const int* picks, int n) { tally<16>(p, picks, n); }
__global__ void huge(double* p, const int* picks, int n) { volatile double all[512]; all[*picks] = *p, *p = all[n]; }
