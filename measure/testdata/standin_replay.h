// What the stand-in libcuda needs to replay a capture: memory at chosen addresses, and launch attributes.

// The file that STANDIN_TAKEN names stands for an address that is taken in one process, and STANDIN_ALL_TAKEN in all.
CUresult cuMemAddressReserve(CUdeviceptr* p, size_t n, size_t, CUdeviceptr wish, unsigned long long) {
  if (wish % (32 << 20) || getenv("STANDIN_ALL_TAKEN") || getenv("STANDIN_TAKEN") && unlink(getenv("STANDIN_TAKEN")) == 0) wish = 0;
  *p = (CUdeviceptr)mmap((void*)wish, n, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  DONE;
}

CUresult cuMemAddressFree(CUdeviceptr p, size_t n) { return munmap((void*)p, n) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t n, const CUmemAllocationProp* p, unsigned long long) {
  bool placed = p->location.type == CU_MEM_LOCATION_TYPE_DEVICE || p->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
  if (n % (2 << 20) || p->type != CU_MEM_ALLOCATION_TYPE_PINNED || !placed || p->allocFlags.usage) return CUDA_ERROR_INVALID_VALUE;
  if (n > total() - used) return CUDA_ERROR_OUT_OF_MEMORY;
  used += *handle = n;
  DONE;
}

CUresult cuMemMap(CUdeviceptr, size_t n, size_t, CUmemGenericAllocationHandle handle, unsigned long long) {
  return handle == n ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr p, size_t n) { return mprotect((void*)p, n, PROT_NONE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { used -= handle; DONE; }

CUresult cuMemSetAccess(CUdeviceptr p, size_t n, const CUmemAccessDesc* access, size_t) {
  bool granted = access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return granted && mprotect((void*)p, n, PROT_READ | PROT_WRITE) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

extern "C" CUresult cuFuncGetParamInfo(CUfunction, size_t index, size_t* offset, size_t* size) {
  *offset = 8 * index, *size = index < 2 ? 8 : 4;
  return index < 3 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction f, void** params, void** extra) {
  if (c->numAttrs != 1 || c->attrs->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION || c->gridDimX % c->attrs->value.clusterDim.x)
    return CUDA_ERROR_INVALID_VALUE;
  return cuLaunchKernel(f, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, params, extra);
}
