// Device code as host code, for the stand-in drivers. Threads run one after another.
#include <time.h>

#define __global__
#define __device__
#define __constant__
#define __launch_bounds__(threads)

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim;

extern "C" void standin_place(unsigned block, unsigned thread, unsigned threads) {
  blockIdx.x = block, threadIdx.x = thread, blockDim.x = threads;
}

static inline long long clock64() {
  timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static inline void atomicAdd(float* p, float x) { *p += x; }
