package launches

import (
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestABlockThatFollowsAnOptionIsNotKnown(t *testing.T) {
	const head = "#ifndef TILE\n#define TILE \\\n 8\n#endif\n#define AREA (TILE * TILE)\nconstexpr int kFixed = 96, kWide = 3 * WARPS;\n"
	for launch, want := range map[string]results.Doubt{
		"k<<<n / TILE, 96>>>(p);":                                       "",
		"k<<<dim3(n, TILE), dim3(12, 8), 0, s>>>(p);":                   "",
		"k<<<1, AREA + 32>>>(p);":                                       results.ByOption,
		"dim3 b(2 * AREA - 32); k<<<1, b>>>(p);":                        results.ByOption,
		"dim3 b; b.y = 1; b.x = 16 * WARPS; k<<<f(n, 2),\n b, 0>>>(p);": results.ByOption,
		"const int threads = 96; k<<<TILE, threads>>>(p);":              "",
	} {
		path := fspath.Real(testenv.Write(t, t.TempDir(), "k.cu", head+launch))
		at := compile.Launch{Block: gpu.Dim{96, 1, 1}}
		at.File, at.Line = path, 7
		u := &Unit{Spec: compile.Spec{Input: compile.Input{Flags: []string{"-DWARPS=6"}}}}
		if got, _ := new(Build).otherConfigurations(u, []string{path}, "k", compile.Launches{List: []compile.Launch{at}}); got != want {
			t.Errorf("%s gives the doubt %q, want %q", launch, got, want)
		}
	}
}
