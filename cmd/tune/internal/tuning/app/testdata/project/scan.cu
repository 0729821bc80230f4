#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include "pipeline.h"

// CUB scans in blocks of 128 threads, except where it has a tuning for the library's own operators.
struct WrappingSum {
  __device__ int16_t operator()(int16_t a, int16_t b) const { return a + b; }
};

void scan(const int16_t* in, int16_t* out, int count) { thrust::inclusive_scan(thrust::device, in, in + count, out, WrappingSum{}); }
