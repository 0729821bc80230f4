// A stand-in for the HIP runtime with one gfx90a GPU, that serves a program and the tuner's worker alike. Device memory is host
// memory. It reads real bundles, and model.h says what a launch of their kernels does: see NewHIP. The real header checks each signature.
//
// As the real runtime was seen to, it finds a kernel's code at its first use and aborts for a missing name, refuses a block above
// the kernel's bound, hands records over only when the program waits, and demangles the names of a graph's kernels.
#define __HIP_PLATFORM_AMD__
#include <cxxabi.h>
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

struct Record {
  uint32_t domain, kind, operation;
  uint64_t correlation, start, end;
  int device;
  uint64_t queue;
  const char* name;
};
struct Registered { const char* bundle; std::string name; };
struct Node { hipKernelNodeParams params; void* first; };
using Graph = std::vector<Node*>;

// It is made on first use and never destroyed, since units register and unregister outside main.
struct State {
  int (*hook)(int, uint32_t, void*);
  std::map<const void*, Registered> registered;
  std::map<const void*, void*> variables;
  std::map<char*, size_t> allocations;
  std::vector<Record> records;
  Graph* recording;
  hipError_t last_error;
  uint64_t clock_ns = 1000000;
  struct { dim3 grid, block; size_t shared_bytes; hipStream_t stream; } pushed;
};
State& state() {
  static State* s = (srand48(getpid()), new State{});
  return *s;
}

const char* target() { return getenv("STANDIN_TARGET") ?: "gfx90a:sramecc+:xnack-"; }

template <class T> T read(const char* at) {
  T value;
  return memcpy(&value, at, sizeof value), value;
}

const char* code_in(const char* bundle) {
  std::string chip(target(), strcspn(target(), ":"));
  const char* at = bundle + 32;
  for (auto left = read<uint64_t>(bundle + 24); left > 0; left--, at += 24 + read<uint64_t>(at + 16)) {
    if (std::string(at + 24, read<uint64_t>(at + 16)).find(chip) != std::string::npos) return bundle + read<uint64_t>(at);
  }
  abort();
}

// Gives the bytes of a symbol.
const char* find(const char* code, const std::string& name) {
  auto* sections = (const Elf64_Shdr*)(code + ((const Elf64_Ehdr*)code)->e_shoff);
  auto* table = sections;
  while (table->sh_type != SHT_DYNSYM) table++;
  for (auto* s = (const Elf64_Sym*)(code + table->sh_offset); (const char*)s < code + table->sh_offset + table->sh_size; s++) {
    if (name == code + sections[table->sh_link].sh_offset + s->st_name) return code + sections[s->st_shndx].sh_offset + s->st_value - sections[s->st_shndx].sh_addr;
  }
  fprintf(stderr, "Cannot find Symbol with name: %s\n", name.c_str());
  abort();
}

struct Kernel { const char* name; int max_threads, scratch_bytes; };

// In the metadata, which is MessagePack, a kernel's max-threads comes right before its name.
Kernel load(const void* stub) {
  const Registered& r = state().registered.at(stub);
  const char *code = code_in(r.bundle), *key = ".max_flat_workgroup_size";
  int scratch_bytes = read<int>(find(code, r.name + ".kd") + 4);
  for (auto* at = (const unsigned char*)code;; at++) {
    if (memcmp(at, key, strlen(key)) != 0) continue;
    at += strlen(key);
    int threads = at[0] == 0xcd ? at[1] << 8 | at[2] : at[0] == 0xcc ? at[1] : at[0];
    at += (at[0] == 0xcd ? 3 : at[0] == 0xcc ? 2 : 1) + strlen(" .name");
    if (r.name == (at[0] == 0xd9 ? std::string((const char*)at + 2, at[1]) : std::string((const char*)at + 1, at[0] & 31))) return {r.name.c_str(), threads, scratch_bytes};
  }
}

void offer_call() {
  if (state().hook && state().hook(3, 0, &state().pushed) == 0) abort();  // what it would then be called with is not set
}

hipError_t failed(hipError_t error) { return state().last_error = error; }

void run(const Node& node, bool in_graph) {
  State& s = state();
  Kernel k = load(node.params.func);
  const char* name = k.name;
  int max_threads = k.max_threads, scratch_bytes = k.scratch_bytes, threads = node.params.blockDim.x * node.params.blockDim.y * node.params.blockDim.z;
  int output = 1, variables = 0;
  double ms = 1;
#include "model.h"
  if (s.allocations.count((char*)node.first)) *(int*)node.first = output;
  for (auto& v : s.variables) *(int*)v.second = variables;
  uint64_t start = s.clock_ns;
  s.clock_ns += ms * 1e6 * (1 + drand48() / 2000);  // no two times are quite the same
  const char* demangled = in_graph ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr;
  if (s.hook && s.hook(2, 0, nullptr) == 0) s.records.push_back({2, in_graph ? 0x11f1u : 0x11f0u, 0, 0, start, s.clock_ns, 0, 1, demangled ?: name});
}

}  // namespace

