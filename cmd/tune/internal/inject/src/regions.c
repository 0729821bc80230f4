// The program's live allocations.

enum kind { DEVICE, MANAGED, HOST, GLOBAL };
struct region {
  enum kind kind;
  uint64_t address;
  size_t size;
  const void *context;
  const char *name;         // of a global
  uint64_t *before, *after; // the hash of each chunk
};

struct piece { uint64_t address, size; };

static pthread_mutex_t region_lock = PTHREAD_MUTEX_INITIALIZER;
static void *region_tree;
static size_t live;

// Regions that overlap compare equal, so a search finds whatever holds an address.
static int compare_regions(const void *left, const void *right) {
  const struct region *a = left, *b = right;
  return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

void drop_region(uint64_t address, size_t size) {
  struct region key = {.address = address, .size = size}, **found;
  pthread_mutex_lock(&region_lock);
  while ((found = tfind(&key, &region_tree, compare_regions))) {
    struct region *region = *found;
    tdelete(region, &region_tree, compare_regions);
    free(region);
    live--;
  }
  pthread_mutex_unlock(&region_lock);
}

void add_region(enum kind kind, uint64_t address, size_t size, const void *context) {
  if (size == 0) return;
  drop_region(address, size);
  struct region *region = allocate(1, sizeof *region);
  *region = (struct region){.kind = kind, .address = address, .size = size, .context = context};
  pthread_mutex_lock(&region_lock);
  tsearch(region, &region_tree, compare_regions);
  live++;
  pthread_mutex_unlock(&region_lock);
}

static struct region *cursor; // twalk passes nothing to its visitor; the lock guards this

static void copy_region(const void *node, VISIT visit, int depth) {
  (void)depth;
  if (visit == postorder || visit == leaf) *cursor++ = **(struct region *const *)node;
}

// Gives a copy of the allocations in the order of their addresses, for the caller to free.
struct region *list_allocations(size_t *count) {
  pthread_mutex_lock(&region_lock);
  struct region *regions = cursor = allocate(live, sizeof *regions);
  twalk(region_tree, copy_region);
  *count = cursor - regions;
  pthread_mutex_unlock(&region_lock);
  return regions;
}

void forget_context(const void *context) {
  size_t count;
  struct region *regions = list_allocations(&count);
  for (size_t i = 0; i < count; i++) {
    if (regions[i].context == context) drop_region(regions[i].address, 1);
  }
  free(regions);
}
