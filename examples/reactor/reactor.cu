// A ring of chemical species that react in each cell of a square grid, and diffuse between the cells.
#include <cstdio>
#include <vector>

#include "forall.cuh"

constexpr int width = 1024, cells = width * width, species = 40, steps = 100;

// Each species feeds on the one before it and is eaten by the one after.
void react(const float* in, float* out) {
  forall(cells, [=] __device__(int cell) {
    float amount[species];
#pragma unroll
    for (int s = 0; s < species; s++) amount[s] = in[s * cells + cell];
#pragma unroll 1
    for (int substep = 0; substep < 16; substep++) {
#pragma unroll
      for (int s = 0; s < species; s++) {
        float food = amount[(s + species - 1) % species], predator = amount[(s + 1) % species];
        amount[s] += 0.002f * amount[s] * (food - predator);
      }
    }
#pragma unroll
    for (int s = 0; s < species; s++) out[s * cells + cell] = amount[s];
  });
}

void diffuse(const float* in, float* out) {
  forall(species * cells, [=] __device__(int i) {
    int x = i % width, y = i / width % width;
    float around = in[x > 0 ? i - 1 : i] + in[x < width - 1 ? i + 1 : i] +
                   in[y > 0 ? i - width : i] + in[y < width - 1 ? i + width : i];
    out[i] = 0.96f * in[i] + 0.01f * around;
  });
}

// Sums the square of each species down each column of the grid.
void profile(const float* in, float* totals, int rows) {
  forall(species * width, [=] __device__(int column) {
    const float* top = in + column / width * cells + column % width;
    float total = 0;
    for (int y = 0; y < rows; y++) total += top[y * width] * top[y * width];
    totals[column] = total;
  });
}

int main() {
  std::vector<float> host(species * cells);
  for (size_t i = 0; i < host.size(); i++) host[i] = 0.5f + float(i % 1009) / 1009;
  float *amounts, *reacted, *totals;
  cudaMalloc(&amounts, host.size() * sizeof(float));
  cudaMalloc(&reacted, host.size() * sizeof(float));
  cudaMalloc(&totals, species * width * sizeof(float));
  cudaMemcpy(amounts, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);

  cudaEvent_t begin, end;
  cudaEventCreate(&begin);
  cudaEventCreate(&end);
  cudaEventRecord(begin);
  for (int step = 0; step < steps; step++) {
    react(amounts, reacted);
    diffuse(reacted, amounts);
    profile(amounts, totals, width);
  }
  cudaEventRecord(end);

  host.resize(species * width);
  cudaMemcpy(host.data(), totals, host.size() * sizeof(float), cudaMemcpyDeviceToHost);
  if (cudaError_t error = cudaGetLastError()) {
    fprintf(stderr, "reactor: %s\n", cudaGetErrorString(error));
    return 1;
  }
  float ms;
  cudaEventElapsedTime(&ms, begin, end);
  double checksum = 0;
  for (float total : host) checksum += total;
  printf("%d steps in %.1f ms, checksum %.9g\n", steps, ms, checksum);
}
