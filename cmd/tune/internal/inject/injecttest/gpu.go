package injecttest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/testenv"
)

// GPU is a stand-in for one sm_90 GPU, with its driver, CUPTI and the CUDA runtime. It takes real cubins, and is enough
// for all of `tune app` and `tune exec`.
type GPU struct {
	t testing.TB
	// Flags make nvcc build a program for it.
	Flags []string
}

// NewGPU points the environment at such a GPU and at an empty cache. No kernel's instructions are run, and
// an empty one takes a microsecond, and a nanosecond for each block. The model is C
// statements that say what a launch does, in the program and in a replay alike.
//
//	It may read  name, registers, max_threads   of the code that was really loaded; max_threads is 1024 without a bound
//	             blocks, threads                of the launch
//	             replay                         which is false in the program
//	It may set   ms                             the launch's time, which is 1 otherwise
//	             output                         the int that it writes where its first parameter points, 1 otherwise
//
// It may also print, or call abort. With STANDIN_GRAPHS set, each launch is that of a graph, and so cannot be replayed.
func NewGPU(t testing.TB, model string) GPU {
	t.Helper()
	cupti := CUPTI(t)
	withModel := func(model string) (root string) {
		return testenv.Shared(t, "gpu.c "+model, func(root string) {
			testenv.Write(t, root, "model.h", model+"\n")
			driver := buildDriver(t, cupti, root, testdata(t, "gpu.c"), "-I", root)
			cc(t, cupti, "-shared", "-fPIC", "-o", filepath.Join(root, "lib", "libstandin-cudart.so"), testdata(t, "runtime.c"), driver)
		})
	}
	lib := filepath.Join(withModel(model), "lib")
	t.Setenv("LD_LIBRARY_PATH", lib)
	t.Setenv(inject.CUPTIVariable, withModel(""))           // tune then builds its library once. The driver that a program loads serves as CUPTI.
	t.Setenv("STANDIN_UUID", strconv.Itoa(os.Getpid()%128)) // so that tests seldom wait for one card's lock
	EmptyCache(t)
	return GPU{t, []string{"-arch=sm_90", "-Xfatbin=-compress=false", "--no-device-link", "-cudart=none", "-L" + lib, "-lstandin-cudart"}}
}

// Build gives the program that nvcc makes of CUDA sources and any further flags. Of the runtime it may use launches,
// cudaMalloc, cudaFree, cudaMemcpy, cudaDeviceSynchronize and cudaGetLastError.
func (g GPU) Build(args ...string) (program string) {
	g.t.Helper()
	return testenv.Build(g.t, "nvcc", append(args, g.Flags...)...)
}
