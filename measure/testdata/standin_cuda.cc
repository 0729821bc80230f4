// A libcuda for tests. cuda.h checks each signature and gives each function its versioned name.
#include <cuda.h>

#include "standin.h"
using namespace standin;

#define DONE return poisoned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS

static Kernel gate, hash;
static size_t stack = 1024;

CUresult cuInit(unsigned) { return devices() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int* v) { *v = 12040; DONE; }
CUresult cuDeviceGetCount(int* n) { *n = devices(); DONE; }
CUresult cuDeviceGet(CUdevice* d, int i) { *d = i; DONE; }
CUresult cuDeviceGetName(char* s, int n, CUdevice) { snprintf(s, n, "Stand-in"); DONE; }
CUresult cuDeviceTotalMem(size_t* n, CUdevice) { *n = total(); DONE; }
extern "C" CUresult cuDeviceGetUuid_v2(CUuuid* id, CUdevice d) { memset(id, 0xa0 + d, sizeof *id); DONE; }

CUresult cuDeviceGetAttribute(int* v, CUdevice_attribute a, CUdevice) {
  switch (a) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *v = multiprocessors; DONE;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *v = l2_bytes; DONE;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *v = 8; DONE;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *v = 6; DONE;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorName(CUresult e, const char** s) {
  *s = e == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER";
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char** s) { *s = "refused"; return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice) { *c = (CUcontext)&stack; DONE; }
CUresult cuCtxSetCurrent(CUcontext) { DONE; }
CUresult cuCtxSynchronize() { DONE; }
// As in a real context, the size of printf's buffer is settled once a kernel has used it. Here any kernel does.
static size_t printf_bytes = 1 << 20;
CUresult cuCtxGetLimit(size_t* v, CUlimit l) { if (l > CU_LIMIT_PRINTF_FIFO_SIZE) return CUDA_ERROR_INVALID_VALUE; *v = l ? printf_bytes : stack; DONE; }
CUresult cuCtxSetLimit(CUlimit l, size_t v) {
  if (l > CU_LIMIT_PRINTF_FIFO_SIZE || l && launches) return CUDA_ERROR_INVALID_VALUE;
  if (!l) used += (v - stack) * 1024; // each resident thread has a stack
  (l ? printf_bytes : stack) = v;
  DONE;
}

CUresult cuMemGetInfo(size_t* left, size_t* all) { *all = total(), *left = total() - used; DONE; }
CUresult cuMemAlloc(CUdeviceptr* p, size_t n) { if (!(*p = (CUdeviceptr)allocate(n))) return CUDA_ERROR_OUT_OF_MEMORY; DONE; }
CUresult cuMemFree(CUdeviceptr p) { release((void*)p); DONE; }
CUresult cuMemHostAlloc(void** p, size_t n, unsigned flags) { if (flags != CU_MEMHOSTALLOC_DEVICEMAP) return CUDA_ERROR_INVALID_VALUE; *p = malloc(n); DONE; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* d, void* p, unsigned) { *d = (CUdeviceptr)p; DONE; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t n) { memcpy((void*)to, from, n); DONE; }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t n) { memcpy(to, (void*)from, n); DONE; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t n, CUstream) { memcpy((void*)to, (void*)from, n); DONE; }
CUresult cuMemsetD8Async(CUdeviceptr p, unsigned char v, size_t n, CUstream) { memset((void*)p, v, n); DONE; }

CUresult cuEventCreate(CUevent* e, unsigned) { *e = (CUevent) new double; DONE; }
CUresult cuEventRecord(CUevent e, CUstream) { *(double*)e = now_ms(); DONE; }
#undef cuEventElapsedTime  // the first version is the one that every driver has
extern "C" CUresult cuEventElapsedTime(float* ms, CUevent a, CUevent b) { *ms = *(double*)b - *(double*)a; DONE; }

CUresult cuModuleLoadData(CUmodule* m, const void* image) {
  // A real cubin loads too, and its kernels do nothing.
  bool cubin = !strncmp((const char*)image, ELFMAG, SELFMAG) && ((const Elf64_Ehdr*)image)->e_machine == EM_CUDA;
  bool helpers = cubin || strstr((const char*)image, ".entry lbtune_hash");
  if (!(*m = (CUmodule)(helpers ? &hash : load(image)))) return CUDA_ERROR_INVALID_IMAGE;
  DONE;
}
CUresult cuModuleUnload(CUmodule m) { if (m != (CUmodule)&hash) dlclose(m); DONE; }

CUresult cuModuleGetFunction(CUfunction* f, CUmodule m, const char* name) {
  Kernel* k = m != (CUmodule)&hash ? kernel(m, name) : strcmp(name, "lbtune_hash") ? &gate : &hash;
  if (!(*f = (CUfunction)k)) return CUDA_ERROR_NOT_FOUND;
  DONE;
}

CUresult cuModuleGetGlobal(CUdeviceptr* p, size_t* size, CUmodule m, const char* name) {
  if (!(*p = (CUdeviceptr)variable(m, name, size))) return CUDA_ERROR_NOT_FOUND;
  DONE;
}

CUresult cuFuncGetAttribute(int* v, CUfunction_attribute a, CUfunction f) {
  switch (a) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *v = ((Kernel*)f)->max_shared; DONE;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *v = 2048; DONE;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute a, int v) {
  if (a != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || v > 99 << 10) return CUDA_ERROR_INVALID_VALUE;
  ((Kernel*)f)->max_shared = v;
  DONE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* n, CUfunction, int, size_t) { *n = resident_blocks; DONE; }

// Any checksum will do, so this is FNV-1a.
static void hash_pieces(unsigned count, void** params) {
  uint64_t *pieces = *(uint64_t**)params[0], *sums = *(uint64_t**)params[1];
  for (unsigned i = 0; i < count; i++) {
    uint64_t sum = 0xcbf29ce484222325;
    for (uint64_t j = 0; j < pieces[2 * i + 1]; j++) sum = (sum ^ ((uint8_t*)pieces[2 * i])[j]) * 0x100000001b3;
    sums[i] += sum;
  }
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned, unsigned, unsigned bx, unsigned, unsigned, unsigned shared,
                        CUstream, void** params, void** extra) {
  Kernel* k = (Kernel*)f;
  if (extra || bx > k->max_threads || (int)shared > k->max_shared) return CUDA_ERROR_INVALID_VALUE;
  if (k == &hash) hash_pieces(gx, params);
  else if (k != &gate) launch(k, gx, bx, params);
  return CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                   unsigned shared, CUstream s, void** params) {
  return cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, s, params, nullptr);
}

#include "standin_replay.h"
