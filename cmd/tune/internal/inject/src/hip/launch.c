// One description for the runtime's several launch calls.

struct launch {
  // Either the kernel's stub in the host code, or else its hipFunction_t.
  const void *stub, *function;
  struct shape shape;
  word stream;
  bool cooperative;
};

enum { STREAM_PER_THREAD = 2 };

struct shape shape_of(dim3 grid, dim3 block, size_t shared_bytes) {
  return (struct shape){{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes};
}

struct launch launch_of_node(const struct kernel_node *node) {
  return (struct launch){node->stub, .shape = shape_of(node->grid, node->block, node->shared_bytes)};
}

// hipLaunchConfig_t.
struct config {
  dim3 grid, block;
  size_t shared_bytes;
  word stream;
  const struct { int id; _Alignas(8) int value[16]; } *attributes;
  unsigned attribute_count;
};

struct launch launch_of_config(const void *stub, const struct config *config) {
  enum { COOPERATIVE = 2 };
  if (!config) return (struct launch){stub};
  struct launch launch = {stub, NULL, shape_of(config->grid, config->block, config->shared_bytes), config->stream};
  for (unsigned i = 0; config->attributes && i < config->attribute_count; i++) {
    if (config->attributes[i].id == COOPERATIVE) launch.cooperative = config->attributes[i].value[0];
  }
  return launch;
}
