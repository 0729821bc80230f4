// The winners, and what is said of those that a program did not get. The plan is the file "plan" in the run's folder. Each line is
//   ID DIGEST ARCH FROM TO SYMBOL <tab> NAME <tab> WINNER
// for one kernel. FROM and TO are blocks, as XxYxZ, with zeros where it keeps its own.
// The image to load in the place of that one is ID-ARCH.image there.

struct winner {
  uint64_t id, digest;
  struct reshape blocks;
  char *arch, *symbol, *name, *text;
  // missed says why the program has the kernel without its winner.
  const char *_Atomic missed;
  _Atomic bool swapped;
  const char *image;
  struct winner *next;
};

struct winner *winners;
static pid_t owner;
_Atomic bool has_kernels;

// This mark tells the program's other processes that one of them had a tuned kernel.
bool matched(int flags) { return open_mark("matched", flags); }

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

// Does nothing a second time.
__attribute__((constructor)) void read_plan(void) {
  char path[PATH_MAX];
  if (folder || !(folder = getenv("LBTUNE_EXEC_FOLDER")) || !(folder = strdup(folder))) return;
  snprintf(path, sizeof path, "%s/plan", folder);
  size_t size;
  char *text = map_own_file(path, &size);
  FILE *file = text ? fmemopen(text, size, "r") : NULL;
  if (!file) return;
  for (struct winner *w; (w = calloc(1, sizeof *w));) {
    unsigned *from = w->blocks.from, *to = w->blocks.to;
    if (fscanf(file, "%" SCNx64 " %" SCNx64 " %ms %ux%ux%u %ux%ux%u %m[^\t]\t%m[^\t]\t%m[^\n]", &w->id, &w->digest, &w->arch,
               &from[0], &from[1], &from[2], &to[0], &to[1], &to[2], &w->symbol, &w->name, &w->text) != 12) break;
    w->next = winners, winners = w;
  }
  fclose(file);
  owner = getpid();
  atexit(report_misses);
}

void path_of(const struct winner *w, char path[PATH_MAX]) { snprintf(path, PATH_MAX, "%s/%016" PRIx64 "-%s.image", folder, w->id, w->arch); }

// The driver may read it for as long as the process lives. Gives null if it cannot be read.
const char *map_image(struct winner *w) {
  static pthread_mutex_t mapping = PTHREAD_MUTEX_INITIALIZER;
  char path[PATH_MAX];
  path_of(w, path);
  pthread_mutex_lock(&mapping);
  if (!w->image) w->image = map_own_file(path, &(size_t){0});
  pthread_mutex_unlock(&mapping);
  return w->image;
}
