#pragma once

// Every loop of the program runs through this one kernel, under one bound that asks for full occupancy.
template <class Body>
__global__ void __launch_bounds__(256, 8) forall_kernel(int n, Body body) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) body(i);
}

template <class Body>
void forall(int n, Body body) {
  forall_kernel<<<(n + 255) / 256, 256>>>(n, body);
}
