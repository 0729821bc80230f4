// Answers occupancy questions from the toolkit's cuda_occupancy.h, one a line. A question is: compute
// capability, threads and shared KiB a multiprocessor, block, registers, static bytes, dynamic bytes, barriers.
// Its answer is the resident blocks and then the limits that bind, or "unknown" for a GPU that the header lacks.
#include <cuda_occupancy.h>
#include <stdio.h>

int main() {
  int capability, block, sharedKiB;
  size_t dynamic;
  cudaOccDeviceProp gpu;
  cudaOccFuncAttributes kernel;
  while (scanf("%d %d %d %d %d %zu %zu %d", &capability, &gpu.maxThreadsPerMultiprocessor, &sharedKiB, &block, &kernel.numRegs,
               &kernel.sharedSizeBytes, &dynamic, &kernel.numBlockBarriers) == 8) {
    gpu.computeMajor = capability / 10;
    gpu.computeMinor = capability % 10;
    gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    gpu.regsPerMultiprocessor = 65536;
    gpu.regsPerBlock = capability == 53 || capability == 62 ? 32768 : 65536;
    gpu.warpSize = 32;
    gpu.numSms = 1;
    // The shared memory is the largest carve-out that the header knows for this GPU.
    size_t shared = 1 << 20;
    while (shared && cudaOccAlignUpShmemSizeVoltaPlus(&shared, &gpu) != CUDA_OCC_SUCCESS) shared -= 1024;
    if (capability < 70) shared = sharedKiB << 10;
    gpu.sharedMemPerMultiprocessor = shared;
    gpu.sharedMemPerBlock = 48 << 10;
    gpu.reservedSharedMemPerBlock = capability >= 80 ? 1024 : 0;
    gpu.sharedMemPerBlockOptin = capability < 70 ? gpu.sharedMemPerBlock : shared - gpu.reservedSharedMemPerBlock;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin - kernel.sharedSizeBytes;

    cudaOccDeviceState state;
    cudaOccResult r;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &gpu, &kernel, &state, block, dynamic) != CUDA_OCC_SUCCESS) {
      puts("unknown");
      continue;
    }
    auto named = [&](unsigned limit, const char* name) { return r.limitingFactors & limit ? name : ""; };
    printf("%d%s%s%s%s%s\n", r.activeBlocksPerMultiprocessor, named(OCC_LIMIT_WARPS, " threads"), named(OCC_LIMIT_BLOCKS, " blocks"),
           named(OCC_LIMIT_SHARED_MEMORY, " shared memory"), named(OCC_LIMIT_BARRIERS, " barriers"), named(OCC_LIMIT_REGISTERS, " registers"));
  }
}
