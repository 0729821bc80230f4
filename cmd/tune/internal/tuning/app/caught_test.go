package app

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/compilation"
	"lbtune/internal/testenv"
	"lbtune/results"
)

// dotTemplate is declared through a macro of a header that exists only in memory. BOUND is where a user would write one.
const dotTemplate = `#include "given.h"
__constant__ float scale;
extern __device__ float finish(float);
template <class T> KERNEL BOUND dot(const T* A, T* y, int n) {
  __shared__ T last[32];
  T s = START;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  last[threadIdx.x % 32] = s;
  __syncthreads();
  y[threadIdx.x] = FINISH(s * scale + last[1]);
}`

const numbaSymbol = "_ZN8__main__3dotB2v1B4cw51EPf"

// dotIR is in the dialect of Numba. BOUND is where that adds a bound's annotations.
const dotIR = `target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
@"_ZN08NumbaEnv3dot" = common global i8* null
define void @"NAME"(float* %A, i64 %n) {
entry:
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %c = zext i32 %t to i64
  br label %loop
loop:
  %r = phi i64 [0, %entry], [%next, %loop]
  %s = phi float [0.0, %entry], [%sum, %loop]
  %row = mul i64 %r, %n
  %i = add i64 %row, %c
  %p = getelementptr float, float* %A, i64 %i
  %q = getelementptr float, float* %A, i64 %r
  %a = load float, float* %p
  %x = load float, float* %q
  %product = fmul float %a, %x
  %sum = fadd float %s, %product
  %next = add i64 %r, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  %y = getelementptr float, float* %A, i64 %c
  store float %sum, float* %y
  ret void
}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
@"llvm.used" = appending global [1 x i8*] [i8* bitcast (void (float*, i64)* @"NAME" to i8*)], section "llvm.metadata"
!nvvmir.version = !{ !0 }
!nvvm.annotations = !{ !1 }
!0 = !{ i32 2, i32 0, i32 3, i32 1 }
!1 = !{ void (float*, i64)* @"NAME", !"kernel", i32 1 BOUND}
`

// dotPTX gives the PTX of a kernel with that name, and with BOUND where its directives go.
func dotPTX(t *testing.T, name, directives string) string {
	source := testenv.Write(t, t.TempDir(), "dot.cu", `extern "C" __global__ void `+name+`(const float* A, float* y, int n) {
  float s = 0;
  for (int r = 0; r < n; r++) s += A[(long)r * n + threadIdx.x] * A[r];
  y[threadIdx.x] = s;
}`)
	return strings.Replace(testenv.Read(t, testenv.Build(t, "nvcc", "-ptx", "-arch=sm_90", source)), "\n{", "\n"+directives+" BOUND\n{", 1)
}

// jitRig is the program that compiles its own kernels, under the stand-in driver and with no build.
type jitRig struct {
	*rig
	program string
}

func newJITRig(t *testing.T) jitRig {
	r := jitRig{rig: newRig(t)}
	r.program, r.Build, r.NoBuild, r.Runs, r.settings.CompileOnly = injecttest.Compiles(t), nil, errors.New("there is no build"), 4, true
	t.Setenv("STANDIN_MODULE", "/dev/null")
	return r
}

// route is one way from a source to an image.
type route struct {
	way, source, kernel string
	options             []string
	// written is the bound (128,1) as its source spells it.
	written string
}

func (r jitRig) args(w route, bound string) []string {
	return append([]string{r.program, w.way, testenv.Write(r.t, r.dir, "source", strings.ReplaceAll(w.source, "BOUND", bound)), w.kernel}, w.options...)
}

func (r jitRig) run(w route, bound string) *recording {
	r.t.Helper()
	return r.record(func(o *Options) { o.Program.Args = r.args(w, bound) })
}

var winning = gpu.Bound{MaxThreads: 128, MinResident: 1}

