package main

import (
	"math"
	"strings"
	"testing"

	"lbtune/results"
)

// solver launches its kernel until that has written a result of 2, and then does the rest.
func solver(rest string) string {
	start, _, _ := strings.Cut(dotProgram, "  for (int i")
	return "#include <unistd.h>\n" + start + `  for (int i = 0, result = 0; i < 48 && result != 2; i++) {
    dot<<<1024, 128>>>(y, A, 8);
    cudaMemcpy(&result, y, sizeof result, cudaMemcpyDeviceToHost);
  }
  ` + rest + "\n}\n"
}

func TestAppGivesNoGainToCodeWithWhichTheProgramGivesUp(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	a := newStandInApp(t, solver(""), `static int launches; if (registers > 32) ms = 0.5, output = ++launches < 12 ? 1 : 2;`)
	studies, _ := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds")
	wantStatuses(t, studies["dot"], map[string]results.Status{"(128,1)": results.LaunchError})
	if gain := studies["dot"].Written(); gain != nil {
		t.Errorf("got %+v with the output %s", gain, gain.Candidate.Output)
	}
}

func TestAppEndsARunThatHasALaunchFewer(t *testing.T) {
	t.Setenv("STANDIN_GRAPHS", "1")
	a := newStandInApp(t, solver("pause();"), `static int launches; if (registers > 32) ms = 0.5, output = ++launches < 47 ? 1 : 2;`)
	studies, _ := a.app("--kernel=dot", "--max-threads=128", "--min-blocks=1", "--levers=bounds", "--survey-time=2s")
	if gain := studies["dot"].Written(); gain == nil || math.Abs(gain.Speedup-2) > 0.01 || gain.Candidate.Output != results.Unchecked {
		t.Errorf("got %+v of %+v", gain, studies["dot"].Candidates)
	}
}
