// The images that the program hands to the driver, the names that it looks up in each, and the swap of an image for
// one that the tuner has rebuilt. A whole image is swapped as it is loaded, so the program's own handles, variables,
// graphs and occupancy queries all lead to the new code.
#include "inject.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRAPPER_MAGIC 0x466243b1
#define FATBIN_MAGIC 0xba55ed50
#define END_BYTES ((size_t)64 << 10)

struct lookup {
  char *name;
  struct lookup *next;
};
struct image {
  uint64_t id;
  bool swapped;
  struct lookup *lookups;
  struct image *next;
};
// A library or a module.
struct handle {
  const void *value;
  struct image *image;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct image *images;
static void *handles;
static _Thread_local struct image *loading; // between a load's entry and its exit
static _Thread_local struct path loading_path;

const CUpti_CallbackId image_calls[] = {
    CALL(cuLibraryLoadData),  CALL(cuLibraryLoadFromFile), CALL(cuModuleLoad),         CALL(cuModuleLoadData),
    CALL(cuModuleLoadDataEx), CALL(cuModuleLoadFatBinary), CALL(cuLibraryGetModule),   CALL(cuLibraryGetKernel),
    CALL(cuLibraryGetGlobal), CALL(cuLibraryGetManaged),   CALL(cuModuleGetFunction),  CALL(cuModuleGetGlobal_v2), 0};

// An image does not come with its size: it is a fatbin, a cubin or PTX text.
static size_t size_of(const char *code) {
  if (strncmp(code, ELFMAG, SELFMAG) == 0) {
    const Elf64_Ehdr *elf = (const void *)code;
    return elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize;
  }
  const struct { uint32_t magic; uint16_t version, header_bytes; uint64_t bytes; } *fatbin = (const void *)code;
  return strnlen(code, sizeof fatbin->magic) == sizeof fatbin->magic && fatbin->magic == FATBIN_MAGIC ? fatbin->header_bytes + fatbin->bytes : strlen(code);
}

// A framework loads gigabytes of images that it never uses, so only the two ends of a large one are read.
static uint64_t identify(const char *code, size_t size) {
  size_t end = size < END_BYTES ? size : END_BYTES;
  return xxh64((uint64_t[]){size, xxh64(code, end), xxh64(code + size - end, end)}, 3 * sizeof(uint64_t));
}

static void *map_file(const char *path, size_t *size) {
  struct stat info;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  void *data = fstat(file, &info) == 0 ? mmap(NULL, *size = info.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  return data == MAP_FAILED ? NULL : data;
}

// Every load call's parameters begin with the place for the handle, and the image or its file.
struct load { void **handle; const char *code; };

static void begin_load(struct load *load, bool from_file) {
  const struct { uint32_t magic, version; const char *fatbin; } *wrapper = (const void *)load->code;
  size_t size;
  const char *code = load->code;
  if (code && from_file) code = map_file(code, &size);
  else if (code && strnlen(code, sizeof wrapper->magic) == sizeof wrapper->magic && wrapper->magic == WRAPPER_MAGIC) code = wrapper->fatbin;
  if (!code) return;
  loading = allocate(1, sizeof *loading);
  loading->id = identify(code, from_file ? size : size_of(code));
  if (from_file) munmap((void *)code, size);

  loading_path = in_folder("%016" PRIx64 ".swap", loading->id);
  const char *swap = map_file(loading_path.text, &size); // the driver may read it for as long as the process lives
  if ((loading->swapped = swap)) load->code = from_file ? loading_path.text : swap;
}

static int compare_handles(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)((const struct handle *)left)->value, b = (uintptr_t)((const struct handle *)right)->value;
  return (a > b) - (a < b);
}

static struct image *image_of(const void *value) {
  struct handle **found = tfind(&(struct handle){.value = value}, &handles, compare_handles);
  return found ? (*found)->image : NULL;
}

// The driver gives the value of a handle out again once it is unloaded.
static void set_image(const void *value, struct image *image) {
  struct handle *handle = memcpy(allocate(1, sizeof *handle), &(struct handle){value, image}, sizeof *handle);
  struct handle *kept = *(struct handle **)tsearch(handle, &handles, compare_handles);
  kept->image = image;
  if (kept != handle) free(handle);
}

static void note_lookup(const void *handle, const char *name) {
  struct image *image = image_of(handle);
  if (!image) return;
  for (const struct lookup *l = image->lookups; l; l = l->next) {
    if (strcmp(l->name, name) == 0) return;
  }
  image->lookups = memcpy(allocate(1, sizeof(struct lookup)), &(struct lookup){strdup(name), image->lookups}, sizeof(struct lookup));
}

static void end_call(CUpti_CallbackId id, const void *params) {
  switch (id) {
  case CALL(cuLibraryGetModule): {
    const cuLibraryGetModule_params *p = params;
    return set_image(*p->pMod, image_of(p->library));
  }
  case CALL(cuLibraryGetKernel):
  case CALL(cuModuleGetFunction): {
    const cuLibraryGetKernel_params *p = params; // both have the result, the handle and the name
    return note_lookup(p->library, p->name);
  }
  case CALL(cuLibraryGetGlobal):
  case CALL(cuLibraryGetManaged):
  case CALL(cuModuleGetGlobal_v2): {
    const cuLibraryGetGlobal_params *p = params; // all have two results, the handle and the name
    return note_lookup(p->library, p->name);
  }
  default:
    if (!loading) return;
    set_image(*((const struct load *)params)->handle, loading);
    loading->next = images;
    images = loading;
    loading = NULL;
  }
}

void on_image_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  bool from_file = id == CALL(cuLibraryLoadFromFile) || id == CALL(cuModuleLoad);
  if (call->callbackSite == CUPTI_API_ENTER) {
    if (strstr(call->functionName, "Load")) begin_load((void *)call->functionParams, from_file);
  } else if (*(CUresult *)call->functionReturnValue == CUDA_SUCCESS) {
    pthread_mutex_lock(&lock);
    end_call(id, call->functionParams);
    pthread_mutex_unlock(&lock);
  }
}

// Images in which nothing was looked up are left out.
void print_images(FILE *file) {
  const char *comma = "";
  fputs("\"images\": [", file);
  pthread_mutex_lock(&lock);
  for (const struct image *image = images; image; image = image->next) {
    if (!image->lookups) continue;
    fprintf(file, "%s\n{\"id\": \"%016" PRIx64 "\", \"swapped\": %s, \"names\": [", comma, image->id, image->swapped ? "true" : "false");
    for (const struct lookup *l = image->lookups; l; l = l->next) {
      print_string(file, l->name);
      fputs(l->next ? ", " : "]}", file);
    }
    comma = ",";
  }
  pthread_mutex_unlock(&lock);
  fputc(']', file);
}
