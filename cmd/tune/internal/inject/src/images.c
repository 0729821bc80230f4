// The images that the program hands to the driver, the names that it looks up in each, and the swap of an image for
// one that the tuner has rebuilt. A whole image is swapped as it is loaded, so the program's own handles, variables,
// graphs and occupancy queries all lead to the new code.
#include "inject.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>

struct lookup {
  char *name;
  struct lookup *next;
};
struct image {
  uint64_t id, digest; // the digest only of one that was swapped
  bool swapped, bare;  // a bare image is a cubin or PTX, and not the fatbin that nvcc makes
  struct lookup *lookups;
  struct image *next;
};
// A library, a module or a kernel.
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
    CALL(cuLibraryGetGlobal), CALL(cuLibraryGetManaged),   CALL(cuModuleGetFunction),  CALL(cuModuleGetGlobal_v2),
    CALL(cuKernelGetFunction), 0};

// Every load call's parameters begin with the place for the handle, and the image or its file.
struct load { void **handle; const char *code; };

static void begin_load(CUpti_CallbackId id, struct load *load) {
  bool from_file = id == CALL(cuLibraryLoadFromFile) || id == CALL(cuModuleLoad);
  struct code code;
  if (!open_code(&code, load->code, from_file)) return;
  loading = allocate(1, sizeof *loading);
  *loading = (struct image){.id = identify(&code), .bare = code.form != FATBIN};
  record_load(id, load, &code, loading->id);
  if (loading->bare) follow_launches();

  loading_path = in_folder("%016" PRIx64 ".swap", loading->id);
  const char *swap = map_file(loading_path.text, &(size_t){0}); // the driver may read it for as long as the process lives
  if ((loading->swapped = swap)) {
    loading->digest = digest_code(&code);
    load->code = from_file ? loading_path.text : swap;
  }
  close_code(&code);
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
    set_image(*p->pKernel, image_of(p->library));
    return note_lookup(p->library, p->name);
  }
  case CALL(cuKernelGetFunction): {
    const cuKernelGetFunction_params *p = params;
    return set_image(*p->pFunc, image_of(p->kernel));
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
  if (call->callbackSite == CUPTI_API_ENTER) {
    if (strstr(call->functionName, "Load")) begin_load(id, (void *)call->functionParams);
  } else if (*(CUresult *)call->functionReturnValue == CUDA_SUCCESS) {
    pthread_mutex_lock(&lock);
    end_call(id, call->functionParams);
    pthread_mutex_unlock(&lock);
  }
}

// Gives the ID of the bare image that a kernel comes from, or zero.
uint64_t bare_image_of(const void *handle) {
  pthread_mutex_lock(&lock);
  const struct image *image = image_of(handle);
  pthread_mutex_unlock(&lock);
  return image && image->bare ? image->id : 0;
}

// Images in which nothing was looked up are left out.
void print_images(FILE *file) {
  const char *comma = "";
  fputs("\"images\": [", file);
  pthread_mutex_lock(&lock);
  for (const struct image *image = images; image; image = image->next) {
    if (!image->lookups) continue;
    fprintf(file, "%s\n{\"id\": \"%016" PRIx64 "\", \"digest\": \"%016" PRIx64 "\", \"bare\": %s, \"swapped\": %s, \"names\": [", comma, image->id,
            image->digest, image->bare ? "true" : "false", image->swapped ? "true" : "false");
    for (const struct lookup *l = image->lookups; l; l = l->next) {
      print_string(file, l->name);
      fputs(l->next ? ", " : "]}", file);
    }
    comma = ",";
  }
  pthread_mutex_unlock(&lock);
  fputc(']', file);
}
