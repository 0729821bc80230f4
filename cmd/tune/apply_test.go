package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

const appliedSource = `// A licence, caf` + "\xe9" + `.

#include "kernels.cuh"
struct Wide { double x[4]; };

/** Its own bound
    is for every GPU. */
static __global__ __launch_bounds__(512, /* blocks */ 2)
void bounded(int* x) { *x = 1; }

__global__ void space::apart(int* x) { *x = 2; }
__global__ void twin(int* x) { *x = 3; }
__global__ void twin(float* x) { *x = 3; }
__global__ void kept(int* x) { *x = 4; }

template <class T, bool Fast>
__global__ void __launch_bounds__(sizeof(T) * 32) scaled(T* x) { *x = T(); }
void launch() {
  bounded<<<1, 1>>>(nullptr);
  scaled<int, true><<<1, 1>>>(nullptr);
  scaled<int, false><<<1, 1>>>(nullptr);
  scaled<Wide, true><<<1, 1>>>(nullptr);
}
`

const appliedHeader = `namespace space { __global__ void apart(int*); }
template <class, bool> __global__ void renamed();
template <class U, bool B> __global__ void renamed() {}
template __global__ void renamed<char, true>();
`

func TestApplyWritesTheWinnersForTheirArchitectureAlone(t *testing.T) {
	w := newWorkbench(t, "nvcc", "patch")
	text := "\ufeff" + strings.ReplaceAll(appliedSource, "\n", "\r\n")
	source, header := testenv.Write(t, w.dir, "my src/k.cu", text), testenv.Write(t, w.dir, "my src/kernels.cuh", appliedHeader)
	w.must(os.Chmod(source, 0o600))
	hashes := w.win(source, "sm_90", bounds{"bounded": "none", "apart": "64,3", "twin(int*)": "96", "twin(float*)": "160,2", "kept": "keep",
		"scaled<int, true>": "192,2", "scaled<Wide, true>": "224", "renamed": "32"})

	// From a build folder beside the source, the patch is for the folder above both.
	t.Chdir(filepath.Dir(testenv.Write(t, w.dir, "build/empty", "")))
	patch, hint := w.tune(0, "apply")
	if testenv.Read(t, source) != text || strings.Contains(hint, "warning") {
		t.Fatalf("a patch changed the source, or warned: %s", hint)
	}
	wantAll(t, hint, "`patch -p1` in "+w.dir+".")
	elsewhere := t.TempDir()
	copied := testenv.Write(t, elsewhere, "my src/k.cu", text)
	testenv.Write(t, elsewhere, "my src/kernels.cuh", appliedHeader)
	run := exec.Command("patch", "--binary", "-p1", "-d", elsewhere)
	run.Stdin = strings.NewReader(patch)
	if log, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s\n%s", err, log, patch)
	}

	w.tune(0, "apply", "--write")
	written := testenv.Read(t, source)
	if info, _ := os.Stat(source); written != testenv.Read(t, copied) || info.Mode() != 0o600 ||
		!strings.HasPrefix(written, "\ufeff// A licence, caf\xe9.") || strings.Count(written, "\n") != strings.Count(written, "\r\n") {
		t.Errorf("the file is not the patch's, or lost its mode, opening or line ends:\n%s", written)
	}
	wantAll(t, written, "#endif\r\n/** Its own bound", "__global__ void kept(", "void TUNED_BOUNDS_apart space::apart(")
	wantAll(t, testenv.Read(t, header), "{ __global__ void apart(int*); }", "template <class, bool> __global__ void renamed();")
	w.wantPlainBuild(source, "sm_90", bounds{"bounded": "", "apart": "64,3", "twinPi": "96", "twinPf": "160,2", "kept": "",
		"scaledIiLb1": "192,2", "scaledIiLb0": "128", "scaledI4Wide": "224", "renamed": "32"}, hashes)
	w.wantPlainBuild(source, "sm_80", bounds{"bounded": "512,2", "apart": "", "twinPi": "", "scaledIiLb1": "128", "scaledI4Wide": "1024"}, nil)
}

func TestApplyAgain(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `__global__ void __launch_bounds__(512) plain(int* x) { *x = 1; }
template <int N> __global__ void sized(int* x) { *x = N; }
template __global__ void sized<1>(int*);
template __global__ void sized<2>(int*);
`)
	w.win(source, "sm_90", bounds{"plain": "64", "sized<1>": "96,2"})
	w.tune(0, "apply", "--write")
	once := testenv.Read(t, source)
	if patch, hint := w.tune(0, "apply", "--write"); patch != "" || testenv.Read(t, source) != once || !strings.Contains(hint, "nothing to patch") {
		t.Errorf("the same winners again give %s%s", patch, hint)
	}
	// The edited source is tuned again, for a new winner, another instantiation and another GPU.
	w.db = filepath.Join(w.dir, "later.db")
	w.win(source, "sm_90", bounds{"plain": "128,4", "sized<2>": "160"})
	w.win(source, "sm_80", bounds{"plain": "256,1"})
	w.tune(0, "apply", "--write")
	w.wantPlainBuild(source, "sm_90", bounds{"plain": "128,4", "sizedILi1": "96,2", "sizedILi2": "160"}, nil)
	w.wantPlainBuild(source, "sm_80", bounds{"plain": "256,1", "sizedILi1": ""}, nil)
	if text := testenv.Read(t, source); strings.Contains(text, "(64)") || strings.Count(text, "#ifndef TUNED_BOUNDS_plain") != 1 {
		t.Errorf("the old definition stays:\n%s", text)
	}
}

