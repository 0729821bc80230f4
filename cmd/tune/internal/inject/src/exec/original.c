// A winner may refuse a launch that the kernel's own code takes: a larger block, or more blocks at once in a cooperative
// launch. The swapped image has that code too, beside the same variables, and a call that the driver refuses is made again with it.
#include "exec.h"

// Gives the kernel's own code with the attributes that the program has set, or zero for a kernel that was not swapped.
word original_of(word kernel) {
  // Of CUfunction_attribute: dynamic shared memory, its carve-out, and five on clusters.
  static const int settable[] = {8, 9, 11, 12, 13, 14, 15};
  word function = 0, module, original;
  const char *name;
  char *symbol;
  if (!kernel) return 0;
  if (DRIVER(cuKernelGetFunction, (word)&function, kernel) != 0) function = kernel;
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

int launch(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  return status != 0 && (a = original_of(a)) ? told(real(ARGUMENTS)) : status;
}

int launch_ex(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  return status != 0 && (b = original_of(b)) ? told(real(ARGUMENTS)) : status;
}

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
