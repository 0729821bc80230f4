// The HIP runtime's own functions, behind those that a preloaded library defines. No header of ROCm is used: the types and
// numbers here are the same in ROCm 5, 6 and 7.
#include <link.h>

typedef uintptr_t word;
typedef struct { unsigned x, y, z; } dim3;

// Most calls take no more than six integers or pointers, and a callee ignores those that it does not have.
#define PARAMETERS word a, word b, word c, word d, word e, word f
#define ARGUMENTS a, b, c, d, e, f
typedef int function(PARAMETERS);

enum { LAUNCH_FAILURE = 719, NOT_SUPPORTED = 801 }; // of hipError_t

static int look_for_runtime(struct dl_phdr_info *library, size_t size, void *path) {
  (void)size;
  return strstr(library->dlpi_name, "/libamdhip64") && (*(const char **)path = library->dlpi_name);
}

// A runtime that came with a plug-in, as Python's modules are, is not among the libraries that RTLD_NEXT searches.
void *find_function(const char *name) {
  const char *path = NULL;
  void *found = dlsym(RTLD_NEXT, name), *runtime;
  if (!found && dl_iterate_phdr(look_for_runtime, &path) && (runtime = dlopen(path, RTLD_LAZY | RTLD_NOLOAD))) found = dlsym(runtime, name);
  return found;
}

#define FIND(name) ({ static void *_Atomic found; found ?: (found = find_function(#name)); })

// The runtime's function of the type and name of one that the library defines.
#define REAL(name) ((__typeof__(name) *)FIND(name))

int call_runtime(function *real, const word args[6]) { return real ? real(args[0], args[1], args[2], args[3], args[4], args[5]) : NOT_SUPPORTED; }

#define CALL(name, ...) call_runtime(FIND(name), (word[6]){__VA_ARGS__})

// Makes a call of the library's own, and reports whether it succeeded. Its failure is not left for the program to find.
#define ASK(name, ...) (CALL(name, __VA_ARGS__) == 0 || (CALL(hipGetLastError, 0), false))

// Defines a function of the runtime as wrapper(real, ARGUMENTS).
#define WRAP(name, wrapper) \
  EXPORT int name(PARAMETERS) { function *real = FIND(name); return real ? wrapper(real, ARGUMENTS) : NOT_SUPPORTED; }

// hipKernelNodeParams.
struct kernel_node {
  dim3 block;
  void **extra;
  const void *stub;
  dim3 grid;
  void **params;
  unsigned shared_bytes;
};

// hipGraphNodeParams.
enum { KERNEL_NODE = 0, GRAPH_NODE = 4 };
struct any_node {
  int type, reserved[3];
  union { struct kernel_node kernel; long long all[30]; };
};

// Those of child graphs are visited too.
void each_kernel_node(word graph, void (*visit)(word node, struct kernel_node *params, void *data), void *data) {
  size_t count = 0;
  if (!ASK(hipGraphGetNodes, graph, 0, (word)&count) || count == 0) return;
  word *nodes = allocate(count, sizeof *nodes), child;
  if (!ASK(hipGraphGetNodes, graph, (word)nodes, (word)&count)) count = 0;
  for (size_t i = 0; i < count; i++) {
    int type = -1;
    struct kernel_node params;
    ASK(hipGraphNodeGetType, nodes[i], (word)&type);
    if (type == GRAPH_NODE && ASK(hipGraphChildGraphNodeGetGraph, nodes[i], (word)&child)) each_kernel_node(child, visit, data);
    if (type == KERNEL_NODE && ASK(hipGraphKernelNodeGetParams, nodes[i], (word)&params)) visit(nodes[i], &params, data);
  }
  free(nodes);
}

struct target { char text[64]; };

// Gives a GPU's target ID, such as gfx942:sramecc+:xnack-. Its place in hipDeviceProp_t moved in ROCm 6, but in both layouts
// it is the only text after the GPU's name and UUID.
struct target target_of(int device) {
  enum { AFTER_NAMES = 288 };
  _Alignas(8) char properties[4096] = {0};
  struct target target = {""};
  if (FIND(hipGetDevicePropertiesR0600) ? ASK(hipGetDevicePropertiesR0600, (word)properties, device) : ASK(hipGetDeviceProperties, (word)properties, device)) {
    const char *found = memmem(properties + AFTER_NAMES, sizeof properties - AFTER_NAMES - sizeof target, "gfx", 3);
    if (found) memcpy(target.text, found, strnlen(found, sizeof target - 1));
  }
  return target;
}
