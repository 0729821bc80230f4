#include <stdbool.h>

// What a CUfunction points to. Every kernel takes one pointer.
struct kernel {
  const char *name;
  void (*run)(void **args);
  const void *module; // set by cuModuleGetFunction
};

// The module's one global.
extern unsigned counter;
