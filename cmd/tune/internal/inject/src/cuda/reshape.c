// Gives the launches of some kernels another block, with a grid that holds exactly the same threads. A launch that
// the new block does not fill is left as it is, which the survey then shows.

struct reshape {
  char *symbol;
  unsigned from[3], to[3];
  struct reshape *next;
};

static struct reshape *reshapes;

void read_reshapes(void) {
  FILE *file = fopen(in_folder("reshapes").text, "re");
  if (!file) return;
  for (struct reshape r; fscanf(file, "%ms %u %u %u %u %u %u", &r.symbol, &r.from[0], &r.from[1], &r.from[2], &r.to[0], &r.to[1], &r.to[2]) == 7;) {
    r.next = reshapes;
    reshapes = CLONE(r);
  }
  fclose(file);
}

static bool change(struct shape *s, const unsigned block[3]) {
  for (int axis = 0; axis < 3; axis++) {
    uint64_t threads = (uint64_t)s->grid[axis] * s->block[axis];
    if (threads % block[axis] != 0 || threads / block[axis] > (axis == 0 ? INT_MAX : 65535)) return false;
    s->grid[axis] = threads / block[axis];
    s->block[axis] = block[axis];
  }
  return true;
}

#define SET_SHAPE(p, s)                                                                    \
  ((p)->gridDimX = (s).grid[0], (p)->gridDimY = (s).grid[1], (p)->gridDimZ = (s).grid[2], \
   (p)->blockDimX = (s).block[0], (p)->blockDimY = (s).block[1], (p)->blockDimZ = (s).block[2])

// The call is about to be made.
void reshape_launch(CUpti_CallbackId id, const CUpti_CallbackData *call, struct launch launch) {
  if (!reshapes || launch.cooperative) return;
  const char *symbol = call->symbolName ? call->symbolName : kernel_name(launch.function);
  const struct reshape *r = reshapes;
  while (r && (memcmp(r->from, launch.shape.block, sizeof r->from) != 0 || strcmp(r->symbol, symbol) != 0)) r = r->next;
  if (!r || !change(&launch.shape, r->to)) return;
  if (id == CALL(cuLaunchKernel) || id == CALL(cuLaunchKernel_ptsz)) {
    SET_SHAPE((cuLaunchKernel_params *)call->functionParams, launch.shape);
    return;
  }
  static _Thread_local CUlaunchConfig config; // the program's own is not ours to change
  cuLaunchKernelEx_params *p = (void *)call->functionParams;
  config = *p->config;
  SET_SHAPE(&config, launch.shape);
  p->config = &config;
}
