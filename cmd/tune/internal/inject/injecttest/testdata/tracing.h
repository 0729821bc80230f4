// The stand-in for libcupti, which each stand-in driver includes and tells of its calls, modules and launches.
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static CUpti_CallbackFunc subscriber;
static bool enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE], tracing;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t buffer_size, buffer_used;
static _Thread_local uint32_t correlation;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc callback, void *) {
  subscriber = callback;
  return getenv("STANDIN_BUSY") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiGetResultString(CUptiResult, const char **name) { return *name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", CUPTI_SUCCESS; }
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) { return enabled[domain][id] = on, CUPTI_SUCCESS; }
CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain) { return memset(enabled[domain], on, sizeof *enabled), CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return tracing = true, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return tracing = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request, complete_buffer = complete;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t used, CUpti_Activity **record) {
  *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel9) : records);
  return (uint8_t *)*record < records + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
static void hand_over(void) {
  if (buffer) complete_buffer(NULL, 0, buffer, buffer_size, buffer_used);
  buffer = NULL, buffer_used = 0;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  pthread_mutex_lock(&lock);
  hand_over();
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

// Launches follow each other in one stream. With STANDIN_EARLY each starts that many nanoseconds before the last has ended.
static void trace(CUpti_ActivityKernel9 record, uint64_t ns) {
  if (!tracing) return;
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, record.correlationId = correlation;
  pthread_mutex_lock(&lock);
  static uint64_t now = 1000000;
  record.start = now - (now > 1000000 ? atoi(getenv("STANDIN_EARLY") ?: "0") : 0);
  record.end = now += ns;
  if (buffer_used + sizeof record > buffer_size) hand_over();
  if (!buffer) request_buffer(&buffer, &buffer_size, &(size_t){0});
  memcpy(buffer + buffer_used, &record, sizeof record);
  buffer_used += sizeof record;
  pthread_mutex_unlock(&lock);
}

static void announce(CUpti_ApiCallbackSite site, CUpti_CallbackId id, const char *name, const void *params) {
  static _Atomic uint32_t calls;
  if (site == CUPTI_API_ENTER) correlation = ++calls;
  CUpti_CallbackData call = {.callbackSite = site, .correlationId = correlation, .functionName = name, .functionParams = params, .functionReturnValue = &(CUresult){CUDA_SUCCESS}};
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
  correlation = call.correlationId; // the callback may have made calls of its own
}

#define TRACED(name, work, ...)                                              \
  name##_params params = {__VA_ARGS__};                                      \
  announce(CUPTI_API_ENTER, CUPTI_DRIVER_TRACE_CBID_##name, #name, &params); \
  work;                                                                      \
  announce(CUPTI_API_EXIT, CUPTI_DRIVER_TRACE_CBID_##name, #name, &params);  \
  return CUDA_SUCCESS

static void load(const char *cubin, size_t size) {
  CUpti_ResourceData module = {.resourceDescriptor = &(CUpti_ModuleResourceData){.cubinSize = size, .pCubin = cubin}};
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][CUPTI_CBID_RESOURCE_MODULE_LOADED]) subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

// What the kernel lbtune_hash does. Any sum of a term for each place will do.
static void hash_pieces(unsigned count, void **args) {
  uint64_t *pieces = *(uint64_t **)args[0], *sums = *(uint64_t **)args[1];
  for (unsigned i = 0; i < count; i++) {
    sums[i] = 0;
    for (uint64_t j = 0; j < pieces[2 * i + 1]; j++) {
      uint64_t term = (j << 8 | ((uint8_t *)pieces[2 * i])[j]) * 0x9e3779b97f4a7c15;
      sums[i] += (term ^ term >> 29) * 0xbf58476d1ce4e5b9;
    }
  }
}

static size_t size_of(const Elf64_Ehdr *elf) { return MAX(elf->e_shoff + elf->e_shnum * elf->e_shentsize, elf->e_phoff + elf->e_phnum * elf->e_phentsize); }

// Reports whether there was a library to inject.
static bool inject(void) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  return path && ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
}
