package tuner

import (
	"fmt"
	"testing"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
)

// raceCopies enters one code under several names, so that each is loaded and timed apart, and gives the verdict.
func raceCopies(t *testing.T, bench Bench, arch gpu.Arch, w configs.Workload, code measure.Code, copies int) *results.Verdict {
	t.Helper()
	var codes []measure.Code
	var rows []*results.Candidate
	for i := range copies + 1 {
		code.Key = fmt.Sprint("copy", i)
		codes, rows = append(codes, code), append(rows, &results.Candidate{Bound: gpu.Bound{MaxThreads: 32 * i}})
	}
	_, verdict := judgeCodes(t, bench, arch, []configs.Workload{w}, codes, rows)
	return verdict
}

func TestGPUCopiesOfOneCodeAreNotImproved(t *testing.T) {
	testenv.GPU(t)
	session, err := measure.Open(t.Context(), measure.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	arch := mustArch(t, session.Device().Arch)
	source := testenv.Case(t, "column_dot.cu")
	if arch.Vendor() != gpu.NVIDIA {
		t.Skip("the kernel is CUDA C++")
	}
	unit, err := sharedPool(t).Open(t.Context(), compile.Spec{Input: compile.Input{Source: source}, Arch: arch})
	if err != nil {
		t.Fatal(err)
	}
	for _, rows := range []int{16, 2048} { // a few microseconds, where noise is worst, and a tenth of a millisecond
		job, err := configs.Load(testenv.Write(t, t.TempDir(), "job.yaml", fmt.Sprintf(columnDotJob, source, rows)))
		if err != nil {
			t.Fatal(err)
		}
		workloads, err := job.Workloads(nil)
		if err != nil {
			t.Fatal(err)
		}
		improved := 0
		for range 100 {
			if raceCopies(t, session, arch, workloads[0], measure.Code{Image: unit.Baseline.Image, Symbol: "column_dot"}, 7).Kind == results.Improved {
				improved++
			}
		}
		if t.Logf("%d rows: %d of 100 trials against 7 copies were called improved", rows, improved); improved > 1 {
			t.Fail()
		}
	}
}
