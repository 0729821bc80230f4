package injecttest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

// NewHIP points the environment at a stand-in HIP runtime with one gfx90a, and at an empty cache. A program that hipcc has built
// in the usual way then runs on it. No kernel's instructions are run. The model is C++ statements that say what a launch does.
//
//	It may read  name, max_threads, scratch_bytes   of the code that was really loaded
//	             threads, in_graph                  of the launch
//	It may set   ms                                 the launch's time, which is 1 otherwise
//	             output                             the int that it writes where its first eight bytes of parameters point, 1 otherwise
//	             variables                          the int that it writes to each __device__ variable, 0 otherwise
//
// The flags are the C++ compiler's: -DWITHOUT_HOOK gives a runtime from before ROCm 5.3. STANDIN_TARGET names another GPU.
func NewHIP(t *testing.T, model string, flags ...string) {
	t.Helper()
	testenv.Tool(t, "hipcc")
	dir := filepath.Dir(testenv.Write(t, t.TempDir(), "model.h", model+"\n"))
	var versions strings.Builder // the loader wants those that a program was linked against
	for version := 42; version < 80; version++ {
		fmt.Fprintf(&versions, "hip_%d.%d {};\n", version/10, version%10)
	}
	runtime := testenv.Build(t, "c++", append(flags, "-shared", "-fPIC", "-w", "-I", dir, "-I/opt/rocm/include", testdata(t, "hip.cc"),
		"-Wl,-Bsymbolic-functions,--version-script="+testenv.Write(t, dir, "versions", versions.String()))...)
	for _, major := range []string{"5", "6", "7"} {
		if err := os.Symlink(runtime, filepath.Join(dir, "libamdhip64.so."+major)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("LD_LIBRARY_PATH", dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "-1")
	EmptyCache(t)
}
