// The launches that the tuner has asked for, to capture them or to hash what they write. Around such a launch the GPU is idle,
// and the program's other threads are held at their next memory call or launch, so that memory changes by that launch alone.

// The symbol under which the launches of whole graphs are counted.
#define ANY_GRAPH "(graph)"

struct request {
  char *name, *symbol, **globals;
  size_t global_count;
  struct shape shape;       // all zeros matches any
  unsigned long long image; // of a bare image, or zero for any
  unsigned long long skip;
  atomic_ullong seen;
  atomic_bool claimed;
  atomic_int cache_config;
};

struct request *requests;
size_t request_count;
atomic_int recording_graphs; // waiting for the GPU would spoil a graph that is being recorded
pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static bool read_request(FILE *file, struct request *r) {
  struct shape *s = &r->shape;
  if (fscanf(file, "%ms %ms %llx %llu %u %u %u %u %u %u %u %zu", &r->name, &r->symbol, &r->image, &r->skip, &s->grid[0], &s->grid[1], &s->grid[2],
             &s->block[0], &s->block[1], &s->block[2], &s->shared_bytes, &r->global_count) != 12) {
    return false;
  }
  r->globals = allocate(r->global_count, sizeof *r->globals);
  for (size_t i = 0; i < r->global_count; i++) {
    if (fscanf(file, "%ms", &r->globals[i]) != 1) return false;
  }
  return true;
}

bool read_requests(void) {
  FILE *file = fopen(in_folder("requests").text, "re");
  if (!file) return true;
  bool ok = fscanf(file, "%zu", &request_count) == 1;
  requests = allocate(request_count, sizeof *requests);
  for (size_t i = 0; ok && i < request_count; i++) ok = read_request(file, &requests[i]);
  fclose(file);
  return ok || fail("cannot read the list of launches");
}

// Counts a launch, and gives the request that it falls to, if any.
struct request *request_due(const char *symbol, uint64_t image, const struct shape *shape) {
  struct request *due = NULL;
  for (struct request *r = requests; r < requests + request_count; r++) {
    if (r->claimed || strcmp(r->symbol, symbol) != 0 || (r->image && r->image != image)) continue;
    if (r->shape.block[0] && memcmp(&r->shape, shape, sizeof *shape) != 0) continue;
    if (r->seen++ >= r->skip && !due && !atomic_exchange(&r->claimed, true)) due = r;
  }
  return due;
}

// While a request is being served its thread has a file that says so. One that is left tells the tuner what the program hung in.
// That may be the wait for the gate, which another thread holds in a copy that waits for this very launch.
static struct path serving_mark(void) { return in_folder("%ld.serving", syscall(SYS_gettid)); }

void begin_serving(void) {
  write_file(serving_mark(), "", 0);
  pthread_rwlock_wrlock(&gate);
}

void end_serving(void) { unlink(serving_mark().text); }
