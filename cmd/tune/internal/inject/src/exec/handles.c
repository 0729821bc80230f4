// What is known of the handles of swapped images and of their kernels. The driver gives a handle's value out again, so
// each call that gives one out forgets what that value meant.

static struct watched {
  _Atomic word handle;
  // Of a module or a library: the ID of the image that it took the place of.
  _Atomic uint64_t image;
  // Of a kernel: its most threads, which is zero until a launch asks, and any block that it is to have.
  _Atomic int most_threads;
  const struct reshape *_Atomic reshape;
} watched[4096];
static _Atomic size_t watched_count;

struct watched *find_watched(word handle) {
  for (size_t n = watched_count, i = 0; i < n && i < COUNT(watched); i++) {
    if (watched[i].handle == handle) return &watched[i];
  }
  return NULL;
}

const struct reshape *reshape_of(word kernel) {
  const struct watched *w = find_watched(kernel);
  return w ? w->reshape : NULL;
}

uint64_t image_of(word module) {
  const struct watched *w = find_watched(module);
  return w ? w->image : 0;
}

// A kernel that took a block in a plain launch takes any as small. Each entry is a handle, shifted, and those threads.
// Handles that share an entry only lose time.
enum { THREAD_BITS = 11 };
static _Atomic word taken[512];

static inline _Atomic word *taken_by(word kernel) { return &taken[kernel * 0x9e3779b97f4a7c15 >> 55]; }

word threads_of(unsigned x, unsigned y, unsigned z) { return (word)x * y * z; }

bool has_taken(word kernel, word threads) {
  word entry = *taken_by(kernel);
  return entry >> THREAD_BITS == kernel && threads <= entry % (1 << THREAD_BITS);
}

// No launch of a kernel that is to have another block may go straight to the driver.
void note_taken(word kernel, word threads) {
  if (threads >> THREAD_BITS == 0 && !reshape_of(kernel)) *taken_by(kernel) = kernel << THREAD_BITS | threads;
}

// Gives a handle its meaning. One that has nothing to do with a winner gets no entry.
void note_handle(word handle, bool of_winner, uint64_t image, const struct reshape *reshape) {
  struct watched *w = find_watched(handle);
  size_t i;
  if (!w && of_winner && (i = watched_count++) < COUNT(watched)) w = &watched[i];
  if (!w) return;
  *taken_by(handle) = 0;
  w->image = image;
  w->most_threads = 0;
  w->reshape = reshape;
  w->handle = handle;
}

// A kernel's function, or a library's module, stands for the same code.
int get_alias(function *real, PARAMETERS) {
  int status = real(ARGUMENTS);
  if (status == 0) note_handle(*(word *)a, find_watched(b), image_of(b), reshape_of(b));
  return status;
}
