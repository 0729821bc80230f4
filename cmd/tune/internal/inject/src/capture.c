// Captures the launches that the tuner asked for. Around such a launch the device is idle and the
// program's other threads are held at their next memory call or launch, so that the memory saved before
// and after differs by that one kernel's work.

struct request {
  char *name, *symbol, **globals;
  size_t global_count;
  struct shape shape; // all zeros matches any
  unsigned long long image; // of a bare image, or zero for any
  unsigned long long skip;
  atomic_ullong seen;
  atomic_bool claimed;
  atomic_int cache_config;
};

static struct request *requests;
static size_t request_count;
static bool by_image; // whether any request names an image
static atomic_int recording_graphs; // waiting for the device would spoil a graph that is being recorded
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

// The state of one thread between a call's entry and its exit.
static _Thread_local struct {
  int depth;
  bool gated;
  struct request *request;
  struct launch launch;
  struct snapshot snapshot;
} current;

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

// Counts a launch, and gives the request that it falls to, if any. Of several processes the first wins.
static struct request *claim(const char *symbol, const struct launch *launch) {
  const struct shape *shape = &launch->shape;
  struct request *due = NULL;
  for (struct request *r = requests; r < requests + request_count; r++) {
    if (r->claimed || strcmp(r->symbol, symbol) != 0 || (r->image && !comes_from(launch->function, r->image))) continue;
    if (r->shape.block[0] && memcmp(&r->shape, shape, sizeof *shape) != 0) continue;
    if (r->seen++ < r->skip || due || atomic_exchange(&r->claimed, true)) continue;
    int file = open(in_folder("%s.claim", r->name).text, O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) continue;
    close(file);
    due = r;
  }
  return due;
}

static void end_capture(bool ok) {
  if (!ok) report_failure(in_folder("%s.refused", current.request->name));
  free_snapshot(&current.snapshot);
  current.request = NULL;
}

static void begin_capture(void) {
  current.launch.function = as_function(current.launch.function);
  if (!driver_ok(driver.cuCtxSynchronize(), "finishing the program's earlier work") ||
      !snapshot_before(&current.snapshot, &current.launch, current.request->globals, current.request->global_count)) {
    end_capture(false);
  }
}

static bool write_manifest(void) {
  struct draft draft;
  if (!begin_file(&draft, in_folder("../%s.capture", current.request->name))) return false;
  fputs("{\"format\": \"lbtune capture\", \"version\": 1,\n\"symbol\": ", draft.file);
  print_string(draft.file, current.request->symbol);
  fputs(",\n", draft.file);
  if (!print_launch(draft.file, &current.launch, current.request->cache_config)) {
    fclose(draft.file);
    return false;
  }
  print_snapshot(draft.file, &current.snapshot);
  fputs("}\n", draft.file);
  return finish_file(&draft);
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static void enter(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  const char *name = call->functionName;
  current.gated = starts_with(name, "cuLaunch") || starts_with(name, "cuMem") || starts_with(name, "cuGraphLaunch") ||
                  starts_with(name, "cuStreamBeginCapture");
  if (!current.gated) return;
  if (!recording_graphs && read_launch(id, call->functionParams, &current.launch)) {
    current.request = claim(call->symbolName ? call->symbolName : kernel_name(current.launch.function), &current.launch);
  }
  if (!current.request) {
    pthread_rwlock_rdlock(&gate);
    return;
  }
  pthread_rwlock_wrlock(&gate);
  if (recording_graphs) end_capture(fail("another thread began to record a CUDA graph"));
  else begin_capture();
}

// The driver cannot be asked for a kernel's cache preference, so it is noted as the program sets it.
static void note_cache_config(CUfunction kernel, CUfunc_cache config) {
  const char *symbol = kernel_name(kernel);
  for (struct request *r = requests; r < requests + request_count; r++) {
    if (strcmp(r->symbol, symbol) == 0) r->cache_config = config;
  }
}

static void leave(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  CUresult result = call->functionReturnValue ? *(CUresult *)call->functionReturnValue : CUDA_SUCCESS;
  if (current.request) {
    end_capture(driver_ok(result, "launching the kernel") && driver_ok(driver.cuCtxSynchronize(), "running the kernel") &&
                snapshot_after(&current.snapshot) && write_manifest());
  } else if (result == CUDA_SUCCESS && starts_with(call->functionName, "cuStreamBeginCapture")) {
    recording_graphs++;
  } else if (recording_graphs && starts_with(call->functionName, "cuStreamEndCapture")) {
    recording_graphs--;
  } else if (result == CUDA_SUCCESS && (id == CALL(cuFuncSetCacheConfig) || id == CALL(cuKernelSetCacheConfig))) {
    const cuFuncSetCacheConfig_params *p = call->functionParams; // both begin with the kernel and the preference
    note_cache_config(p->hfunc, p->config);
  }
  if (current.gated) pthread_rwlock_unlock(&gate);
}

static void CUPTIAPI on_capture_event(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)unused;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) return forget_context(((const CUpti_ResourceData *)data)->context);
  // Only the outermost call is the program's. The exit of the call that loaded the library has no entry.
  const CUpti_CallbackData *call = data;
  if (by_image && among(image_calls, id)) on_image_call(id, call);
  if (call->callbackSite == CUPTI_API_ENTER) {
    if (current.depth++ > 0) return;
    enter(id, call);
    track_allocation(id, call);
  } else if (current.depth > 0) {
    if (current.depth == 1) {
      track_allocation(id, call);
      leave(id, call);
    }
    current.depth--;
  }
}

bool start_capture(FILE *file) {
  bool ok = fscanf(file, "%llu %llu %llu %zu", &limits.disk_bytes, &limits.take_all_bytes, &limits.launch_bytes, &request_count) == 4;
  requests = allocate(request_count, sizeof *requests);
  for (size_t i = 0; ok && i < request_count; i++) {
    ok = read_request(file, &requests[i]);
    by_image |= requests[i].image != 0;
  }
  return (ok || fail("cannot read the list of launches to capture")) &&
         cupti_ok(cuptiSubscribe(&subscriber, on_capture_event, NULL), "subscribing") &&
         cupti_ok(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API), "watching driver calls") &&
         cupti_ok(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING), "watching contexts");
}
