package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

// withMacros gives a source as its author has it before and after taking up the header. Each macro of the
// text stands between « and », with what it replaces after a bar.
func withMacros(text string) (before, after string) {
	after = "#include \"tuned_bounds.h\"\n"
	for piece := range strings.SplitSeq(text, "»") {
		code, marked, _ := strings.Cut(piece, "«")
		macro, own, _ := strings.Cut(marked, "|")
		before, after = before+code+own, after+code+macro
	}
	return before, after
}

func TestHeaderGivesEachInstantiationItsBound(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`enum class Mode { slow, fast };
template <class, int, Mode> __global__ void scan();
template <class T, int N, Mode M>
__global__ void «TUNED_BOUNDS_scan(T, N, M)|__launch_bounds__(N > 0 ? 512 : 256, 2)» scan() { __shared__ volatile T x; (void)&x; }
template <class F, class... Rest> __global__ void «TUNED_BOUNDS_each(F, Rest...)» each(F f, Rest... rest) { f(rest...); }
struct Late { int a, b; };
void launch(int* x, float* y) {
  scan<float, -3, Mode::fast><<<1, 1>>>();
  scan<float, -3, Mode::slow><<<1, 1>>>();
  scan<Late, 4, Mode::fast><<<1, 1>>>();
  each<<<1, 1>>>([=] __device__(int i) { x[i] = 1; }, 1);
  each<<<1, 1>>>([=] __device__(int i) { y[i] = *x; }, 1);
}
`)
	source := testenv.Write(t, w.dir, "k.cu", before)
	hashes := w.win(source, "sm_90", bounds{"scan<float, -3, (Mode)1>": "none", "scan<Late, 4, (Mode)1>": "96,3", "each<launch(int*, float*)::{lambda(int)#2}, int>": "160"})
	w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", "")
	testenv.Write(t, w.dir, "k.cu", after)
	w.wantPlainBuild(source, "sm_90", bounds{"Lin3EL4Mode1": "", "Lin3EL4Mode0": "256,2", "4Late": "96,3", "EUliE_": "", "EUliE0_": "160"}, hashes)
	w.wantPlainBuild(source, "sm_80", bounds{"Lin3EL4Mode1": "256,2", "4Late": "512,2", "EUliE0_": ""}, nil)
}

func TestHeaderKnowsThrustsTypesInABuildForSeveralGPUs(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`#include <thrust/detail/config.h>
THRUST_NAMESPACE_BEGIN struct Tag {}; THRUST_NAMESPACE_END
template <class T> __global__ void «TUNED_BOUNDS_k(T)» k() {}
template __global__ void k<thrust::Tag>();
`)
	w.win(testenv.Write(t, w.dir, "k.cu", before), "sm_90", bounds{"k": "96"})
	w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", "")
	build := exec.Command("nvcc", "-fatbin", "--keep", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90", testenv.Write(t, w.dir, "k.cu", after))
	build.Dir = w.dir
	if log, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	wantAll(t, testenv.Read(t, filepath.Join(w.dir, "k.compute_90.ptx")), "800_900", ".maxntid 96")
}

func TestHeaderTakesLambdasThatLookAlikeOnlyTogether(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `template <class F> __global__ void each(F f) { f(); }
void launch() { each<<<1, 1>>>([] __device__() {}); each<<<1, 1>>>([] __device__() { __syncthreads(); }); }
`)
	const first, second = "each<launch()::{lambda()#1}>", "each<launch()::{lambda()#2}>"
	w.win(source, "sm_90", bounds{first: "64"})
	w.wantExport(2, "", "", "would change the bound of "+second)
	w.win(source, "sm_90", bounds{second: "64"})
	w.wantExport(0, "", "? 64 :", "")
	w.win(source, "sm_90", bounds{second: "96"})
	w.wantExport(2, "", "", "their bounds differ")
}

func TestHeaderTakesATemplatesLambdasUnderHIPOnlyTogether(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	source := testenv.Write(t, w.dir, "k.hip", `#include <hip/hip_runtime.h>
template <class F> __global__ void each(F f) { f(); }
void launch(int* x) { each<<<1, 1>>>([=] { *x = 1; }); each<<<1, 1>>>([=] { *x = 2; }); }
`)
	w.win(source, "gfx942", bounds{"each<launch(int*)::{lambda()#1}>": "64"})
	w.wantExport(2, "", "", "use `tune apply` for a lambda")
	w.win(source, "gfx942", bounds{"each<launch(int*)::{lambda()#2}>": "64"})
	w.wantExport(0, "", "? 64 :", "no test can be written for its template's F")
}

