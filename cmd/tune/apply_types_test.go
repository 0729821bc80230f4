package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

// optionalSource has an argument of each kind that only a build with OPTION can name.
const optionalSource = `#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#ifndef NO_OPTION
#include "optional.h"
#endif
#include "always.h"
enum class Mode { slow,
#ifndef NO_OPTION
  fast,
#endif
  safe };
#ifndef NO_OPTION
static __device__ int twice(int a) { return 2 * a; }
#else
using Narrow = float;
#endif
template <class T> __global__ void «TUNED_BOUNDS_typed(T)|__launch_bounds__(256)» typed(int* x) { *x = sizeof(T); }
template <Mode M> __global__ void «TUNED_BOUNDS_moded(M)|__launch_bounds__(256)» moded(int* x) { *x = int(M); }
template <int (*op)(int)> __global__ void «TUNED_BOUNDS_mapped|__launch_bounds__(256)» mapped(int* x) { *x = op(*x); }
namespace ops {
template <class T, int N> struct Tile {};
template <int N, class T = int> struct Padded {};
}
__device__ int once(int a) { return a; }
template __global__ void typed<Always>(int*);
template __global__ void typed<float>(int*);
template __global__ void typed<ops::Padded<3>>(int*);
template __global__ void typed<ops::Padded<4>>(int*);
template __global__ void typed<ops::Tile<ops::Tile<unsigned, -1>, 40>>(int*);
template __global__ void moded<Mode::safe>(int*);
template __global__ void mapped<once>(int*);
#ifndef NO_OPTION
template __global__ void typed<const Narrow*>(int*);
template __global__ void typed<Sometimes>(int*);
template __global__ void moded<Mode::fast>(int*);
template __global__ void mapped<twice>(int*);
#endif
`

func TestAConditionNamesOnlyWhatEveryBuildSees(t *testing.T) {
	for compiler, archs := range map[string][2]string{"nvcc": {"sm_90", "sm_80"}, "hipcc": {"gfx942", "gfx90a"}} {
		t.Run(compiler, func(t *testing.T) {
			w, name := newWorkbench(t, compiler), map[string]string{"nvcc": "k.cu", "hipcc": "k.hip"}[compiler]
			testenv.Write(t, w.dir, "optional.h", "#pragma once\nstruct Narrow { short bits; };\n")
			testenv.Write(t, w.dir, "always.h", "#ifndef ALWAYS_H\n#define ALWAYS_H\nstruct Always {};\n#ifndef NO_OPTION\nstruct Sometimes {};\n#endif\n#endif\n")
			before, after := withMacros(optionalSource)
			source, exported := testenv.Write(t, w.dir, name, before), testenv.Write(t, w.dir, "exported_"+name, after)
			w.win(source, archs[0], bounds{"typed<Always>": "256,2", "typed<ops::Padded<3, int> >": "256,3", "typed<ops::Tile<ops::Tile<unsigned int, -1>, 40> >": "256,4",
				"typed<Narrow const*>": "256,5", "typed<Sometimes>": "256,6", "moded<(Mode)1>": "256,7", "mapped<&twice>": "256,8"})
			untuned := w.preprocessed(compiler, source, archs[1])
			w.wantExport(0, "-o "+filepath.Join(w.dir, "tuned_bounds.h"), "", "")
			w.tune(0, "apply", "--write")
			wantAll(t, testenv.Read(t, source), "lbtune::is_same<T, Always>::value", `lbtune::is_named<T>("const Narrow *")`, "is_enum_fast<decltype(M), M>")
			if again, _ := w.tune(0, "apply"); again != "" {
				t.Errorf("the same winners again give:\n%s", again)
			}
			// Without the option, Mode::safe has the number that Mode::fast had.
			const withoutOption = "(256) (256) (256,2) (256) (256,3) (256) (256,4)"
			for _, file := range []string{source, exported} {
				if got := boundsOf(w.compiled(file, archs[0], "-DNO_OPTION")); got != withoutOption {
					t.Errorf("without the option, %s has the bounds %s", file, got)
				}
				if w.preprocessed(compiler, file, archs[1]) != untuned {
					t.Errorf("%s does not see the source's own text in:\n%s", archs[1], testenv.Read(t, file))
				}
			}
			if compiler == "nvcc" {
				testenv.Build(t, testenv.OtherNVCC(t), "-c", "-arch=sm_90", "-Werror=all-warnings", source)
				ptx := w.nvrtc(source)
				wantAll(t, ptx, ".minnctapersm 2", ".minnctapersm 4", ".minnctapersm 5", ".minnctapersm 7", ".minnctapersm 8")
			}
		})
	}
}

