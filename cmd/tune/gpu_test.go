package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

func newGPUWorkbench(t *testing.T) workbench {
	testenv.CUDA(t)
	return newWorkbench(t, "nvcc")
}

func TestGPUDemoGivesOneVerdictTenTimes(t *testing.T) {
	w := newGPUWorkbench(t)
	first := w.study("--example=column_dot")
	if first.Verdict.Kind != results.Improved {
		t.Fatalf("the demo ends in %s", first.Verdict.Kind)
	}
	for range 9 {
		out, _ := w.tune(0, "run", "--example=column_dot", "--fresh", "--format=json")
		again := decodeReport(t, out)[0].Verdict
		t.Logf("%s (%d,%d) %.3fx", again.Kind, again.MaxThreads, again.MinBlocks, again.Speedup)
		if b := first.Winner().Bound; again.Kind != results.Improved || again.MaxThreads != b.MaxThreads || again.MinBlocks != b.MinResident {
			t.Errorf("the first run chose %s", b)
		}
	}
}

// timingProgram prints the median milliseconds of the demo's kernel, as its author would measure them.
const timingProgram = `
#include <algorithm>
#include <cstdio>
#include <vector>
int main() {
  const int rows = 8192, cols = 4096;
  std::vector<float> data(rows * cols), ms(21);
  for (size_t i = 0; i < data.size(); i++) data[i] = i % 1001 / 1001.f;
  float *A, *y;
  cudaMalloc(&A, data.size() * 4), cudaMalloc(&y, cols * 4);
  cudaMemcpy(A, data.data(), data.size() * 4, cudaMemcpyHostToDevice);
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  for (float& t : ms) {
    cudaEventRecord(start);
    column_dot<<<cols / 128, 128>>>(A, A, y, rows, cols);
    cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&t, start, end);
  }
  std::sort(ms.begin(), ms.end());
  printf("%f", ms[10]);
  return cudaGetLastError();
}
`

func TestGPUAProgramBuiltWithTheHeaderShowsTheGain(t *testing.T) {
	w := newGPUWorkbench(t)
	s := w.study("--example=column_dot")
	w.tune(0, "export", "-o", filepath.Join(w.dir, "tuned_bounds.h"))
	kernel := testenv.Read(t, s.Build.Source)
	measure := func(source string) float64 {
		program := filepath.Join(w.dir, "program")
		if out, err := exec.Command("nvcc", "-O3", "-arch", s.Arch, testenv.Write(t, w.dir, "program.cu", source+timingProgram), "-o", program).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		var out []byte
		var err error
		alone(t, func() { out, err = exec.Command(program).Output() })
		ms, parseErr := strconv.ParseFloat(string(out), 64)
		if err != nil || parseErr != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return ms
	}
	before := measure(kernel)
	after := measure("#include \"tuned_bounds.h\"\n" + strings.Replace(kernel, "void column_dot", "void TUNED_BOUNDS_column_dot column_dot", 1))
	t.Logf("the program's own timing: %.4f ms, then %.4f ms: %.3fx; the verdict says %.3fx", before, after, before/after, s.Verdict.Speedup)
	if before/after-1 < (s.Verdict.Speedup-1)/2 {
		t.Error("the program shows less than half of the gain")
	}
}

// misbehaving crashes, overruns by a few seconds or errs, as its parameter says.
const misbehaving = `
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define clock64() (clock64() / 8)
#endif
extern "C" __global__ void k(int* out) {
  if (FAULT == 1) *(volatile int*)0x80000 = 1;
  if (FAULT == 2) for (long long start = clock64(); clock64() - start < 4000000000LL;) {}
  out[threadIdx.x] = threadIdx.x + (FAULT == 3);
  if (FAULT == 4) __threadfence();
}
`

func TestGPUBadCandidatesBecomeRows(t *testing.T) {
	testenv.GPU(t)
	compiler, timeout := "nvcc", "500ms"
	if testenv.OnAMD() { // a fault there ends the process, which takes longer
		compiler, timeout = "hipcc", "5s"
	}
	w := newWorkbench(t, compiler)
	testenv.Write(t, w.dir, "k.cu", misbehaving)
	s := w.study("--timeout="+timeout, fmt.Sprint("--warm-cache=", testenv.Small()), "--min-blocks=0", testenv.Write(t, w.dir, "k.yaml",
		"source: k.cu\nparams: {FAULT: 0-4}\nworkloads:\n  - {block: 128, grid: 1, args: [{name: out, type: int32, count: 128}]}\n"))
	want := []results.Status{results.OK, results.Crashed, results.Timeout, results.WrongOutput, results.OK}
	for _, c := range s.Candidates {
		if fault := c.Params["FAULT"]; c.Status != want[fault] || (c.TimeMS > 0) != (c.Status == results.OK) {
			t.Errorf("FAULT=%d is %s with %g ms, want %s", fault, c.Status, c.TimeMS, want[fault])
		}
	}
	if len(s.Candidates) != 6 || s.Winner() == nil && !testenv.Small() { // an emulator's noise may leave the verdict open
		t.Errorf("%d rows and the verdict %+v", len(s.Candidates), s.Verdict)
	}
}
