// The hot kernel is CUB's, in a header that is not the program's to edit.
#include <cub/device/device_for.cuh>

#include "column.cuh"

struct Project {
  const float *A, *x;
  float* y;
  int n;
  __device__ void operator()(int c) const {
    float s = 0;
    for (int r = 0; r < n; r++) s += A[(long)r * n + c] * x[r];
    y[c] = s;
  }
};

int main() {
  Project project = {filled(size * size), filled(size), filled(size), size};
  report("project", project.y, size, [&] { cub::DeviceFor::Bulk(size, project); });
}
