// The memory of one launch, streamed to disk in chunks that are named by their content. A program with
// little memory is taken whole. Otherwise only what the launch can reach is: any eight bytes in the
// parameters, the globals or a taken region that look like an address in another region take that too.
#include <sys/statvfs.h>

#define CHUNK_BYTES ((size_t)2 << 20)
#define SPARE_BYTES ((size_t)64 << 20) // left free on the disk for the program and the database
#define MIB(bytes) ((unsigned long long)(bytes) >> 20)

struct snapshot {
  struct region *taken, *left;
  size_t taken_count, left_count, taken_bytes;
  char *chunk;
};

struct { unsigned long long disk_bytes, take_all_bytes, launch_bytes; } limits;
static unsigned long long stored_bytes;

static size_t chunk_count(const struct region *r) { return (r->size + CHUNK_BYTES - 1) / CHUNK_BYTES; }

static size_t chunk_size(const struct region *r, size_t i) {
  size_t rest = r->size - i * CHUNK_BYTES;
  return rest < CHUNK_BYTES ? rest : CHUNK_BYTES;
}

// A taken region stays in the sorted list of those left, marked by its hashes.
static void take(struct snapshot *s, struct region *r) {
  if (r->before) return;
  r->before = allocate(2 * chunk_count(r), sizeof *r->before);
  r->after = r->before + chunk_count(r);
  s->taken[s->taken_count++] = *r;
  s->taken_bytes += r->size;
}

// An address one past a region's end takes it too, as an end iterator would need.
static void follow(struct snapshot *s, uint64_t address) {
  size_t low = 0, high = s->left_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (s->left[middle].address + s->left[middle].size < address) low = middle + 1;
    else high = middle;
  }
  for (; low < s->left_count && s->left[low].address <= address; low++) take(s, &s->left[low]);
}

static void scan(struct snapshot *s, const char *data, size_t size, size_t step) {
  if (s->left_count == 0) return;
  const struct region *last = &s->left[s->left_count - 1];
  uint64_t word, low = s->left[0].address, span = last->address + last->size - low;
  for (size_t i = 0; i + sizeof word <= size; i += step) {
    memcpy(&word, data + i, sizeof word);
    if (word - low <= span) follow(s, word);
  }
}

static bool has_room(size_t bytes) {
  struct statvfs disk;
  if (statvfs(folder, &disk) != 0) return true; // the write will tell
  unsigned long long available = (unsigned long long)disk.f_bavail * disk.f_frsize;
  return available >= bytes + SPARE_BYTES ||
         fail("the disk of %s has %llu MiB free and the capture needs %llu: free some, or name another folder with --captures",
              folder, MIB(available), MIB(bytes + SPARE_BYTES));
}

static bool store_chunk(struct snapshot *s, const struct region *r, size_t i, uint64_t *hash) {
  size_t size = chunk_size(r, i);
  uint64_t address = r->address + i * CHUNK_BYTES;
  if (r->kind == HOST) memcpy(s->chunk, (const void *)address, size);
  else if (!read_memory(s->chunk, (struct piece){address, size})) return false;

  *hash = xxh64(s->chunk, size);
  struct path path = in_folder("../data/%016" PRIx64, *hash);
  if (access(path.text, F_OK) == 0) return true;
  if (stored_bytes + size > limits.disk_bytes) {
    return fail("the captures would pass their limit of %llu MiB: raise --capture-limit", MIB(limits.disk_bytes));
  }
  stored_bytes += size;
  return has_room(size) && write_file(path, s->chunk, size);
}

// Pinned host memory is mostly staging, and costly to replay, so it is taken only where reached.
static void take_all_if_small(struct snapshot *s) {
  unsigned long long total = 0;
  for (size_t i = 0; i < s->left_count; i++) total += s->left[i].kind == HOST ? 0 : s->left[i].size;
  for (size_t i = 0; total <= limits.take_all_bytes && i < s->left_count; i++) {
    if (s->left[i].kind != HOST && on_this_device(&s->left[i])) take(s, &s->left[i]);
  }
}

