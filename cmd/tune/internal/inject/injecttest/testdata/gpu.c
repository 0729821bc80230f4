// A stand-in for the driver of one sm_90 GPU, and for CUPTI, that serves a program and the tuner's worker alike. Device
// memory is host memory. It reads real cubins, and model.h says what a launch of their kernels does: see NewGPU.
#include "tracing.h"

#include <sys/mman.h>
#include <unistd.h>

#define GRAPHS (getenv("STANDIN_GRAPHS") != NULL)
#define MEMORY_BYTES ((size_t)16 << 30)
// A program's memory lies here, and a replay maps it here again.
#define PROGRAM_MEMORY ((CUdeviceptr)0x200000000000)

struct kernel {
  char *name;
  const Elf64_Ehdr *cubin; // null for the worker's own kernels, which are PTX
  int registers, max_threads, parameter_count;
  struct { size_t offset, size; } parameters[64];
};

static bool in_worker;
static double clock_ms;

static const Elf64_Shdr *sections_of(const Elf64_Ehdr *elf) { return (const void *)((const char *)elf + elf->e_shoff); }

static const char *section(const Elf64_Ehdr *elf, const char *prefix, const char *name, size_t *size) {
  const Elf64_Shdr *all = sections_of(elf);
  for (const Elf64_Shdr *s = all; s < all + elf->e_shnum; s++) {
    const char *own = (const char *)elf + all[elf->e_shstrndx].sh_offset + s->sh_name;
    if (strncmp(own, prefix, strlen(prefix)) == 0 && strcmp(own + strlen(prefix), name) == 0) return *size = s->sh_size, (const char *)elf + s->sh_offset;
  }
  return *size = 0, NULL;
}

// An attribute is a format, a kind, and two bytes of value or, in the format SIZED, of the size of what follows.
static void read_attributes(struct kernel *k, const char *prefix, const char *name) {
  enum { SIZED = 4, MAX_THREADS = 0x05, PARAMETER = 0x17, REGISTERS = 0x2f };
  size_t size, unused;
  const Elf64_Sym *symbols = (const void *)section(k->cubin, ".symtab", "", &unused);
  const char *strings = section(k->cubin, ".strtab", "", &unused), *at = section(k->cubin, prefix, name, &size);
  for (const char *end = at + size; at < end; at += 4 + (at[0] == SIZED ? *(const uint16_t *)(at + 2) : 0)) {
    const uint32_t *value = (const void *)(at + 4);
    if (at[1] == MAX_THREADS) k->max_threads = value[0] * value[1] * value[2];
    if (at[1] == REGISTERS && strcmp(strings + symbols[value[0]].st_name, k->name) == 0) k->registers = value[1];
    if (at[1] == PARAMETER) {
      k->parameters[value[1] & 0xffff].offset = value[1] >> 16, k->parameters[value[1] & 0xffff].size = value[2] >> 18;
      k->parameter_count++;
    }
  }
}

// Of a fatbin, which nvcc's host code gives in a wrapper, it takes the first cubin.
static void load_image(CUmodule *module, const void *image) {
  if (*(const uint32_t *)image == 0x466243b1) {
    const uint64_t *fatbin = ((const void *const *)image)[1];
    image = memmem(fatbin, fatbin[1], ELFMAG, SELFMAG);
  }
  if (memcmp(image, ELFMAG, SELFMAG) != 0) {
    *module = NULL;
    return;
  }
  *module = memcpy(malloc(size_of(image)), image, size_of(image));
  load(image, size_of(image));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) { TRACED(cuModuleLoadData, load_image(module, params.image), module, image); }
CUresult cuModuleUnload(CUmodule module) { return free(module), 0; }

CUresult cuModuleGetFunction(CUfunction *f, CUmodule module, const char *name) {
  if (module && !section((const void *)module, ".text.", name, &(size_t){0})) return CUDA_ERROR_NOT_FOUND;
  struct kernel *k = memcpy(malloc(sizeof *k), &(struct kernel){strdup(name), (const void *)module, .max_threads = 1024}, sizeof *k);
  if (module) read_attributes(k, ".nv.info", ""), read_attributes(k, ".nv.info.", name);
  TRACED(cuModuleGetFunction, *f = (CUfunction)k, f, module, name);
}

static void run(const cuLaunchKernel_params *p) {
  const struct kernel *k = (const void *)p->f;
  const char *name = k->name;
  if (strcmp(name, "lbtune_hash") == 0) hash_pieces(p->gridDimX, p->kernelParams);
  if (strcmp(name, "lbtune_empty") == 0) clock_ms += 1e-3 + 1e-6 * p->gridDimX * p->gridDimY;
  if (!k->cubin) return;
  int registers = k->registers, max_threads = k->max_threads, output = 1;
  int blocks = p->gridDimX * p->gridDimY * p->gridDimZ, threads = p->blockDimX * p->blockDimY * p->blockDimZ;
  bool replay = in_worker;
  double ms = 1;
#include "model.h"
  CUdeviceptr first = k->parameters[0].size == sizeof first ? *(CUdeviceptr *)p->kernelParams[0] : 0;
  if (first - PROGRAM_MEMORY < MEMORY_BYTES) *(int *)first = output;
  clock_ms += ms *= 1 + drand48() / 2000; // no two times are quite the same
  trace((CUpti_ActivityKernel9){.name = name, .gridX = p->gridDimX, .gridY = p->gridDimY, .gridZ = p->gridDimZ, .blockX = p->blockDimX, .blockY = p->blockDimY,
                                .blockZ = p->blockDimZ, .dynamicSharedMemory = p->sharedMemBytes, .graphId = GRAPHS && !replay}, ms * 1e6);
}

