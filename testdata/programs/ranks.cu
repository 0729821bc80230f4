// An MPI program whose ranks take turns on one GPU. Each adds a line to a file of its own, and fails if that was there already.
#include <mpi.h>

#include <fstream>
#include <string>

#include "column.cuh"

__global__ void project(const float* A, const float* x, float* y, int n) {
  y[blockIdx.x * blockDim.x + threadIdx.x] = column_sum(A, x, n);
}

int main(int argc, char** argv) {
  int rank, ranks, n = argc > 1 ? std::stoi(argv[1]) : size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *A = filled((size_t)n * n), *x = filled(n), *y = filled(n), first;
  for (int turn = 0; turn < ranks; turn++) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (turn != rank) continue;
    for (int i = 0; i < 50; i++) project<<<n / 128, 128>>>(A, x, y, n);
    cudaMemcpy(&first, y, sizeof first, cudaMemcpyDeviceToHost);
  }
  std::ofstream("rank" + std::to_string(rank) + ".log", std::ios::app) << "ran\n";
  MPI_Barrier(MPI_COMM_WORLD);

  int runs = 0;  // that the next rank's file shows
  std::ifstream next("rank" + std::to_string((rank + 1) % ranks) + ".log");
  for (std::string line; std::getline(next, line);) runs += line == "ran";
  MPI_Finalize();
  return runs != 1 || cudaGetLastError();
}
