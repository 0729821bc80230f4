// The wrapped functions, under their own names and through cuGetProcAddress, by which the CUDA runtime finds them.
#include "exec.h"

#include <dlfcn.h>

static int get_address(function *real, PARAMETERS);

// Most launches are like an earlier one, and go on to the driver with a jump.
static inline int launch(function *real, PARAMETERS) {
  return __builtin_expect(has_taken(a, threads_of(e, f, g)), true) ? real(ARGUMENTS) : launch_plain(real, ARGUMENTS);
}

#define WRAPPED(X)                                                                                                            \
  X(cuGetProcAddress, get_address) X(cuGetProcAddress_v2, get_address)                                                        \
  X(cuLibraryLoadData, load_data) X(cuModuleLoadData, load_data) X(cuModuleLoadDataEx, load_data)                             \
  X(cuModuleLoadFatBinary, load_data) X(cuLibraryLoadFromFile, load_file) X(cuModuleLoad, load_file)                          \
  X(cuLibraryGetKernel, get_kernel) X(cuModuleGetFunction, get_kernel) X(cuKernelGetFunction, get_function)                   \
  X(cuLaunchKernel, launch) X(cuLaunchKernel_ptsz, launch) X(cuLaunchCooperativeKernel, launch_cooperative)                   \
  X(cuLaunchCooperativeKernel_ptsz, launch_cooperative) X(cuLaunchKernelEx, launch_ex) X(cuLaunchKernelEx_ptsz, launch_ex)    \
  X(cuGraphAddKernelNode, add_kernel_node) X(cuGraphAddKernelNode_v2, add_kernel_node)                                        \
  X(cuGraphKernelNodeSetParams, set_kernel_node) X(cuGraphKernelNodeSetParams_v2, set_kernel_node)                            \
  X(cuGraphExecKernelNodeSetParams, set_exec_kernel_node) X(cuGraphExecKernelNodeSetParams_v2, set_exec_kernel_node)          \
  X(cuGraphAddNode, add_node) X(cuGraphAddNode_v2, add_node_v2) X(cuGraphNodeSetParams, set_node) X(cuGraphExecNodeSetParams, set_exec_node)

enum { NOT_FOUND = 500 }; // CUDA_ERROR_NOT_FOUND

#define DEFINE(name, wrapper)   \
  static function *real_##name; \
  EXPORT int name(PARAMETERS) { return real_##name ? wrapper(real_##name, ARGUMENTS) : NOT_FOUND; }
WRAPPED(DEFINE)

static void *driver;

function *driver_function(const char *name) { return driver ? dlsym(driver, name) : NULL; }

int call_driver(const char *name, const word *a) {
  function *f = driver_function(name);
  return f ? f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]) : NOT_FOUND;
}

// Its third argument is the version that the caller wants, so the wrapper is chosen by the function that the driver gives.
static int get_address(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  function **found = (function **)b;
#define REPLACE(name, wrapper) if (status == 0 && *found && *found == real_##name) return *found = name, 0;
  WRAPPED(REPLACE)
  return status;
}

__attribute__((constructor)) static void find_driver(void) {
  driver = dlopen("libcuda-driver.so", RTLD_LAZY);
#define FIND(name, wrapper) real_##name = driver_function(#name);
  WRAPPED(FIND)
}
