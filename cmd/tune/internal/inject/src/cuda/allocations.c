// Keeps the regions up to date from the driver calls that make and free them.

#define PARAMS(name) ((const name##_params *)call->functionParams)

static void track_free(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  switch (id) {
  case CALL(cuMemFree_v2):
    return drop_region(PARAMS(cuMemFree_v2)->dptr, 1);
  case CALL(cuMemFreeAsync):
  case CALL(cuMemFreeAsync_ptsz):
    return drop_region(PARAMS(cuMemFreeAsync)->dptr, 1);
  case CALL(cuMemFreeHost):
    return drop_region((CUdeviceptr)PARAMS(cuMemFreeHost)->p, 1);
  case CALL(cuMemHostUnregister):
    return drop_region((CUdeviceptr)PARAMS(cuMemHostUnregister)->p, 1);
  case CALL(cuMemUnmap):
    return drop_region(PARAMS(cuMemUnmap)->ptr, PARAMS(cuMemUnmap)->size);
  }
}

// Frees count on entry and allocations on exit, since another thread may get the address in between.
// Pools and mappings outlive their context, so they have none.
void track_allocation(CUpti_CallbackId id, const CUpti_CallbackData *call, bool variables) {
  if (call->callbackSite == CUPTI_API_ENTER) return track_free(id, call);
  if (!has_succeeded(call)) return;
  if (recording_graphs && strstr(call->functionName, "Async")) return; // a graph's allocation has no memory until the graph runs
  switch (id) {
  case CALL(cuLibraryGetGlobal):
  case CALL(cuLibraryGetManaged):
  case CALL(cuModuleGetGlobal_v2): {
    const cuLibraryGetGlobal_params *p = call->functionParams; // all begin with the address and the size
    if (variables && p->dptr && p->bytes) add_region(GLOBAL, *p->dptr, *p->bytes, call->context);
    return;
  }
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
