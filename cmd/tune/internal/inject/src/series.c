// A process's GPU time, by kernel and launch shape. Sums are kept here, so that the survey of a billion launches is hardly
// larger than that of a thousand. inject.Survey reads them.

// What the vendor's tracer tells of one launch. The times are zero if it had not finished.
struct timed_launch {
  const char *symbol;
  uint64_t image; // of a bare image, or zero
  struct shape shape;
  bool cooperative;
  uint64_t graph_launch; // for the node of a graph, the number of the graph's launch in the process, from 1
  uint32_t context, stream;
  uint64_t start, end;
};

// A series is the launches of one kernel with one shape, or under the zero shape all of them. Its bins part them by powers of
// two of duration. Its steps part them by their order, and each is a quarter as long as all before it.
struct bin {
  struct bin *next;
  int order;
  uint64_t count, ns, start;
  uint64_t first, later; // the places in the series of the bin's earliest launch, and of one that is past the warm-up
};
struct step { uint64_t count, ns, end, graph_launch; };
struct series {
  struct shape shape;
  unsigned cooperative, graph;
  const char *symbol;
  uint64_t image;
  uint64_t count, finished, step_count, step_end;
  struct step *steps;
  struct bin *bins;
  struct series *next;
};

#define WARM_UP_NS 1000000000
#define WARM_UP_LAUNCHES 64

pthread_mutex_t survey_lock = PTHREAD_MUTEX_INITIALIZER; // guards all that a survey's file is written from
bool survey_changed;
static struct names symbols;
static struct table series_by_hash;
static struct series *all_series;

static struct series *series_like(struct series key) {
  uint64_t parts[] = {xxh64(&key.shape, sizeof key.shape), key.cooperative, key.graph, (uintptr_t)key.symbol, key.image}, hash = xxh64(parts, sizeof parts);
  struct series *series = table_get(&series_by_hash, hash);
  key.next = all_series;
  if (!series) table_set(&series_by_hash, hash, series = all_series = CLONE(key));
  return series;
}

// Under programmatic dependent launch a kernel starts early, and waits for the one before it in its stream. That wait is
// the other's time. Left in, it would make a bound that only delays the start look like a gain.
static uint64_t own_time(const struct timed_launch *l) {
  static struct latest { uint32_t context, stream; uint64_t end; } streams[1024];
  struct latest *latest = &streams[l->stream % COUNT(streams)];
  bool waited = latest->context == l->context && latest->stream == l->stream && l->start < latest->end && latest->end < l->end;
  uint64_t start = waited ? latest->end : l->start;
  *latest = (struct latest){l->context, l->stream, l->end};
  return l->end - start;
}

static void add_to_steps(struct series *s, const struct timed_launch *l, uint64_t ns) {
  if (s->finished++ == s->step_end) {
    s->step_end += s->step_end / 4 ?: 1;
    if (!(s->steps = realloc(s->steps, ++s->step_count * sizeof *s->steps))) abort();
    s->steps[s->step_count - 1] = (struct step){0};
  }
  struct step *step = &s->steps[s->step_count - 1];
  *step = (struct step){step->count + 1, step->ns + ns, l->end, l->graph_launch};
}

static void add_to_bins(struct series *s, const struct timed_launch *l, uint64_t ns, uint64_t place) {
  int order = 63 - __builtin_clzll(ns);
  struct bin *bin = s->bins;
  while (bin && bin->order != order) bin = bin->next;
  if (!bin) {
    bin = allocate(1, sizeof *bin);
    *bin = (struct bin){.next = s->bins, .order = order, .first = place, .start = l->start};
    s->bins = bin;
  }
  if (__builtin_popcountll(++bin->count) == 1 && bin->count <= WARM_UP_LAUNCHES && l->start <= bin->start + WARM_UP_NS) bin->later = place;
  bin->ns += ns;
}

// The caller holds survey_lock.
void add_launch(const struct timed_launch *l) {
  const char *symbol = add_name(&symbols, l->symbol);
  struct series *series = series_like((struct series){l->shape, l->cooperative, l->graph_launch != 0, symbol, .image = l->image});
  uint64_t place = series->count++;
  survey_changed = true;
  if (l->start == 0 || l->end <= l->start) return;
  uint64_t ns = own_time(l);
  add_to_bins(series, l, ns, place);
  add_to_steps(series, l, ns);
  add_to_steps(series_like((struct series){.symbol = symbol, .image = l->image}), l, ns);
}

void print_shape(FILE *file, const struct shape *s) {
  fprintf(file, "\"grid\": [%u, %u, %u], \"block\": [%u, %u, %u], \"shared_bytes\": %u", s->grid[0], s->grid[1], s->grid[2],
          s->block[0], s->block[1], s->block[2], s->shared_bytes);
}

void print_series(FILE *file) {
  fputs("\"series\": [", file);
  for (const struct series *s = all_series; s; s = s->next) {
    fputs("\n{\"symbol\": ", file);
    print_string(file, s->symbol);
    if (s->image) fprintf(file, ", \"image\": \"%016" PRIx64 "\"", s->image);
    fputs(", ", file);
    print_shape(file, &s->shape);
    fprintf(file, ", \"cooperative\": %s, \"graph\": %s, \"steps\": [", BOOLEAN(s->cooperative), BOOLEAN(s->graph));
    for (const struct step *p = s->steps; p < s->steps + s->step_count; p++) {
      fprintf(file, "%s{\"count\": %" PRIu64 ", \"ns\": %" PRIu64 ", \"end\": %" PRIu64 ", \"graph_launch\": %" PRIu64 "}", p == s->steps ? "" : ", ",
              p->count, p->ns, p->end, p->graph_launch);
    }
    fputs("], \"bins\": [", file);
    for (const struct bin *b = s->bins; b; b = b->next) {
      fprintf(file, "{\"count\": %" PRIu64 ", \"ns\": %" PRIu64 ", \"start\": %" PRIu64 ", \"first\": %" PRIu64 ", \"later\": %" PRIu64 "}%s",
              b->count, b->ns, b->start, b->first, b->later, b->next ? ", " : "");
    }
    fputs(s->next ? "]}," : "]}", file);
  }
  fputc(']', file);
}