// wonBy gives a study in which a bound has won, without timing anything.
func wonBy(t *testing.T, k *hotKernel, b gpu.Bound) results.Study {
	built, err := k.unit.Build(t.Context(), k.rebuilt, b)
	if err != nil {
		t.Fatal(err)
	}
	return results.Study{
		Key: k.Image, Kernel: k.rebuilt.Name, Symbol: k.rebuilt.Symbol, Arch: k.unit.Arch.Name(), Vendor: gpu.NVIDIA,
		Build: results.Build{Source: k.unit.Source, SourceHash: k.unit.SourceHash, Compiler: k.unit.Compiler},
		Candidates: []results.Candidate{
			{ID: 1, Baseline: true, Status: results.OK, CodeHash: k.rebuilt.CodeHash, Resources: &k.rebuilt.Resources},
			{ID: 2, Bound: b, Status: results.OK, CodeHash: built.Kernel.CodeHash, Resources: &built.Kernel.Resources},
		},
		Verdict: &results.Verdict{Kind: results.Improved, Winner: 2, Speedup: 2}, Application: &results.Application{InProgram: &results.Trial{Runs: 4}},
	}
}

var byNVRTC = route{"nvrtc", dotTemplate, "dot<float>", []string{"-arch=sm_90", "-DSTART=1", "-DFINISH=", "--use_fast_math"}, "__launch_bounds__(128, 1)"}

func (w route) through(name string, options ...string) route {
	w.way, w.options = name, append([]string{"-DSTART=1"}, options...)
	return w
}

func TestACaughtKernelIsRebuiltAsItsProgramWouldBuildIt(t *testing.T) {
	r := newJITRig(t)
	linked := testenv.Build(t, "nvcc", "-cubin", "-rdc=true", "-arch=sm_90", testenv.Write(t, r.dir, "finish.cu", "__device__ float finish(float x) { return x * x; }"))
	numba := route{"nvvm-lto", strings.ReplaceAll(dotIR, "NAME", numbaSymbol), numbaSymbol, []string{"-arch=compute_90", "-gen-lto"}, `, !"maxntidx", i32 128, !"minctasm", i32 1`}
	numbaWithoutLTO := numba
	numbaWithoutLTO.way, numbaWithoutLTO.options = "nvvm-link", numba.options[:1]
	const attribute, argument = "`__launch_bounds__(128, 1)`", "`launch_bounds=(128, 1)`"
	for name, c := range map[string]struct {
		route
		name, advice, linked string
	}{
		"NVRTC":                    {byNVRTC, "dot<float>", attribute, ""},
		"NVRTC with LTO":           {byNVRTC.through("nvrtc-lto", "-arch=sm_90", "-dlto", "-DFINISH="), "dot<float>", attribute, ""},
		"NVRTC with a device link": {byNVRTC.through("nvrtc-link", "-arch=sm_90", "-rdc=true", "-DFINISH=finish"), "dot<float>", attribute, linked},
		"NVVM with LTO":            {numba, "dot", argument, ""},
		"NVVM without LTO":         {numbaWithoutLTO, "dot", argument, ""},
		"ptxas, with a fixed block": {
			route{"ptxas", dotPTX(t, "dot", ".reqntid 128") + `// "dot.py"`, "dot", nil, ".minnctapersm 1"}, "dot", "`maxnreg=", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r.t = t
			if t.Setenv("ALSO", "dot<double>"); c.linked != "" {
				t.Setenv("LINKED", c.linked)
			}
			rec := r.run(c.route, "")
			k := rec.kernels[0]
			if warning := codeWarning(k.unit, k.rebuilt, k.ran); warning != "" || k.rebuilt.Name != c.name {
				t.Fatalf("%s: %s", k.rebuilt.Name, warning)
			}
			mixer, err := compile.NewMixer(t.Context(), []*compile.Unit{k.unit}, nil)
			if err != nil {
				t.Fatal(err)
			}
			module, err := mixer.BuildWithOriginals(t.Context(), compile.Variants{k.rebuilt: winning.Variant()}, inject.OriginalPrefix)
			if err != nil {
				t.Fatal(err)
			}
			built, written := mixer.Find(module, k.rebuilt), r.run(c.route, c.written).kernels[0].ran[0].kernel
			if built.Bound != winning || built.CodeHash == k.rebuilt.CodeHash || built.CodeHash != written.CodeHash || built.RequiredBlock != k.rebuilt.RequiredBlock {
				t.Errorf("the baseline is %+v\nand the candidate %+v,\nwhere the bound in the source gives %+v", k.rebuilt, built, written)
			}
			for _, other := range k.unit.Baseline.Kernels {
				kept := mixer.Find(module, other)
				if other == k.rebuilt {
					kept = module.Kernel(inject.OriginalPrefix + other.Symbol)
				}
				if kept == nil || kept.CodeHash != other.CodeHash || kept.Bound != other.Bound {
					t.Errorf("%s was %+v, and is %+v", other.Name, other, kept)
				}
			}

			r.args(c.route, "")
			if w, _, err := rec.runWith(t.Context(), module, built); err != nil || ms(w.time) != 0.1 || w.missed != "" {
				t.Errorf("the trial gave %+v, %v", w, err)
			}
			study := wonBy(t, k, winning)
			k.study = &study
			k.advise(t.Context(), rec.program)
			if !strings.Contains(study.Verdict.Advice, c.advice) {
				t.Errorf("the advice is %q", study.Verdict.Advice)
			}
			if capped, err := k.unit.Build(t.Context(), k.rebuilt, gpu.Variant{MaxRegisters: 24}); err != nil || capped.Kernel.Resources.Registers > 24 {
				t.Errorf("a cap gave %+v, %v", capped.Kernel, err)
			}
		})
	}
}

