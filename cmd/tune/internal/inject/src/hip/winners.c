// Gives a launch its kernel's winner where that can take it. Every other launch, by whatever call, has the kernel's own code.

// The prefix of the symbol under which a replacement has a kernel's winner.
#define WINNER "lbtune_winner_"

// The address of one is the stub that its winner is registered by.
struct choice {
  const void *own;
  int most_threads; // zero if the kernel has no winner
};

static pthread_mutex_t choice_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table choices_by_stub;

// The runtime looks for a kernel's code on whichever GPU it is launched on, so all must be of the winner's kind.
static bool runs_on_every_gpu(const struct winner *w) {
  int count = 0;
  ASK(hipGetDeviceCount, (word)&count);
  for (int device = 0; device < count; device++) {
    if (strcmp(target_of(device).text, w->arch) != 0) return false;
  }
  return count > 0;
}

static int register_winner(const struct kernel *k, struct choice *stub) {
  struct { int binary, cache; size_t constant, local; int dynamic, most_threads, more[32]; } attributes = {0}; // hipFuncAttributes
  char *symbol;
  if (asprintf(&symbol, WINNER "%s", k->loaded_as) < 0) return 0;
  REAL(__hipRegisterFunction)(k->unit->handle, stub, symbol, symbol, -1, 0, 0, 0, 0, 0);
  return ASK(hipFuncGetAttributes, (word)&attributes, (word)stub) ? attributes.most_threads : 0;
}

static struct choice *choose(const struct kernel *k) {
  struct choice *choice = allocate(1, sizeof *choice);
  choice->own = k->stub, has_kernels = true;
  if (k->unit->replacement) matched(O_CREAT);
  for (struct winner *w = winners; w && !choice->most_threads; w = w->next) {
    if (strcmp(w->symbol, k->symbol) != 0) continue;
    if (w->id != k->unit->id || !k->unit->replacement) w->missed = w->missed ?: "its code no longer matches what was tuned";
    else if (!runs_on_every_gpu(w)) w->missed = "it was tuned on another kind of GPU than those that the program sees";
    else if (!(choice->most_threads = register_winner(k, choice))) w->missed = "the runtime refused the code of its winner";
    else w->swapped = true, say_once("%s runs with %s", w->name, w->text);
  }
  table_set(&choices_by_stub, (word)choice, choice);
  return choice;
}

// Gives the stub that the program knows a kernel by.
static const void *own_stub(const void *stub) {
  pthread_mutex_lock(&choice_lock);
  const struct choice *choice = table_get(&choices_by_stub, (word)stub);
  pthread_mutex_unlock(&choice_lock);
  return choice ? choice->own : stub;
}

static int resident_blocks(const void *stub, word threads, word shared_bytes) {
  int blocks = 0;
  ASK(hipOccupancyMaxActiveBlocksPerMultiprocessor, (word)&blocks, (word)stub, threads, shared_bytes);
  return blocks;
}

// A cooperative launch must have all its blocks resident, and the program has sized it by the kernel's own code.
void begin_launch(struct launch *launch) {
  struct kernel *k = kernel_of(launch->stub);
  if (!k) return;
  pthread_mutex_lock(&choice_lock);
  const struct choice *choice = k->state = k->state ?: choose(k);
  pthread_mutex_unlock(&choice_lock);
  if (!choice->most_threads) return;
  const struct shape *s = &launch->shape;
  word threads = (word)s->block[0] * s->block[1] * s->block[2];
  static atomic_bool said;
  if (threads <= (word)choice->most_threads &&
      (!launch->cooperative || resident_blocks(choice, threads, s->shared_bytes) >= resident_blocks(k->stub, threads, s->shared_bytes))) {
    launch->stub = choice;
  } else if (!atomic_exchange(&said, true)) {
    say_once("a launch did not fit a winner's bound, and got the kernel's own code");
  }
}

int end_launch(const struct launch *launch, int status) { return (void)launch, status; }

// Gives a copy of a node's parameters, since the program's own are not ours to change.
static word with_winner(struct any_node *copy, word given, bool any_type) {
  if (!given || (any_type && ((const struct any_node *)given)->type != KERNEL_NODE)) return given;
  if (any_type) *copy = *(const struct any_node *)given;
  else copy->kernel = *(const struct kernel_node *)given;
  struct launch launch = launch_of_node(&copy->kernel);
  begin_launch(&launch);
  copy->kernel.stub = launch.stub;
  return any_type ? (word)copy : (word)&copy->kernel;
}

#define ADD_NODE(name, any_type)              \
  EXPORT int name(PARAMETERS) {               \
    struct any_node copy;                     \
    e = with_winner(&copy, e, any_type);      \
    return CALL(name, ARGUMENTS);             \
  }
ADD_NODE(hipGraphAddKernelNode, false)
ADD_NODE(hipGraphAddNode, true)

// The runtime holds a node's new block against its old code. So a node that had a winner is given the kernel's own code with
// a block that any code takes, and then the block that the program wants.
static const dim3 least_block = {1, 1, 1};

#define SET_NODE(name, params, any_type)                               \
  EXPORT int name(PARAMETERS) {                                        \
    struct any_node copy;                                              \
    word given = params;                                               \
    params = with_winner(&copy, given, any_type);                      \
    int status = CALL(name, ARGUMENTS);                                \
    if (status != LAUNCH_FAILURE || params == given) return status;    \
    dim3 block = copy.kernel.block;                                    \
    copy.kernel.block = least_block;                                   \
    CALL(name, ARGUMENTS), CALL(hipGetLastError, 0);                   \
    copy.kernel.block = block;                                         \
    return CALL(name, ARGUMENTS);                                      \
  }
SET_NODE(hipGraphKernelNodeSetParams, b, false)
SET_NODE(hipGraphExecKernelNodeSetParams, c, false)
SET_NODE(hipGraphNodeSetParams, b, true)
SET_NODE(hipGraphExecNodeSetParams, c, true)

static void give_least_block(word node, struct kernel_node *params, void *unused) {
  (void)unused, params->block = least_block;
  ASK(hipGraphKernelNodeSetParams, node, (word)params);
}

// The same holds for each node that an update changes.
EXPORT int hipGraphExecUpdate(word executable, word graph, word failed_node, word result) {
  int status = CALL(hipGraphExecUpdate, executable, graph, failed_node, result);
  word clone;
  if (status == 0 || !ASK(hipGraphClone, (word)&clone, graph)) return status;
  each_kernel_node(clone, give_least_block, NULL);
  ASK(hipGraphExecUpdate, executable, clone, failed_node, result), ASK(hipGraphDestroy, clone), CALL(hipGetLastError, 0);
  return CALL(hipGraphExecUpdate, executable, graph, failed_node, result);
}

// A program may look for a node by its kernel, or give the node another block.
EXPORT int hipGraphKernelNodeGetParams(word node, struct kernel_node *params) {
  int status = CALL(hipGraphKernelNodeGetParams, node, (word)params);
  if (status == 0) params->stub = own_stub(params->stub);
  return status;
}
