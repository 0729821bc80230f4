package compile_test

import (
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func TestABoundThatWasBuiltAheadCostsNoCompile(t *testing.T) {
	testenv.Tool(t, "nvcc")
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir(), Jobs: 4})
	if err != nil {
		t.Fatal(err)
	}
	arch, _ := gpu.Lookup("sm_90")
	read, err := pool.Read(t.Context(), compile.Spec{Input: compile.Input{Source: testenv.Case(t, "column_dot.cu")}, Arch: arch})
	if err != nil {
		t.Fatal(err)
	}
	bound := gpu.Bound{MaxThreads: 128, MinResident: 1}
	read.BuildAhead(t.Context(), "column_dot", []gpu.Bound{bound})
	unit, err := read.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	spent := pool.CPU()
	if built, err := unit.Build(t.Context(), unit.Baseline.Kernels[0], bound); err != nil || built.Kernel.Bound != bound || pool.CPU() != spent {
		t.Errorf("got %+v and %v, after %s more of compiling", built.Kernel, err, pool.CPU()-spent)
	}
}
