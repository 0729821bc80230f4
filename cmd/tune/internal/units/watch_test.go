package units

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

// inProject writes the files into a new working folder, with a cache of its own. Scripts are made executable.
func inProject(t *testing.T, files map[string]string) string {
	dir := filepath.Join(t.TempDir(), "my project")
	for name, text := range files {
		if path := testenv.Write(t, dir, name, text); strings.HasPrefix(text, "#!") {
			if err := os.Chmod(path, 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Chdir(dir)
	t.Setenv(cachedir.Variable, filepath.Join(t.TempDir(), "the cache"))
	return dir
}

func watched(t *testing.T, build string, program ...string) *Database {
	t.Helper()
	var log bytes.Buffer
	db, err := Options{Build: build}.OfProgram(t.Context(), nil, program, &log)
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	return db
}

func names(entries []Entry) string {
	var all []string
	for _, u := range entries {
		all = append(all, filepath.Base(u.Source))
	}
	return strings.Join(all, " ")
}

func find(t *testing.T, db *Database, source string) Entry {
	t.Helper()
	u, err := db.Find(source)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// onlyKernel compiles a unit as the database describes it.
func onlyKernel(t *testing.T, db *Database, source, arch string) *compile.Kernel {
	t.Helper()
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	spec := db.Spec(find(t, db, source))
	if spec.Arch, err = gpu.Lookup(arch); err != nil {
		t.Fatal(err)
	}
	unit, err := pool.Open(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	k, err := unit.Find("")
	if err != nil {
		t.Fatal(err)
	}
	return k
}

const boundedKernel = "__global__ void __launch_bounds__(THREADS) k(float* p) { p[0] = 1; }\n"

func TestWatchesAParallelMakeWithProbesAndGeneratedSources(t *testing.T) {
	testenv.Tool(t, "make")
	nvcc := testenv.Tool(t, "nvcc")
	dir := inProject(t, map[string]string{
		"Makefile": `PROBE := $(shell nvcc --version; nvcc -arch=sm_1 -c old.cu -o old.o; nvcc -M a.cu -DTHREADS=1; nvcc -ptx -x cu /dev/null -o /dev/null)
export NVCC_APPEND_FLAGS = -DTHREADS=96
all: a.ptx made.ptx fleeting.ptx sub
a.ptx: a.cu
	echo '-arch=sm_80 "-DTEXT=a b"' > flags.rsp && ./wrap -optf flags.rsp -ptx a.cu -o $@ && rm flags.rsp
made.cu:
	cp a.cu $@
%.cu: %.in
	cp $< $@
%.ptx: %.cu
	` + nvcc + ` -ptx $< -o $@
sub:
	$(MAKE) -C lib
.PHONY: sub
`,
		"lib/Makefile": "export CPATH = inc\nb.ptx: b.cu\n\tnvcc -ptx b.cu\n",
		"wrap":         "#!/bin/sh\nexec nvcc -DWRAPPED \"$@\"\n",
		"a.cu":         boundedKernel, "old.cu": "", "fleeting.in": "", "lib/b.cu": "#include <k.h>\n", "lib/inc/k.h": boundedKernel,
	})
	db := watched(t, "make -j8")
	if got := names(db.Entries); got != "a.cu b.cu made.cu" || db.Origin != "the watched build `make -j8`" {
		t.Fatalf("got %s from %s", got, db.Origin)
	}
	if len(db.Warnings) != 1 || !strings.Contains(db.Warnings[0], "fleeting.cu is left out") {
		t.Errorf("warnings: %q", db.Warnings)
	}
	if a := find(t, db, "a.cu"); a.Compiler != nvcc || a.Dir != dir || strings.Join(a.Flags, "|") != "-DWRAPPED|-arch=sm_80|-DTEXT=a b|-ptx|-o|a.ptx|-DTHREADS=96" {
		t.Errorf("got %+v", a)
	}
	if k := onlyKernel(t, db, "lib/b.cu", "sm_80"); k.Bound.MaxThreads != 96 {
		t.Errorf("the sub-make's kernel has the bound %s", k.Bound)
	}
}

func TestAWatchedBuildKeepsReplacesOrDropsTheShellsFlags(t *testing.T) {
	testenv.Tool(t, "nvcc")
	kernel := "#ifndef THREADS\n#define THREADS 32\n#endif\n" + boundedKernel
	inProject(t, map[string]string{"a.cu": kernel, "b.cu": kernel, "c.cu": kernel})
	t.Setenv("NVCC_APPEND_FLAGS", "-DTHREADS=64")
	db := watched(t, "nvcc -ptx a.cu; NVCC_APPEND_FLAGS=-DTHREADS=640 nvcc -ptx b.cu; NVCC_APPEND_FLAGS= nvcc -ptx c.cu")
	for source, want := range map[string]int{"a.cu": 64, "b.cu": 640, "c.cu": 32} {
		if k := onlyKernel(t, db, source, "sm_80"); k.Bound.MaxThreads != want {
			t.Errorf("%s has the bound %s, want %d", source, k.Bound, want)
		}
	}
}

func TestRemembersAndAddsToAWatchedBuild(t *testing.T) {
	testenv.Tool(t, "nvcc")
	inProject(t, map[string]string{"a.cu": "", "b.cu": "", "c.cu": ""})
	ofProgram := func(build string) (*Database, error) {
		return Options{Build: build}.OfProgram(t.Context(), nil, []string{"./prog"}, new(bytes.Buffer))
	}
	for build, want := range map[string]string{"true": "--build 'make -B'", "": "--build 'make -j8'"} {
		if _, err := ofProgram(build); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("with nothing remembered, %q gave %v", build, err)
		}
	}
	if _, err := ofProgram("nvcc -ptx -DOLD a.cu b.cu -odir . && nvcc -ptx -DOLD c.cu -o c.ptx; exit 7"); !fault.IsInput(err) || !strings.Contains(err.Error(), "failed with status 7") {
		t.Errorf("a failed build gave %v", err)
	}
	for _, build := range []string{"nvcc -ptx -DNEW c.cu -o c.ptx", "true", ""} {
		db := watched(t, build, "./prog")
		if got := names(db.Entries); got != "c.cu a.cu b.cu" || !slices.Contains(db.Entries[0].Flags, "-DNEW") {
			t.Errorf("after %q got %+v", build, db.Entries)
		}
	}
	if err := os.Remove("c.cu"); err != nil {
		t.Fatal(err)
	}
	if db := watched(t, "true"); names(db.Entries) != "a.cu b.cu" || len(db.Warnings) > 0 {
		t.Errorf("after a source was deleted got %s, %q", names(db.Entries), db.Warnings)
	}
}

func TestWatchedLinksSayWhichUnitsGoTogether(t *testing.T) {
	testenv.Tool(t, "nvcc")
	inProject(t, map[string]string{
		"main.cu":   "__device__ float f(float);\n__global__ void k(float* p) { p[0] = f(p[1]); }\nint main() {}\n",
		"callee.cu": "__device__ float f(float x) { return 2 * x; }\n",
		"other.cu":  "__device__ float f(float x) { return 3 * x; }\n",
		"host.cpp":  "int host;\n",
	})
	db := watched(t, `nvcc -dc other.cu -Xcompiler -fPIC & nvcc -dc callee.cu -o f.o && ar rcs libf.a f.o && wait &&
		nvcc -shared other.o -o libother.so && nvcc -rdc=true main.cu host.cpp -L. -lf -lm -o prog`, "./prog")
	if got := names(db.Entries); got != "callee.cu main.cu other.cu" {
		t.Errorf("got %s, want the program's units first", got)
	}
	for source, want := range map[string]string{"main.cu": "callee.cu", "callee.cu": "main.cu", "other.cu": ""} {
		if got := names(db.Link(find(t, db, source))); got != want {
			t.Errorf("%s is linked with %q, want %q", source, got, want)
		}
	}
	onlyKernel(t, db, "main.cu", "sm_80")

	t.Setenv(cachedir.Variable, t.TempDir())
	db = watched(t, "nvcc -rdc=true main.cu f.o -o prog", "./prog")
	if len(db.Warnings) != 1 || !strings.Contains(db.Warnings[0], "f.o. To include them") {
		t.Errorf("an object that was up to date gave %q", db.Warnings)
	}
}

// As under pip, the extension is compiled by Ninja in a temporary folder, and the program is the interpreter.
func TestWatchesAPythonExtensionsBuild(t *testing.T) {
	testenv.Tool(t, "nvcc")
	testenv.Tool(t, "ninja")
	inProject(t, map[string]string{"csrc/k.cu": "#include <k.h>\n", "include/k.h": boundedKernel, "train.py": "", "build/temp.linux/build.ninja": `
rule cuda_compile
  command = nvcc --generate-dependencies-with-compile --dependency-output $out.d -I../../include -ptx $in -o $out --compiler-options ''"'"'-fPIC'"'"'' -DTHREADS=64
build k.o: cuda_compile ../../csrc/k.cu
`})
	if _, err := (Options{Build: "true"}).OfProgram(t.Context(), nil, nil, nil); err == nil || !strings.Contains(err.Error(), "leave out --build, to use") {
		t.Errorf("a build that did nothing gave %v", err)
	}
	for _, build := range []string{"", "ninja -C build/temp.linux && rm -r build", ""} {
		if db := watched(t, build, "python3", "train.py"); onlyKernel(t, db, "csrc/k.cu", "sm_80").Bound.MaxThreads != 64 {
			t.Errorf("after %q got %+v", build, db.Entries)
		}
	}
}

func TestWatchesClangBehindHipcc(t *testing.T) {
	testenv.Tool(t, "hipcc")
	inProject(t, map[string]string{"k.cpp": "#include <hip/hip_runtime.h>\n" + boundedKernel})
	db := watched(t, "hipcc --offload-arch=gfx90a -DTHREADS=128 --cuda-device-only -c k.cpp -o k.o")
	if len(db.Entries) != 1 || !db.Entries[0].HIP || onlyKernel(t, db, "k.cpp", "gfx90a").Bound.MaxThreads != 128 {
		t.Errorf("got %+v", db.Entries)
	}
}
