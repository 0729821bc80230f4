// The survey: CUPTI's record of each launch, what else the program did that bears on a bound, and a copy of each loaded module.

static atomic_size_t bytes_used; // or given out, and not back yet

// Later versions of the record only add fields at its end.
static void add_record(const CUpti_ActivityKernel9 *k) {
  if (k->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || !k->name || strcmp(k->name, HASH_KERNEL) == 0) return;
  if (!k->graphId) count_record();
  add_launch(&(struct timed_launch){
      .symbol = k->name,
      .image = take_origin(k->correlationId),
      .shape = {{k->gridX, k->gridY, k->gridZ}, {k->blockX, k->blockY, k->blockZ}, k->dynamicSharedMemory},
      .cooperative = k->launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE,
      .graph_launch = k->graphId ? count_graph_record(k->correlationId) : 0,
      .context = k->contextId,
      .stream = k->streamId,
      .start = k->start,
      .end = k->end,
  });
}

// CUPTI hands a buffer back only when all its launches have finished. The first are filled only a little, so that a run can be ended soon.
static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *max_records) {
  size_t least = 4 << 10, most = 1 << 20, wanted = bytes_used / 8 / least * least + least;
  *buffer = allocate(1, most);
  bytes_used += *size = wanted < most ? wanted : most;
  *max_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  size_t lost = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &lost);
  bytes_used -= size - used;
  pthread_mutex_lock(&survey_lock);
  for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) add_record((const void *)record);
  dropped += lost;
  pthread_mutex_unlock(&survey_lock);
  free(buffer);
}

void flush_records(bool last) { cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0); }

// The module is the machine code that really runs, after any JIT compilation.
void save_module(const CUpti_ModuleResourceData *module) {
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

static void note_gpu(CUcontext context) {
  static _Thread_local CUcontext noted = (CUcontext)-1;
  CUdevice device = 0;
  CUuuid id;
  char text[256] = "GPU", *end = text + strlen(text);
  if (context == noted || driver.cuCtxGetDevice(&device) != CUDA_SUCCESS || driver.cuDeviceGetUuid_v2(&id, device) != CUDA_SUCCESS) return;
  for (int i = 0; i < 16; i++) end += sprintf(end, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", (unsigned char)id.bytes[i]);
  *end++ = ' ';
  driver.cuDeviceGetName(end, text + sizeof text - end - 1, device);
  note(&gpus, text);
  noted = context;
}

// What is launched while a graph is being recorded may only be added to that graph.
void on_surveyed_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  struct launch launch;
  if (call->callbackSite == CUPTI_API_ENTER) {
    if (read_launch(id, call->functionParams, &launch)) {
      reshape_launch(id, call, launch);
      note_origin(call->correlationId, launch.function);
      note_gpu(call->context);
    } else if (among(graph_launch_calls, id) && !recording_graphs) {
      count_graph_launch(call->correlationId);
      note_gpu(call->context);
    }
  } else if (has_succeeded(call)) {
    if (among(launch_calls, id) && !recording_graphs) count_launch();
    else if (among(linker_calls, id)) on_linker_call(id, call);
    else if (among(occupancy_calls, id)) note(&occupancy_queried, kernel_name(queried_kernel(id, call->functionParams)));
    else if (among(texture_calls, id)) textures = true;
  }
}

bool start_survey(void) {
  read_reshapes();
  return surveying = start_tally() && cupti_ok(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED), "watching modules") &&
                     watch_calls(launch_calls) && watch_calls(graph_launch_calls) && watch_calls(texture_calls) && watch_calls(occupancy_calls) &&
                     watch_calls(image_calls) && watch_calls(linker_calls) &&
                     cupti_ok(cuptiActivityRegisterCallbacks(give_buffer, take_buffer), "starting to trace") &&
                     cupti_ok(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "starting to trace kernels") &&
                     write_survey(false); // an empty survey tells a CUDA program that launches nothing from one that is not CUDA
}
