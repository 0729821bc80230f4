package app

import (
	"errors"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/tuner"
)

func TestATrialRunUnderAStandInDriver(t *testing.T) {
	r := newRig(t)
	r.Build = r.source("dot.cu", `extern "C" __global__ void step(const float* A, float* y, int n) {
  float s = 0;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}`)
	t.Setenv("STANDIN_MODULE", "/dev/null")
	rec := r.record(func(o *Options) {
		o.Program.Args, o.Program.AllowedExits = []string{r.Program.Args[0], "loads", r.cubin("dot.cu", "sm_90")}, []int{3}
	}).recorder
	own := rec.kernels[0].rebuilt
	build, err := rec.kernels[0].unit.Build(t.Context(), own, gpu.Bound{MaxThreads: 128, MinResident: 1})
	if err != nil || build.Kernel.CodeHash == own.CodeHash {
		t.Fatalf("the bound gives no other code: %v", err)
	}
	swaps := []tuner.Swap{{Module: build.Module, Kernels: map[*compile.Kernel]*compile.Kernel{own: build.Kernel}}}

	for _, c := range []struct {
		name, variable, value string
		output                measure.Output
		notSwapped            string
	}{
		{"as surveyed", "ANSWER", "0", measure.Identical, ""},
		{"other output", "ANSWER", "1", measure.Wrong, ""},
		{"an allowed status", "STATUS", "3", measure.Identical, ""},
		{"a swap without effect", "STANDIN_NO_SWAP", "1", measure.Identical, "the driver loaded other code for it than was swapped in"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			run, err := (&program{recorder: rec, reference: rec.survey}).Run(t.Context(), swaps)
			if err != nil || run.KernelMS[own] != 0.1 || run.Output != c.output || run.NotSwapped[own] != c.notSwapped {
				t.Errorf("got %+v, %v", run, err)
			}
		})
	}
	t.Setenv("STATUS", "4")
	_, err = (&program{recorder: rec, reference: rec.survey}).Run(t.Context(), swaps)
	if failure, ok := errors.AsType[*measure.Failure](err); !ok || failure.Kind != measure.Crashed || !strings.Contains(failure.Message, "exit status 4") {
		t.Errorf("a status that is not allowed gave %v", err)
	}
}