func TestHeaderKeepsMergesAndRepeats(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`__global__ void «TUNED_BOUNDS_won|__launch_bounds__(512, 2)» won(int* x) { *x = 1; }
__global__ void «TUNED_BOUNDS_kept|__launch_bounds__(128, 3)» kept(int* x) { *x = 2; }
__global__ void «TUNED_BOUNDS_capped|__maxnreg__(48)» capped(int* x) { *x = 3; }
`)
	source, header, link := testenv.Write(t, w.dir, "k.cu", before), filepath.Join(w.dir, "tuned_bounds.h"), filepath.Join(w.dir, "link.h")
	hostile := func(s *results.Study) { s.Device.Name = "GPU */ \\\n#error escaped\r#error escaped\\" }
	hashes := w.win(source, "sm_90", bounds{"won": "256,4", "kept": "keep", "capped": "keep"}, hostile)
	w.win(source, "sm_80", bounds{"won": "none"})
	whole, _ := w.tune(0, "export")
	wantAll(t, whole, "// won: 2.00x faster (Test GPU, nvcc ", "// kept: kept, as nothing was faster")

	// Two machines fill one file in the other order, the second through a link and after an editor's CRLF and BOM.
	w.wantExport(0, "--arch=sm_90 -o "+header, "", "")
	testenv.Write(t, w.dir, "tuned_bounds.h", "\ufeff"+strings.ReplaceAll(testenv.Read(t, header), "\n", "\r\n"))
	w.wantExport(2, "--format=json -o "+header, "", "would be lost")
	w.must(os.Symlink(header, link))
	w.wantExport(0, "--arch=sm_80 -o "+link, "", "")
	if got := testenv.Read(t, header); got != whole || strings.Contains(got, w.dir) {
		t.Errorf("merged:\n%s\nat once:\n%s", got, whole)
	}

	testenv.Write(t, w.dir, "k.cu", after)
	w.wantPlainBuild(source, "sm_90", bounds{"won": "256,4", "kept": "128,3", "capped": ".maxnreg48"}, hashes)
	w.wantPlainBuild(source, "sm_80", bounds{"won": "", "kept": "128,3", "capped": ".maxnreg48"}, nil)
	w.wantPlainBuild(source, "sm_90a", bounds{"won": "512,2"}, nil)
	// The source's own bound is now the header's, which must not become every target's.
	if w.wantExport(0, "--kernel=won -o "+header, "", ""); testenv.Read(t, header) != whole {
		t.Errorf("exporting again gives:\n%s", testenv.Read(t, header))
	}

	testenv.Write(t, w.dir, "k.cu", strings.Replace(after, "= 1", "= 9", 1))
	if w.wantExport(2, "--kernel=won -o "+header, "", "the source or a header has changed"); testenv.Read(t, header) != whole {
		t.Error("a refusal changed the header")
	}
	w.wantExport(2, "--kernel=kept --bound=64 -o "+header, "", "was not tried")
	w.wantExport(2, "--kernel=kept -o "+testenv.Write(t, w.dir, "mine.h", "int mine;\n"), "", "would be lost")
	w.wantExport(2, "--format=json -o "+w.dir, "", "not a regular file")
}

func TestABoundThatReachesOtherGPUsIsWarnedOf(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "__global__ void k(int* x) { *x = 1; }\n")
	w.study(source, "--block=64", "--arch=sm_90", "--max-threads=64", "--min-blocks=0", "--", "-gencode=arch=compute_80,code=[sm_86,sm_90,compute_80]")
	for _, command := range []string{"export", "apply"} {
		text, warnings := w.tune(0, command, "--bound=64")
		wantAll(t, text, "__CUDA_ARCH__ == 800")
		wantAll(t, warnings, "makes sm_90 code from compute_80", "also makes sm_86 and PTX from compute_80")
	}
}

func TestKernelsDoNotShareAMacro(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `__global__ void twin(int* x) { *x = 1; }
__global__ void twin(float* x) { *x = 1; }
template <class T> __global__ void pair(T* x) { *x = 1; }
template <class T> __global__ void pair(T* x, int) { *x = 1; }
template __global__ void pair(int*);
template __global__ void pair(float*, int);
`)
	w.win(source, "sm_90", bounds{"twin(int*)": "64", "twin(float*)": "96", "pair<int>": "64", "pair<float>": "96"})
	w.wantExport(2, "--kernel=twin", "", "would share the macro TUNED_BOUNDS_twin")
	w.wantExport(2, "--kernel=pair", "", "would share the macro TUNED_BOUNDS_pair")
	header := filepath.Join(w.dir, "tuned_bounds.h")
	w.wantExport(0, "--kernel=twin(int*) -o "+header, "", "")
	w.wantExport(2, "--kernel=twin(float*) -o "+header, "", "job key `macro`")
	w.win(source, "sm_90", bounds{"twin(float*)": "128"}, func(s *results.Study) { s.Macro = "FLOAT_TWIN" })
	w.wantExport(0, "--kernel=twin(float*) -o "+header, "", "")
	wantAll(t, testenv.Read(t, header), "#define FLOAT_TWIN __launch_bounds__(128)", "#define TUNED_BOUNDS_twin __launch_bounds__(64)")
}

