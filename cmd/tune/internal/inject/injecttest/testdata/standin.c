// A stand-in for libcuda and libcupti in one, written against their real headers. Device memory is host
// memory, a kernel is a C function, and a launch lasts one microsecond a block. It starts with the
// module that STANDIN_MODULE names.
#include "tracing.h"

#include "standin.h"

unsigned counter;

static void run(CUfunction f, unsigned grid, unsigned block, void **args, bool cooperative) {
  const struct kernel *k = (const void *)f;
  k->run(args);
  trace((CUpti_ActivityKernel9){.name = k->name, .gridX = grid, .gridY = 1, .gridZ = 1, .blockX = block, .blockY = 1, .blockZ = 1, .launchType = cooperative}, 1000 * grid);
}

static bool has(const void *module, const char *name) { return module && memcmp(module, ELFMAG, SELFMAG) == 0 && memmem(module, size_of(module), name, strlen(name)); }

// With STANDIN_NO_SWAP it acts as a driver that does not look at what a callback has changed. It makes nothing of PTX.
static void load_cubin(CUmodule *module, const void *given, const void *swapped) {
  const Elf64_Ehdr *elf = getenv("STANDIN_NO_SWAP") ? given : swapped;
  if (has(elf, "")) load((const char *)elf, size_of(elf));
  *module = (CUmodule)elf;
}

static void say_original(void **) { puts("its own code ran"); }
static struct kernel original = {"original", say_original}, hasher;

CUresult cuInit(unsigned) {
  static int calls;
  if (calls++ || !*(getenv("CUDA_VISIBLE_DEVICES") ?: "0")) return CUDA_ERROR_NO_DEVICE; // to NVRTC, which would go on to use the driver's cache
  if (!inject()) return CUDA_SUCCESS;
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
  if (strcmp(name, "lbtune_hash") == 0) return *f = (CUfunction)&hasher, 0;
  if (strstr(name, "original")) return *f = (CUfunction)&original, has(module, name) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  if (*f) ((struct kernel *)*f)->module = module;
  TRACED(cuModuleGetFunction, , f, module, name);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { TRACED(cuMemcpyDtoH_v2, memcpy(to, (void *)from, size), to, from, size); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return memcpy((void *)to, from, size), 0; }
CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { TRACED(cuMemAlloc_v2, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemAllocAsync(CUdeviceptr *p, size_t size, CUstream) { TRACED(cuMemAllocAsync_ptsz, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemAllocManaged(CUdeviceptr *p, size_t size, unsigned) { TRACED(cuMemAllocManaged, *p = (CUdeviceptr)calloc(1, size), p, size); }
CUresult cuMemHostAlloc(void **p, size_t size, unsigned) { TRACED(cuMemHostAlloc, *p = calloc(1, size), p, size); }
CUresult cuMemFree(CUdeviceptr p) { TRACED(cuMemFree_v2, , p); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *n, CUfunction f, int, size_t) { TRACED(cuOccupancyMaxActiveBlocksPerMultiprocessor, *n = 1, n, f); }
CUresult cuLaunchKernel(CUfunction f, unsigned grid, unsigned, unsigned, unsigned block, unsigned, unsigned, unsigned, CUstream, void **args, void **) {
  if (f == (CUfunction)&hasher) return hash_pieces(grid, args), 0;
  if (block > 128 && has(((struct kernel *)f)->module, "original")) return CUDA_ERROR_INVALID_VALUE; // every winner has 128 max-threads
  if (getenv("STANDIN_SHAPES")) printf("%u of %u\n", grid, block);
  TRACED(cuLaunchKernel, run(f, params.gridDimX, params.blockDimX, args, false), f, grid, 1, 1, block, 1, 1, 0, NULL, args);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **args, void **) {
  TRACED(cuLaunchKernelEx_ptsz, run(f, params.config->gridDimX, params.config->blockDimX, args, true), config, f, args);
}

CUresult cuGetProcAddress(const char *name, void **found, int, cuuint64_t, CUdriverProcAddressQueryResult *) {
  return (*found = strcmp(name, "cuLaunchKernel") == 0 ? cuLaunchKernel : NULL) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuDeviceGetCount(int *count) { return *count = 1, 0; }
// These let the tuner's worker start, and no more.
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0; }
CUresult cuDeviceGetName(char *name, int, CUdevice) { return strcpy(name, getenv("STANDIN_NAME") ?: "Stand-in"), 0; }
CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice) { return memset(id, atoi(getenv("STANDIN_UUID") ?: "145"), sizeof *id), 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = 1 << 30, 0; }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) { return 0; }
CUresult cuCtxSetCurrent(CUcontext) { return 0; }
CUresult cuEventCreate(CUevent *, unsigned) { return 0; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *, void *, unsigned) { return 0; }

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
