package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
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
	wantAll(t, written, "every GPU. */\r\n#if ", "__launch_bounds__(512, /* blocks */ 2)\r\n#endif\r\nstatic __global__\r\n", "\n__global__ void kept(",
		`lbtune::is_same<T, Wide>::value && Fast`)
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
	w.win(source, "sm_90", bounds{"plain": "96", "sized<1>": "96,2"})
	_, said := w.tune(0, "apply", "--write")
	wantAll(t, said, "to 96 threads for plain, sized<1>.")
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
	if text := testenv.Read(t, source); strings.Contains(text, "(96)") || strings.Count(text, "(512)") != 1 {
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
	for arch, want := range map[string]string{"gfx942": "(1024) (128,3) (64)", "gfx90a": "none none (512)"} {
		if got := boundsOf(w.compiled(source, arch)); got != want {
			t.Errorf("%s has the bounds %s, want %s", arch, got, want)
		}
	}
}

func TestApplyEditsAKernelWhoseParametersOrBodyAreMacros(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `#define BODY { *x = 1; }
#define REST (int* x) BODY
#define OVER(T) (T* x)
__global__ void (enclosed)(int* x) BODY
__global__ void __launch_bounds__(512) after(int* x) { *x = 2; }
__global__ void over OVER(float) { *x = 3; }
__global__ void rest REST
__global__ void __launch_bounds__(256) last(int* x) { *x = 4; }
`)
	w.win(source, "sm_90", bounds{"enclosed": "64", "over": "96,2", "rest": "160"})
	w.tune(0, "apply", "--write")
	w.wantPlainBuild(source, "sm_90", bounds{"enclosed": "64", "over": "96,2", "rest": "160", "after": "512", "last": "256"}, nil)
	// The kernel that follows a macro's body has no brace or semicolon before it.
	w.db = filepath.Join(w.dir, "later.db")
	w.win(source, "sm_90", bounds{"after": "128", "last": "32"})
	w.tune(0, "apply", "--write")
	w.wantPlainBuild(source, "sm_90", bounds{"enclosed": "64", "over": "96,2", "rest": "160", "after": "128", "last": "32"}, nil)
}

func TestApplySaysWhatItCannotEditAndEditsTheRest(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	library := testenv.Write(t, w.dir, "system/library.cuh", "\n__global__ void installed(int* x) { *x = 1; }\n")
	const text = `#include <library.cuh>
#define PAIR(a, b) __global__ void a(int* x) { *x = 2; } __global__ void b(int* x) { *x = 3; }
#define KERNEL __global__ __launch_bounds__(256)
PAIR(first, second)
KERNEL void shared(int* x) { *x = 4; }
__global__ void breaks(int* x) { *x = 5; }
static_assert(__LINE__ == 7, "moved");
__global__ void changed(int* x) { *x = 6; }
__global__ void easy(int* x) { *x = 7; }
`
	source := testenv.Write(t, w.dir, "k.cu", text)
	w.win(source, "sm_90", bounds{"installed": "64", "first": "96,2", "shared": "none", "breaks": "32", "changed": "64", "easy": "160"})
	testenv.Write(t, w.dir, "k.cu", strings.Replace(text, "= 6", "= 66", 1))
	_, warnings := w.tune(1, "apply", "--write")
	wantAll(t, warnings,
		library+":2: installed on sm_90 is not changed, since it is declared in a system header. To get the gain with no edit, tune the program with `tune app`",
		source+":4: first on sm_90 is not changed, since a macro generates its declaration. By hand, give it __launch_bounds__(96, 2).",
		source+":5: shared on sm_90 is not changed, since its bound comes from the macro KERNEL, which stands for more", "By hand, take its bound off.",
		source+":6: breaks on sm_90 is not changed, since "+source+" would not compile",
		source+":8: changed on sm_90 is not changed: ", "tune it again", "5 winners were left out")
	w.wantPlainBuild(source, "sm_90", bounds{"installed": "", "first": "", "shared": "256", "breaks": "", "changed": "", "easy": "160"}, nil)
}

func TestAPlainKernelsPatchIsShort(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "__global__ void __launch_bounds__(512) own(int* x) { *x = 1; }\n\n__global__ void bare(int* x) { *x = 2; }\n")
	w.win(source, "sm_80", bounds{"own": "256,2", "bare": "64"}, func(s *results.Study) { s.Build.CompilerVersion = "nvcc" })
	for args, want := range map[string]string{
		"--kernel=own --style=plain": `-__global__ void __launch_bounds__(512) own(int* x) { *x = 1; }
+__global__ void __launch_bounds__(256, 2) own(int* x) { *x = 1; }
`,
		"--kernel=bare --style=plain": `-__global__ void bare(int* x) { *x = 2; }
+__global__ void __launch_bounds__(64) bare(int* x) { *x = 2; }
`,
		"--kernel=own": `-__global__ void __launch_bounds__(512) own(int* x) { *x = 1; }
+#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
+__launch_bounds__(256, 2)  // 2.00x faster (Test GPU, nvcc)
+#else
+__launch_bounds__(512)
+#endif
+__global__ void own(int* x) { *x = 1; }
`,
		"--kernel=bare": `+#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
+__launch_bounds__(64)  // 2.00x faster (Test GPU, nvcc)
+#endif
`,
	} {
		patch, said := w.tune(0, "apply", strings.Fields(args)...)
		if got := changedLines(patch); got != want || strings.Contains(said, "every target") != strings.Contains(args, "plain") {
			t.Errorf("%s gives:\n%s%s", args, got, said)
		}
	}
}