func TestAHeaderKeepsTheSourcesWholeBoundForAllThatWasNotTuned(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`#if __CUDA_ARCH__ >= 900
#define NT 512
#elif !defined(NT)
#define NT 256
#endif
__global__ void «TUNED_BOUNDS_a|__launch_bounds__(NT, 2)» a(int* x) { *x = 1; }
«TUNED_BOUNDS_b|#if __CUDA_ARCH__ >= 900
__launch_bounds__(128, 3, 4)
#else
__launch_bounds__(64, 5)
#endif»
__global__ void b(int* x) { *x = 2; }
`)
	source, header := testenv.Write(t, w.dir, "k.cu", before), filepath.Join(w.dir, "tuned_bounds.h")
	w.win(source, "sm_80", bounds{"a": "128,8", "b": "32"})
	w.wantExport(0, "-o "+header, "", "")
	w.wantExport(0, "--format=kokkos --kernel=a", "<128, 8>", "cannot keep the source's bound (256,2) for other architectures")
	testenv.Write(t, w.dir, "k.cu", after)
	w.wantExport(0, "", testenv.Read(t, header), "")
	w.wantPlainBuild(source, "sm_90", bounds{"1aP": "512,2", "1bP": "128,3.maxclusterrank4"}, nil)
	for flag, want := range map[string]string{"-DOTHER": "(128,8) (32)", "-DNT=384": "(384,2) (32)"} {
		if got := boundsOf(w.compiled(source, "sm_80", flag)); got != want {
			t.Errorf("with %s the bounds are %s, want %s", flag, got, want)
		}
	}
}

func TestAHeaderWarnsOfABoundThatItCannotFollow(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", "#if __CUDA_ARCH__ >= 900\n#define KERNEL __global__ __launch_bounds__(512, 2)\n#else\n#define KERNEL __global__ __launch_bounds__(256)\n#endif\n"+
		"KERNEL void k(int* x) { *x = 1; }\n")
	w.win(source, "sm_80", bounds{"k": "128,8"})
	w.wantExport(0, "", "#ifndef TUNED_BOUNDS_k\n#define TUNED_BOUNDS_k __launch_bounds__(512, 2)\n", "every untuned architecture gets __launch_bounds__(512, 2)")
}

func TestABoundInClangsOwnWordsIsNotLostInSilence(t *testing.T) {
	w := newWorkbench(t, "hipcc")
	w.win(testenv.Write(t, w.dir, "k.hip", "#include <hip/hip_runtime.h>\n__global__ void __attribute__((amdgpu_waves_per_eu(2))) k(int* x) { *x = 1; }\n"), "gfx942", bounds{"k": "128,3"})
	w.wantExport(0, "", "", "not a __launch_bounds__; every untuned architecture gets no bound")
	_, said := w.tune(1, "apply")
	wantAll(t, said, "its bound is an attribute of the compiler's own")
}

func TestAHeaderFollowsAMacroThatIsSometimesEmpty(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, after := withMacros(`#if __CUDA_ARCH__ >= 890
#define NEW(t) __launch_bounds__(t, 4)
#define OLD
#else
#define NEW(t)
#define OLD __launch_bounds__(512, 2)
#endif
template <int N> __global__ void «TUNED_BOUNDS_a(N)|NEW(256)» a(int* x) { *x = N; }
template __global__ void a<1>(int*);
template __global__ void a<2>(int*);
__global__ void «TUNED_BOUNDS_b|OLD» b(int* x) { *x = 3; }
`)
	source, header := testenv.Write(t, w.dir, "k.cu", before), filepath.Join(w.dir, "tuned_bounds.h")
	w.win(source, "sm_90", bounds{"a<1>": "128,3", "b": "64"})
	w.wantExport(0, "-o "+header, "", "")
	// Another GPU is tuned once the source has only the header's macros.
	w.win(testenv.Write(t, w.dir, "k.cu", after), "sm_89", bounds{"a<2>": "96"})
	w.wantExport(0, "--arch=sm_89 -o "+header, "", "")
	for arch, want := range map[string]string{"sm_90": "(128,3) (256,4) (64)", "sm_89": "(256,4) (96) none", "sm_80": "none none (512,2)"} {
		if got := boundsOf(w.compiled(source, arch)); got != want {
			t.Errorf("%s has the bounds %s, want %s", arch, got, want)
		}
	}
}

