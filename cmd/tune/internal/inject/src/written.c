// What one launch wrote: all of the program's memory is hashed in pieces before and after it, and each allocation that has
// changed gets digests of its changed pieces. No address goes into a digest, so those of two runs can be compared.
// The vendor's part gives wait_for_gpu, read_memory, gpu_can_read, hash_on_gpu and DEVICE_SAMPLE_BYTES.

// The GPU would move managed memory, so the host reads all but device memory. Of much memory, of either sort, only a sample is read.
#define DEVICE_PIECE_BYTES ((size_t)2 << 20)
#define HOST_PIECE_BYTES ((size_t)256 << 10)
#define HOST_SAMPLE_BYTES ((size_t)64 << 20)

// Only the thread that has the gate uses it. The pieces of device memory come first.
static struct {
  struct region *regions;
  struct piece *pieces;
  size_t *owners, count, on_device, device_stride, host_stride;
  uint64_t *before, *after;
} memory;

static void add_pieces(size_t owner, size_t bytes, size_t stride) {
  const struct region *r = &memory.regions[owner];
  for (size_t offset = 0; offset < r->size; offset += bytes * stride) {
    memory.owners[memory.count] = owner;
    memory.pieces[memory.count++] = (struct piece){r->address + offset, r->size - offset < bytes ? r->size - offset : bytes};
  }
}

static bool is_sampled(const struct region *r) {
  return r->kind == DEVICE ? memory.device_stride > 1 && r->size > DEVICE_PIECE_BYTES : memory.host_stride > 1 && r->size > HOST_PIECE_BYTES;
}

static bool cut_into_pieces(void) {
  size_t count, most = 0, device_bytes = 0, host_bytes = 0;
  bool whole = true;
  struct region *regions = memory.regions = list_allocations(&count);
  for (size_t i = 0; i < count; i++) {
    most += regions[i].size / HOST_PIECE_BYTES + 1;
    *(regions[i].kind == DEVICE ? &device_bytes : &host_bytes) += regions[i].size;
  }
  memory.pieces = allocate(most, sizeof *memory.pieces), memory.owners = allocate(most, sizeof *memory.owners);
  memory.device_stride = device_bytes / DEVICE_SAMPLE_BYTES + 1, memory.host_stride = host_bytes / HOST_SAMPLE_BYTES + 1;
  for (size_t i = 0; i < count; i++) {
    if (regions[i].kind == DEVICE && gpu_can_read(&regions[i])) add_pieces(i, DEVICE_PIECE_BYTES, memory.device_stride);
  }
  memory.on_device = memory.count;
  for (size_t i = 0; i < count; i++) {
    if (regions[i].kind != DEVICE) add_pieces(i, HOST_PIECE_BYTES, memory.host_stride);
    whole &= regions[i].kind == HOST || regions[i].kind == GLOBAL || !is_sampled(&regions[i]); // pinned memory is mostly staging, which no kernel writes
  }
  memory.before = allocate(2 * memory.count, sizeof *memory.before), memory.after = memory.before + memory.count;
  return whole;
}

// The variable of a module that was unloaded cannot be read, and keeps the hash zero.
static bool hash_pieces(uint64_t *hashes) {
  static char bytes[HOST_PIECE_BYTES];
  if (!wait_for_gpu()) return false;
  for (size_t i = memory.on_device; i < memory.count; i++) {
    if (read_memory(bytes, memory.pieces[i])) hashes[i] = sum_words(bytes, memory.pieces[i].size);
  }
  return memory.on_device == 0 || hash_on_gpu(memory.pieces, memory.on_device, hashes);
}

static bool is_whole, is_hashed;

void hash_before_launch(void) {
  if (!wait_for_gpu()) return;
  is_whole = cut_into_pieces();
  is_hashed = hash_pieces(memory.before);
}

// One digest is of what the changed pieces hold now. It repeats whatever the launch has overwritten. The other is of the change
// in their sums. It repeats whatever lies beside what the launch wrote, such as the host's addresses in Kokkos's allocations.
static void print_digests(FILE *file, bool of_changes) {
  const char *comma = "";
  for (size_t i = 0; i < memory.count;) {
    const struct region *r = &memory.regions[memory.owners[i]];
    uint64_t digest = 0;
    for (; i < memory.count && &memory.regions[memory.owners[i]] == r; i++) {
      uint64_t words[] = {memory.pieces[i].address - r->address, memory.after[i] - (of_changes ? memory.before[i] : 0)};
      if (memory.before[i] != memory.after[i]) digest += xxh64(words, sizeof words);
    }
    if (!digest) continue;
    fprintf(file, "%s%" PRIu64, comma, digest);
    comma = ", ", is_whole &= !is_sampled(r);
  }
}

static void write_digests(const struct request *request) {
  struct draft draft;
  if (!begin_file(&draft, in_folder("%s.%d.written", request->name, getpid()))) return;
  fputs("{\"contents\": [", draft.file);
  print_digests(draft.file, false);
  fputs("], \"changes\": [", draft.file);
  print_digests(draft.file, true);
  fprintf(draft.file, "], \"partial\": %s}\n", BOOLEAN(!is_whole));
  finish_file(&draft);
}

// A piece that an earlier launch of the kernel changed is held against what it was before that one. A launch that finds its
// result already there, as in a solver that has converged, then still shows what those between have written.
static void go_back_to_first_change(const struct request *request) {
  static struct table first_hashes;
  uint64_t kernel = xxh64(request->symbol, strlen(request->symbol));
  for (size_t i = 0; i < memory.count; i++) {
    uint64_t words[] = {kernel, request->image, memory.pieces[i].address, memory.pieces[i].size}, key = xxh64(words, sizeof words);
    const uint64_t *first = table_get(&first_hashes, key);
    if (first) memory.before[i] = *first;
    else if (memory.before[i] != memory.after[i]) table_set(&first_hashes, key, CLONE(memory.before[i]));
  }
}

// A launch that leaves no file counts as not compared.
void hash_after_launch(const struct request *request, bool launched) {
  if (launched && is_hashed && hash_pieces(memory.after)) {
    go_back_to_first_change(request);
    write_digests(request);
  }
  free(memory.regions), free(memory.pieces), free(memory.owners), free(memory.before);
  memset(&memory, 0, sizeof memory);
  is_hashed = false;
}
