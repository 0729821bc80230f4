#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include "pipeline.h"

void scan(const int16_t* in, int16_t* out, int count) { thrust::inclusive_scan(thrust::device, in, in + count, out); }