func TestTheFirstReleasesHeaderIsUpdated(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	before, header := releasedPatch(t, "before.cu"), testenv.Write(t, w.dir, "tuned_bounds.h", releasedPatch(t, "tuned_bounds.h"))
	after := `#include "tuned_bounds.h"` + "\n" + strings.NewReplacer("__launch_bounds__(512, 2)", "TUNED_BOUNDS_plain", "bare(", "TUNED_BOUNDS_bare bare(",
		"__launch_bounds__(256, 2)", "TUNED_BOUNDS_scan(T, N, M)").Replace(before)
	source := testenv.Write(t, w.dir, "k.cu", after)
	hashes := w.win(source, "sm_90", bounds{"plain": "256,4", "scan<Wide, 1, (Mode)1>": "64"})
	w.wantExport(0, "-o "+header, "", "plain: the header is from a release that recorded only the source's max-threads")
	w.wantPlainBuild(source, "sm_90", bounds{"plain": "256,4", "bare": "128,3", "4Wide": "64", "IiLi2": "128,3"}, hashes)
	w.wantPlainBuild(source, "sm_80", bounds{"plain": "128,3", "4Wide": "128,3"}, nil)
	// The warning's cure.
	testenv.Write(t, w.dir, "k.cu", before)
	w.wantExport(0, "--kernel=plain -o "+header, "", "")
	w.wantPlainBuild(testenv.Write(t, w.dir, "k.cu", after), "sm_86", bounds{"plain": "512,2", "bare": "", "4Wide": "256,2"}, nil)
}

func TestAnExportReplacesOnlyItsOwnKind(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	w.win(testenv.Write(t, w.dir, "k.cu", "__global__ void k(int* x) { *x = 1; }\n"), "sm_90", bounds{"k": "64,2"})
	for _, format := range []string{"header", "json", "ptx", "llvm", "julia", "numba", "kokkos"} {
		export := "--format=" + format + " -o "
		w.wantExport(2, export+w.db, "", "--force")
		path := testenv.Write(t, w.dir, format, "int mine;\n")
		w.wantExport(2, export+path, "", "--force")
		w.wantExport(0, export+path+" --force", "", "")
		w.wantExport(0, export+path, "", "")
		if format != "header" && format != "json" {
			w.wantExport(2, export+testenv.Write(t, w.dir, format, testenv.Read(t, path)+"int pasted;\n"), "", "--force")
		}
	}
	wantAll(t, testenv.Read(t, filepath.Join(w.dir, "numba")), "numba-cuda 0.14 or later")
}

func TestARunRefusesItsHeaderBeforeItTunes(t *testing.T) {
	w := newWorkbench(t)
	mine := testenv.Write(t, w.dir, "mine.h", "int mine;\n")
	job := testenv.Write(t, w.dir, "job.yaml", "kernel: k\narch: sm_90\nworkloads:\n  - command: {run: 'touch ran; echo 1', pattern: '(1)'}\n")
	_, said := w.tune(2, "run", job, "--header", mine)
	wantAll(t, said, "mine.h is not an exported header")
	if _, err := os.Stat(filepath.Join(w.dir, "ran")); err == nil || strings.Contains(said, "--force") {
		t.Errorf("a command ran, or a flag that tune run lacks is advised: %s", said)
	}
}

func TestExportsAtOnceBothReachTheHeader(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	w.win(testenv.Write(t, w.dir, "k.cu", "__global__ void a() {}\n__global__ void b() {}\n"), "sm_90", bounds{"a": "64", "b": "96"})
	header := filepath.Join(w.dir, "tuned_bounds.h")
	var exports sync.WaitGroup
	for _, kernel := range []string{"a", "b"} {
		exports.Go(func() {
			tune(t.Context(), []string{"export", "--db", w.db, "--kernel", kernel, "-o", header}, io.Discard, io.Discard)
		})
	}
	exports.Wait()
	wantAll(t, testenv.Read(t, header), "TUNED_BOUNDS_a __launch_bounds__(64)", "TUNED_BOUNDS_b __launch_bounds__(96)")
}
