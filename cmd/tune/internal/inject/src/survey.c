// The survey: GPU time by kernel, launch shape and order of duration, and a copy of each loaded module.
// Sums are kept here, so that the survey of a billion launches is no larger than that of a thousand.

#define BUFFER_BYTES (1 << 20)

// A series is the launches of one kernel with one shape. Its bins part them by powers of two of duration.
struct bin {
  struct bin *next;
  int order;
  uint64_t count, ns;
  uint64_t first, later; // the places in the series of the bin's earliest launch, and of one in its second half
};
struct series {
  struct shape shape;
  unsigned cooperative, graph;
  const char *symbol;
  uint64_t image; // see images.c
  uint64_t count, finished, ns;
  uint64_t first_ns[40]; // of the first 1, 2, 4... finished launches
  struct bin *bins;
  struct series *next;
};

static pthread_mutex_t survey_lock = PTHREAD_MUTEX_INITIALIZER;
static struct names symbols, occupancy_queried;
static struct table series_by_hash;
static struct series *all_series;
static size_t dropped;
static bool textures, changed;

// Later versions of the record only add fields at its end.
static struct series *series_of(const CUpti_ActivityKernel9 *k) {
  struct series key = {
      .shape = {{k->gridX, k->gridY, k->gridZ}, {k->blockX, k->blockY, k->blockZ}, k->dynamicSharedMemory},
      .cooperative = k->launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE,
      .graph = k->graphId != 0,
      .symbol = add_name(&symbols, k->name),
      .image = take_origin(k->correlationId),
      .next = all_series,
  };
  uint64_t parts[] = {xxh64(&key.shape, sizeof key.shape), key.cooperative, key.graph, (uintptr_t)key.symbol, key.image}, hash = xxh64(parts, sizeof parts);
  struct series *series = table_get(&series_by_hash, hash);
  if (!series) table_set(&series_by_hash, hash, series = all_series = CLONE(key));
  return series;
}

// Under programmatic dependent launch a kernel starts early, and waits for the one before it in its stream. That wait is
// the other's time. Left in, it would make a bound that only delays the start look like a gain.
static uint64_t own_time(const CUpti_ActivityKernel9 *k) {
  static struct latest { uint32_t context, stream; uint64_t end; } streams[1024];
  struct latest *latest = &streams[k->streamId % COUNT(streams)];
  bool waited = latest->context == k->contextId && latest->stream == k->streamId && k->start < latest->end && latest->end < k->end;
  uint64_t start = waited ? latest->end : k->start;
  *latest = (struct latest){k->contextId, k->streamId, k->end};
  return k->end - start;
}

static void add_launch(const CUpti_ActivityKernel9 *k) {
  struct series *series = series_of(k);
  uint64_t place = series->count++;
  if (k->start == 0 || k->end <= k->start) return; // still running when the program was cut short
  uint64_t ns = own_time(k);
  series->ns += ns;
  if (__builtin_popcountll(++series->finished) == 1) series->first_ns[__builtin_ctzll(series->finished)] = series->ns;
  int order = 63 - __builtin_clzll(ns);
  struct bin *bin = series->bins;
  while (bin && bin->order != order) bin = bin->next;
  if (!bin) {
    bin = allocate(1, sizeof *bin);
    *bin = (struct bin){.next = series->bins, .order = order, .first = place};
    series->bins = bin;
  }
  if (__builtin_popcountll(++bin->count) == 1) bin->later = place;
  bin->ns += ns;
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *max_records) {
  *buffer = allocate(1, BUFFER_BYTES);
  *size = BUFFER_BYTES;
  *max_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  (void)size;
  size_t lost = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &lost);
  pthread_mutex_lock(&survey_lock);
  for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->name) add_launch(kernel);
  }
  dropped += lost;
  changed = true;
  pthread_mutex_unlock(&survey_lock);
  free(buffer);
}

static void print_series(FILE *file, const struct series *s) {
  fputs("\n{\"symbol\": ", file);
  print_string(file, s->symbol);
  if (s->image) fprintf(file, ", \"image\": \"%016" PRIx64 "\"", s->image);
  fputs(", ", file);
  print_shape(file, &s->shape);
  fprintf(file, ", \"cooperative\": %s, \"graph\": %s, \"first_ns\": [", s->cooperative ? "true" : "false", s->graph ? "true" : "false");
  for (size_t i = 0; i < COUNT(s->first_ns) && s->first_ns[i]; i++) fprintf(file, "%s%" PRIu64, i ? ", " : "", s->first_ns[i]);
  fputs("], \"bins\": [", file);
  for (const struct bin *b = s->bins; b; b = b->next) {
    fprintf(file, "{\"count\": %" PRIu64 ", \"ns\": %" PRIu64 ", \"first\": %" PRIu64 ", \"later\": %" PRIu64 "}%s",
            b->count, b->ns, b->first, b->later, b->next ? ", " : "");
  }
  fputs(s->next ? "]}," : "]}", file);
}

