// One description for the driver's several launch calls, and its part of a capture's manifest.

struct launch {
  struct shape shape;
  CUfunction function;
  bool cooperative;
  void **params, **extra;
  const CUlaunchAttribute *attributes;
  unsigned attribute_count;
};

const CUpti_CallbackId launch_calls[] = {CALL(cuLaunchKernel),   CALL(cuLaunchKernel_ptsz),   CALL(cuLaunchCooperativeKernel),
                                         CALL(cuLaunchKernelEx), CALL(cuLaunchKernelEx_ptsz), CALL(cuLaunchCooperativeKernel_ptsz), 0};
const CUpti_CallbackId graph_launch_calls[] = {CALL(cuGraphLaunch), CALL(cuGraphLaunch_ptsz), 0};

#define SHAPE(p) {{(p)->gridDimX, (p)->gridDimY, (p)->gridDimZ}, {(p)->blockDimX, (p)->blockDimY, (p)->blockDimZ}, (p)->sharedMemBytes}

// The per-thread-stream variants (_ptsz) take the same parameters as the plain calls.
bool read_launch(CUpti_CallbackId id, const void *params, struct launch *launch) {
  switch (id) {
  case CALL(cuLaunchKernel):
  case CALL(cuLaunchKernel_ptsz): {
    const cuLaunchKernel_params *p = params;
    *launch = (struct launch){.shape = SHAPE(p), .function = p->f, .params = p->kernelParams, .extra = p->extra};
    return true;
  }
  case CALL(cuLaunchCooperativeKernel):
  case CALL(cuLaunchCooperativeKernel_ptsz): {
    const cuLaunchCooperativeKernel_params *p = params;
    *launch = (struct launch){.shape = SHAPE(p), .function = p->f, .params = p->kernelParams, .cooperative = true};
    return true;
  }
  case CALL(cuLaunchKernelEx):
  case CALL(cuLaunchKernelEx_ptsz): {
    const cuLaunchKernelEx_params *p = params;
    if (!p->config) return false;
    *launch = (struct launch){.shape = SHAPE(p->config), .function = p->f, .params = p->kernelParams, .extra = p->extra,
                              .attributes = p->config->attrs, .attribute_count = p->config->numAttrs};
    for (unsigned i = 0; i < launch->attribute_count; i++) {
      const CUlaunchAttribute *a = &launch->attributes[i];
      if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) launch->cooperative = a->value.cooperative;
    }
    return true;
  }
  default:
    return false;
  }
}

// Gives the bytes of one parameter, or null after the last.
const void *parameter(const struct launch *launch, size_t index, size_t *size) {
  size_t offset;
  if (driver.cuFuncGetParamInfo(launch->function, index, &offset, size) != CUDA_SUCCESS) return NULL;
  if (launch->params) return launch->params[index];
  for (void **extra = launch->extra; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) return (const char *)extra[1] + offset;
  }
  return NULL;
}

// The launch attributes that older headers lack. The library may be built against any of them.
enum {
  PREFERRED_CLUSTER_DIMENSION = 11,
  LAUNCH_COMPLETION_EVENT = 12,
  DEVICE_UPDATABLE_KERNEL_NODE = 13,
  PREFERRED_SHARED_MEMORY_CARVEOUT = 14,
  NVLINK_UTIL_CENTRIC_SCHEDULING = 16,
  PORTABLE_CLUSTER_SIZE_MODE = 17,
  SHARED_MEMORY_MODE = 18,
};

enum { NOT_NEEDED = 0, UNKNOWN = -1 };

