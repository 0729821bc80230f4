// What happens around each launch: the survey is told of it, and the tuner's requests are served.

// The state of one thread between a launch's entry and its exit.
static _Thread_local struct {
  int depth;
  bool watched, hooked;
  struct request *request;
  struct symbol *symbol;
} current;

static atomic_bool serving;

static bool is_memory_call(uint32_t operation) {
  const char *(*name_of)(uint32_t) = FIND(hipApiName);
  return name_of && (strncmp(name_of(operation), "hipMemcpy", 9) == 0 || strncmp(name_of(operation), "hipMemset", 9) == 0);
}

// The runtime asks with null whether records of an operation are wanted, and newer ones promise one with 1. All are
// taken, since ROCm 6.4 crashes with those of kernels alone. It also offers to trace each call, which is declined.
static int on_event(int domain, uint32_t operation, void *data) {
  enum { OPERATIONS = 2, CALLS = 3, DECLINED = -1 };
  current.hooked = true;
  if (domain == CALLS && serving && current.depth == 0 && is_memory_call(operation)) {
    pthread_rwlock_rdlock(&gate);
    pthread_rwlock_unlock(&gate);
  }
  if (domain != OPERATIONS) return DECLINED;
  if ((word)data > 1) add_record(data);
  return 0;
}

static bool start_tracing(void) {
  void (*hook)(__typeof__(on_event) *) = FIND(hipRegisterTracerCallback);
  if (!hook) return fail("its HIP runtime has no hipRegisterTracerCallback, by which kernels are timed: run it with ROCm 5.3 or later");
  hook(on_event);
  return surveying = start_tally() && write_survey(false);
}

// Exit handlers run in reverse, so the runtime is started first.
static void start(void) {
  ASK(hipInit, 0);
  start_library(start_tracing);
  if (surveying) atexit(await_last_records);
}

// Only the outermost call is the program's. A process is watched from its first launch, since until then it may fork.
static bool is_watched(word stream) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (current.depth++ > 0) return false;
  pthread_once(&once, start);
  return current.watched = surveying && !is_recording(stream);
}

static void enter(struct request *request) {
  if (!(current.request = request)) {
    pthread_rwlock_rdlock(&gate);
  } else {
    begin_serving();
    serving = true;
    add_variables();
    if (!recording_graphs) hash_before_launch();
  }
  current.hooked = false;
}

// The hook has room for one function, and nothing tells when another takes it.
static void leave(bool launched) {
  if (launched && !current.hooked) {
    fail("a profiler, such as rocprof or torch.profiler, has taken the HIP runtime's one hook for timing kernels: turn it off while tuning");
    report_failure(in_folder("%d.error", getpid()));
  }
  if (current.request) {
    hash_after_launch(current.request, launched);
    drop_variables();
    end_serving();
    serving = false;
  }
  pthread_rwlock_unlock(&gate);
}

void begin_launch(struct launch *launch) {
  if (!is_watched(launch->stream)) return;
  struct symbol *s = current.symbol = symbol_of(launch);
  enter(s && !recording_graphs ? request_due(s->text, 0, &launch->shape) : NULL);
  if (s) await_record(s, launch, 0);
}

int end_launch(const struct launch *launch, int status) {
  if (current.depth == 1 && current.watched) {
    if (current.symbol) note_launch(current.symbol, launch, status == 0);
    leave(status == 0);
  }
  current.depth--;
  return status;
}

// Graphs are numbered as the requests count them.
static int launch_graph(function *real, word executable, word stream, word default_stream) {
  static atomic_uint_fast64_t launches;
  if (!is_watched(stream ?: default_stream)) return end_launch(NULL, real(executable, stream, 0, 0, 0, 0));
  struct graph graph = graph_of(executable);
  const struct node *end = graph.nodes + graph.count;
  for (struct node *n = graph.nodes; n < end; n++) n->symbol = n->disabled ? NULL : symbol_of(&n->launch);
  uint64_t number = recording_graphs ? launches + 1 : ++launches;
  enter(recording_graphs ? NULL : request_due(ANY_GRAPH, 0, &(struct shape){0}));
  for (const struct node *n = graph.nodes; n < end; n++) {
    if (n->symbol) await_record(n->symbol, &n->launch, number);
  }
  int status = real(executable, stream, 0, 0, 0, 0);
  for (const struct node *n = graph.nodes; n < end; n++) {
    if (n->symbol) note_launch(n->symbol, &n->launch, status == 0);
  }
  current.symbol = NULL;
  return end_launch(NULL, status);
}

EXPORT int hipGraphLaunch(word executable, word stream) {
  return FIND(hipGraphLaunch) ? launch_graph(FIND(hipGraphLaunch), executable, stream, 0) : NOT_SUPPORTED;
}

EXPORT int hipGraphLaunch_spt(word executable, word stream) {
  return FIND(hipGraphLaunch_spt) ? launch_graph(FIND(hipGraphLaunch_spt), executable, stream, STREAM_PER_THREAD) : NOT_SUPPORTED;
}