static int most_threads(const struct kernel *k) { return k->registers ? MIN(k->max_threads, 65536 / roundup(k->registers, 8) / 32 * 32) : 1024; }

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z, unsigned shared, CUstream stream, void **args, void **) {
  if (x * y * z > most_threads((const void *)f)) return CUDA_ERROR_INVALID_VALUE;
  if (GRAPHS && ((const struct kernel *)f)->cubin) {
    TRACED(cuGraphLaunch, run(&(cuLaunchKernel_params){f, gx, gy, gz, x, y, z, shared, stream, args}), NULL, stream);
  }
  TRACED(cuLaunchKernel, run(&params), f, gx, gy, gz, x, y, z, shared, stream, args);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction f) {
  return *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? most_threads((const void *)f) : 0, 0;
}
CUresult cuFuncGetParamInfo(CUfunction f, size_t index, size_t *offset, size_t *size) {
  const struct kernel *k = (const void *)f;
  if (index >= k->parameter_count) return CUDA_ERROR_INVALID_VALUE;
  return *offset = k->parameters[index].offset, *size = k->parameters[index].size, 0;
}
CUresult cuFuncGetModule(CUmodule *module, CUfunction f) { return *module = (CUmodule)((struct kernel *)f)->cubin, 0; }
CUresult cuFuncGetName(const char **name, CUfunction f) { return *name = ((struct kernel *)f)->name, 0; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return 0; }
CUresult cuKernelGetFunction(CUfunction *, CUkernel) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuKernelGetName(const char **, CUkernel) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuModuleGetGlobal(CUdeviceptr *, size_t *, CUmodule, const char *) { return CUDA_ERROR_NOT_FOUND; }

static CUdeviceptr map(CUdeviceptr at, size_t size) { return (CUdeviceptr)mmap((void *)at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

static CUdeviceptr allocate(size_t size) {
  static CUdeviceptr next = PROGRAM_MEMORY;
  return map(in_worker ? 0 : __atomic_fetch_add(&next, roundup(size, 4096), __ATOMIC_RELAXED), size);
}

CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { TRACED(cuMemAlloc_v2, *p = allocate(size), p, size); }
CUresult cuMemFree(CUdeviceptr p) { TRACED(cuMemFree_v2, , p); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { TRACED(cuMemcpyDtoH_v2, memcpy(to, (void *)from, size), to, from, size); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return memcpy((void *)to, from, size), 0; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) { return memcpy((void *)to, (void *)from, size), 0; }
CUresult cuMemsetD8Async(CUdeviceptr p, unsigned char value, size_t size, CUstream) { return memset((void *)p, value, size), 0; }
CUresult cuMemHostAlloc(void **p, size_t size, unsigned) { return *p = calloc(1, size), 0; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *p, void *host, unsigned) { return *p = (CUdeviceptr)host, 0; }
CUresult cuMemGetInfo(size_t *left, size_t *all) { return *left = *all = MEMORY_BYTES, 0; }
CUresult cuMemAddressReserve(CUdeviceptr *p, size_t size, size_t, CUdeviceptr wish, unsigned long long) { return *p = map(wish, size), 0; }
CUresult cuMemAddressFree(CUdeviceptr p, size_t size) { return munmap((void *)p, size); }
CUresult cuMemUnmap(CUdeviceptr, size_t) { return 0; }
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return 0; }
CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long) { return 0; }
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) { return 0; }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc *, size_t) { return 0; }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute, CUdeviceptr) { return *(int *)value = 0; }

CUresult cuEventCreate(CUevent *event, unsigned) { return *event = malloc(sizeof clock_ms), 0; }
CUresult cuEventRecord(CUevent event, CUstream) { return *(double *)event = clock_ms, 0; }
#undef cuEventElapsedTime // the worker calls the first version
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) { return *ms = *(double *)end - *(double *)start, 0; }

CUresult cuInit(unsigned) { return srand48(getpid()), inject(), 0; }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
CUresult cuGetErrorName(CUresult, const char **name) { return *name = "CUDA_ERROR_UNKNOWN", 0; }
CUresult cuDeviceGetCount(int *count) { return *count = 1, 0; }
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0; }
CUresult cuDeviceGetName(char *name, int, CUdevice) { return strcpy(name, "Stand-in"), 0; }
CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice) { return memset(id, atoi(getenv("STANDIN_UUID")), sizeof *id), 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = MEMORY_BYTES, 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) {
  return *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : 132, 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) { return in_worker = true, 0; }
CUresult cuCtxSetCurrent(CUcontext) { return 0; }
CUresult cuCtxSynchronize(void) { return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0; }
CUresult cuCtxGetCacheConfig(CUfunc_cache *config) { return *config = 0; }
CUresult cuCtxGetLimit(size_t *value, CUlimit) { return *value = 1024, 0; }
