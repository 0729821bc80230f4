// A stand-in for libcuda and libcupti in one, written against their real headers. Device memory is host
// memory, a kernel is a C function, and a launch lasts one microsecond a block. It starts with the
// module that STANDIN_MODULE names.
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "standin.h"

static CUpti_CallbackFunc subscriber;
static bool enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE], tracing;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t buffer_size, buffer_used;
unsigned counter;
static _Thread_local uint32_t correlation;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc callback, void *) {
  subscriber = callback;
  return getenv("STANDIN_BUSY") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiGetResultString(CUptiResult, const char **name) { return *name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", CUPTI_SUCCESS; }
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) { return enabled[domain][id] = on, CUPTI_SUCCESS; }
CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain) { return memset(enabled[domain], on, sizeof *enabled), CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return tracing = true, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request, complete_buffer = complete;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t used, CUpti_Activity **record) {
  *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel9) : records);
  return (uint8_t *)*record < records + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
static void hand_over(void) {
  if (buffer) complete_buffer(NULL, 0, buffer, buffer_size, buffer_used);
  buffer = NULL, buffer_used = 0;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  pthread_mutex_lock(&lock);
  hand_over();
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

// Launches follow each other in one stream. With STANDIN_EARLY each starts that many nanoseconds before the last has ended.
static void trace(const struct kernel *k, unsigned grid, unsigned block, bool cooperative) {
  CUpti_ActivityKernel9 record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = k->name, .correlationId = correlation,
                                  .gridX = grid, .gridY = 1, .gridZ = 1, .blockX = block, .blockY = 1, .blockZ = 1, .launchType = cooperative};
  pthread_mutex_lock(&lock);
  static uint64_t now = 1000000;
  record.start = now - (now > 1000000 ? atoi(getenv("STANDIN_EARLY") ?: "0") : 0);
  record.end = now += 1000 * grid;
  if (buffer_used + sizeof record > buffer_size) hand_over();
  if (!buffer) request_buffer(&buffer, &buffer_size, &(size_t){0});
  memcpy(buffer + buffer_used, &record, sizeof record);
  buffer_used += sizeof record;
  pthread_mutex_unlock(&lock);
}

