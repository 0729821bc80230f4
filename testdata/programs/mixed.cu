// One kernel from nvcc, and two from NVRTC's PTX: one that the driver compiles as it loads it, and one that the driver links.
#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "column.cuh"

#define BODY                                                       \
  (const float* A, const float* x, float* y, int n) {              \
    int c = blockIdx.x * blockDim.x + threadIdx.x;                 \
    float s = 0;                                                   \
    for (int r = 0; r < n; r++) s += A[(long)r * n + c] * x[r];    \
    y[c] = s;                                                      \
  }
#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

__global__ void built BODY

CUfunction compile(std::string name, bool link) {
  nvrtcProgram program;
  size_t bytes;
  nvrtcCreateProgram(&program, ("extern \"C\" __global__ void " + name + TEXT(BODY)).c_str(), "generated.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 0, nullptr);
  nvrtcGetPTXSize(program, &bytes);
  std::vector<char> ptx(bytes);
  nvrtcGetPTX(program, ptx.data());
  void* image = ptx.data();
  if (link) {
    CUlinkState state;
    cuLinkCreate(0, nullptr, nullptr, &state);
    cuLinkAddData(state, CU_JIT_INPUT_PTX, image, bytes, "generated.ptx", 0, nullptr, nullptr);
    cuLinkComplete(state, &image, &bytes);
  }
  CUmodule module;
  CUfunction function;
  cuModuleLoadData(&module, image);
  cuModuleGetFunction(&function, module, name.c_str());
  return function;
}

int main() {
  float *A = filled(size * size), *x = filled(size), *y = filled(size);
  int n = size;
  void* args[] = {&A, &x, &y, &n};
  report("built", y, size, [&] { built<<<size / 128, 128>>>(A, x, y, n); });
  for (std::string name : {"loaded", "linked"}) {
    CUfunction function = compile(name, name == "linked");
    y = filled(size);  // a kernel that finds its result there already changes nothing, so its output could not be compared
    report(name.c_str(), y, size, [&] { cuLaunchKernel(function, size / 128, 1, 1, 128, 1, 1, 0, nullptr, args, nullptr); });
  }
}