static bool write_survey(void) {
  struct draft draft;
  if (!begin_file(&draft, in_folder("%d.survey", getpid()))) return false;
  fprintf(draft.file, "{\"dropped\": %zu, \"textures\": %s, \"occupancy_queried\": ", dropped, textures ? "true" : "false");
  print_names(draft.file, &occupancy_queried);
  fputs(", ", draft.file);
  print_readback(draft.file);
  fputs(", ", draft.file);
  print_images(draft.file);
  fputs(", \"series\": [", draft.file);
  for (const struct series *s = all_series; s; s = s->next) print_series(draft.file, s);
  fputs("]}\n", draft.file);
  return finish_file(&draft);
}

void flush_survey(bool last) {
  static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
  static bool finished; // after which the exiting process may tear CUPTI down
  pthread_mutex_lock(&flushing);
  if (!finished) cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  finished |= last;
  pthread_mutex_unlock(&flushing);

  pthread_mutex_lock(&survey_lock);
  if ((changed || last) && !write_survey()) report_failure(in_folder("%d.error", getpid()));
  changed = false;
  pthread_mutex_unlock(&survey_lock);
}

// The module is the machine code that really runs, after any JIT compilation.
static void save_module(const CUpti_ModuleResourceData *module) {
  if (!module || !module->pCubin) return;
  struct path path = in_folder("%016" PRIx64 ".cubin", xxh64(module->pCubin, module->cubinSize));
  if (!write_file(path, module->pCubin, module->cubinSize)) report_failure(in_folder("%d.error", getpid()));
}

static const CUpti_CallbackId texture_calls[] = {CALL(cuTexObjectCreate), CALL(cuSurfObjectCreate), 0};
static const CUpti_CallbackId occupancy_calls[] = {
    CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor),
    CALL(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags),
    CALL(cuOccupancyAvailableDynamicSMemPerBlock),
    CALL(cuOccupancyMaxPotentialClusterSize),
    CALL(cuOccupancyMaxActiveClusters),
    CALL(cuOccupancyMaxPotentialBlockSize),
    CALL(cuOccupancyMaxPotentialBlockSizeWithFlags),
    0,
};

static CUfunction queried_kernel(CUpti_CallbackId id, const void *params) {
  if (id == CALL(cuOccupancyMaxPotentialBlockSize) || id == CALL(cuOccupancyMaxPotentialBlockSizeWithFlags)) {
    return ((const cuOccupancyMaxPotentialBlockSize_params *)params)->func;
  }
  return ((const cuOccupancyMaxActiveClusters_params *)params)->func; // all the rest begin with a result and the kernel
}

static void CUPTIAPI on_survey_event(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)unused;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) return save_module(((const CUpti_ResourceData *)data)->resourceDescriptor);
  const CUpti_CallbackData *call = data;
  if (among(image_calls, id)) return on_image_call(id, call);
  struct launch launch;
  if (call->callbackSite == CUPTI_API_ENTER && read_launch(id, call->functionParams, &launch)) {
    reshape_launch(id, call, launch);
    note_origin(call->correlationId, launch.function);
  }
  if (!has_succeeded(call) || among(launch_calls, id)) return;
  if (among(linker_calls, id)) return on_linker_call(id, call);
  if (among(readback_calls, id)) return on_readback_call(call);
  const char *symbol = among(occupancy_calls, id) ? kernel_name(queried_kernel(id, call->functionParams)) : NULL;
  pthread_mutex_lock(&survey_lock);
  if (symbol) add_name(&occupancy_queried, symbol);
  textures |= !symbol;
  changed = true;
  pthread_mutex_unlock(&survey_lock);
}

bool start_survey(void) {
  return cupti_ok(cuptiSubscribe(&subscriber, on_survey_event, NULL), "subscribing") &&
         cupti_ok(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED), "watching modules") &&
         watch_calls(texture_calls) && watch_calls(occupancy_calls) &&
         watch_calls(image_calls) && watch_calls(linker_calls) && watch_calls(readback_calls) && start_reshaping() &&
         cupti_ok(cuptiActivityRegisterCallbacks(give_buffer, take_buffer), "starting to trace") &&
         cupti_ok(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "starting to trace kernels") &&
         write_survey(); // an empty survey tells a CUDA program that launches nothing from one that is not CUDA
}
