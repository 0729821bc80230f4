package main

import (
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestInitWritesAJobThatRuns(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	t.Chdir(w.dir)
	testenv.Write(t, w.dir, "my src/k.cu", `#include <cuda_fp16.h>
template <class T> __global__ void scale(const T* __restrict__ in, __half* out, size_t n, T by) { out[n] = in[n] * by * FACTOR; }
template __global__ void scale(const float*, __half*, size_t, float);
__global__ void other() {}
`)
	testenv.Write(t, w.dir, "jobs/empty", "")
	initialise := func(status int, args ...string) string {
		t.Helper()
		var out strings.Builder
		if got := tune(t.Context(), append([]string{"init"}, args...), &out, &out); got != status {
			t.Fatalf("init %q: status %d\n%s", args, got, &out)
		}
		return out.String()
	}
	args := []string{"my src/k.cu", "--kernel=scale<float>", "--block=16,8", "--arch=sm_90", "-o", "jobs/k.yaml", "--", "-DFACTOR=(1 + 1)"}
	initialise(0, args...)
	job := testenv.Read(t, "jobs/k.yaml")
	wantAll(t, job, "float16", "name: by")
	if s := w.study("jobs/k.yaml", "--compile-only", "--arch=sm_90", "--max-threads=128", "--min-blocks=0"); s.Kernel != "scale<float>" || s.Workloads[0].Launch.Block.Count() != 128 {
		t.Errorf("%+v from:\n%s", s, job)
	}
	if wantAll(t, initialise(2, args...), "jobs/k.yaml exists"); testenv.Read(t, "jobs/k.yaml") != job {
		t.Error("the job was overwritten")
	}
	wantAll(t, initialise(2, "my src/k.cu", "--arch=sm_90", "--", "-DFACTOR=1"), "scale<float>", "other")
	wantAll(t, initialise(2, "--example=nothing"), "column_dot")
}
