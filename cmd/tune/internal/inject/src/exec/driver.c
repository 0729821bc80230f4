// Calls of the real driver, made without its headers.

typedef uintptr_t word;
// Every function of the driver that is wrapped has at most these arguments, and all are integers or pointers.
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
typedef int function(PARAMETERS);

enum { NOT_FOUND = 500 }; // CUDA_ERROR_NOT_FOUND

static void *driver;

function *driver_function(const char *name) { return driver ? dlsym(driver, name) : NULL; }

int call_driver(const char *name, const word *a) {
  function *f = driver_function(name);
  return f ? f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]) : NOT_FOUND;
}

#define DRIVER(name, ...) call_driver(#name, (word[11]){__VA_ARGS__})
