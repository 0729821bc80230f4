package nvidia

import (
	"slices"
	"testing"
)

// Whatever a wrapper prints first, the last call of ptxas gives the options.
func FuzzPlan(f *testing.F) {
	f.Add("")
	f.Add("#$ \"\nwarning: ptxas -O0\n#$ $\n#$ ptxas")
	f.Fuzz(func(t *testing.T, before string) {
		p := readPlan(before+"\n#$ PATH=\n#$ ptxas -arch=sm_90 -m64 -v -maxrregcount=40 \"unit.ptx\"  -o \"unit.cubin\" \n", "/scratch")
		if !slices.Equal(p.ptxasFlags, []string{"-m64", "-maxrregcount=40"}) {
			t.Errorf("got %+v", p)
		}
	})
}
