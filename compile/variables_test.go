package compile

import (
	"slices"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestFlagsInTheEnvironmentAreAsGoodAsTheBuilds(t *testing.T) {
	for _, c := range []struct{ compiler, variable, flags, source, arch string }{
		{"nvcc", "NVCC_APPEND_FLAGS", "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -MD", "k.cu", "sm_90"},
		{"nvcc", "NVCC_PREPEND_FLAGS", "-arch=sm_90a -rdc=true", "k.cu", "sm_90"},
		{"hipcc", "HIPCC_COMPILE_FLAGS_APPEND", "--offload-arch=gfx1030 --offload-arch=gfx90a:xnack- -include hip/hip_runtime.h", "k.hip", "gfx90a"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			source := testenv.Write(t, t.TempDir(), c.source, "__global__ void __launch_bounds__(THREADS) k(int* p) { *p = 1; }\n")
			spec := Spec{Input: Input{Source: source, Flags: strings.Fields(c.flags + " -DTHREADS=96")}, Arch: testArch(t, c.arch), Compiler: testenv.Tool(t, c.compiler)}
			want, targets := mustOpenSpec(t, spec), Targets(spec.Flags)

			t.Setenv(c.variable, strings.Join(spec.Flags, " "))
			if spec.Flags = nil; c.compiler == "nvcc" {
				spec.Flags = AsBuilt(nil)
			}
			got := mustOpenSpec(t, spec)
			if got.SourceHash != want.SourceHash || got.Arch != want.Arch || got.Baseline.Kernels[0].Bound.MaxThreads != 96 {
				t.Errorf("got %s with %s, want %s with %s", got.Arch.Name(), got.SourceHash, want.Arch.Name(), want.SourceHash)
			}
			if got := Targets(AllFlags(spec.Input, spec.Compiler)); !slices.Equal(got, targets) {
				t.Errorf("got the targets %v, want %v", got, targets)
			}
		})
	}
}
