// The images that the program hands to the driver, the names that it looks up in each, and the swap of an image for
// one that the tuner has rebuilt. A whole image is swapped as it is loaded, so the program's own handles, variables,
// graphs and occupancy queries all lead to the new code.

// The image of each library, module and kernel, and of each launch whose record has not come yet.
static struct table by_handle, by_launch;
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
  Dl_info holder;
  if (!from_file && dladdr(code.data, &holder) && holder.dli_fname) loading->file = strdup(holder.dli_fname);
  record_load(id, load, &code, loading->id);

  loading_path = in_folder("%016" PRIx64 ".swap", loading->id);
  const char *swap = map_file(loading_path.text, &(size_t){0}); // the driver may read it for as long as the process lives
  if ((loading->swapped = swap)) {
    loading->digest = digest_code(&code);
    load->code = from_file ? loading_path.text : swap;
  }
  close_code(&code);
}

static struct image *image_of(const void *handle) { return table_get(&by_handle, (uintptr_t)handle); }

// The driver gives the value of a handle out again once it is unloaded.
static void set_image(const void *handle, struct image *image) { table_set(&by_handle, (uintptr_t)handle, image); }

static void note_lookup(const void *handle, const char *name) {
  if (image_of(handle)) add_name(&image_of(handle)->lookups, name);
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
  } else if (has_succeeded(call)) {
    pthread_mutex_lock(&image_lock);
    end_call(id, call->functionParams);
    pthread_mutex_unlock(&image_lock);
  }
}

// Gives the bare image that a kernel comes from, or null.
static struct image *bare_image(CUfunction kernel) {
  pthread_mutex_lock(&image_lock);
  struct image *image = image_of(kernel);
  pthread_mutex_unlock(&image_lock);
  return image && image->bare ? image : NULL;
}

uint64_t bare_image_id(CUfunction kernel) {
  const struct image *image = bare_image(kernel);
  return image ? image->id : 0;
}

// A framework gives one name to all its variants of a kernel, and CUPTI's record of a launch has only the name.
void note_origin(uint32_t correlation, CUfunction kernel) {
  struct image *image = bare_image(kernel);
  if (!image) return;
  pthread_mutex_lock(&image_lock);
  table_set(&by_launch, correlation, image);
  pthread_mutex_unlock(&image_lock);
}

// Gives the ID of a launch's bare image, once, or zero. The node of a graph has none.
uint64_t take_origin(uint32_t correlation) {
  pthread_mutex_lock(&image_lock);
  const struct image *image = table_set(&by_launch, correlation, NULL);
  pthread_mutex_unlock(&image_lock);
  return image ? image->id : 0;
}
