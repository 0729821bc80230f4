package winners

import (
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/results"
)

func TestALibrarysKernelIsNamedOnlyWhereThereIsNoOther(t *testing.T) {
	skipped := results.Study{Kernel: "fill", Arch: "sm_90", NotTimed: "its source is not in the build", Verdict: &results.Verdict{Kind: results.Failed}}
	tuned := results.Study{
		Kernel: "own", Arch: "sm_90", Build: results.Build{Source: "own.cu"},
		Candidates: []results.Candidate{{ID: 1, Status: results.OK}}, Verdict: &results.Verdict{Kind: results.Improved, Winner: 1},
	}
	bound := tuned.Candidates[0].Bound
	for _, asked := range []*gpu.Bound{nil, &bound} {
		if choices, warnings, err := Choose([]results.Study{skipped, tuned}, asked, IsBound); err != nil || len(choices) != 1 || len(warnings) > 0 {
			t.Errorf("for the bound %v: %d choices, %q, %v", asked, len(choices), warnings, err)
		}
	}
	if _, _, err := Choose([]results.Study{skipped}, nil, IsBound); err == nil || !strings.Contains(err.Error(), "fill on sm_90: it was skipped: its source is not in the build") {
		t.Errorf("alone it gives %v", err)
	}
}