func TestWhatElseAProgramMayLoad(t *testing.T) {
	shared := newJITRig(t)
	for name, test := range map[string]func(jitRig){
		"PTX with a cap": testPTXWithACap, "namesakes": testNamesakes, "machine code": testMachineCode, "privacy": testPrivacy, "thread-local storage": testThreadLocal,
		"what the build made": testWhatTheBuildMade, "huge and damaged input": testHugeAndDamaged, "a cap as it is advised": testWrittenCap, "warm survey": testWarmSurvey,
		"no PLT": testWithoutPLT,
	} {
		t.Run(name, func(t *testing.T) {
			shared.t = t
			test(shared)
		})
	}
}

// The stand-in driver makes no code of PTX, so ptxas says what the real one would have run.
func testPTXWithACap(r jitRig) {
	const name = "_kernel_blur_s0_y_yo___block_id_y"
	halide := route{way: "as-it-is", source: dotPTX(r.t, name, ""), kernel: name}
	capped := filepath.Join(r.dir, "capped.cubin")
	if out, err := exec.Command("ptxas", "-arch=sm_90", "-maxrregcount=32", r.args(halide, "")[2], "-o", capped).CombinedOutput(); err != nil {
		r.t.Fatalf("%v\n%s", err, out)
	}
	r.t.Setenv("STANDIN_MODULE", capped)
	rec := r.run(halide, "")
	k := rec.kernels[0]
	if warning := codeWarning(k.unit, k.rebuilt, k.ran); warning != "" || k.rebuilt.Name != "blur" || k.rebuilt.RegisterFlag.Limit != 32 {
		r.t.Fatalf("%+v: %s", k.rebuilt, warning)
	}
	study := wonBy(r.t, k, winning)
	k.study = &study
	k.advise(r.t.Context(), rec.program)
	if !strings.Contains(study.Verdict.Advice, "To use it, set `HL_CUDA_JIT_MAX_REGISTERS=") {
		r.t.Errorf("the advice is %q", study.Verdict.Advice)
	}

	// The toolkit has the driver's own compiler as a static library.
	static, _ := filepath.Glob(filepath.Join(testenv.CUDAInclude(r.t), "..", "lib*", "libnvptxcompiler_static.a"))
	if len(static) == 0 {
		testenv.Missing(r.t, "libnvptxcompiler_static.a")
	}
	compiler := filepath.Join(filepath.Dir(k.caught.Back.Path), "libnvidia-ptxjitcompiler.so.1")
	if err := os.Symlink(testenv.Build(r.t, "c++", "-shared", "-Wl,--whole-archive", static[0], "-Wl,--no-whole-archive"), compiler); err != nil {
		r.t.Fatal(err)
	}
	defer os.Remove(compiler)
	if u, err := rec.program.runner.Pool.Open(r.t.Context(), k.unit.Spec); err != nil || u.Compiler != compiler || u.Baseline.Kernels[0].CodeHash != k.rebuilt.CodeHash {
		r.t.Errorf("beside the driver's compiler, got %+v, %v", u, err)
	}

	k.ran[0].kernel.CodeHash = "other"
	if warning := codeWarning(k.unit, k.rebuilt, k.ran); !strings.Contains(warning, "makes other instructions") {
		r.t.Errorf("other code gives the warning %q", warning)
	}
}

