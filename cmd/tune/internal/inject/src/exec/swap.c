// The swap of an image as it is loaded.

// A library is loaded for every GPU that the program can see, so all must be of one kind. Gives zero if they are not.
static int capability(void) {
  enum { MAJOR = 75, MINOR = 76 };
  int count = 0, common = 0;
  DRIVER(cuDeviceGetCount, (word)&count);
  for (int device = 0; device < count; device++) {
    int major = 0, minor = 0;
    DRIVER(cuDeviceGetAttribute, (word)&major, MAJOR, device);
    DRIVER(cuDeviceGetAttribute, (word)&minor, MINOR, device);
    if (device > 0 && common != 10 * major + minor) return 0;
    common = 10 * major + minor;
  }
  return common;
}

static struct winner *winner_for(word image, bool from_file) {
  struct code code;
  struct winner *found = NULL;
  if (!winners || !open_code(&code, (const void *)image, from_file)) return NULL;
  uint64_t id = identify(&code);
  for (struct winner *w = winners; w && !found; w = w->next) {
    if (w->id != id || w->digest != digest_code(&code)) continue;
    if (atoi(w->arch) == capability()) found = w;
    else w->missed = "it was tuned on another kind of GPU than those that the program sees";
  }
  close_code(&code);
  return found;
}

static int load_own(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  if (status == 0) note_handle(*(word *)a, false, 0, NULL);
  return status;
}

// Every load call's parameters begin with the place for the handle, and the image or its file.
static int load(bool from_file, function *real, PARAMETERS) {
  struct winner *first = winner_for(b, from_file);
  if (!first) return load_own(real, ARGUMENTS);
  matched(O_CREAT);
  char path[PATH_MAX];
  path_of(first, path);
  const char *cubin = map_image(first);
  bool swapped = cubin && real(a, from_file ? (word)path : (word)cubin, c, d, e, f, g, h, i, j, k) == 0;
  for (struct winner *w = first; w; w = w->next) {
    if (w->id != first->id || strcmp(w->arch, first->arch) != 0) continue;
    if ((w->swapped = swapped)) say_once("%s runs with %s", w->name, w->text);
    else w->missed = "the driver refused the code of its winner";
  }
  if (swapped) note_handle(*(word *)a, true, first->id, NULL);
  return swapped ? 0 : load_own(real, ARGUMENTS);
}

int load_data(function *real, PARAMETERS) { return load(false, real, ARGUMENTS); }

int load_file(function *real, PARAMETERS) { return load(true, real, ARGUMENTS); }

// Another image may have a kernel of the same name, whose code was not examined, so a block goes by the module too.
static void note_kernel(word kernel, word module, const char *symbol) {
  bool swapped = false;
  const struct reshape *blocks = NULL;
  for (struct winner *w = winners; w; w = w->next) {
    if (strcmp(w->symbol, symbol) != 0) continue;
    swapped |= w->swapped;
    if (w->swapped && w->blocks.to[0] && w->id == image_of(module)) blocks = &w->blocks;
    if (!w->swapped && !w->missed) w->missed = "its code no longer matches what was tuned";
  }
  note_handle(kernel, swapped, 0, blocks);
}

int get_kernel(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  has_kernels = true;
  if (status == 0) note_kernel(*(word *)a, b, (const char *)c);
  return status;
}

// The parameters of both calls are the place for the handles, their number, and the library or the module.
static int list(const char *get_name, function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  for (unsigned n = 0; status == 0 && n < (unsigned)b; n++) {
    const char *symbol = "";
    if (image_of(c)) call_driver(get_name, (word[11]){(word)&symbol, ((word *)a)[n]});
    note_kernel(((word *)a)[n], c, symbol);
  }
  return status;
}

int list_kernels(function *real, PARAMETERS) { return list("cuKernelGetName", real, ARGUMENTS); }

int list_functions(function *real, PARAMETERS) { return list("cuFuncGetName", real, ARGUMENTS); }
