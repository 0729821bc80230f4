package app

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/measure"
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
	})
	own := rec.kernels[0].rebuilt
	build, err := rec.kernels[0].unit.Build(t.Context(), own, gpu.Bound{MaxThreads: 128, MinResident: 1})
	if err != nil || build.Kernel.CodeHash == own.CodeHash {
		t.Fatalf("the bound gives no other code: %v", err)
	}

	_, written, err := rec.runWith(t.Context(), rec.kernels[0].unit.Baseline, own)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, variable, value string
		same                  bool
		notSwapped            string
	}{
		{"as surveyed", "ANSWER", "0", true, ""},
		{"other output", "ANSWER", "1", false, ""},
		{"an allowed status", "STATUS", "3", true, ""},
		{"a swap without effect", "STANDIN_NO_SWAP", "1", true, "the driver loaded other code for it than was swapped in"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			w, s, err := rec.runWith(t.Context(), build.Module, build.Kernel)
			if err != nil || ms(w.time) != 0.1 || reflect.DeepEqual(s.Written, written.Written) != c.same || w.missed != c.notSwapped {
				t.Errorf("got %+v in %+v, %v", w, s, err)
			}
		})
	}
	t.Setenv("STATUS", "4")
	_, _, err = rec.runWith(t.Context(), build.Module, build.Kernel)
	if failure, ok := errors.AsType[*measure.Failure](err); !ok || failure.Kind != measure.Crashed || !strings.Contains(failure.Message, "exit status 4") {
		t.Errorf("a status that is not allowed gave %v", err)
	}
}
