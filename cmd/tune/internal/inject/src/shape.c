// A launch's grid and block, and how the same threads are cut into other blocks. It needs no CUDA header.

struct shape { unsigned grid[3], block[3], shared_bytes; };
struct reshape { unsigned from[3], to[3]; };

bool has_block(const struct shape *s, const unsigned block[3]) { return memcmp(s->block, block, sizeof s->block) == 0; }

// Changes a launch only if the new blocks hold exactly its threads, and a GPU can start both the old grid and the new.
bool give_block(struct shape *s, const unsigned block[3]) {
  struct shape changed = *s;
  for (int axis = 0; axis < 3; axis++) {
    if (s->block[axis] == block[axis]) continue;
    uint64_t threads = (uint64_t)s->grid[axis] * s->block[axis], blocks = threads / block[axis], most = axis == 0 ? INT_MAX : 65535;
    if (threads % block[axis] != 0 || blocks > most || s->grid[axis] > most) return false;
    changed.grid[axis] = blocks;
    changed.block[axis] = block[axis];
  }
  *s = changed;
  return true;
}
