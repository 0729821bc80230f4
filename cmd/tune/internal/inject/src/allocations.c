// The program's live allocations, kept up to date from the driver calls that make and free them.

enum kind { DEVICE, MANAGED, HOST, GLOBAL };
struct region {
  enum kind kind;
  CUdeviceptr address;
  size_t size;
  CUcontext context;
  const char *name;         // of a global
  uint64_t *before, *after; // the hash of each chunk
};

static pthread_mutex_t region_lock = PTHREAD_MUTEX_INITIALIZER;
static void *region_tree;
static size_t live;

// Regions that overlap compare equal, so a search finds whatever holds an address.
static int compare_regions(const void *left, const void *right) {
  const struct region *a = left, *b = right;
  return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

static void drop(CUdeviceptr address, size_t size) {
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

static void add_region(enum kind kind, CUdeviceptr address, size_t size, CUcontext context) {
  if (size == 0) return;
  drop(address, size);
  struct region *region = allocate(1, sizeof *region);
  *region = (struct region){.kind = kind, .address = address, .size = size, .context = context};
  pthread_mutex_lock(&region_lock);
  tsearch(region, &region_tree, compare_regions);
  live++;
  pthread_mutex_unlock(&region_lock);
}

#define PARAMS(name) ((const name##_params *)call->functionParams)

static void track_free(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  switch (id) {
  case CALL(cuMemFree_v2):
    return drop(PARAMS(cuMemFree_v2)->dptr, 1);
  case CALL(cuMemFreeAsync):
  case CALL(cuMemFreeAsync_ptsz):
    return drop(PARAMS(cuMemFreeAsync)->dptr, 1);
  case CALL(cuMemFreeHost):
    return drop((CUdeviceptr)PARAMS(cuMemFreeHost)->p, 1);
  case CALL(cuMemHostUnregister):
    return drop((CUdeviceptr)PARAMS(cuMemHostUnregister)->p, 1);
  case CALL(cuMemUnmap):
    return drop(PARAMS(cuMemUnmap)->ptr, PARAMS(cuMemUnmap)->size);
  }
}

// Frees count on entry and allocations on exit, since another thread may get the address in between.
// Pools and mappings outlive their context, so they have none.
void track_allocation(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (call->callbackSite == CUPTI_API_ENTER) return track_free(id, call);
  if (!has_succeeded(call)) return;
  switch (id) {
  case CALL(cuMemAlloc_v2):
    return add_region(DEVICE, *PARAMS(cuMemAlloc_v2)->dptr, PARAMS(cuMemAlloc_v2)->bytesize, call->context);
  case CALL(cuMemAllocPitch_v2):
    return add_region(DEVICE, *PARAMS(cuMemAllocPitch_v2)->dptr, *PARAMS(cuMemAllocPitch_v2)->pPitch * PARAMS(cuMemAllocPitch_v2)->Height, call->context);
  case CALL(cuMemAllocAsync):
  case CALL(cuMemAllocAsync_ptsz):
    return add_region(DEVICE, *PARAMS(cuMemAllocAsync)->dptr, PARAMS(cuMemAllocAsync)->bytesize, NULL);
  case CALL(cuMemAllocFromPoolAsync):
  case CALL(cuMemAllocFromPoolAsync_ptsz):
    return add_region(DEVICE, *PARAMS(cuMemAllocFromPoolAsync)->dptr, PARAMS(cuMemAllocFromPoolAsync)->bytesize, NULL);
  case CALL(cuMemMap):
    return add_region(DEVICE, PARAMS(cuMemMap)->ptr, PARAMS(cuMemMap)->size, NULL);
  case CALL(cuMemAllocManaged):
    return add_region(MANAGED, *PARAMS(cuMemAllocManaged)->dptr, PARAMS(cuMemAllocManaged)->bytesize, call->context);
  case CALL(cuMemAllocHost_v2):
    return add_region(HOST, (CUdeviceptr)*PARAMS(cuMemAllocHost_v2)->pp, PARAMS(cuMemAllocHost_v2)->bytesize, call->context);
  case CALL(cuMemHostAlloc):
    return add_region(HOST, (CUdeviceptr)*PARAMS(cuMemHostAlloc)->pp, PARAMS(cuMemHostAlloc)->bytesize, call->context);
  case CALL(cuMemHostRegister_v2):
    return add_region(HOST, (CUdeviceptr)PARAMS(cuMemHostRegister_v2)->p, PARAMS(cuMemHostRegister_v2)->bytesize, call->context);
  }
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

void forget_context(CUcontext context) {
  size_t count;
  struct region *regions = list_allocations(&count);
  for (size_t i = 0; i < count; i++) {
    if (regions[i].context == context) drop(regions[i].address, 1);
  }
  free(regions);
}
