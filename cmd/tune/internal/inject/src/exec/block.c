// A winner's block. A launch that cannot have it is made as it was, with code that can launch it.

static bool reshape(struct shape *s, const struct reshape *r) {
  static _Atomic bool said;
  if (!r || !has_block(s, r->from)) return false;
  if (give_block(s, r->to)) return true;
  if (!said) say_once("a launch kept its block, since the winner's would not hold exactly its threads in a grid that the GPU can start");
  said = true;
  return false;
}

// This stays out of line, as those of original.c do.
__attribute__((noinline)) int reshape_plain(function *real, PARAMETERS) {
  struct shape s = {{b, c, d}, {e, f, g}, h};
  if (reshape(&s, reshape_of(a)) && real(a, s.grid[0], s.grid[1], s.grid[2], s.block[0], s.block[1], s.block[2], h, i, j, k) == 0) return 0;
  return launch_plain(real, ARGUMENTS);
}

int reshape_ex(function *real, PARAMETERS) {
  const struct reshape *r = a ? reshape_of(b) : NULL;
  if (r) {
    struct config config = *(const struct config *)a; // the program's own is not ours to change
    bool alone = !attribute(&config, COOPERATIVE) && !attribute(&config, CLUSTER);
    if (alone && reshape(&config.shape, r) && real((word)&config, b, c, d, e, f, g, h, i, j, k) == 0) return 0;
  }
  return launch_ex(real, ARGUMENTS);
}
