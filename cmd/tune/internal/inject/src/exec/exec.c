// The library of `tune exec`. It has the driver's file name and the driver as a dependency, so a program finds here the few
// functions that are defined here, and all the others in the driver. It uses no CUPTI, which would slow every launch.
#include "../common.h"

#include "../hash.c"
#include "../identity.c"
#include "../shape.c"
#include "driver.c"
#include "say.c"
#include "plan.c"
#include "handles.c"
#include "original.c"
#include "block.c"
#include "swap.c"

static int get_address(function *real, PARAMETERS);

// Most launches are like an earlier one, and go on to the driver with a jump.
static inline int launch(function *real, PARAMETERS) {
  return __builtin_expect(has_taken(a, threads_of(e, f, g)), true) ? real(ARGUMENTS) : reshape_plain(real, ARGUMENTS);
}

// The program finds these under their own names, and through cuGetProcAddress, as the CUDA runtime does.
#define WRAPPED(X)                                                                                                            \
  X(cuGetProcAddress, get_address) X(cuGetProcAddress_v2, get_address)                                                        \
  X(cuLibraryLoadData, load_data) X(cuModuleLoadData, load_data) X(cuModuleLoadDataEx, load_data)                             \
  X(cuModuleLoadFatBinary, load_data) X(cuLibraryLoadFromFile, load_file) X(cuModuleLoad, load_file)                          \
  X(cuLibraryGetKernel, get_kernel) X(cuModuleGetFunction, get_kernel) X(cuKernelGetFunction, get_alias)                      \
  X(cuLibraryGetModule, get_alias) X(cuLibraryEnumerateKernels, list_kernels) X(cuModuleEnumerateFunctions, list_functions)   \
  X(cuLaunchKernel, launch) X(cuLaunchKernel_ptsz, launch) X(cuLaunchCooperativeKernel, launch_cooperative)                   \
  X(cuLaunchCooperativeKernel_ptsz, launch_cooperative) X(cuLaunchKernelEx, reshape_ex) X(cuLaunchKernelEx_ptsz, reshape_ex)  \
  X(cuGraphAddKernelNode, add_kernel_node) X(cuGraphAddKernelNode_v2, add_kernel_node)                                        \
  X(cuGraphKernelNodeSetParams, set_kernel_node) X(cuGraphKernelNodeSetParams_v2, set_kernel_node)                            \
  X(cuGraphExecKernelNodeSetParams, set_exec_kernel_node) X(cuGraphExecKernelNodeSetParams_v2, set_exec_kernel_node)          \
  X(cuGraphAddNode, add_node) X(cuGraphAddNode_v2, add_node_v2) X(cuGraphNodeSetParams, set_node) X(cuGraphExecNodeSetParams, set_exec_node)

#define DEFINE(name, wrapper)   \
  static function *real_##name; \
  EXPORT int name(PARAMETERS) { return real_##name ? wrapper(real_##name, ARGUMENTS) : NOT_FOUND; }
WRAPPED(DEFINE)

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
