// A program for the stand-in driver that compiles its kernels as it runs, in one of the ways that frameworks do:
//   compiles WAY SOURCE KERNEL [OPTION...]
// It launches the kernel with each number of threads in BLOCK, for 100 microseconds. With SECOND it then does the same for that source,
// for 50. It is linked with NVRTC and nvJitLink, and finds NVVM and the driver's launch by name, so that all ways are taken.
#include <cuda.h>
#include <dlfcn.h>
#include <nvJitLink.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

enum { MOST = 1 << 22 };
struct bytes { char *data; size_t size; };

static const char **options, *kernel;
static int option_count;

#define CHECK(call) ((call) == 0 ? (void)0 : (puts(#call " failed"), exit(9)))

static struct bytes room(void) { return (struct bytes){calloc(1, MOST), 0}; }

static struct bytes read_file(const char *path) {
  struct bytes b = room();
  b.size = fread(b.data, 1, MOST, fopen(path, "r"));
  if (getenv("PADDED")) { // to that many bytes
    size_t size = atol(getenv("PADDED"));
    b.data = memcpy(memset(calloc(1, size + 1), ' ', size), b.data, b.size), b.size = size;
  }
  return b;
}

static struct bytes nvrtc(struct bytes source, const char *product) {
  nvrtcProgram p;
  struct bytes b = room();
  CHECK(nvrtcCreateProgram(&p, source.data, "/tmp/gone/kernel.cu", 1, (const char *[]){"#define KERNEL __global__ void"}, (const char *[]){"given.h"}));
  CHECK(nvrtcAddNameExpression(p, kernel));
  if (getenv("ALSO")) CHECK(nvrtcAddNameExpression(p, getenv("ALSO")));
  CHECK(nvrtcCompileProgram(p, option_count, options));
  CHECK(nvrtcGetLoweredName(p, kernel, &kernel));
  if (strcmp(product, "lto") == 0) CHECK(nvrtcGetLTOIRSize(p, &b.size) || nvrtcGetLTOIR(p, b.data));
  else CHECK(nvrtcGetCUBINSize(p, &b.size) || nvrtcGetCUBIN(p, b.data));
  return b;
}

static struct bytes nvvm(struct bytes source) {
  void *library = dlopen(getenv("NVVM"), RTLD_NOW), *p;
  struct bytes b = room();
#define NVVM(name, ...) CHECK(((int (*)(void *, ...))dlsym(library, name))(__VA_ARGS__))
  NVVM("nvvmCreateProgram", &p);
  NVVM("nvvmAddModuleToProgram", p, source.data, source.size, NULL);
  NVVM("nvvmCompileProgram", p, option_count, options);
  NVVM("nvvmGetCompiledResultSize", p, &b.size);
  NVVM("nvvmGetCompiledResult", p, b.data);
  return b;
}

static struct bytes link(struct bytes input, nvJitLinkInputType type) {
  nvJitLinkHandle h;
  struct bytes b = room();
  CHECK(nvJitLinkCreate(&h, type == NVJITLINK_INPUT_LTOIR ? 2 : 1, (const char *[]){"-arch=sm_90", "-lto"}));
  CHECK(nvJitLinkAddData(h, type, input.data, input.size, "input"));
  if (getenv("LINKED")) CHECK(nvJitLinkAddFile(h, NVJITLINK_INPUT_CUBIN, getenv("LINKED")));
  CHECK(nvJitLinkComplete(h) || nvJitLinkGetLinkedCubinSize(h, &b.size) || nvJitLinkGetLinkedCubin(h, b.data));
  return b;
}

static struct bytes ptxas(const char *path) {
  setenv("SOURCE", path, 1);
  CHECK(system("cp \"$SOURCE\" \"$SOURCE.copy\" && ptxas -lineinfo -v --gpu-name=sm_90a \"$SOURCE.copy\" -o \"$SOURCE.o\" && rm \"$SOURCE.copy\""));
  return read_file(strcat(strcpy(room().data, path), ".o"));
}

static struct bytes compile(const char *way, const char *path) {
  struct bytes source = read_file(path);
  if (strcmp(way, "nvrtc") == 0) return nvrtc(source, "cubin");
  if (strcmp(way, "nvrtc-lto") == 0) return link(nvrtc(source, "lto"), NVJITLINK_INPUT_LTOIR);
  if (strcmp(way, "nvrtc-link") == 0) return link(nvrtc(source, "cubin"), NVJITLINK_INPUT_CUBIN);
  if (strcmp(way, "cubin-link") == 0) return link(source, NVJITLINK_INPUT_CUBIN);
  if (strcmp(way, "nvvm-lto") == 0) return link(nvvm(source), NVJITLINK_INPUT_LTOIR);
  if (strcmp(way, "nvvm-link") == 0) return link(nvvm(source), NVJITLINK_INPUT_PTX);
  return strcmp(way, "ptxas") == 0 ? ptxas(path) : source;
}

static void nothing(void **) {}

static void run(const char *way, const char *path, unsigned grid) {
  struct bytes image = compile(way, path);
  CUmodule module;
  CUfunction function = memcpy(room().data, &(struct kernel){kernel, nothing}, sizeof(struct kernel));
  __typeof__(cuLaunchKernel) *launch;
  if (getenv("DAMAGED")) { // it first tries a fatbin whose header claims a terabyte, and goes on whatever the driver says
    cuModuleLoadData(&module, (unsigned long[]){0x00100001ba55ed50, 1UL << 40});
  }
  CHECK(cuModuleLoadDataEx(&module, image.data, 1, (CUjit_option[]){CU_JIT_MAX_REGISTERS}, (void *[]){(void *)32}));
  CHECK(cuModuleGetFunction(&function, module, kernel));
  CHECK(cuGetProcAddress("cuLaunchKernel", (void **)&launch, CUDA_VERSION, 0, NULL));
  for (char *blocks = getenv("BLOCK") ?: "128"; *blocks;) {
    CHECK(launch(function, grid, 1, 1, strtol(blocks, &blocks, 10), 1, 1, 0, NULL, (void *[]){&module}, NULL));
  }
}

int main(int argc, char **argv) {
  kernel = argv[3], options = (const char **)argv + 4, option_count = argc - 4;
  cuInit(0);
  run(argv[1], argv[2], 100);
  if (getenv("SECOND")) run(argv[1], getenv("SECOND"), 50);
  if (getenv("CUPY_CACHE_DIR")) printf("cache %s\n", getenv("CUPY_CACHE_DIR"));
}