func testNamesakes(r jitRig) {
	first := route{way: "ptxas", source: dotPTX(r.t, "dot", ".reqntid 128"), kernel: "dot"}
	r.t.Setenv("SECOND", testenv.Write(r.t, r.dir, "second", strings.ReplaceAll(first.source, "BOUND", ".minnctapersm 1")))
	kernels := r.run(first, "").kernels
	if len(kernels) != 2 || kernels[0].Time != 2*kernels[1].Time || kernels[0].rebuilt.Bound.MinResident != 0 || kernels[1].rebuilt.Bound.MinResident != 1 {
		r.t.Fatalf("want each variant with its own launch and source; got %+v", kernels)
	}
	for _, k := range kernels {
		if warning := codeWarning(k.unit, k.rebuilt, k.ran); warning != "" {
			r.t.Error(warning)
		}
	}
}

func testMachineCode(r jitRig) {
	cubin := r.cubin("step.cu", "sm_90")
	if _, err := r.try(func(o *Options) { o.Program.Args = []string{r.program, "as-it-is", cubin, "step"} }); err == nil || !strings.Contains(err.Error(), "only as machine code ("+cacheAdvice) {
		r.t.Errorf("a cubin alone gave %v", err)
	}
	const gemm = "ampere_sgemm_128x64_nn"
	cubin = filepath.Join(r.dir, "gemm.cubin")
	if out, err := exec.Command("ptxas", "-arch=sm_90", testenv.Write(r.t, r.dir, "gemm.ptx", strings.ReplaceAll(dotPTX(r.t, gemm, ""), "BOUND", "")), "-o", cubin).CombinedOutput(); err != nil {
		r.t.Fatalf("%v\n%s", err, out)
	}
	if _, err := r.try(func(o *Options) { o.Program.Args = []string{r.program, "as-it-is", cubin, gemm} }); err == nil ||
		!strings.Contains(err.Error(), "nothing to tune: the hot kernels belong to cuBLAS") || strings.Contains(err.Error(), "cache") {
		r.t.Errorf("a library's kernel gave %v", err)
	}
	// What the compiler refuses is a row, beside the kernel that it takes.
	source := strings.ReplaceAll(dotPTX(r.t, "dot", ""), "BOUND", "")
	r.t.Setenv("SECOND", testenv.Write(r.t, r.dir, "second", strings.Replace(source, "ret;", "nonsense;", 1)))
	if rec := r.run(route{way: "as-it-is", source: source, kernel: "dot"}, ""); len(rec.tasks) != 1 || len(rec.skipped) != 1 || !strings.Contains(rec.skipped[0].NotTimed, "nonsense") {
		r.t.Errorf("got %d tasks, and the rows %+v", len(rec.tasks), rec.skipped)
	}
}

func testPrivacy(r jitRig) {
	r.t.Setenv("CUPY_CACHE_DIR", r.dir)
	rec := r.run(byNVRTC, "")
	if log := testenv.Read(r.t, rec.program.folder.file("survey.log")); !strings.Contains(log, "cache "+rec.program.folder.path) {
		r.t.Errorf("the program was left with the user's cache: %s", log)
	}
	saved := filepath.Dir(rec.kernels[0].unit.Source)
	built, _ := filepath.Glob(filepath.Join(os.Getenv(cachedir.Variable), cachedir.Builds, "*"))
	for _, path := range []string{filepath.Dir(saved), filepath.Join(saved, "source.cu"), rec.program.survey.Calls[0], built[0]} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			r.t.Errorf("%s can be read by others: %v", path, err)
		}
	}
}

