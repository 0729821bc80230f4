// The library of `tune exec`. It has the driver's file name and the driver as a dependency, so a program finds here the few
// functions that are defined here, and all the others in the driver. It uses no CUPTI, which would slow every launch.
#pragma once

#include "../common.h"

typedef uintptr_t word;
// Every function of the driver that is wrapped has at most these arguments, and all are integers or pointers.
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
typedef int function(PARAMETERS);

// The prefix of the symbol under which a swapped image has a kernel's own code.
#define ORIGINAL "lbtune_original_"

// driver.c

function *driver_function(const char *name);
#define DRIVER(name, ...) call_driver(#name, (word[11]){__VA_ARGS__})
int call_driver(const char *name, const word *arguments);

// swap.c

int load_data(function *real, PARAMETERS);
int load_file(function *real, PARAMETERS);
int get_kernel(function *real, PARAMETERS);
void say_once(const char *format, ...) __attribute__((format(printf, 1, 2)));

// original.c

void watch_kernel(word kernel);
int get_function(function *real, PARAMETERS);
int launch_plain(function *real, PARAMETERS);
int launch_cooperative(function *real, PARAMETERS);
int launch_ex(function *real, PARAMETERS);
int add_kernel_node(function *real, PARAMETERS);
int set_kernel_node(function *real, PARAMETERS);
int set_exec_kernel_node(function *real, PARAMETERS);
int add_node(function *real, PARAMETERS);
int add_node_v2(function *real, PARAMETERS);
int set_node(function *real, PARAMETERS);
int set_exec_node(function *real, PARAMETERS);

// A kernel that took a block in a plain launch takes any as small. Each entry is a handle, shifted, and those threads.
// Handles that share an entry only lose time.
enum { THREAD_BITS = 11 };
extern __attribute__((visibility("hidden"))) _Atomic word taken[512];

static inline _Atomic word *taken_by(word kernel) { return &taken[kernel * 0x9e3779b97f4a7c15 >> 55]; }

static inline word threads_of(unsigned x, unsigned y, unsigned z) { return (word)x * y * z; }

static inline bool has_taken(word kernel, word threads) {
  word entry = *taken_by(kernel);
  return entry >> THREAD_BITS == kernel && threads <= entry % (1 << THREAD_BITS);
}
