// A libamdhip64 for tests. The real header checks each signature, and the refusals are those of the real runtime 7.2.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#include <pthread.h>

#include "standin.h"
using namespace standin;

#ifndef ROCM_5_2
#define ROCM_5_2 0
#endif

#define DONE return poisoned ? hipErrorIllegalAddress : hipSuccess

hipError_t hipInit(unsigned) { return devices() ? hipSuccess : hipErrorNoDevice; }
hipError_t hipRuntimeGetVersion(int* v) { *v = ROCM_5_2 ? 50221153 : 70253211; DONE; }
hipError_t hipGetDeviceCount(int* n) { *n = devices(); DONE; }
hipError_t hipDeviceGet(hipDevice_t* d, int i) { *d = i; DONE; }
hipError_t hipDeviceGetName(char* s, int n, hipDevice_t) { snprintf(s, n, "Stand-in"); DONE; }
hipError_t hipDeviceTotalMem(size_t* n, hipDevice_t) { *n = total(); DONE; }
hipError_t hipDeviceGetUuid(hipUUID* id, hipDevice_t d) {
  *id = {};
  if (setting("STANDIN_NO_UUID", 0)) strcpy(id->bytes, "XX");
  else memset(id, 'a' + d, sizeof *id);
  DONE;
}
hipError_t hipDeviceGetPCIBusId(char* s, int n, int d) { snprintf(s, n, "0000:0%d:00.0", d); DONE; }

const char* hipGetErrorName(hipError_t e) {
#define NAME(error) if (e == error) return #error
  NAME(hipErrorInvalidValue); NAME(hipErrorOutOfMemory); NAME(hipErrorInvalidDevice); NAME(hipErrorInvalidImage);
  NAME(hipErrorNotFound); NAME(hipErrorIllegalAddress); NAME(hipErrorLaunchFailure);
  return "hipErrorUnknown";
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* p, int) {
  *p = {};
  strcpy(p->name, "Stand-in, not a gfx1030");
  strcpy(p->gcnArchName, "gfx90a:sramecc+:xnack-");
  DONE;
}

hipError_t hipDeviceGetAttribute(int* v, hipDeviceAttribute_t a, int) {
  switch (a) {
    case hipDeviceAttributeMultiprocessorCount: *v = multiprocessors; DONE;
    case hipDeviceAttributeL2CacheSize: *v = l2_bytes; DONE;
    default: return hipErrorInvalidValue;
  }
}

hipError_t hipSetDevice(int d) { if (d >= devices()) return hipErrorInvalidDevice; DONE; }

// The callback runs on its own thread, and must end once the gate opens.
static pthread_t callback_thread;
static struct { hipStreamCallback_t run; void* data; } callback;

hipError_t hipStreamAddCallback(hipStream_t, hipStreamCallback_t run, void* data, unsigned) {
  callback = {run, data};
  pthread_create(&callback_thread, nullptr, [](void*) -> void* { callback.run(nullptr, hipSuccess, callback.data); return nullptr; }, nullptr);
  DONE;
}

hipError_t hipDeviceSynchronize() {
  if (callback.run) pthread_join(callback_thread, nullptr);
  callback = {};
  DONE;
}

hipError_t hipMemGetInfo(size_t* left, size_t* all) { *all = total(), *left = total() - used; DONE; }
hipError_t hipMalloc(void** p, size_t n) { if (!(*p = allocate(n))) return hipErrorOutOfMemory; DONE; }
hipError_t hipFree(void* p) { release(p); DONE; }
hipError_t hipHostMalloc(void** p, size_t n, unsigned flags) { if (flags != hipHostMallocMapped) return hipErrorInvalidValue; *p = malloc(n); DONE; }
#if HIP_VERSION_MAJOR >= 7
using Source = const void*;
#else
using Source = void*;
#endif
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, Source from, size_t n) { memcpy(to, from, n); DONE; }
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t n) { memcpy(to, from, n); DONE; }
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t n, hipStream_t) { memcpy(to, from, n); DONE; }

// The flush is the only large one, and nothing reads it.
hipError_t hipMemsetD8Async(hipDeviceptr_t p, unsigned char v, size_t n, hipStream_t) { if (n < 64 << 20) memset(p, v, n); DONE; }

// ROCm 5.2 refuses hipEventDisableSystemFence. The later runtime insists on it here, so that its lack shows.
hipError_t hipEventCreateWithFlags(hipEvent_t* e, unsigned flags) {
  if (flags != (ROCM_5_2 ? 0 : 0x20000000)) return hipErrorInvalidValue;
  *e = (hipEvent_t) new double;
  DONE;
}

hipError_t hipEventRecord(hipEvent_t e, hipStream_t) { *(double*)e = now_ms(); DONE; }
hipError_t hipEventElapsedTime(float* ms, hipEvent_t a, hipEvent_t b) { *ms = *(double*)b - *(double*)a; DONE; }

hipError_t hipModuleLoadData(hipModule_t* m, const void* image) { if (!(*m = (hipModule_t)load(image))) return hipErrorInvalidImage; DONE; }
hipError_t hipModuleUnload(hipModule_t m) { dlclose(m); DONE; }
hipError_t hipModuleGetFunction(hipFunction_t* f, hipModule_t m, const char* name) { if (!(*f = (hipFunction_t)kernel(m, name))) return hipErrorNotFound; DONE; }
hipError_t hipModuleGetGlobal(hipDeviceptr_t* p, size_t* size, hipModule_t m, const char* name) { if (!(*p = variable(m, name, size))) return hipErrorNotFound; DONE; }
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* n, hipFunction_t, int, size_t) { *n = resident_blocks; DONE; }

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gx, unsigned, unsigned, unsigned bx, unsigned, unsigned, unsigned shared,
                                 hipStream_t, void** params, void** extra) {
  if (extra || !gx || bx > 1024 || shared > 64 << 10) return hipErrorInvalidValue;
  if (bx > ((Kernel*)f)->max_threads) return hipErrorLaunchFailure;  // which, unlike CUDA's, does not stay
  launch((Kernel*)f, gx, bx, params);
  return hipSuccess;
}

#if !ROCM_5_2
extern "C" hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                                       unsigned bz, unsigned shared, hipStream_t stream, void** params) {
  return hipModuleLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, stream, params, nullptr);
}
#endif
