// Package injecttest builds a stand-in CUDA driver and CUPTI, a stand-in HIP runtime, and programs that use them, for tests of
// what runs programs under the injection library. The stand-ins are compiled against the real headers.
package injecttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

// CUPTI finds CUPTI as `tune app` does.
func CUPTI(t *testing.T) inject.CUPTI {
	t.Helper()
	cupti, err := inject.FindCUPTI(testenv.Tool(t, "nvcc"))
	if err != nil {
		testenv.Missing(t, "CUPTI")
	}
	return cupti
}

func testdata(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "cmd", "tune", "internal", "inject", "injecttest", "testdata", name)
}

func cc(t *testing.T, cupti inject.CUPTI, args ...string) {
	t.Helper()
	args = append(args, "-std=gnu2x", "-pthread", "-I", cupti.Includes[0], "-I", cupti.Includes[1])
	if out, err := exec.Command(testenv.Tool(t, "cc"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// install builds a driver that is also CUPTI, points the environment at it and at an empty cache, and gives its path.
func install(t *testing.T, cupti inject.CUPTI, args ...string) (driver string) {
	t.Helper()
	root := t.TempDir()
	driver = testenv.Write(t, root, "lib/libcuda.so.1", "")
	cc(t, cupti, append(args, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic-functions", "-o", driver, "-ldl")...)
	for link, target := range map[string]string{"include": cupti.Includes[0], "lib/libcupti.so": driver} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(driver))
	t.Setenv(inject.CUPTIVariable, root)
	t.Setenv(cachedir.Variable, t.TempDir())
	return driver
}

// StandIn points the environment at the stand-ins and at an empty cache, and gives testdata/program.c, built.
func StandIn(t *testing.T) (program string) {
	t.Helper()
	cupti := CUPTI(t)
	driver := install(t, cupti, testdata(t, "standin.c"))
	lib := filepath.Dir(driver)
	program = filepath.Join(filepath.Dir(lib), "program")
	cc(t, cupti, "-o", program, testdata(t, "program.c"), driver, "-Wl,--disable-new-dtags,-rpath,"+lib)
	return program
}

// Compiles gives testdata/compiles.c, built for the stand-ins that StandIn has made and for the real run-time compilers.
func Compiles(t *testing.T, flags ...string) (program string) {
	t.Helper()
	const variable = "LBTUNE_TEST_JIT"
	compilers, root := os.Getenv(variable), os.Getenv(inject.CUPTIVariable)
	if compilers == "" {
		testenv.Missing(t, "a toolkit with NVRTC, NVVM and nvJitLink in "+variable)
	}
	source, program := testdata(t, "compiles.c"), filepath.Join(t.TempDir(), "compiles")
	target, _ := filepath.Glob(filepath.Join(compilers, "targets", "*"))
	lib := filepath.Join(target[0], "lib")
	if out, err := exec.Command("cc", append([]string{"-std=gnu2x", "-o", program, source, "-I", filepath.Join(target[0], "include"), "-I", testenv.CUDAInclude(t),
		filepath.Join(root, "lib", "libcuda.so.1"), "-L", lib, "-lnvrtc", "-lnvJitLink", "-ldl", "-Wl,--enable-new-dtags,-rpath," + lib}, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("NVVM", filepath.Join(compilers, "nvvm", "lib64", "libnvvm.so"))
	return program
}