extern "C" {
#ifndef WITHOUT_HOOK
void hipRegisterTracerCallback(int (*hook)(int, uint32_t, void*)) { state().hook = hook; }
#endif
const void* __hipRegisterFatBinary(const char* const* wrapper) { return wrapper[1]; }
void __hipUnregisterFatBinary(void*) {}
void __hipRegisterFunction(const char* bundle, const void* stub, char*, const char* name) { state().registered.insert({stub, {bundle, name}}); }
void __hipRegisterVar(const char* bundle, const void* shadow, const char* name) { state().registered.insert({shadow, {bundle, name}}); }
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, hipStream_t stream) {
  return state().pushed = {grid, block, shared_bytes, stream}, hipSuccess;
}
hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, hipStream_t* stream) {
  auto& p = state().pushed;
  return *grid = p.grid, *block = p.block, *shared_bytes = p.shared_bytes, *stream = p.stream, hipSuccess;
}

hipError_t hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** args, size_t shared_bytes, hipStream_t stream) {
  offer_call();
  if (block.x * block.y * block.z > load(stub).max_threads) return failed(hipErrorLaunchFailure);
  Node node = {{block, nullptr, (void*)stub, grid, nullptr, (unsigned)shared_bytes}, *(void**)args[0]};
  if (stream && state().recording) state().recording->push_back(new Node(node));
  else run(node, false);
  return hipSuccess;
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* a, const void* stub) { return a->maxThreadsPerBlock = load(stub).max_threads, hipSuccess; }

hipError_t hipDeviceSynchronize() {
  for (Record& r : state().records) state().hook(2, 0, &r);
  return state().records.clear(), hipSuccess;
}
hipError_t hipStreamSynchronize(hipStream_t) { return hipDeviceSynchronize(); }
hipError_t hipStreamCreate(hipStream_t* stream) { return *stream = (hipStream_t) new int, hipSuccess; }

hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode) { return state().recording = new Graph, hipSuccess; }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus* status) { return *status = hipStreamCaptureStatus(state().recording != nullptr), hipSuccess; }
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t* graph) { return *graph = (hipGraph_t)state().recording, state().recording = nullptr, hipSuccess; }
hipError_t hipGraphInstantiate(hipGraphExec_t* executable, hipGraph_t graph, hipGraphNode_t*, char*, size_t) { return *executable = (hipGraphExec_t)graph, hipSuccess; }
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
  *count = ((Graph*)graph)->size();
  if (nodes) memcpy(nodes, ((Graph*)graph)->data(), *count * sizeof *nodes);
  return hipSuccess;
}
hipError_t hipGraphNodeGetType(hipGraphNode_t, hipGraphNodeType* type) { return *type = hipGraphNodeType(0), hipSuccess; }  // a kernel was 1 in ROCm 5.2
hipError_t hipGraphKernelNodeGetParams(hipGraphNode_t node, hipKernelNodeParams* params) { return *params = ((Node*)node)->params, hipSuccess; }
hipError_t hipGraphKernelNodeSetParams(hipGraphNode_t node, const hipKernelNodeParams* params) {
  if (params->blockDim.x > load(((Node*)node)->params.func).max_threads) return failed(hipErrorLaunchFailure);  // its old code
  return ((Node*)node)->params = *params, hipSuccess;
}
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t) {
  offer_call();
  for (Node* node : *(Graph*)executable) run(*node, true);
  return hipSuccess;
}

hipError_t hipMalloc(void** p, size_t size) { return state().allocations[(char*)(*p = calloc(1, size))] = size, hipSuccess; }
hipError_t hipHostMalloc(void** p, size_t size, unsigned) { return *p = calloc(1, size), hipSuccess; }
hipError_t hipFree(void* p) { return state().allocations.erase((char*)p), free(p), hipSuccess; }
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) { return offer_call(), memcpy(to, from, size), hipDeviceSynchronize(); }
hipError_t hipMemGetInfo(size_t* left, size_t* all) { return *left = *all = size_t(16) << 30, hipSuccess; }

// Every variable is an int.
hipError_t hipGetSymbolAddress(void** address, const void* shadow) {
  const Registered& r = state().registered.at(shadow);
  find(code_in(r.bundle), r.name);
  return *address = state().variables.insert({shadow, new int{}}).first->second, hipSuccess;
}

hipError_t hipGetLastError() {
  hipError_t error = state().last_error;
  return state().last_error = hipSuccess, error;
}
const char* hipGetErrorName(hipError_t) { return "hipErrorUnknown"; }

hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipRuntimeGetVersion(int* version) { return *version = 70253211, hipSuccess; }
hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
hipError_t hipGetDevice(int* device) { return *device = 0, hipSuccess; }
hipError_t hipSetDevice(int) { return hipSuccess; }
hipError_t hipDeviceGet(hipDevice_t* device, int) { return *device = 0, hipSuccess; }
hipError_t hipDeviceGetName(char* name, int, hipDevice_t) { return strcpy(name, "Stand-in"), hipSuccess; }
hipError_t hipDeviceGetUuid(hipUUID* id, hipDevice_t) { return memset(id, '9', sizeof *id), hipSuccess; }
hipError_t hipDeviceGetPCIBusId(char* bus, int, int) { return strcpy(bus, "0000:09:00.0"), hipSuccess; }
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t) { return hipMemGetInfo(bytes, bytes); }
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t, int) { return *value = 104, hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* p, int) { return *p = {}, strcpy(p->gcnArchName, target()), hipSuccess; }
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return *event = nullptr, hipSuccess; }