func changedLines(patch string) string {
	return strings.Join(regexp.MustCompile(`(?m)^[-+](?:[^-+].*)?\n`).FindAllString(patch, -1), "")
}

func TestAConditionIsSpelledAsTheSourceWould(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `typedef enum { F32, Q4_0 = 1 << 1, Q4_K = Q4_0 + 10, Q5_K } quant;
namespace ops {
enum class Mode : char { slow, fast };
template <quant Q, Mode M, bool Fused>
__launch_bounds__(128, 1)
__global__ void product(int* x) { *x = Q; }
template <class Op> __global__ void map(int* x) { *x = sizeof(Op); }
struct Late {};
void launch(int* x) {
  product<Q5_K, Mode::fast, false><<<1, 1>>>(x), product<Q4_K, Mode::fast, false><<<1, 1>>>(x);
  map<Late><<<1, 1>>>(x), map<int><<<1, 1>>>(x);
}
}
`)
	hashes := w.win(source, "sm_90", bounds{"product<(quant)13, (ops::Mode)1, false>": "128,9", "map<ops::Late>": "64,2"})
	_, said := w.tune(0, "apply", "--write", "--style=plain")
	wantAll(t, said, "map: its other instantiations get a max-threads of 0", "sm_75 cannot hold the blocks of (128,9)")
	wantAll(t, testenv.Read(t, source), "\n__launch_bounds__(128, Q == Q5_K && M == Mode::fast && !Fused ? 9 : 1)\n", `
template <class Op>
#define MAP_TUNED (lbtune::is_named<Op>("ops::Late"))
__launch_bounds__(MAP_TUNED ? 64 : 0, MAP_TUNED ? 2 : 0)
#undef MAP_TUNED
__global__ void map(`)
	w.wantPlainBuild(source, "sm_90", bounds{"quant12": "128,1", "mapIi": ""}, hashes)
}

func TestFunctionsAndPacksGoByName(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`static __device__ int add(int a) { return a + 1; }
static __device__ int mul(int a) { return a * 3; }
template <int (*op)(int), class... Rest>
__global__ void «TUNED_BOUNDS_map(Rest...)|__launch_bounds__(256)» map(int* x, Rest...) { *x = op(*x); }
template <template <class> class Box> __global__ void «TUNED_BOUNDS_boxed(Box)» boxed() {}
template <class> struct Tin {};
void launch(int* x) { map<add><<<1, 1>>>(x, x), map<mul><<<1, 1>>>(x, x), map<add><<<1, 1>>>(x), boxed<Tin><<<1, 1>>>(); }
`)
	source := testenv.Write(t, w.dir, "k.cu", before)
	hashes := w.win(source, "sm_90", bounds{"map<&add, int*>": "256,2", "boxed": "64"})
	const untested = "no test can be written for its template's Box"
	want := bounds{"3addEiEEJPi": "256,2", "3addEiEEJE": "256", "3mul": "256"}
	w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", untested)
	w.wantPlainBuild(testenv.Write(t, w.dir, "exported.cu", after), "sm_90", want, nil)

	_, said := w.tune(0, "apply", "--write", "--style=plain")
	wantAll(t, said, untested)
	wantAll(t, testenv.Read(t, source), "(256, (op == add && lbtune::is_same<void(Rest...), void(int*)>::value) ? 2 : 0)")
	w.wantPlainBuild(source, "sm_90", want, hashes)
	testenv.Build(t, "nvcc", "-c", "-Werror=all-warnings", source)
	if again, _ := w.tune(0, "apply", "--style=plain"); again != "" {
		t.Errorf("the same winners again give:\n%s", again)
	}
}

func TestMarginalAndOpenVerdictsAreNamedAndNotWritten(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "__global__ void slight() {}\n__global__ void enough() {}\n__global__ void unsettled() {}\n")
	w.win(source, "sm_90", bounds{"slight": "64", "enough": "96", "unsettled": "keep"})
	w.rejudge(map[string]results.Verdict{"slight": {Kind: results.Improved, Speedup: 1.02}, "enough": {Kind: results.Improved, Speedup: 1.03}, "unsettled": {Kind: results.Open, Speedup: 1}})
	patch, said := w.tune(0, "apply", "--min-gain=3")
	wantAll(t, said, "slight on sm_90 keeps its bound, since (64) gains 2.0%", "unsettled on sm_90 keeps its bound, though its verdict is open")
	if strings.Contains(patch, "(64)") || !strings.Contains(patch, "(96)") {
		t.Errorf("got:\n%s", patch)
	}
	w.tune(2, "apply", "--min-gain=-1")
}