// A name that the module lacks is left out. The replay refuses a kernel that needs it.
static bool take_globals(struct snapshot *s, CUfunction function, char **names, size_t count) {
  CUmodule module;
  if (!driver_ok(driver.cuFuncGetModule(&module, function), "finding the kernel's module")) return false;
  for (size_t i = 0; i < count; i++) {
    struct region global = {.kind = GLOBAL, .name = names[i]};
    if (driver.cuModuleGetGlobal((CUdeviceptr *)&global.address, &global.size, module, names[i]) == CUDA_SUCCESS) take(s, &global);
  }
  return true;
}

static bool is_cheap(const struct snapshot *s) {
  return !limits.launch_bytes || s->taken_bytes <= limits.launch_bytes || fail("it reaches %llu MiB, which would take long to save: name a folder with --captures to save it all the same", MIB(s->taken_bytes));
}

bool snapshot_before(struct snapshot *s, const struct launch *launch, char **globals, size_t global_count) {
  s->left = list_allocations(&s->left_count);
  s->taken = allocate(s->left_count + global_count, sizeof *s->taken);
  s->chunk = allocate(1, CHUNK_BYTES);
  if (!take_globals(s, launch->function, globals, global_count)) return false;
  take_all_if_small(s);
  const char *bytes;
  for (size_t i = 0, size; (bytes = parameter(launch, i, &size)); i++) scan(s, bytes, size, 1);

  if (!is_cheap(s) || (stored_bytes == 0 && !has_room(s->taken_bytes))) return false; // later captures may share most of theirs

  for (size_t i = 0; i < s->taken_count; i++) { // the list grows as it is read
    const struct region *r = &s->taken[i];
    if (!is_cheap(s)) return false;
    if (!on_this_device(r)) return fail("the launch reaches memory on another GPU, at %#" PRIx64, r->address);
    for (size_t j = 0; j < chunk_count(r); j++) {
      if (!store_chunk(s, r, j, &r->before[j])) return false;
      scan(s, s->chunk, chunk_size(r, j), sizeof(uint64_t));
    }
  }
  return true;
}

bool snapshot_after(struct snapshot *s) {
  for (const struct region *r = s->taken; r < s->taken + s->taken_count; r++) {
    for (size_t j = 0; j < chunk_count(r); j++) {
      if (!store_chunk(s, r, j, &r->after[j])) return false;
    }
  }
  return true;
}

static void print_hashes(FILE *file, const char *key, const uint64_t *hashes, size_t count) {
  fprintf(file, ", \"%s\": [", key);
  for (size_t i = 0; i < count; i++) fprintf(file, "%s\"%016" PRIx64 "\"", i ? ", " : "", hashes[i]);
  fputc(']', file);
}

void print_snapshot(FILE *file, const struct snapshot *s) {
  static const char *const kinds[] = {[DEVICE] = "device", [MANAGED] = "managed", [HOST] = "host", [GLOBAL] = "global"};
  size_t omitted = 0;
  for (size_t i = 0; i < s->left_count; i++) omitted += s->left[i].before || s->left[i].kind == HOST ? 0 : s->left[i].size;
  fprintf(file, "\"omitted_bytes\": %zu, \"regions\": [", omitted);
  for (const struct region *r = s->taken; r < s->taken + s->taken_count; r++) {
    fprintf(file, "%s\n{\"kind\": \"%s\", \"address\": %" PRIu64 ", \"size\": %zu", r == s->taken ? "" : ",", kinds[r->kind], r->address, r->size);
    if (r->name) {
      fputs(", \"name\": ", file);
      print_string(file, r->name);
    }
    print_hashes(file, "before", r->before, chunk_count(r));
    print_hashes(file, "after", r->after, chunk_count(r));
    fputc('}', file);
  }
  fputc(']', file);
}

void free_snapshot(struct snapshot *s) {
  for (size_t i = 0; i < s->taken_count; i++) free(s->taken[i].before);
  free(s->taken);
  free(s->left);
  free(s->chunk);
  *s = (struct snapshot){0};
}