// A program may hand the driver PTX that its build made, or link that build's cubins as it runs.
func testWhatTheBuildMade(r jitRig) {
	build, source := r.source("step.cu", fmt.Sprintf(stepSource, 3)), filepath.Join(r.dir, "step.cu")
	r.t.Setenv("STANDIN_MODULE", r.cubin("step.cu", "sm_90"))
	for way, flags := range map[string][]string{"as-it-is": {"-ptx"}, "cubin-link": {"-cubin", "-rdc=true"}} {
		image := testenv.Build(r.t, "nvcc", append(flags, "-arch=sm_90", source)...)
		k := r.record(func(o *Options) { o.Build, o.Program.Args = build, []string{r.program, way, image, "step"} }).kernels[0]
		if k.unit.Source != source || k.caught != nil {
			r.t.Errorf("%s: the unit is %s, and the compilation %+v", way, k.unit.Source, k.caught)
		}
	}
}

func testHugeAndDamaged(r jitRig) {
	ptx := route{way: "as-it-is", source: dotPTX(r.t, "dot", ""), kernel: "dot"}
	r.t.Setenv("DAMAGED", "1")
	if k := r.run(ptx, "").kernels[0]; k.caught == nil {
		r.t.Errorf("after a damaged image, got %+v", k)
	}
	r.t.Setenv("PADDED", fmt.Sprint(compilation.MaxBytes+1))
	if _, err := r.try(func(o *Options) { o.Program.Args = r.args(ptx, "") }); err == nil || !strings.Contains(err.Error(), "dot cannot be tuned: what it gave to driver is over 256 MiB") {
		r.t.Errorf("a huge source gave %v", err)
	}
}

func testWrittenCap(r jitRig) {
	k := r.run(byNVRTC, "").kernels[0]
	capped, err := k.unit.Build(r.t.Context(), k.rebuilt, gpu.Variant{MaxRegisters: 24})
	if written := r.run(byNVRTC, "__maxnreg__(24)").kernels[0].ran[0].kernel; err != nil || capped.Kernel.CodeHash != written.CodeHash {
		r.t.Errorf("the candidate is %+v (%v), where the cap in the source gives %+v", capped.Kernel, err, written)
	}
}

func testWithoutPLT(r jitRig) {
	r.program = injecttest.Compiles(r.t, "-fno-plt", "-Wl,-z,now")
	if k := r.run(byNVRTC.through("nvrtc-lto", "-arch=sm_90", "-dlto", "-DFINISH="), "").kernels[0]; k.caught == nil {
		r.t.Errorf("got %+v", k)
	}
}

func testThreadLocal(r jitRig) {
	source := testenv.Write(r.t, r.dir, "greedy.c", `__thread char room[1 << 16] __attribute__((tls_model("initial-exec"))); char *use(void) { return room; }`)
	preload := "LD_PRELOAD=" + testenv.Build(r.t, "cc", "-shared", "-fPIC", source)
	rec := r.record(func(o *Options) { o.Program.Args = append([]string{"env", preload}, r.args(byNVRTC, "")...) })
	if k := rec.kernels[0]; k.caught == nil || k.Launches != 1 {
		r.t.Errorf("got %+v", k)
	}
}

// The first run compiles the kernel and the second finds it in the framework's cache, so it launches without compiling.
func testWarmSurvey(r jitRig) {
	const script = `if [ -e "$TORCHINDUCTOR_CACHE_DIR/k.cubin" ]; then exec "$0" as-it-is "$TORCHINDUCTOR_CACHE_DIR/k.cubin" dot; fi
ptxas -arch=sm_90 "$1" -o "$TORCHINDUCTOR_CACHE_DIR/k.cubin" && exec "$0" as-it-is "$TORCHINDUCTOR_CACHE_DIR/k.cubin" dot`
	source := testenv.Write(r.t, r.dir, "k.ptx", strings.ReplaceAll(dotPTX(r.t, "dot", ""), "BOUND", ""))
	k := r.record(func(o *Options) { o.Program.Args = []string{"sh", "-c", script, r.program, source} }).kernels[0]
	if k.caught == nil || k.Launches != 1 || !strings.Contains(r.said.String(), "now that its kernels are compiled") {
		r.t.Errorf("want the first run's source and only the second's launch; got %+v after\n%s", k, &r.said)
	}
}
