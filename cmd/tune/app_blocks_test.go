package main

import (
	"os/exec"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

// gridProgram launches a kernel with the grid that its arguments give, and then with another block.
const gridProgram = `#include <cstdlib>
__global__ void dot(float* y, const float* A, int n) {
  int c = (blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x;
  y[c] = A[c];
}

int main(int argc, char** argv) {
  float *A, *y, first;
  cudaMalloc(&A, 4096), cudaMalloc(&y, 4096);
  dim3 grid(argc > 1 ? atoi(argv[1]) : 2, argc > 1 ? atoi(argv[2]) : 1);
  dot<<<grid, dim3(16, 2)>>>(y, A, 8);
  if (argc > 1) dot<<<1, 512>>>(y, A, 8);
  cudaMemcpy(&first, y, sizeof first, cudaMemcpyDeviceToHost);
  return cudaGetLastError();
}
`

func TestABlockReachesItsProgramByExecAndByAPatch(t *testing.T) {
	a := newStandInApp(t, gridProgram, `ms = p->blockDimX == 32 && p->blockDimY == 1 ? 1 : 2;
if (!replay) printf("%ux%u of %ux%u;", p->gridDimX, p->gridDimY, p->blockDimX, p->blockDimY);`)
	studies, said := a.app("--min-blocks=0", "--max-threads=1024", "--levers=block")
	if g := studies["dot"].WrittenWithLaunches(); g == nil || !g.InProgram || g.Candidate.Block.String() != "32" || studies["dot"].Written() != nil {
		t.Fatalf("got %+v", studies["dot"].Further)
	}
	wantAll(t, strings.Join(strings.Fields(said), " "), "`tune apply --launches", "`tune exec")

	wantLaunches := func(program ...string) {
		t.Helper()
		for grid, want := range map[string]string{"6 5": "3x10 of 32x1", "7 5": "7x5 of 16x2", "6 32767": "3x65534 of 32x1", "6 32768": "6x32768 of 16x2"} {
			if out, err := exec.Command(program[0], append(program[1:], strings.Fields(grid)...)...).Output(); err != nil || string(out) != want+";1x1 of 512x1;" {
				t.Errorf("%q launched %q for the grid %s (%v), want %s", program, out, grid, err, want)
			}
		}
	}
	t.Run("exec", func(t *testing.T) { wantLaunches(testenv.Program(t), "exec", "--db", a.db, "--", a.program) })
	a.tune(0, "apply", "--launches", "--write")
	wantLaunches(a.gpu.Build(a.source))
}
