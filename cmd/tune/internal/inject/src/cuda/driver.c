// The driver and CUPTI, and the two kinds of handle that a kernel goes by.
#include <cupti.h>

#if CUDA_VERSION < 12040
#error "capturing launches needs CUDA 12.4 or later, which can list a kernel's parameters"
#endif

#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name

// The program loads the driver privately, so its functions are looked up.
#define DRIVER_FUNCTIONS(X)                                                                          \
  X(cuCtxGetCacheConfig) X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxSynchronize)                      \
  X(cuDeviceGetAttribute) X(cuFuncGetAttribute) X(cuFuncGetModule) X(cuFuncGetName)                  \
  X(cuFuncGetParamInfo) X(cuGetErrorName) X(cuKernelGetFunction) X(cuKernelGetName) X(cuMemcpyDtoH)  \
  X(cuModuleGetGlobal) X(cuPointerGetAttribute) X(cuDeviceGetName) X(cuDeviceGetUuid_v2)
#define HASHING_FUNCTIONS(X) X(cuLaunchKernel) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyHtoD) X(cuModuleGetFunction) X(cuModuleLoadData)
#define DECLARE(name) __typeof__(name) *name;
struct { DRIVER_FUNCTIONS(DECLARE) HASHING_FUNCTIONS(DECLARE) } driver;
static void *library;

// cuda.h renames some functions by macro (cuMemcpyDtoH_v2), so names are expanded before they are quoted.
#define QUOTE(name) #name
#define LOOK_UP(name) \
  if (!(driver.name = dlsym(library, QUOTE(name)))) return fail("the driver lacks %s: install one for CUDA 12.4 or later", #name);

bool load_driver(void) {
  if (!(library = dlopen("libcuda.so.1", RTLD_LAZY))) return fail("%s", dlerror());
  DRIVER_FUNCTIONS(LOOK_UP)
  return true;
}

bool load_hashing_functions(void) {
  HASHING_FUNCTIONS(LOOK_UP)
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

CUpti_SubscriberHandle subscriber;

bool cupti_ok(CUptiResult result, const char *doing) {
  if (result == CUPTI_SUCCESS) return true;
  const char *name = "an unknown error";
  cuptiGetResultString(result, &name);
  return fail("CUPTI gave %s while %s", name, doing);
}

// A list of calls ends in zero.
bool among(const CUpti_CallbackId *list, CUpti_CallbackId id) {
  while (*list && *list != id) list++;
  return *list;
}

bool watch_calls(const CUpti_CallbackId *list) {
  return !*list || (cupti_ok(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, *list), "watching driver calls") && watch_calls(list + 1));
}

bool has_succeeded(const CUpti_CallbackData *call) {
  return call->callbackSite == CUPTI_API_EXIT && call->functionReturnValue && *(CUresult *)call->functionReturnValue == CUDA_SUCCESS;
}
