// The runtime's one hook for tracers, which gives each kernel's name, start and end.
//
// A record does not tell which call it belongs to: that would need a structure whose size differs between releases. So all of
// a kernel's time goes under the shape of its first launch, where runs are compared launch by launch, and its other shapes
// are listed without a time.

// The launches of the kernels that the runtime knows by one name.
struct symbol {
  const char *text; // the program's own name for it
  struct timed_launch first, latest;
  // Those that have no record yet, the oldest first.
  struct awaited { uint64_t graph_launch, order; struct awaited *next; } *oldest, **end;
  // The next whose demangled name is the same, as that of a static kernel and another can be.
  struct symbol *namesake;
};

static struct table symbols_by_name, symbols_by_demangled_name; // under survey_lock
atomic_size_t awaited_count;

// The caller holds survey_lock.
struct symbol *symbol_named(const char *loaded_as, const char *own) {
  uint64_t hash = xxh64(loaded_as, strlen(loaded_as));
  struct symbol *s = table_get(&symbols_by_name, hash);
  if (s) return s;
  table_set(&symbols_by_name, hash, s = allocate(1, sizeof *s));
  s->text = strdup(own), s->end = &s->oldest;
  char *(*demangle)(const char *, char *, size_t *, int *) = FIND(__cxa_demangle), *demangled = demangle ? demangle(loaded_as, NULL, NULL, &(int){0}) : NULL;
  if (demangled) s->namesake = table_set(&symbols_by_demangled_name, xxh64(demangled, strlen(demangled)), s);
  free(demangled);
  return s;
}

// ROCm 7 demangles the names of a graph's kernels. Of namesakes, the record is that of the earliest launch.
static struct symbol *symbol_recorded_as(const char *name) {
  struct symbol *found = table_get(&symbols_by_demangled_name, xxh64(name, strlen(name)));
  for (struct symbol *s = found; s; s = s->namesake) {
    if (s->oldest && (!found->oldest || s->oldest->order < found->oldest->order)) found = s;
  }
  return found ?: symbol_named(name, name);
}

// This comes before the call, since the record may come before the call returns.
void await_record(struct symbol *s, const struct launch *launch, uint64_t graph_launch) {
  pthread_mutex_lock(&survey_lock);
  if (!s->first.symbol) s->first = (struct timed_launch){s->text, .shape = launch->shape, .cooperative = launch->cooperative};
  static uint64_t launches;
  struct awaited awaited = {graph_launch, launches++};
  *s->end = CLONE(awaited), s->end = &(*s->end)->next;
  awaited_count++;
  pthread_mutex_unlock(&survey_lock);
}

static uint64_t take_awaited(struct symbol *s) {
  struct awaited oldest = *s->oldest;
  free(s->oldest);
  if (!(s->oldest = oldest.next)) s->end = &s->oldest;
  awaited_count--;
  return oldest.graph_launch;
}

void note_launch(struct symbol *s, const struct launch *launch, bool launched) {
  struct timed_launch l = {s->text, .shape = launch->shape, .cooperative = launch->cooperative};
  pthread_mutex_lock(&survey_lock);
  if (!launched && s->oldest) take_awaited(s);
  if (!launched && !s->latest.symbol) s->first.symbol = NULL;
  if (launched && (memcmp(&l.shape, &s->latest.shape, sizeof l.shape) != 0 || l.cooperative != s->latest.cooperative)) add_launch(&l), s->latest = l;
  pthread_mutex_unlock(&survey_lock);
  if (launched) count_launch();
}

// activity_record_t.
struct record {
  uint32_t domain, kind, operation;
  uint64_t correlation, start, end;
  int device;
  uint64_t queue;
  const char *name;
};

enum { KERNEL_RECORD = 0x11f0, GRAPH_KERNEL_RECORD = 0x11f1 };

// The runtime's own kernels do a graph's copies. A kernel whose launches were not seen is taken to have the largest block.
void add_record(const struct record *r) {
  if ((r->kind != KERNEL_RECORD && r->kind != GRAPH_KERNEL_RECORD) || !r->name || !*r->name || strstr(r->name, "__amd_rocclr_")) return;
  pthread_mutex_lock(&survey_lock);
  struct symbol *s = symbol_recorded_as(r->name);
  struct timed_launch l = s->first.symbol ? s->first : (struct timed_launch){s->text, .shape = {{1, 1, 1}, {1024, 1, 1}}};
  if (s->oldest) l.graph_launch = take_awaited(s), count_record();
  l.context = r->device, l.stream = r->queue, l.start = r->start, l.end = r->end;
  add_launch(&l);
  pthread_mutex_unlock(&survey_lock);
}

// Records are handed over as they come.
void flush_records(bool last) { (void)last; }

// A program may end with kernels under way, and the last records come from a thread of the runtime.
void await_last_records(void) {
  enum { PATIENCE_MS = 200 };
  if (awaited_count > 0) CALL(hipDeviceSynchronize, 0);
  for (size_t idle = 0, before; (before = awaited_count) > 0 && idle < PATIENCE_MS; idle = awaited_count < before ? 0 : idle + 1) usleep(1000);
}
