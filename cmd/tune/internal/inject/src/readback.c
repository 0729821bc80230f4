// A digest of what the program copies back from the GPU, by which the output of two runs is compared. It is a sum over
// the copies, so the order of threads does not change it.

#define MOST_COPY_BYTES ((size_t)64 << 20)

struct copy { const void *to; size_t size; CUstream stream; };

static atomic_uint_fast64_t copies, copied_bytes, copied_digest;
// A copy to pinned memory is not done until the thread has waited for its stream.
static _Thread_local struct copy pending[64];
static _Thread_local size_t pending_count;

const CUpti_CallbackId readback_calls[] = {
    CALL(cuMemcpyDtoH_v2), CALL(cuMemcpyDtoH_v2_ptds), CALL(cuMemcpyDtoHAsync_v2), CALL(cuMemcpyDtoHAsync_v2_ptsz),
    CALL(cuMemcpy),        CALL(cuMemcpy_ptds),        CALL(cuMemcpyAsync),        CALL(cuMemcpyAsync_ptsz),
    CALL(cuStreamSynchronize), CALL(cuStreamSynchronize_ptsz), CALL(cuCtxSynchronize),
#if CUDA_VERSION >= 13000
    CALL(cuCtxSynchronize_v2),
#endif
    0};

// Gives zero for pageable host memory, which the driver does not know.
static CUmemorytype memory_type(const void *address) {
  CUmemorytype type = 0;
  return driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)address) == CUDA_SUCCESS ? type : 0;
}

static void add_copy(struct copy c) {
  copies++;
  copied_bytes += c.size;
  copied_digest += xxh64(c.to, c.size < MOST_COPY_BYTES ? c.size : MOST_COPY_BYTES);
}

static void finish_pending(bool all, CUstream stream) {
  size_t left = 0;
  for (size_t i = 0; i < pending_count; i++) {
    if (!all && pending[i].stream != stream) pending[left++] = pending[i];
    else if (memory_type(pending[i].to) == CU_MEMORYTYPE_HOST && memory_type((const char *)pending[i].to + pending[i].size - 1) == CU_MEMORYTYPE_HOST) add_copy(pending[i]); // unless it was freed
  }
  pending_count = left;
}

// The call has succeeded.
void on_readback_call(const CUpti_CallbackData *call) {
  const char *name = call->functionName;
  if (strstr(name, "CtxSynchronize")) return finish_pending(true, NULL);
  if (strstr(name, "StreamSynchronize")) return finish_pending(false, ((const cuStreamSynchronize_params *)call->functionParams)->hStream);

  // Every copy's parameters begin alike, and only an asynchronous one has the stream.
  const cuMemcpyDtoHAsync_v2_params *p = call->functionParams;
  bool asynchronous = strstr(name, "Async");
  CUmemorytype to = memory_type(p->dstHost);
  if (p->ByteCount == 0 || to == CU_MEMORYTYPE_DEVICE || (!strstr(name, "DtoH") && memory_type((const void *)p->srcDevice) != CU_MEMORYTYPE_DEVICE)) return;
  struct copy copy = {p->dstHost, p->ByteCount, asynchronous ? p->hStream : NULL};
  if (!asynchronous || to != CU_MEMORYTYPE_HOST) add_copy(copy);
  else if (pending_count < COUNT(pending)) pending[pending_count++] = copy;
}

void print_readback(FILE *file) {
  fprintf(file, "\"readback\": {\"copies\": %" PRIuFAST64 ", \"bytes\": %" PRIuFAST64 ", \"digest\": %" PRIuFAST64 "}", (uint_fast64_t)copies,
          (uint_fast64_t)copied_bytes, (uint_fast64_t)copied_digest);
}
