// The kernel nodes of each executable graph, as its launches need them. The graph's own rules keep two threads from one at once.

struct graph {
  struct node { word handle; struct launch launch; bool disabled; struct symbol *symbol; } *nodes;
  size_t count;
};

static pthread_mutex_t graph_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table graphs;

static void add_node(word handle, struct kernel_node *params, void *graph) {
  struct graph *to = graph;
  if (!(to->nodes = realloc(to->nodes, (to->count + 1) * sizeof *to->nodes))) abort();
  to->nodes[to->count++] = (struct node){handle, launch_of_node(params)};
}

// Zero forgets the executable graph.
static void set_graph(word executable, word graph) {
  struct graph *listed = graph ? allocate(1, sizeof *listed) : NULL;
  if (graph) each_kernel_node(graph, add_node, listed);
  pthread_mutex_lock(&graph_lock);
  struct graph *old = table_set(&graphs, executable, listed);
  pthread_mutex_unlock(&graph_lock);
  if (old) free(old->nodes);
  free(old);
}

// One that is not known has no nodes.
struct graph graph_of(word executable) {
  pthread_mutex_lock(&graph_lock);
  const struct graph *graph = table_get(&graphs, executable);
  pthread_mutex_unlock(&graph_lock);
  return graph ? *graph : (struct graph){0};
}

// A kernel that is null leaves the node its own, and a state below zero leaves it on or off.
static void change_node(word executable, word handle, const struct kernel_node *kernel, int enabled) {
  struct graph graph = graph_of(executable);
  for (struct node *n = graph.nodes; n < graph.nodes + graph.count; n++) {
    if (n->handle == handle && kernel) n->launch = launch_of_node(kernel);
    if (n->handle == handle && enabled >= 0) n->disabled = !enabled;
  }
}

// Defines a function of the runtime that does something more once it has succeeded.
#define AFTER(name, action)                                   \
  EXPORT int name(PARAMETERS) {                               \
    int status = CALL(name, ARGUMENTS);                       \
    if (status == 0) action;                        \
    return status;                                            \
  }

#define ANY_NODE(params) (((const struct any_node *)(params))->type == KERNEL_NODE ? &((const struct any_node *)(params))->kernel : NULL)
AFTER(hipGraphInstantiate, set_graph(*(word *)a, b))
AFTER(hipGraphInstantiateWithFlags, set_graph(*(word *)a, b))
AFTER(hipGraphInstantiateWithParams, set_graph(*(word *)a, b))
AFTER(hipGraphExecUpdate, set_graph(a, b))
AFTER(hipGraphExecDestroy, set_graph(a, 0))
AFTER(hipGraphExecKernelNodeSetParams, change_node(a, b, (const void *)c, -1))
AFTER(hipGraphExecNodeSetParams, change_node(a, b, ANY_NODE(c), -1))
AFTER(hipGraphNodeSetEnabled, change_node(a, b, NULL, (unsigned)c != 0))

AFTER(hipStreamBeginCapture, recording_graphs++)
AFTER(hipStreamBeginCapture_spt, recording_graphs++)
AFTER(hipStreamBeginCaptureToGraph, recording_graphs++)

// A recording that has failed ends too.
static int end_recording(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  if (recording_graphs) recording_graphs--;
  return status;
}
WRAP(hipStreamEndCapture, end_recording)
WRAP(hipStreamEndCapture_spt, end_recording)

// What is launched into such a stream is only added to its graph.
bool is_recording(word stream) {
  int state = 0;
  return recording_graphs && stream && ASK(hipStreamIsCapturing, stream, (word)&state) && state != 0;
}
