package units

import (
	"fmt"
	"testing"
)

func TestALineOfShellIsSplitIntoItsCalls(t *testing.T) {
	for line, want := range map[string]string{
		`cd sub; A=1 nvcc -c k.cu >log 2>&1&&echo done`: `[{"/p/sub" ["nvcc" "-c" "k.cu"]} {"/p/sub" ["echo" "done"]}]`,
		`(cd sub && nvcc k.cu)`:                         `[{"/p/sub" ["nvcc" "k.cu"]}]`,
		`if true; then nvcc k.cu; fi`:                   `[{"/p" ["true"]} {"/p" ["nvcc" "k.cu"]}]`,
		`nvcc '-DOP=;' ';' "-I$HOME/a b" k.cu`:          `[{"/p" ["nvcc" "-DOP=;" ";" "-I$HOME/a b" "k.cu"]}]`,
		`nvcc -DSQUARE(x)=x*x k.cu`:                     `[{"/p" ["nvcc" "-DSQUARE(x)=x*x" "k.cu"]}]`,
		`nvcc k.cu -DT=vec<int> -c`:                     `[{"/p" ["nvcc" "k.cu" "-DT=vec<int>" "-c"]}]`,
	} {
		if calls, err := splitCalls("/p", line); err != nil || fmt.Sprintf("%q", calls) != want {
			t.Errorf("%s gave %q, %v", line, calls, err)
		}
	}
}
