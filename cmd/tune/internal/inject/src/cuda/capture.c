// Captures a launch that the tuner asked for. Only the thread that has the gate is in here.

static struct snapshot snapshot;
static bool begun;

// Reports whether this is a run for captures.
bool read_capture_limits(void) {
  FILE *file = fopen(in_folder("limits").text, "re");
  bool read = file && fscanf(file, "%llu %llu %llu", &limits.disk_bytes, &limits.take_all_bytes, &limits.launch_bytes) == 3;
  if (file) fclose(file);
  return read;
}

// Of several processes the first wins.
bool is_first_to_capture(const struct request *request) {
  int file = open(in_folder("%s.claim", request->name).text, O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  return file >= 0 && close(file) == 0;
}

void capture_before_launch(const struct request *request, struct launch *launch) {
  launch->function = as_function(launch->function);
  begun = (!recording_graphs || fail("another thread began to record a CUDA graph")) && wait_for_gpu() &&
          snapshot_before(&snapshot, launch, request->globals, request->global_count);
}

static bool write_manifest(const struct request *request, const struct launch *launch) {
  struct draft draft;
  if (!begin_file(&draft, in_folder("../%s.capture", request->name))) return false;
  fputs("{\"format\": \"lbtune capture\", \"version\": 1,\n\"symbol\": ", draft.file);
  print_string(draft.file, request->symbol);
  fputs(",\n", draft.file);
  if (!print_launch(draft.file, launch, request->cache_config)) {
    fclose(draft.file);
    return false;
  }
  print_snapshot(draft.file, &snapshot);
  fputs("}\n", draft.file);
  return finish_file(&draft);
}

void capture_after_launch(const struct request *request, const struct launch *launch, CUresult result) {
  if (!begun || !driver_ok(result, "launching the kernel") || !wait_for_gpu() || !snapshot_after(&snapshot) || !write_manifest(request, launch)) {
    report_failure(in_folder("%s.refused", request->name));
  }
  free_snapshot(&snapshot);
}

// The driver cannot be asked for a kernel's cache preference, so it is noted as the program sets it.
void note_cache_config(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (!has_succeeded(call) || (id != CALL(cuFuncSetCacheConfig) && id != CALL(cuKernelSetCacheConfig))) return;
  const cuFuncSetCacheConfig_params *p = call->functionParams; // both begin with the kernel and the preference
  const char *symbol = kernel_name(p->hfunc);
  for (struct request *r = requests; r < requests + request_count; r++) {
    if (strcmp(r->symbol, symbol) == 0) r->cache_config = p->config;
  }
}
