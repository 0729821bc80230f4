package units

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

// describe writes a compile_commands.json with one entry.
func describe(t *testing.T, folder, file, command string) {
	dir, _ := os.Getwd()
	text, _ := json.Marshal([]map[string]string{{"directory": dir, "file": file, "command": command}})
	testenv.Write(t, folder, fileName, string(text))
}

func TestEntriesAsOtherToolsWriteThemCompile(t *testing.T) {
	testenv.Tool(t, "nvcc")
	inProject(t, map[string]string{"k.cpp": boundedKernel, "k.cu": boundedKernel, "other.cu": "#error another unit"})
	const host = " -O2 -O3 -std=gnu++17 -Wall -Werror -pedantic -fopenmp -pthread -march=x86-64 -fPIC -MD -MT k.o -MF k.o.d -DTHREADS=64 -o k.o -c k.cpp"
	for command, compiler := range map[string]string{
		"/kokkos/bin/nvcc_wrapper -arch=sm_80 --remove-duplicate-link-files" + host:                                    "",
		"c++ -extended-lambda -Wext-lambda-captures-this -arch=sm_80" + host:                                           "",
		"cd . && /kokkos/bin/kokkos_launch_compiler /kokkos/bin/nvcc_wrapper c++ c++ -arch=sm_80" + host:               "",
		"cd .; /usr/bin/cmake -E time nvcc -DTHREADS=64 -fdevice-time-trace=trace -c k.cu":                             "",
		"nice -n 10 python3 launch.py --log x -- nvcc -DTHREADS=64 -c k.cu":                                            "",
		"nvcc -c -DTHREADS=64 -lineinfo other.cu k.cu host.o libx.a /lib/liby.so.1 -L/lib -lcublas -l m -o prog":       "",
		"clang++ -x cuda --cuda-gpu-arch=sm_80 --cuda-path=/cuda -fcuda-flush-denormals-to-zero -D THREADS=64 -c k.cu": "nvcc",
	} {
		source := "k.cu"
		if strings.HasSuffix(command, ".cpp") {
			source = "k.cpp"
		}
		describe(t, ".", source, command)
		db, err := Options{Compiler: compiler}.Load(".")
		if err != nil {
			t.Fatal(err)
		}
		if k := onlyKernel(t, db, source, "sm_80"); k.Bound.MaxThreads != 64 || (compiler != "") != (len(db.Warnings) == 1) {
			t.Errorf("%s: got %s, %q", command, k.Bound, db.Warnings)
		}
	}
}

func TestDeviceCodeThatCannotBeUsedIsNamed(t *testing.T) {
	inProject(t, map[string]string{"k.cu": "", "clang.cu": "", "sycl.cpp": "", "acc.cpp": "", "omp.c": "", fileName: `[
		{"directory": ".", "file": "k.cu", "command": "nvcc -c k.cu"},
		{"directory": ".", "file": "k.cu", "command": "gcc -D__NVCC__ -E -x c++ k.cu -o /tmp/tmpxft_k.ii"},
		{"directory": ".", "file": "gone.cu", "command": "nvcc -c gone.cu"},
		{"directory": ".", "file": "clang.cu", "command": "clang++-19 -c clang.cu"},
		{"directory": ".", "file": "k.cu", "command": "hipcc -gencode arch=compute_80,code=sm_80 -c k.cu"},
		{"directory": ".", "file": "sycl.cpp", "command": "icpx -fsycl -c sycl.cpp"},
		{"directory": ".", "file": "acc.cpp", "command": "nvc++ -acc -gpu=cc80 -c acc.cpp"},
		{"directory": ".", "file": "omp.c", "command": "clang -fopenmp -fopenmp-targets=nvptx64 -c omp.c"}]`})
	db := watched(t, "", "./prog")
	for _, want := range []string{"gone.cu is gone", "--compiler nvcc", "hipcc for NVIDIA", "sycl.cpp is left out", "acc.cpp is left out", "omp.c is left out"} {
		if !strings.Contains(strings.Join(db.Warnings, "\n"), want) || len(db.Warnings) != 6 {
			t.Errorf("want %q among six: %q", want, db.Warnings)
		}
	}
}