// preprocessed gives the words that the device's compiler reads. They are sorted, since a patch moves a bound before __global__.
func (w workbench) preprocessed(compiler, source, arch string) string {
	args := map[string][]string{"nvcc": {"-arch=" + arch, "-Xcompiler=-P"}, "hipcc": {"--offload-arch=" + arch, "--cuda-device-only", "-P"}}[compiler]
	words := strings.Fields(testenv.Read(w.t, testenv.Build(w.t, compiler, append(args, "-E", source)...)))
	return strings.Join(slices.Sorted(slices.Values(words)), " ")
}

// nvrtc gives the PTX that the real NVRTC makes of a source for sm_90.
func (w workbench) nvrtc(source string) string {
	w.t.Helper()
	targets, _ := filepath.Glob(filepath.Join(os.Getenv("LBTUNE_TEST_JIT"), "targets", "*"))
	if len(targets) == 0 {
		testenv.Missing(w.t, "a toolkit with NVRTC in LBTUNE_TEST_JIT")
	}
	lib := filepath.Join(targets[0], "lib")
	program := testenv.Build(w.t, "cc", filepath.Join(testenv.Root(w.t), "cmd", "tune", "testdata", "nvrtc.c"),
		"-I", filepath.Join(targets[0], "include"), "-L", lib, "-lnvrtc", "-Wl,-rpath,"+lib)
	out, err := exec.Command(program, testenv.Read(w.t, source), "-arch=compute_90", "-I"+filepath.Dir(source)).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func TestConditionsThatWereWrittenWithStdAreRead(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	const kernels = `__global__ void k(int* x) { *x = sizeof(T); }
struct Late {};
template __global__ void k<Late>(int*);
template __global__ void k<char>(int*);
template __global__ void k<int>(int*);
`
	source := testenv.Write(t, w.dir, "k.cu", `#include <type_traits>
struct Late;
template <class T>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
__launch_bounds__(256, std::is_same<T, Late>::value ? 2 : std::is_same<T, char>::value ? 3 : 0)
#else
__launch_bounds__(256)
#endif
`+kernels)
	w.win(source, "sm_80", bounds{"k<Late>": "256,4"})
	w.tune(0, "apply", "--write")
	if text := testenv.Read(t, source); strings.Count(text, "<T, Late>") != 1 || boundsOf(w.compiled(source, "sm_80")) != "(256,4) (256,3) (256)" {
		t.Error(text)
	}

	header := testenv.Write(t, w.dir, "tuned_bounds.h", "// Launch bounds from lbtune. Do not edit.\n"+
		`// lbtune-record-2 {"macro":"TUNED_BOUNDS_k","kernel":"k","args":["T"],"otherwise":[{"attribute":""}],"targets":[{"arch":"compute_80","file":"k.cu",`+
		`"own":["",""],"bounds":[{"kernel":"k<char>","when":"std::is_same<T, char>::value","max_threads":64,"min":3,"evidence":""}]}]}`+"\n")
	testenv.Write(t, w.dir, "k.cu", "template <class T>\n"+kernels)
	w.win(source, "sm_80", bounds{"k<Late>": "64,2"})
	w.wantExport(0, "-o "+header, "", "")
	testenv.Write(t, w.dir, "k.cu", "#include \"tuned_bounds.h\"\ntemplate <class T> TUNED_BOUNDS_k(T)\n"+kernels)
	if text := testenv.Read(t, header); strings.Contains(text, "std::") || boundsOf(w.compiled(source, "sm_80")) != "(64,2) (64,3) none" {
		t.Error(text)
	}
}

func TestAHelperIsGivenToEachTargetThatComesToNeedIt(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `#ifndef TUNED_BOUNDS_k
#define TUNED_BOUNDS_k(T) __launch_bounds__(128)
#endif
template <class T> __global__ void TUNED_BOUNDS_k(T) k(int* x) { *x = sizeof(T); }
#define BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
template <class T> __global__ void BOUNDS(128, 1) called(int* x) { *x = sizeof(T); }
struct Late {};
template __global__ void k<Late>(int*);
template __global__ void called<Late>(int*);
template __global__ void called<int>(int*);
`)
	for _, arch := range []string{"sm_90", "sm_80"} {
		w.win(source, arch, bounds{"k<Late>": "128,2", "called<Late>": "128,3"})
		w.tune(0, "apply", "--write", "--arch="+arch)
	}
	if again, _ := w.tune(0, "apply"); again != "" || strings.Count(testenv.Read(t, source), "#define LBTUNE_IS_NAMED") != 1 {
		t.Errorf("got:\n%s\nand then:\n%s", testenv.Read(t, source), again)
	}
}

