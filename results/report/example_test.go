package report_test

import (
	"log"
	"os"

	"lbtune/gpu"
	"lbtune/results"
	"lbtune/results/report"
)

// The studies usually come from the tuner or from results/store. These figures are made up.
func Example() {
	studies := []results.Study{{
		ID: 1, Kernel: "gemm", Arch: "sm_90", Defined: results.Place{File: "/project/gemm.cu", Line: 12},
		Candidates: []results.Candidate{
			{ID: 1, Baseline: true, Status: results.OK, TimeMS: 3},
			{ID: 2, Bound: gpu.Bound{MaxThreads: 256, MinResident: 2}, Status: results.OK, TimeMS: 2},
		},
		Verdict: &results.Verdict{Kind: results.Improved, Winner: 2, Speedup: 1.5},
	}}
	if err := report.Write(os.Stdout, studies, report.Options{Detail: report.Summary}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// study  kernel  source      arch   change           speed-up
	//     1  gemm    gemm.cu:12  sm_90  none -> (256,2)     1.50x
	//
	// `tune report` has every verdict and every bound tried.
}
