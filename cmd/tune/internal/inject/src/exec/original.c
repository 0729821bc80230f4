// A winner may refuse a launch that the kernel's own code takes: a larger block, or more blocks at once in a cooperative
// launch. The swapped image has that code too, beside the same variables, and such a call is made with it.

// The prefix of the symbol under which a swapped image has a kernel's own code.
#define ORIGINAL "lbtune_original_"

// Where the driver's API says CUfunction, the runtime may pass a CUkernel.
static word as_function(word kernel) {
  word function;
  return DRIVER(cuKernelGetFunction, (word)&function, kernel) == 0 ? function : kernel;
}

// Gives the kernel's own code with the attributes that the program has set, or zero for a kernel that was not swapped.
static word original_of(word kernel) {
  // Of CUfunction_attribute: dynamic shared memory, its carve-out, and five on clusters.
  static const int settable[] = {8, 9, 11, 12, 13, 14, 15};
  if (!kernel) return 0;
  word function = as_function(kernel), module, original;
  const char *name;
  char *symbol;
  if (DRIVER(cuFuncGetName, (word)&name, function) != 0 || DRIVER(cuFuncGetModule, (word)&module, function) != 0 || asprintf(&symbol, ORIGINAL "%s", name) < 0) return 0;
  int status = DRIVER(cuModuleGetFunction, (word)&original, module, (word)symbol);
  free(symbol);
  if (status != 0) return 0;
  for (size_t i = 0; i < COUNT(settable); i++) {
    int wanted, has;
    if (DRIVER(cuFuncGetAttribute, (word)&wanted, settable[i], function) == 0 && DRIVER(cuFuncGetAttribute, (word)&has, settable[i], original) == 0 && has != wanted) {
      DRIVER(cuFuncSetAttribute, original, settable[i], wanted);
    }
  }
  return original;
}

static int told(int status) {
  if (status == 0) say_once("a launch did not fit a winner's bound, and got the kernel's own code");
  return status;
}

// CUlaunchConfig.
struct config {
  struct shape shape;
  word stream;
  const struct { int id; _Alignas(8) int value[16]; } *attributes;
  unsigned attribute_count;
};

enum { COOPERATIVE = 2, CLUSTER = 4 }; // of CUlaunchAttributeID

int attribute(const struct config *config, int id) {
  for (unsigned i = 0; config->attributes && i < config->attribute_count; i++) {
    if (config->attributes[i].id == id) return config->attributes[i].value[0];
  }
  return 0;
}

// A launch that the driver refuses spoils a graph that is being recorded, so a swapped kernel's launches are checked first.
static bool fits(word kernel, const struct config *config, bool cooperative) {
  enum { MAX_THREADS = 0, MULTIPROCESSORS = 16 };
  struct watched *w = find_watched(kernel);
  if (!w || !config) return true;
  const struct shape *s = &config->shape;
  int most = w->most_threads, device = 0, multiprocessors = 0, resident = 0;
  word threads = threads_of(s->block[0], s->block[1], s->block[2]);
  if (!most && DRIVER(cuFuncGetAttribute, (word)&most, MAX_THREADS, as_function(kernel)) == 0) w->most_threads = most;
  if (most && threads > (word)most) return false;
  if (!cooperative && !attribute(config, COOPERATIVE)) return true;
  return DRIVER(cuCtxGetDevice, (word)&device) != 0 || DRIVER(cuDeviceGetAttribute, (word)&multiprocessors, MULTIPROCESSORS, device) != 0 ||
         DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, (word)&resident, as_function(kernel), threads, s->shared_bytes) != 0 ||
         (word)s->grid[0] * s->grid[1] * s->grid[2] <= (word)resident * multiprocessors;
}

// These stay out of line, so that the way of a launch which needs none of them stays short.
#define LAUNCH(name, kernel, config, cooperative, succeeded)                                                    \
  __attribute__((noinline)) int name(function *real, PARAMETERS) {                                              \
    word original = !fits(kernel, config, cooperative) ? original_of(kernel) : 0;                               \
    int status = original ? 0 : real(ARGUMENTS);                                                                \
    if (status != 0) original = original_of(kernel);                                                            \
    else if (!original) succeeded;                                                                              \
    return (kernel = original) ? told(real(ARGUMENTS)) : status;                                                \
  }
#define PLAIN (&(struct config){.shape = {{b, c, d}, {e, f, g}, h}})
LAUNCH(launch_plain, a, PLAIN, false, note_taken(a, threads_of(e, f, g)))
LAUNCH(launch_cooperative, a, PLAIN, true, (void)0)
LAUNCH(launch_ex, b, (const struct config *)a, false, (void)0)

// CUDA_KERNEL_NODE_PARAMS. Its first version ends before the kernel, which is read only where there is no function.
struct kernel_node {
  word function;
  unsigned shape[7];
  word params, extra, kernel, context;
};

// CUgraphNodeParams.
struct node {
  int type, reserved[3];
  union { struct kernel_node kernel; long long all[30]; };
};

static word original_node(struct node *copy, word given, bool any_type) {
  const struct node *node = (const void *)given;
  const struct kernel_node *kernel = any_type ? &node->kernel : (const void *)given;
  if (!given || (any_type && node->type != 0)) return 0;
  *copy = any_type ? *node : (struct node){0};
  memcpy(&copy->kernel, kernel, offsetof(struct kernel_node, kernel));
  copy->kernel.kernel = 0;
  if (!(copy->kernel.function = original_of(kernel->function ? kernel->function : kernel->kernel))) return 0;
  return any_type ? (word)copy : (word)&copy->kernel;
}

#define RETRY(name, params, any_type)                                                                              \
  int name(function *real, PARAMETERS) {                                                                           \
    struct node copy;                                                                                              \
    int status = real(ARGUMENTS);                                                                                  \
    return status != 0 && (params = original_node(&copy, params, any_type)) ? told(real(ARGUMENTS)) : status;     \
  }
RETRY(add_kernel_node, e, false)
RETRY(set_kernel_node, b, false)
RETRY(set_exec_kernel_node, c, false)
RETRY(add_node, e, true)
RETRY(add_node_v2, f, true)
RETRY(set_node, b, true)
RETRY(set_exec_node, c, true)