func TestUntunedInstantiationsKeepTheirCodeUnderTheBuildsLimits(t *testing.T) {
	for compiler, c := range map[string]struct{ file, arch, flag string }{
		"nvcc":  {"k.cu", "sm_90", "-maxrregcount=32"},
		"hipcc": {"k.hip", "gfx942", "--gpu-max-threads-per-block=256"},
	} {
		t.Run(compiler, func(t *testing.T) {
			w := newWorkbench(t, compiler)
			before, after := withMacros(`#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
template <int N> __device__ void live(float* x) {
  float v[N];
  for (int i = 0; i < N; i++) v[i] = x[threadIdx.x + i * blockDim.x];
  __syncthreads();
  for (int i = 0; i < N; i++) x[threadIdx.x + i] = v[i] * v[N - 1 - i];
}
template <int N> __global__ void «TUNED_BOUNDS_sized(N)» sized(float* x) { live<N>(x); }
template <class F> __global__ void each(F f) { f(); }
void run(float* x) {
  sized<4><<<1, 64>>>(x), sized<40><<<1, 64>>>(x);
  each<<<1, 64>>>([=] __device__() { live<4>(x); });
  each<<<1, 64>>>([=] __device__() { live<40>(x); });
}
`)
			source, flags := testenv.Write(t, w.dir, c.file, before), []string{c.flag}
			if compiler == "nvcc" {
				flags = append(flags, "--extended-lambda")
			}
			original := w.compiled(source, c.arch, c.flag)
			tuned := []string{"each<run(float*)::{lambda()#1}>", "sized<4>"}
			for _, name := range tuned {
				w.tune(0, "run", append([]string{source, "--kernel", name, "--arch", c.arch, "--block=64", "--max-threads=256", "--compile-only", secondArgument[compiler], "--"}, flags...)...)
			}
			w.tune(0, "export", "--bound=256,2", "--kernel=sized<4>", "-o", filepath.Join(w.dir, "tuned_bounds.h"))
			w.tune(0, "apply", "--bound=256,2", "--write")
			for _, file := range []string{source, testenv.Write(t, w.dir, "exported_"+c.file, after)} {
				built := w.compiled(file, c.arch, c.flag)
				for _, k := range original.Kernels {
					if got := built.Kernel(k.Signature); !slices.Contains(tuned, k.Name) && (got.CodeHash != k.CodeHash || mostThreads(got) != mostThreads(k)) {
						t.Errorf("%s has other code or another limit in:\n%s", k.Name, testenv.Read(t, file))
					}
				}
			}
		})
	}
}

var secondArgument = map[string]string{"nvcc": "--min-blocks=2", "hipcc": "--min-waves=2"}

func mostThreads(k *compile.Kernel) int { return max(k.Bound.MaxThreads, k.ThreadFlag.Limit) }

func TestAnExportCompilesAUnitOnceForAllItsWinners(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	source := testenv.Write(t, w.dir, "k.cu", `namespace lib { __global__ void apart(int*); }
__global__ void lib::apart(int* x) { *x = 1; }
__global__ void plain(int* x) { *x = 2; }
template <class, int> __global__ void scan(int*);
template <typename T, int N> __global__ void scan(int* x) { *x = N; }
template <class F> __global__ void each(F f) { f(); }
namespace { struct Hidden {}; }
template __global__ void scan<int, 1>(int*);
template __global__ void scan<Hidden, 2>(int*);
void run(int* x, int* y) { each<<<1, 1>>>([=] __device__() { *x = 1; }), each<<<1, 1>>>([=] __device__() { *x = *y; }); }
`)
	winners := bounds{}
	for i, k := range w.compiled(source, "sm_90").Kernels {
		winners[k.Name] = "64," + string(rune('1'+i))
	}
	w.win(source, "sm_90", winners)
	calls := filepath.Join(w.dir, "calls")
	counting := testenv.Script(t, t.TempDir(), "nvcc", `echo "$*" >> `+calls+"\nexec "+testenv.Tool(t, "nvcc")+` "$@"`)
	t.Setenv(cachedir.Variable, t.TempDir())
	w.wantExport(0, "--compiler="+counting, "type_key", "")
	// One is of the source as it is, one is for the numbers of the types, and one checks the header.
	compiles := slices.DeleteFunc(strings.Split(testenv.Read(t, calls), "\n"), func(call string) bool {
		return !strings.Contains(call, "unit.cup") || strings.Contains(call, " -E ") || strings.Contains(call, "-dryrun")
	})
	if len(compiles) != 3 {
		t.Errorf("the compiles are:\n%s", strings.Join(compiles, "\n"))
	}
}