// Gives the size of an attribute that shapes how a lone kernel runs. A replay has no other work, so it
// does not need those that only order a launch among other work.
static int attribute_size(const CUlaunchAttribute *a) {
  switch ((int)a->id) {
  case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    return sizeof a->value.accessPolicyWindow;
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
  case PREFERRED_CLUSTER_DIMENSION:
    return sizeof a->value.clusterDim;
  case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    return sizeof a->value.memSyncDomainMap;
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
  case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
  case PREFERRED_SHARED_MEMORY_CARVEOUT:
  case NVLINK_UTIL_CENTRIC_SCHEDULING:
  case PORTABLE_CLUSTER_SIZE_MODE:
  case SHARED_MEMORY_MODE:
    return sizeof(int);
  case CU_LAUNCH_ATTRIBUTE_IGNORE:
  case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: // the manifest has a key of its own for it
  case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
  case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
  case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
  case CU_LAUNCH_ATTRIBUTE_PRIORITY:
  case LAUNCH_COMPLETION_EVENT:
  case DEVICE_UPDATABLE_KERNEL_NODE:
    return NOT_NEEDED;
  default:
    return UNKNOWN;
  }
}

static bool print_launch_attributes(FILE *file, const struct launch *launch) {
  const char *comma = "";
  fputs("\"launch_attributes\": {", file);
  for (unsigned i = 0; i < launch->attribute_count; i++) {
    const CUlaunchAttribute *a = &launch->attributes[i];
    int size = attribute_size(a);
    if (size == UNKNOWN) return fail("it is launched with attribute %d of CUlaunchAttributeID, which a replay cannot carry over", a->id);
    if (size == NOT_NEEDED) continue;
    fprintf(file, "%s\"%d\": ", comma, a->id);
    print_hex(file, &a->value, size);
    comma = ", ";
  }
  fputs("},\n", file);
  return true;
}

static void print_function_attributes(FILE *file, CUfunction function) {
  static const CUfunction_attribute settable[] = {
      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,     CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,            CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
      CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE};
  const char *comma = "";
  fputs("\"function_attributes\": {", file);
  for (size_t i = 0; i < COUNT(settable); i++) {
    int value;
    if (driver.cuFuncGetAttribute(&value, settable[i], function) != CUDA_SUCCESS) continue;
    fprintf(file, "%s\"%d\": %d", comma, settable[i], value);
    comma = ", ";
  }
  fputs("},\n", file);
}

static void print_limits(FILE *file) {
  static const CUlimit wanted[] = {CU_LIMIT_STACK_SIZE, CU_LIMIT_PRINTF_FIFO_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE,
                                   CU_LIMIT_MAX_L2_FETCH_GRANULARITY, CU_LIMIT_PERSISTING_L2_CACHE_SIZE};
  const char *comma = "";
  fputs("\"limits\": {", file);
  for (size_t i = 0; i < COUNT(wanted); i++) {
    size_t value;
    if (driver.cuCtxGetLimit(&value, wanted[i]) != CUDA_SUCCESS) continue;
    fprintf(file, "%s\"%d\": %zu", comma, wanted[i], value);
    comma = ", ";
  }
  fputs("},\n", file);
}

// cache_config is the kernel's own preference, which overrides the context's unless it is zero.
bool print_launch(FILE *file, const struct launch *launch, int cache_config) {
  CUdevice device;
  CUfunc_cache context_config;
  int major, minor;
  if (!driver_ok(driver.cuCtxGetDevice(&device), "finding the device") ||
      !driver_ok(driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device), "reading the architecture") ||
      !driver_ok(driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device), "reading the architecture") ||
      !driver_ok(driver.cuCtxGetCacheConfig(&context_config), "reading the cache preference")) {
    return false;
  }
  fprintf(file, "\"arch\": \"sm_%d%d\", ", major, minor);
  print_shape(file, &launch->shape);
  fprintf(file, ", \"cooperative\": %s, \"cache_config\": %d,\n\"params\": [", BOOLEAN(launch->cooperative),
          cache_config ? cache_config : (int)context_config);
  const void *bytes;
  for (size_t i = 0, size; (bytes = parameter(launch, i, &size)); i++) {
    fputs(i ? ", " : "", file);
    print_hex(file, bytes, size);
  }
  fputs("],\n", file);
  if (!print_launch_attributes(file, launch)) return false;
  print_function_attributes(file, launch->function);
  print_limits(file);
  return true;
}
