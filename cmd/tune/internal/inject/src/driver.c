// The driver's functions, and the two kinds of handle that a kernel goes by.
#include "inject.h"

#include <dlfcn.h>

struct driver driver;

// cuda.h renames some functions by macro (cuMemcpyDtoH_v2), so names are expanded before they are quoted.
#define QUOTE(name) #name
#define LOOK_UP(name) \
  if (!(driver.name = dlsym(library, QUOTE(name)))) return fail("the driver lacks %s: install one for CUDA 12.4 or later", #name);

bool load_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library) return fail("%s", dlerror());
  DRIVER_FUNCTIONS(LOOK_UP)
  return true;
}

bool driver_ok(CUresult result, const char *doing) {
  if (result == CUDA_SUCCESS) return true;
  const char *name = NULL;
  driver.cuGetErrorName(result, &name);
  return fail("the driver gave %s while %s", name ? name : "an unknown error", doing);
}

// Where the driver's API says CUfunction, the runtime may pass a CUkernel.
CUfunction as_function(CUfunction handle) {
  CUfunction function;
  return driver.cuKernelGetFunction(&function, (CUkernel)handle) == CUDA_SUCCESS ? function : handle;
}

const char *kernel_name(CUfunction handle) {
  const char *name;
  if (driver.cuKernelGetName(&name, (CUkernel)handle) == CUDA_SUCCESS) return name;
  return driver.cuFuncGetName(&name, handle) == CUDA_SUCCESS ? name : "";
}
