// The library that the CUDA driver loads into a program when CUDA_INJECTION64_PATH names it. It either
// surveys the program's launches, with any images swapped that the tuner has rebuilt, or captures some of them, and talks to the tuner through the files of
// one folder. It never prints, and its own failure never stops the program.
#pragma once

#include "common.h"

#include <cupti.h>

#if CUDA_VERSION < 12040
#error "capturing launches needs CUDA 12.4 or later, which can list a kernel's parameters"
#endif

#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name

// driver.c: the driver's functions. The program loads the driver privately, so they are looked up.

#define DRIVER_FUNCTIONS(X)                                                                          \
  X(cuCtxGetCacheConfig) X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxSynchronize)                      \
  X(cuDeviceGetAttribute) X(cuFuncGetAttribute) X(cuFuncGetModule) X(cuFuncGetName)                  \
  X(cuFuncGetParamInfo) X(cuGetErrorName) X(cuKernelGetFunction) X(cuKernelGetName) X(cuMemcpyDtoH)  \
  X(cuModuleGetGlobal) X(cuPointerGetAttribute)
#define DECLARE(name) __typeof__(name) *name;
extern struct driver { DRIVER_FUNCTIONS(DECLARE) } driver;

bool load_driver(void);
bool driver_ok(CUresult result, const char *doing);
CUfunction as_function(CUfunction handle);
const char *kernel_name(CUfunction handle);

// files.c: the folder shared with the tuner, and the calling thread's last failure.

extern const char *folder;
extern _Thread_local char failure[512];

struct path { char text[PATH_MAX]; };
struct draft { FILE *file; struct path temporary, final; };

bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct path in_folder(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool begin_file(struct draft *draft, struct path final);
bool finish_file(struct draft *draft);
bool write_file(struct path path, const void *data, size_t size);
void report_failure(struct path path);
void print_string(FILE *file, const char *text);
void print_hex(FILE *file, const void *data, size_t size);
void *allocate(size_t count, size_t size);

// survey.c

bool start_survey(void);
void flush_survey(bool last);
bool among(const CUpti_CallbackId *list, CUpti_CallbackId id);
bool watch_calls(const CUpti_CallbackId *list);

// images.c, origins.c, compilers.c and readback.c: parts of a survey. Each list of the calls that they watch ends in zero.

extern const CUpti_CallbackId image_calls[], launch_calls[], linker_calls[], readback_calls[];
void on_image_call(CUpti_CallbackId id, const CUpti_CallbackData *call);
void print_images(FILE *file);
uint64_t bare_image_of(const void *handle);
void follow_launches(void);
void on_launch_call(CUpti_CallbackId id, const CUpti_CallbackData *call);
uint64_t take_origin(uint32_t correlation);
void record_load(CUpti_CallbackId call, const void *params, const struct code *code, uint64_t id);
void on_linker_call(CUpti_CallbackId id, const CUpti_CallbackData *call);
void on_readback_call(const CUpti_CallbackData *call);
void print_readback(FILE *file);

// reshape.c: another block for some launches of a survey.

bool start_reshaping(void);
void reshape_launch(CUpti_CallbackId id, const CUpti_CallbackData *call);

// launch.c: the driver's several launch calls as one.

struct shape { unsigned grid[3], block[3], shared_bytes; };
struct launch {
  struct shape shape;
  CUfunction function;
  bool cooperative;
  void **params, **extra;
  const CUlaunchAttribute *attributes;
  unsigned attribute_count;
};

bool read_launch(CUpti_CallbackId id, const void *params, struct launch *launch);
const void *parameter(const struct launch *launch, size_t index, size_t *size);
void print_shape(FILE *file, const struct shape *shape);
bool print_launch(FILE *file, const struct launch *launch, int cache_config);

// allocations.c: what the program has allocated.

enum kind { DEVICE, MANAGED, HOST, GLOBAL };
struct region {
  enum kind kind;
  CUdeviceptr address;
  size_t size;
  CUcontext context;
  const char *name;         // of a global
  uint64_t *before, *after; // the hash of each chunk
};

void track_allocation(CUpti_CallbackId id, const CUpti_CallbackData *call);
void forget_context(CUcontext context);
struct region *list_allocations(size_t *count);

// snapshot.c: the memory that one launch can reach, before and after it.

struct limits { unsigned long long disk_bytes, take_all_bytes, launch_bytes; };
struct snapshot {
  struct region *taken, *left;
  size_t taken_count, left_count, taken_bytes;
  char *chunk;
};
extern struct limits limits;

bool snapshot_before(struct snapshot *s, const struct launch *launch, char **globals, size_t global_count);
bool snapshot_after(struct snapshot *s);
void print_snapshot(FILE *file, const struct snapshot *s);
void free_snapshot(struct snapshot *s);

// capture.c

bool start_capture(FILE *requests);

// inject.c

extern CUpti_SubscriberHandle subscriber;
bool cupti_ok(CUptiResult result, const char *doing);
