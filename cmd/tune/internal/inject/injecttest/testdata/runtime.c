// A stand-in for the CUDA runtime, over the driver of gpu.c. It has what nvcc's host code calls, and a few functions more.
#include <cuda.h>
#include <stddef.h>

struct dim { unsigned x, y, z; };
struct unit { const void *fatbin; CUmodule module; };

static struct unit units[64];
static struct kernel { const void *stub; const char *name; struct unit *unit; CUfunction function; } kernels[256];
static size_t unit_count, kernel_count;
static _Thread_local struct { struct dim grid, block; size_t shared_bytes; CUstream stream; } pushed;
static _Thread_local int last_error;

void *__cudaRegisterFatBinary(const void *fatbin) { return cuInit(0), units[unit_count].fatbin = fatbin, &units[unit_count++]; }
void __cudaRegisterFatBinaryEnd(void *) {}
void __cudaUnregisterFatBinary(void *) {}
void __cudaRegisterVar(void *) {}
char __cudaInitModule(void *) { return 1; }
void __cudaRegisterFunction(struct unit *unit, const void *stub, char *, const char *name) { kernels[kernel_count++] = (struct kernel){stub, name, unit}; }

unsigned __cudaPushCallConfiguration(struct dim grid, struct dim block, size_t shared_bytes, CUstream stream) {
  return pushed.grid = grid, pushed.block = block, pushed.shared_bytes = shared_bytes, pushed.stream = stream, 0;
}
int __cudaPopCallConfiguration(struct dim *grid, struct dim *block, size_t *shared_bytes, CUstream *stream) {
  return *grid = pushed.grid, *block = pushed.block, *shared_bytes = pushed.shared_bytes, *stream = pushed.stream, 0;
}

// Code is loaded at its first launch, as the real runtime does.
int cudaLaunchKernel(const void *stub, struct dim grid, struct dim block, void **args, size_t shared_bytes, CUstream stream) {
  struct kernel *k = kernels;
  while (k->stub != stub) k++;
  int status = k->unit->module ? 0 : cuModuleLoadData(&k->unit->module, k->unit->fatbin);
  if (!status && !k->function) status = cuModuleGetFunction(&k->function, k->unit->module, k->name);
  if (!status) status = cuLaunchKernel(k->function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream, args, NULL);
  return status ? last_error = status : 0;
}

// From CUDA 13 on, the host code launches by these two.
int __cudaGetKernel(const void **kernel, const void *stub) { return *kernel = stub, 0; }
__typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));

int cudaMalloc(CUdeviceptr *p, size_t size) { return cuMemAlloc(p, size); }
int cudaFree(CUdeviceptr p) { return cuMemFree(p); }
int cudaDeviceSynchronize(void) { return cuCtxSynchronize(); }

int cudaMemcpy(void *to, const void *from, size_t size, int kind) {
  enum { DEVICE_TO_HOST = 2 };
  return kind == DEVICE_TO_HOST ? cuMemcpyDtoH(to, (CUdeviceptr)from, size) : cuMemcpyHtoD((CUdeviceptr)to, from, size);
}

int cudaGetLastError(void) {
  int error = last_error;
  return last_error = 0, error;
}
