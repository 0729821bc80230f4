// main BLOCKS ROUNDS [THREADS]. With THREADS it only says whether a launch of step with that block has code that spills.
#include <cstdio>
#include <cstdlib>

#include "work.h"

template <class Body>
__global__ void for_each(Body body) {
  body(blockIdx.x * blockDim.x + threadIdx.x);
}

// Every bound that makes it faster also changes what it writes.
__global__ void fragile(float* y, int rounds) { y[blockIdx.x * blockDim.x + threadIdx.x] = work(threadIdx.x, rounds) + (scratch_bytes() > 0); }

static void check(hipError_t status) {
  if (status != hipSuccess) fprintf(stderr, "%s\n", hipGetErrorName(status)), exit(1);
}

static float first_of(const float* y) {
  float first;
  check(hipGetLastError());
  check(hipMemcpy(&first, y, sizeof first, hipMemcpyDeviceToHost));
  return first;
}

int main(int argc, char** argv) {
  int blocks = atoi(argv[1]), rounds = atoi(argv[2]);
  float *a, *b, *c;
  for (float** y : {&a, &b, &c}) check(hipMalloc(y, blocks * 1024 * sizeof(float))), check(hipMemset(*y, 0, blocks * 1024 * sizeof(float)));
  if (argc > 3) {
    set_offset(-1);
    launch_step(a, 1, atoi(argv[3]), 0, nullptr);
    printf("spills: %g\n", first_of(a));
    return 0;
  }
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t steps;
  set_offset(2);
  check(hipStreamCreate(&stream));
  check(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch_step(a, blocks, 64, rounds, stream);
  check(hipStreamEndCapture(stream, &graph));
  check(hipGraphInstantiate(&steps, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 2; i++) {
    check(hipGraphLaunch(steps, stream));
    for_each<<<blocks, 64, 0, stream>>>([=] __device__(int at) { b[at] = work(at % 64 + 1, rounds); });
    fragile<<<blocks, 64, 0, stream>>>(c, rounds);
  }
  check(hipStreamSynchronize(stream));
  printf("sums: %g %g %g\n", first_of(a), first_of(b), first_of(c));
}