func TestTheOrderInWhichABuildIsFound(t *testing.T) {
	dir := inProject(t, map[string]string{"k.cu": "", "out/bin/prog": "#!", "run.py": ""})
	origin := func(o Options, sources []string, program ...string) string {
		db, err := o.OfProgram(t.Context(), sources, program, nil)
		if err != nil {
			return err.Error()
		}
		return strings.TrimPrefix(db.Origin, dir+"/")
	}
	if _, err := (Options{}).Discover(nil); !errors.Is(err, ErrNoBuild) || !fault.IsInput(err) {
		t.Errorf("an empty project gave %v", err)
	}
	for _, folder := range []string{"build/temp.linux-x86_64", "build", ".", "out", "out/bin"} {
		describe(t, folder, "k.cu", "nvcc -c k.cu")
		for _, program := range [][]string{{"out/bin/prog"}, {"mpirun", "-n", "2", "out/bin/prog"}} {
			if got, want := origin(Options{}, nil, program...), filepath.Join(folder, fileName); got != want {
				t.Errorf("%q: got %s, want %s", program, got, want)
			}
		}
	}
	describe(t, "out/bin", "k.c", "cc -c k.c")
	for want, got := range map[string]string{
		"out/" + fileName:   origin(Options{}, nil, "out/bin/prog"),
		fileName:            origin(Options{}, nil, "python3", "run.py"),
		"build/" + fileName: origin(Options{CompileCommands: "build"}, nil, "out/bin/prog"),
		"the sources named": origin(Options{}, []string{"k.cu"}, "out/bin/prog"),
		"give only one":     origin(Options{Build: "make"}, []string{"k.cu"}, "out/bin/prog"),
		"--flags and":       origin(Options{Flags: []string{"-O3"}}, nil, "out/bin/prog"),
	} {
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Device code is linked across targets here, which their objects' paths do not show.
const libraryProject = `cmake_minimum_required(VERSION 3.20)
project(p CUDA CXX)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
add_library(maths STATIC callee.cu)
add_library(apart SHARED apart.cu)
add_executable(sim main.cu)
target_link_libraries(sim maths apart)
`

func TestCMakeBuildsWithALibrary(t *testing.T) {
	testenv.Tool(t, "cmake")
	testenv.Tool(t, "ninja")
	testenv.Tool(t, "nvcc")
	inProject(t, map[string]string{"CMakeLists.txt": libraryProject, "apart.cu": "", "callee.cu": "__device__ void f() {}\n",
		"main.cu": "__device__ void f();\n__global__ void k() { f(); }\nint main() {}\n"})
	const configure = "cmake -DCMAKE_CUDA_ARCHITECTURES=80 "
	want := func(db *Database, origin string) {
		t.Helper()
		if got := names(db.Link(find(t, db, "main.cu"))); got != "callee.cu" || len(db.Entries) != 3 || len(db.Warnings) > 0 || !strings.HasSuffix(db.Origin, origin) {
			t.Errorf("%s has %s, and links main.cu with %q; warnings: %q", db.Origin, names(db.Entries), got, db.Warnings)
		}
	}
	if out, err := exec.Command("sh", "-c", configure+"-B n -G Ninja -DCMAKE_CUDA_COMPILER_WORKS=1").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	db, err := Options{}.Load("n")
	if err != nil {
		t.Fatal(err)
	}
	want(db, "n/build.ninja")
	want(watched(t, configure+"-B m -DCMAKE_EXPORT_COMPILE_COMMANDS=ON && cmake --build m -j8", "m/sim"), "-j8`")
	if db, err = (Options{}).Load("m"); err != nil {
		t.Fatal(err)
	}
	want(db, "m/"+fileName)
}

func TestACompilerCacheHidesNothing(t *testing.T) {
	testenv.Tool(t, "ccache")
	nvcc := testenv.Tool(t, "nvcc")
	t.Setenv("CCACHE_DIR", t.TempDir())
	inProject(t, map[string]string{"k.cu": boundedKernel})
	for _, round := range []string{"a miss", "a hit"} {
		t.Setenv("LBTUNE_CACHE", t.TempDir())
		db := watched(t, "ccache nvcc -DTHREADS=32 -c k.cu -o k.o")
		if u := db.Entries[0]; len(db.Entries) != 1 || u.Compiler != nvcc || !slices.Contains(u.Flags, "-DTHREADS=32") {
			t.Errorf("%s: got %+v", round, db.Entries)
		}
	}
}
