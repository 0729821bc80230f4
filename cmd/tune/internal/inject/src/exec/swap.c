// The swap of an image as it is loaded, and what is said of it. The plan is the file "plan" in the run's folder. Each line is
//   ID DIGEST CAPABILITY FROM TO SYMBOL <tab> NAME <tab> WINNER
// for one kernel. FROM and TO are blocks, as XxYxZ, with zeros where it keeps its own. The image to load in the place of that one is ID-CAPABILITY.cubin there.

struct winner {
  uint64_t id, digest;
  int capability;
  struct reshape blocks;
  char *symbol, *name, *text;
  // missed says why the program has the kernel without its winner.
  const char *_Atomic missed;
  _Atomic bool swapped;
  const char *cubin;
  struct winner *next;
};

static struct winner *winners;
static pid_t owner;
static _Atomic bool has_kernels;

// This mark tells the program's other processes that one of them had a tuned kernel.
static bool matched(int flags) { return open_mark("matched", flags); }

// A program may have several kernels of one name, so only at its end is it known that none was the tuned one.
static void report_misses(void) {
  if (getpid() != owner) return;
  for (const struct winner *w = winners; w; w = w->next) {
    if (w->missed) matched(O_CREAT);
    bool swapped = false;
    for (const struct winner *other = winners; other; other = other->next) swapped |= other->swapped && strcmp(other->symbol, w->symbol) == 0;
    if (w->missed && !swapped) say_once("%s ran as it is, since %s; run `tune app` again", w->name, w->missed);
  }
  if (has_kernels && !matched(O_RDONLY)) say_once("%s ran as it is, since it loaded none of the kernels that have a winner", program_invocation_short_name);
}

__attribute__((constructor)) static void read_plan(void) {
  char path[PATH_MAX];
  if (!(folder = getenv("LBTUNE_EXEC_FOLDER")) || !(folder = strdup(folder))) return;
  snprintf(path, sizeof path, "%s/plan", folder);
  FILE *file = fopen(path, "re");
  if (!file) return;
  for (struct winner *w; (w = calloc(1, sizeof *w));) {
    unsigned *from = w->blocks.from, *to = w->blocks.to;
    if (fscanf(file, "%" SCNx64 " %" SCNx64 " %d %ux%ux%u %ux%ux%u %m[^\t]\t%m[^\t]\t%m[^\n]", &w->id, &w->digest, &w->capability,
               &from[0], &from[1], &from[2], &to[0], &to[1], &to[2], &w->symbol, &w->name, &w->text) != 12) break;
    w->next = winners, winners = w;
  }
  fclose(file);
  owner = getpid();
  atexit(report_misses);
}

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
    if (w->capability == capability()) found = w;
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
  static pthread_mutex_t mapping = PTHREAD_MUTEX_INITIALIZER;
  struct winner *first = winner_for(b, from_file);
  if (!first) return load_own(real, ARGUMENTS);
  matched(O_CREAT);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%016" PRIx64 "-%d.cubin", folder, first->id, first->capability);
  pthread_mutex_lock(&mapping);
  if (!first->cubin) first->cubin = map_file(path, &(size_t){0}); // the driver may read it for as long as the process lives
  pthread_mutex_unlock(&mapping);
  bool swapped = first->cubin && real(a, from_file ? (word)path : (word)first->cubin, c, d, e, f, g, h, i, j, k) == 0;
  for (struct winner *w = first; w; w = w->next) {
    if (w->id != first->id || w->capability != first->capability) continue;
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
