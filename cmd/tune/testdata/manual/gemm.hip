#include <hip/hip_runtime.h>
#include "gemm.cu"
