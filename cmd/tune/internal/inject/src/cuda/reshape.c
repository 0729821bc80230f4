// Gives the launches of some kernels another block, with a grid that holds exactly the same threads. A launch that
// the new block does not fill is left as it is, which the survey then shows.

static struct reshaped {
  char *symbol;
  struct reshape blocks;
  struct reshaped *next;
} *reshapes;

void read_reshapes(void) {
  FILE *file = fopen(in_folder("reshapes").text, "re");
  if (!file) return;
  struct reshaped r;
  unsigned *from = r.blocks.from, *to = r.blocks.to;
  while (fscanf(file, "%ms %u %u %u %u %u %u", &r.symbol, &from[0], &from[1], &from[2], &to[0], &to[1], &to[2]) == 7) {
    r.next = reshapes;
    reshapes = CLONE(r);
  }
  fclose(file);
}

#define SET_SHAPE(p, s)                                                                    \
  ((p)->gridDimX = (s).grid[0], (p)->gridDimY = (s).grid[1], (p)->gridDimZ = (s).grid[2], \
   (p)->blockDimX = (s).block[0], (p)->blockDimY = (s).block[1], (p)->blockDimZ = (s).block[2])

// The call is about to be made.
void reshape_launch(CUpti_CallbackId id, const CUpti_CallbackData *call, struct launch launch) {
  if (!reshapes || launch.cooperative) return;
  const char *symbol = call->symbolName ? call->symbolName : kernel_name(launch.function);
  const struct reshaped *r = reshapes;
  while (r && (!has_block(&launch.shape, r->blocks.from) || strcmp(r->symbol, symbol) != 0)) r = r->next;
  if (!r || !give_block(&launch.shape, r->blocks.to)) return;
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
