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
func CUPTI(t testing.TB) inject.CUPTI {
	t.Helper()
	cupti, err := inject.FindCUPTI(testenv.Tool(t, "nvcc"))
	if err != nil {
		testenv.Missing(t, "CUPTI")
	}
	return cupti
}

func testdata(t testing.TB, name string) string {
	return filepath.Join(testenv.Root(t), "cmd", "tune", "internal", "inject", "injecttest", "testdata", name)
}

func cc(t testing.TB, cupti inject.CUPTI, args ...string) {
	t.Helper()
	args = append(args, "-std=gnu2x", "-pthread", "-I", cupti.Includes[0], "-I", cupti.Includes[1])
	if out, err := exec.Command(testenv.Tool(t, "cc"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// EmptyCache points the environment at a cache with nothing in it but the C libraries that tune has built for other tests.
func EmptyCache(t testing.TB) {
	t.Helper()
	cache := t.TempDir()
	link(t, testenv.Shared(t, "libraries", func(string) {}), filepath.Join(cache, cachedir.Injection))
	t.Setenv(cachedir.Variable, cache)
}

func link(t testing.TB, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

// buildDriver builds a driver that is also CUPTI, lays it out in root as CUPTI is installed, and gives its path.
func buildDriver(t testing.TB, cupti inject.CUPTI, root string, args ...string) (driver string) {
	t.Helper()
	driver = testenv.Write(t, root, "lib/libcuda.so.1", "")
	cc(t, cupti, append(args, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic-functions", "-o", driver, "-ldl")...)
	link(t, cupti.Includes[0], filepath.Join(root, "include"))
	link(t, driver, filepath.Join(root, "lib", "libcupti.so"))
	return driver
}

// StandIn points the environment at the stand-ins and at an empty cache, and gives testdata/program.c, built.
func StandIn(t testing.TB) (program string) {
	t.Helper()
	cupti := CUPTI(t)
	root := testenv.Shared(t, "standin.c", func(root string) {
		driver := buildDriver(t, cupti, root, testdata(t, "standin.c"))
		cc(t, cupti, "-o", filepath.Join(root, "program"), testdata(t, "program.c"), driver, "-Wl,--disable-new-dtags,-rpath,"+filepath.Dir(driver))
	})
	t.Setenv("LD_LIBRARY_PATH", filepath.Join(root, "lib"))
	t.Setenv(inject.CUPTIVariable, root)
	EmptyCache(t)
	return filepath.Join(root, "program")
}

// Compiles gives testdata/compiles.c, built for the stand-ins that StandIn has made and for the real run-time compilers.
func Compiles(t testing.TB, flags ...string) (program string) {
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