static void announce(CUpti_ApiCallbackSite site, CUpti_CallbackId id, const char *name, const void *params) {
  static _Atomic uint32_t calls;
  if (site == CUPTI_API_ENTER) correlation = ++calls;
  CUpti_CallbackData call = {.callbackSite = site, .correlationId = correlation, .functionName = name, .functionParams = params, .functionReturnValue = &(CUresult){CUDA_SUCCESS}};
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

#define TRACED(name, work, ...)                                              \
  name##_params params = {__VA_ARGS__};                                      \
  announce(CUPTI_API_ENTER, CUPTI_DRIVER_TRACE_CBID_##name, #name, &params); \
  work;                                                                      \
  announce(CUPTI_API_EXIT, CUPTI_DRIVER_TRACE_CBID_##name, #name, &params);  \
  return CUDA_SUCCESS

static void run(CUfunction f, unsigned grid, unsigned block, void **args, bool cooperative) {
  const struct kernel *k = (const void *)f;
  k->run(args);
  if (tracing) trace(k, grid, block, cooperative);
}

static void load(const char *cubin, size_t size) {
  CUpti_ResourceData module = {.resourceDescriptor = &(CUpti_ModuleResourceData){.cubinSize = size, .pCubin = cubin}};
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][CUPTI_CBID_RESOURCE_MODULE_LOADED]) subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

static size_t size_of(const Elf64_Ehdr *elf) { return MAX(elf->e_shoff + elf->e_shnum * elf->e_shentsize, elf->e_phoff + elf->e_phnum * elf->e_phentsize); }

static bool has(const void *module, const char *name) { return module && memcmp(module, ELFMAG, SELFMAG) == 0 && memmem(module, size_of(module), name, strlen(name)); }

// With STANDIN_NO_SWAP it acts as a driver that does not look at what a callback has changed. It makes nothing of PTX.
static void load_cubin(CUmodule *module, const void *given, const void *swapped) {
  const Elf64_Ehdr *elf = getenv("STANDIN_NO_SWAP") ? given : swapped;
  if (has(elf, "")) load((const char *)elf, size_of(elf));
  *module = (CUmodule)elf;
}

static void say_original(void **) { puts("its own code ran"); }
static struct kernel original = {"original", say_original};

CUresult cuInit(unsigned) {
  static int calls;
  if (calls++ || !*(getenv("CUDA_VISIBLE_DEVICES") ?: "0")) return CUDA_ERROR_NO_DEVICE; // to NVRTC, which would go on to use the driver's cache
  if (!getenv("CUDA_INJECTION64_PATH")) return CUDA_SUCCESS;
  int (*initialize)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
  initialize();
  static char image[1 << 20];
  FILE *file = fopen(getenv("STANDIN_MODULE") ?: "/dev/null", "r");
  load(image, fread(image, 1, sizeof image, file));
  return CUDA_SUCCESS;
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) { TRACED(cuModuleLoadData, load_cubin(module, image, params.image), module, image); }
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  TRACED(cuModuleLoadDataEx, load_cubin(module, image, params.image), module, image, count, options, values);
}
// The program comes with the handle of its kernel. The stand-in makes only that of a kernel's own code in a swapped image.
CUresult cuModuleGetFunction(CUfunction *f, CUmodule module, const char *name) {
  if (strstr(name, "original")) return *f = (CUfunction)&original, has(module, name) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  if (*f) ((struct kernel *)*f)->module = module;
  TRACED(cuModuleGetFunction, , f, module, name);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { TRACED(cuMemcpyDtoH_v2, memcpy(to, (void *)from, size), to, from, size); }
CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { TRACED(cuMemAlloc_v2, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemAllocAsync(CUdeviceptr *p, size_t size, CUstream) { TRACED(cuMemAllocAsync_ptsz, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemAllocManaged(CUdeviceptr *p, size_t size, unsigned) { TRACED(cuMemAllocManaged, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemHostAlloc(void **p, size_t size, unsigned) { TRACED(cuMemHostAlloc, *p = calloc(1, size), p, size); }
CUresult cuMemFree(CUdeviceptr p) { TRACED(cuMemFree_v2, , p); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *n, CUfunction f, int, size_t) { TRACED(cuOccupancyMaxActiveBlocksPerMultiprocessor, *n = 1, n, f); }
CUresult cuLaunchKernel(CUfunction f, unsigned grid, unsigned, unsigned, unsigned block, unsigned, unsigned, unsigned, CUstream, void **args, void **) {
  if (block > 128 && has(((struct kernel *)f)->module, "original")) return CUDA_ERROR_INVALID_VALUE; // every winner has 128 max-threads
  TRACED(cuLaunchKernel, run(f, params.gridDimX, params.blockDimX, args, false), f, grid, 1, 1, block, 1, 1, 0, NULL, args);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **args, void **) {
  TRACED(cuLaunchKernelEx_ptsz, run(f, params.config->gridDimX, params.config->blockDimX, args, true), config, f, args);
}

CUresult cuGetProcAddress(const char *name, void **found, int, cuuint64_t, CUdriverProcAddressQueryResult *) {
  return (*found = strcmp(name, "cuLaunchKernel") == 0 ? cuLaunchKernel : NULL) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuDeviceGetCount(int *count) { return *count = 1, 0; }
CUresult cuCtxGetCacheConfig(CUfunc_cache *config) { return *config = 0; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0; }
CUresult cuCtxGetLimit(size_t *value, CUlimit limit) { return *value = 2048, limit == CU_LIMIT_STACK_SIZE ? 0 : CUDA_ERROR_UNSUPPORTED_LIMIT; }
CUresult cuCtxSynchronize(void) { return 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) { return *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? atoi(getenv("STANDIN_MAJOR") ?: "9") : 0, 0; }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute, CUfunction) { return *value = 0; }
CUresult cuFuncGetModule(CUmodule *module, CUfunction f) { return *module = (CUmodule)((struct kernel *)f)->module, 0; }
CUresult cuFuncGetName(const char **name, CUfunction f) { return *name = ((const struct kernel *)f)->name, 0; }
CUresult cuFuncGetParamInfo(CUfunction, size_t index, size_t *offset, size_t *size) { return *offset = 0, *size = 8, index == 0 ? 0 : CUDA_ERROR_INVALID_VALUE; }
CUresult cuGetErrorName(CUresult, const char **name) { return *name = "CUDA_ERROR_UNKNOWN", 0; }
CUresult cuKernelGetFunction(CUfunction *, CUkernel) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuKernelGetName(const char **, CUkernel) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute, CUdeviceptr) { return *(int *)value = 0; }
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule, const char *name) {
  return *address = (CUdeviceptr)&counter, *size = sizeof counter, strcmp(name, "counter") == 0 ? 0 : CUDA_ERROR_NOT_FOUND;
}
