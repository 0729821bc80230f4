// CUPTI's one callback. It serves the tuner's requests around the launches that they name, and tells the survey of the rest.

static bool capturing;

// The state of one thread between a call's entry and its exit.
static _Thread_local struct {
  int depth;
  bool gated;
  bool own; // the calls that the thread makes are the library's
  struct request *request;
  struct launch launch;
} current;

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static struct request *claim(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (among(graph_launch_calls, id)) return request_due(ANY_GRAPH, 0, &(struct shape){0});
  if (!read_launch(id, call->functionParams, &current.launch)) return NULL;
  CUfunction kernel = current.launch.function;
  struct request *due = request_due(call->symbolName ? call->symbolName : kernel_name(kernel), bare_image_id(kernel), &current.launch.shape);
  return due && (!capturing || is_first_to_capture(due)) ? due : NULL;
}

static void enter(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  const char *name = call->functionName;
  current.gated = starts_with(name, "cuLaunch") || starts_with(name, "cuMem") || starts_with(name, "cuGraphLaunch") || starts_with(name, "cuStreamBeginCapture");
  if (!current.gated) return;
  if (!(current.request = recording_graphs ? NULL : claim(id, call))) {
    pthread_rwlock_rdlock(&gate);
    return;
  }
  begin_serving();
  current_context = call->context;
  if (capturing) capture_before_launch(current.request, &current.launch);
  else if (!recording_graphs) hash_before_launch();
}

static void leave(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (current.request) {
    if (capturing) capture_after_launch(current.request, &current.launch, call->functionReturnValue ? *(CUresult *)call->functionReturnValue : CUDA_SUCCESS);
    else hash_after_launch(current.request, has_succeeded(call));
    end_serving();
    current.request = NULL;
  }
  if (capturing) note_cache_config(id, call);
  if (current.gated) pthread_rwlock_unlock(&gate);
}

static const CUpti_CallbackId begin_recording_calls[] = {CALL(cuStreamBeginCapture_v2), CALL(cuStreamBeginCapture_v2_ptsz), CALL(cuStreamBeginCaptureToGraph),
                                                         CALL(cuStreamBeginCaptureToGraph_ptsz), 0};
static const CUpti_CallbackId end_recording_calls[] = {CALL(cuStreamEndCapture), CALL(cuStreamEndCapture_ptsz), 0};

static void track_recording(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (has_succeeded(call) && among(begin_recording_calls, id)) recording_graphs++;
  else if (call->callbackSite == CUPTI_API_EXIT && recording_graphs && among(end_recording_calls, id)) recording_graphs--;
}

// Only the outermost call is the program's. The exit of the call that loaded the library has no entry.
static void on_requested_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  bool entry = call->callbackSite == CUPTI_API_ENTER;
  if (entry ? current.depth++ > 0 : current.depth == 0 || --current.depth > 0) return;
  current.own = true;
  if (entry) enter(id, call);
  track_allocation(id, call, !capturing); // a capture takes variables by their names
  if (!entry) leave(id, call);
  current.own = false;
}

static void CUPTIAPI on_event(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)unused;
  if (current.own) return;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    const CUpti_ResourceData *resource = data;
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) return save_module(resource->resourceDescriptor);
    forget_hasher();
    return forget_context(resource->context);
  }
  track_recording(id, data);
  if (among(image_calls, id)) on_image_call(id, data);
  else if (!capturing) on_surveyed_call(id, data);
  if (requests) on_requested_call(id, data);
}

static bool start_serving(void) {
  return (capturing || load_hashing_functions()) && cupti_ok(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API), "watching driver calls") &&
         cupti_ok(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING), "watching contexts");
}

bool start_tracing(void) {
  capturing = read_capture_limits();
  return load_driver() && cupti_ok(cuptiSubscribe(&subscriber, on_event, NULL), "subscribing") && (!requests || start_serving()) &&
         watch_calls(begin_recording_calls) && watch_calls(end_recording_calls) && (capturing || start_survey());
}
