package results_test

import (
	"fmt"

	"lbtune/gpu"
	"lbtune/results"
)

// A verdict names its winner by ID. The figures are made up.
func Example() {
	study := results.Study{
		Kernel: "gemm",
		Candidates: []results.Candidate{
			{ID: 1, Baseline: true, Status: results.OK, TimeMS: 3},
			{ID: 2, Bound: gpu.Bound{MaxThreads: 256, MinResident: 2}, Status: results.OK, TimeMS: 2},
		},
		Verdict: &results.Verdict{Kind: results.Improved, Winner: 2, Speedup: 1.5},
	}
	if study.Verdict != nil && study.Verdict.Kind == results.Improved {
		fmt.Printf("%s: %s in place of %s, %.2fx\n", study.Kernel, study.Winner().Bound, study.Baseline().Bound, study.Verdict.Speedup)
	}
	// Output: gemm: (256,2) in place of none, 1.50x
}
