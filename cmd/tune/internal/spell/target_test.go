package spell

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/source"
	"lbtune/internal/testenv"
)

func TestEachTargetSeesItsOwnDefinitionAlone(t *testing.T) {
	targets := strings.Fields("compute_89 compute_90 compute_90a compute_100 compute_100a compute_100f compute_103a compute_120 compute_120f")
	var text string
	for _, target := range append(targets, "gfx942") {
		for _, test := range []string{Target(target).Test(), Target(target).ShortTest("")} {
			text += fmt.Sprintf("#if %s\nchosen_%s\n#endif\n", test, target)
			if !IsTargetTest(test) || !source.Fits("#elif "+Target(target).ShortTest("")) {
				t.Errorf("%q is not recognised, or its short form is too long", test)
			}
		}
	}
	path := testenv.Write(t, t.TempDir(), "k.cu", text)
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			out, err := exec.Command(testenv.Tool(t, "nvcc"), "-E", "-gencode", "arch="+target+",code="+target, path).CombinedOutput()
			if strings.Contains(string(out), "Unsupported gpu architecture") {
				t.Skip("this toolkit is older than the GPU")
			}
			if got := regexp.MustCompile(`chosen_\w+`).FindAllString(string(out), -1); err != nil || len(got) != 2 || got[0] != "chosen_"+target || got[1] != got[0] {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
