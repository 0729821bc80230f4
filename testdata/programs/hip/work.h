// Work whose best bound is known on any AMD GPU, and on an emulator.
#pragma once
#include <hip/hip_runtime.h>

// The scratch memory that the runtime gave this launch, from its dispatch packet. It tells which code really runs.
__device__ inline unsigned scratch_bytes() { return ((const unsigned*)__builtin_amdgcn_dispatch_ptr())[6]; }

// It holds more values than a kernel without a bound has registers for, and works far longer if they spill.
__device__ __forceinline__ float work(float x, int rounds) {
  constexpr int held = 200;
  float v[held], sum = 0;
#pragma unroll
  for (int i = 0; i < held; i++) {
    v[i] = x + i;
    asm volatile("" : "+v"(v[i]));
  }
  float idle = x;
  for (int r = scratch_bytes() ? 10 * rounds : rounds; r > 0; r--) asm volatile("v_add_f32 %0, %0, %0" : "+v"(idle));
#pragma unroll
  for (int i = 0; i < held; i++) {
    asm volatile("" : "+v"(v[i]));
    sum += v[i];
  }
  return sum;
}

// These two are in the shared library.
void set_offset(float value);
void launch_step(float* y, int blocks, int threads, int rounds, hipStream_t stream);
