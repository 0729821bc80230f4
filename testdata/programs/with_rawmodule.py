"""A CuPy RawModule with templates, options and a __constant__."""
import time

import cupy as cp

module = cp.RawModule(code=r"""
__constant__ float scale;
template <class T>
__global__ void project(const T* A, const T* x, T* y, int n) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  T s = OFFSET;
  for (int r = 0; r < n; r++) s += A[(long)r * n + c] * x[r];
  y[c] = s * scale;
}""", options=("-std=c++17", "-DOFFSET=1", "--use_fast_math"), name_expressions=["project<float>", "project<double>"])

cp.ndarray(1, "f", module.get_global("scale"))[0] = 3
n = 4096
for name, dtype in ("project<float>", "f"), ("project<double>", "d"):
    args = cp.ones((n, n), dtype), cp.ones(n, dtype), cp.empty(n, dtype), cp.int32(n)
    for steps in 1, 50:
        begin = time.perf_counter()
        for _ in range(steps):
            module.get_function(name)((n // 128,), (128,), args)
        checksum = float(args[2].get().sum())
    print(f"{name} {1e3 * (time.perf_counter() - begin):.3f} ms, checksum {checksum}")
