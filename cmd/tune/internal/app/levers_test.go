package app

import (
	"fmt"
	"testing"

	"lbtune/cmd/tune/internal/units"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestALaunchIsFoundInAnotherUnit(t *testing.T) {
	main := testenv.Write(t, t.TempDir(), "main.cu", "/* step<<<1, 1>>>();\n*/\nvoid f() {\n  next_step<<<1, 1>>>();\n  step<<<8, 512>>>();\n}\n")
	studies := []results.Study{{
		Symbol: "_Z4stepv", Verdict: &results.Verdict{}, Further: []results.Further{{Lever: results.Block, Winner: 1}},
		FurtherCandidates: []results.Candidate{{ID: 1, Block: gpu.Dim{64, 1, 1}}},
	}}
	(&recorder{Options: Options{Build: buildOf(t, units.Options{}, main)}}).findLaunches(studies)
	if got, want := fmt.Sprint(studies[0].Further[0].Sites), fmt.Sprint([]results.Place{{File: main, Line: 5}}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
