// Reads and hashes the program's memory, in the calling thread's context.

bool wait_for_gpu(void) { return driver_ok(driver.cuCtxSynchronize(), "waiting for the program's kernels"); }

bool read_memory(void *to, struct piece from) { return driver_ok(driver.cuMemcpyDtoH(to, from.address, from.size), "reading device memory"); }

bool on_this_device(const struct region *r) {
  int owner;
  CUdevice current;
  return r->kind != DEVICE ||
         (driver.cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, r->address) == CUDA_SUCCESS &&
          driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && owner == current);
}

// That of the driver call that is being served.
_Thread_local CUcontext current_context;

// A kernel that reads a bad address ends the program, where a copy only fails. A mapping may not have been given access yet.
bool gpu_can_read(const struct region *r) {
  char byte;
  if (r->context) return r->context == current_context;
  return on_this_device(r) && read_memory(&byte, (struct piece){r->address, 1}) && read_memory(&byte, (struct piece){r->address + r->size - 1, 1});
}

// The kernel is the one that the tuner's worker hashes with. It is quick enough for all of a GPU's memory.
#define DEVICE_SAMPLE_BYTES SIZE_MAX
#define HASH_KERNEL "lbtune_hash"
#define HASH_THREADS 512

static struct { CUcontext context; CUfunction kernel; } hasher;

void forget_hasher(void) { hasher.kernel = NULL; }

static bool load_hasher(void) {
  if (hasher.kernel && hasher.context == current_context) return true;
  size_t size;
  char *text = map_file(in_folder("hash.ptx").text, &size);
  CUmodule module;
  hasher.context = current_context, hasher.kernel = NULL;
  bool loaded = text && driver.cuModuleLoadData(&module, text) == CUDA_SUCCESS && driver.cuModuleGetFunction(&hasher.kernel, module, HASH_KERNEL) == CUDA_SUCCESS;
  if (text) munmap(text, size);
  return loaded;
}

// The hashes start as zeros.
bool hash_on_gpu(const struct piece *pieces, size_t count, uint64_t *hashes) {
  CUdeviceptr list;
  if (!load_hasher() || driver.cuMemAlloc(&list, count * (sizeof *pieces + sizeof *hashes)) != CUDA_SUCCESS) return false;
  struct piece sums = {list + count * sizeof *pieces, count * sizeof *hashes};
  bool done = driver.cuMemcpyHtoD(list, pieces, count * sizeof *pieces) == CUDA_SUCCESS && driver.cuMemcpyHtoD(sums.address, hashes, sums.size) == CUDA_SUCCESS &&
              driver.cuLaunchKernel(hasher.kernel, count, 1, 1, HASH_THREADS, 1, 1, 0, NULL, (void *[]){&list, &sums.address}, NULL) == CUDA_SUCCESS &&
              read_memory(hashes, sums);
  driver.cuMemFree(list);
  return done;
}
