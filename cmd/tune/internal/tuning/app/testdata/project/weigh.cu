#include "pipeline.h"

__device__ float weigh(float sum, float value) { return sum * 0.5f + value; }