func TestApplyToHIP(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	source := testenv.Write(t, w.dir, "k.hip", `#include <hip/hip_runtime.h>
template <class T> __global__ void later(T* x);
void launch(int* x, float* y) { later<<<1, 1>>>(x); later<<<1, 1>>>(y); }
template <class T> __global__ void later(T* x) { x[threadIdx.x] = 1; }
__global__ void __launch_bounds__(512) plain(int* x) { *x = 2; }
`)
	w.win(source, "gfx942", bounds{"later<int>": "128,3", "plain": "64"})
	w.tune(0, "apply", "--write")
	pool, err := compile.NewPool(compile.Options{})
	w.must(err)
	for name, want := range map[string]string{"gfx942": "(1024)(128,3)(64)", "gfx90a": "nonenone(512)"} {
		arch, _ := gpu.Lookup(name)
		u, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: source}, Arch: arch})
		w.must(err)
		got := ""
		for _, k := range u.Baseline.Kernels {
			got += k.Bound.String()
		}
		if got != want {
			t.Errorf("%s has the bounds %s, want %s", name, got, want)
		}
	}
}

func TestApplySaysWhatItCannotEdit(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	library := testenv.Write(t, w.dir, "system/library.cuh", "\n__global__ void installed(int* x) { *x = 1; }\n")
	source := testenv.Write(t, w.dir, "k.cu", `#include <library.cuh>
#define PAIR(a, b) __global__ void a(int* x) { *x = 2; } __global__ void b(int* x) { *x = 3; }
#define BOUNDS __launch_bounds__(256)
PAIR(first, second)
__global__ void BOUNDS shared(int* x) { *x = 4; }
template <class F> __global__ void each(F f) { f(); }
void launch() { each<<<1, 1>>>([] __device__() {}); each<<<1, 1>>>([] __device__() { __syncthreads(); }); }
__global__ void easy(int* x) { *x = 5; }
`)
	w.win(source, "sm_90", bounds{"installed": "64", "first": "96,2", "second": "128", "shared": "none", "each<launch()::{lambda()#1}>": "32", "easy": "160"})
	_, warnings := w.tune(0, "apply", "--write")
	wantAll(t, warnings,
		library+":2: installed on sm_90 is not changed, since it is declared in a system header. By hand, give it __launch_bounds__(64).",
		source+":4: first on sm_90 is not changed, since a macro generates its declaration. By hand, give it __launch_bounds__(96, 2).",
		source+":4: second on sm_90", source+":5: shared on sm_90 is not changed, since its bound comes from a macro", "By hand, take its bound off.",
		source+":6: each<", "cannot tell the two apart")
	w.wantPlainBuild(source, "sm_90", bounds{"installed": "", "first": "", "shared": "256", "easy": "160"}, nil)
}

func TestApplyLeavesTheFilesUnlessTheyGiveTheMeasuredCode(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	// Only the real edit, which moves lines, breaks this source.
	const text = "#include \"k.cuh\"\n__global__ void k(int* x) { *x = 1; }\nstatic_assert(__LINE__ == 3, \"moved\");\n"
	const headerText = "__global__ void h(int* x) { *x = 2; }\n"
	source, header := testenv.Write(t, w.dir, "k.cu", text), testenv.Write(t, w.dir, "k.cuh", headerText)
	w.win(source, "sm_90", bounds{"k": "64", "h": "96"})
	patch, refusal := w.tune(2, "apply", "--write")
	if wantAll(t, refusal, "moved", "the files are as they were"); patch != "" || testenv.Read(t, source) != text || testenv.Read(t, header) != headerText {
		t.Errorf("the files were not put back:\n%s%s", testenv.Read(t, source), testenv.Read(t, header))
	}
	changed := strings.Replace(text, "= 1", "= 7", 1)
	testenv.Write(t, w.dir, "k.cu", changed)
	_, refusal = w.tune(2, "apply", "--write", "--kernel=k")
	if wantAll(t, refusal, "not the code that was recorded", "tune it again"); testenv.Read(t, source) != changed {
		t.Error("a source that has changed was edited")
	}
}

func TestApplyMovesTheLineOfAnAssert(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "#include <cassert>\n__global__ void __maxnreg__(48) k(int* x) { assert(*x); }\n")
	w.win(source, "sm_90", bounds{"k": "64"})
	_, warning := w.tune(0, "apply", "--write")
	wantAll(t, warning, "holds line numbers")
	wantAll(t, testenv.Read(t, source), "#define TUNED_BOUNDS_k __maxnreg__(48)\n")
}

func TestNamesakesAppliedApartKeepTheirOwnBounds(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	for space, bound := range map[string]string{"first": "128,8", "second": "512,2"} {
		testenv.Write(t, w.dir, space+".cuh", "namespace "+space+" {\n__global__ void __launch_bounds__(512) k(int* x) { *x = 1; }\n}\n")
		w.win(testenv.Write(t, w.dir, space+".cu", `#include "`+space+`.cuh"`), "sm_80", bounds{"k": bound})
		w.tune(0, "apply", "--write", "--kernel="+space+"::k")
	}
	both := testenv.Write(t, w.dir, "both.cu", "#include \"first.cuh\"\n#include \"second.cuh\"\n")
	w.wantPlainBuild(both, "sm_80", bounds{"first": "128,8", "second": "512,2"}, nil)
}