func TestTheFirstReleasesPatchIsLeftAlone(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", releasedPatch(t, "patched.cu"))
	w.win(source, "sm_90", bounds{"plain": "512,3"})
	patch, said := w.tune(1, "apply")
	if wantAll(t, said, "a patch from lbtune's first release", "Take that patch out"); patch != "" {
		t.Errorf("got:\n%s", patch)
	}
}

func releasedPatch(t *testing.T, name string) string {
	return testenv.Read(t, filepath.Join(testenv.Root(t), "testdata", "released", "patch", name))
}

func TestAWinnerThatNoCommandCheckedIsNamedTwice(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	testenv.Write(t, w.dir, "k.cu", strings.Split(dotProgram, "\n\n")[0])
	const job = `source: k.cu
arch: sm_90
max_threads: 128
min_blocks: 1
workloads:
  - block: 128
    command: {run: 'echo $((2 - TUNE_MIN_BLOCKS))', pattern: '(\d)'%s}
`
	for _, check := range []string{"", ", check: 'true'"} {
		summary, _ := w.tune(0, "run", testenv.Write(t, w.dir, "job.yaml", fmt.Sprintf(job, check)))
		patch, said := w.tune(0, "apply")
		wantAll(t, patch, "__launch_bounds__(128, 1)")
		if want := check == ""; strings.Contains(summary, "not compared, since a command has no `check`") != want || strings.Contains(said, "output was not compared") != want {
			t.Errorf("with %q, the summary is\n%s\nand apply says\n%s", check, summary, said)
		}
	}
}

func TestCommandsAreToldWhenTheirHeaderDoesNothing(t *testing.T) {
	const overridable = "#ifndef TUNED_BOUNDS_plain\n#define TUNED_BOUNDS_plain\n#endif\n__global__ void TUNED_BOUNDS_plain plain(int* x) { *x = 1; }\n"
	for name, text := range map[string]string{"overridable": overridable, "literal": "__global__ void plain(int* x) { *x = 1; }\n", "released": releasedPatch(t, "patched.cu")} {
		w := newWorkbench(t, "nvcc")
		if source := testenv.Write(t, w.dir, "k.cu", text); name != "released" {
			w.win(source, "sm_90", bounds{"plain": "64,2"})
			w.tune(0, "apply", "--write")
			w.wantPlainBuild(source, "sm_90", bounds{"plain": "64,2"}, nil)
		}
		s := w.study("--compile-only", testenv.Write(t, w.dir, "job.yaml",
			"source: k.cu\nkernel: plain\narch: sm_90\nmax_threads: 64\nmin_blocks: 2\nworkloads:\n  - block: 64\n    command: {run: 'echo 1', pattern: '(1)'}\n"))
		if warned := strings.Contains(strings.Join(s.Warnings, ""), "times the same code"); warned != (name != "overridable") {
			t.Errorf("%s: the warnings are %q", name, s.Warnings)
		}
	}
}

func TestApplyLeavesTheFilesUnlessTheyGiveTheMeasuredCode(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	// The patch is checked in a copy that has no hard links, so only the real edit breaks this source.
	const text = "__global__ void k(int* x) { *x = 1; }\nconstexpr int line = __LINE__;\n"
	header := testenv.Write(t, w.dir, "k.cuh", text)
	w.must(os.Link(header, filepath.Join(w.dir, "linked.cuh")))
	source := testenv.Write(t, w.dir, "k.cu", "#include \"k.cuh\"\nnamespace other {\n#include \"linked.cuh\"\n}\nstatic_assert(other::line == 2, \"moved\");\n")
	w.win(source, "sm_90", bounds{"other::k": "keep", "k": "64"})
	patch, refusal := w.tune(2, "apply", "--write")
	if wantAll(t, refusal, "moved", "the files are as they were"); patch != "" || testenv.Read(t, header) != text {
		t.Errorf("the file was not put back:\n%s", testenv.Read(t, header))
	}
	changed := strings.Replace(text, "= 1", "= 7", 1)
	testenv.Write(t, w.dir, "k.cuh", changed)
	_, refusal = w.tune(2, "apply", "--write")
	if wantAll(t, refusal, "not the code that was recorded", "tune it again"); testenv.Read(t, header) != changed {
		t.Error("a source that has changed was edited")
	}
}

func TestApplyMovesTheLineOfAnAssert(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "#include <cassert>\n__global__ void __maxnreg__(48) k(int* x) { assert(*x); }\n")
	w.win(source, "sm_90", bounds{"k": "64"})
	_, warning := w.tune(0, "apply", "--write")
	wantAll(t, warning, "holds line numbers")
	wantAll(t, testenv.Read(t, source), "#else\n__maxnreg__(48)\n#endif\n")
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
