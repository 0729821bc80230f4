// Keeps the regions up to date from the calls that make and free them, and reads them.

// Frees count on entry and allocations on exit, since another thread may get the address in between. No allocation is
// freed while it is being read.
#define BEFORE(name, action)       \
  EXPORT int name(PARAMETERS) {    \
    pthread_rwlock_rdlock(&gate);  \
    action;                        \
    pthread_rwlock_unlock(&gate);  \
    return CALL(name, ARGUMENTS);  \
  }
BEFORE(hipFree, drop_region(a, 1))
BEFORE(hipFreeAsync, drop_region(a, 1))
BEFORE(hipFreeHost, drop_region(a, 1))
BEFORE(hipHostFree, drop_region(a, 1))
BEFORE(hipHostUnregister, drop_region(a, 1))
BEFORE(hipMemUnmap, drop_region(a, b))
BEFORE(hipDeviceReset, forget_context(NULL))

#define GIVEN(pointer) (*(word *)(pointer))
AFTER(hipMalloc, add_region(DEVICE, GIVEN(a), b, NULL))
AFTER(hipExtMallocWithFlags, add_region(DEVICE, GIVEN(a), b, NULL))
AFTER(hipMallocPitch, add_region(DEVICE, GIVEN(a), GIVEN(b) * d, NULL))
AFTER(hipMemAllocPitch, add_region(DEVICE, GIVEN(a), GIVEN(b) * d, NULL))
AFTER(hipMemSetAccess, add_region(DEVICE, a, b, NULL)) // a mapping cannot be read before
AFTER(hipMallocManaged, add_region(MANAGED, GIVEN(a), b, NULL))
AFTER(hipHostMalloc, add_region(HOST, GIVEN(a), b, NULL))
AFTER(hipHostAlloc, add_region(HOST, GIVEN(a), b, NULL))
AFTER(hipMallocHost, add_region(HOST, GIVEN(a), b, NULL))
AFTER(hipHostRegister, add_region(HOST, a, b, NULL))
// A graph's allocation has no memory until the graph runs.
AFTER(hipMallocAsync, add_region(DEVICE, GIVEN(a), is_recording(c) ? 0 : b, NULL))
AFTER(hipMallocFromPoolAsync, add_region(DEVICE, GIVEN(a), is_recording(d) ? 0 : b, NULL))

// hipPitchedPtr begins with the address and the pitch.
struct extent { size_t width, height, depth; };
EXPORT int hipMalloc3D(word *pitched, struct extent extent) {
  int status = REAL(hipMalloc3D) ? REAL(hipMalloc3D)(pitched, extent) : NOT_SUPPORTED;
  if (status == 0) add_region(DEVICE, pitched[0], pitched[1] * extent.height * extent.depth, NULL);
  return status;
}

// The variables of the units that have been launched from are regions only while a launch is served, since a unit may be unloaded.
static const char of_a_unit;

void drop_variables(void) { forget_context(&of_a_unit); }

void add_variables(void) {
  pthread_mutex_lock(&unit_lock);
  for (const struct unit *unit = units; unit; unit = unit->next) {
    for (const struct variable *v = unit->used ? unit->variables : NULL; v; v = v->next) {
      word address = 0;
      if (v->managed) address = GIVEN(v->shadow);
      else ASK(hipGetSymbolAddress, (word)&address, (word)v->shadow);
      if (address) add_region(GLOBAL, address, v->size, &of_a_unit);
    }
  }
  pthread_mutex_unlock(&unit_lock);
}

bool wait_for_gpu(void) { return ASK(hipDeviceSynchronize, 0); }

bool read_memory(void *to, struct piece from) {
  enum { ANY_DIRECTION = 4 };
  return ASK(hipMemcpy, (word)to, from.address, from.size, ANY_DIRECTION);
}

// AMD has no portable form in which to embed a kernel, so device memory is copied to the host and hashed there.
#define DEVICE_SAMPLE_BYTES ((size_t)2 << 30)

bool gpu_can_read(const struct region *r) { return (void)r, true; }

// A piece that cannot be read keeps the hash zero.
bool hash_on_gpu(const struct piece *pieces, size_t count, uint64_t *hashes) {
  static void *bytes; // the runtime pins what it copies to, which is cheaper for the same pages
  static size_t room;
  for (size_t i = 0; i < count; i++) {
    if (pieces[i].size > room && !(bytes = realloc(bytes, room = pieces[i].size))) abort();
    if (read_memory(bytes, pieces[i])) hashes[i] = sum_words(bytes, pieces[i].size);
  }
  return true;
}
