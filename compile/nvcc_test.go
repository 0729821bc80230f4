package compile

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func testPool(t *testing.T) *Pool {
	t.Helper()
	p, err := NewPool(Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func openCUDA(t *testing.T, spec Spec) *Unit {
	t.Helper()
	testenv.Tool(t, "nvcc")
	u, err := testPool(t).Open(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func mustFind(t *testing.T, u *Unit, name string) *Kernel {
	t.Helper()
	k, err := u.Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func mustBuild(t *testing.T, u *Unit, k *Kernel, b gpu.Bound) Build {
	t.Helper()
	built, err := u.Build(t.Context(), k, b)
	if err != nil {
		t.Fatalf("%s %s: %v", k.Name, b, err)
	}
	return built
}

// plainBuild runs nvcc as a user would, on a copy of source with each old text replaced by its new one.
func plainBuild(t *testing.T, source string, replacements []string, flags ...string) *Module {
	t.Helper()
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(replacements); i += 2 {
		if !strings.Contains(string(text), replacements[i]) {
			t.Fatalf("%s lacks %q", source, replacements[i])
		}
	}
	dir := t.TempDir()
	edited := testenv.Write(t, dir, "plain.cu", strings.NewReplacer(replacements...).Replace(string(text)))
	cubin := filepath.Join(dir, "plain.cubin")
	args := append([]string{"-cubin", "-I", filepath.Dir(source), edited, "-o", cubin}, flags...)
	if out, err := exec.Command("nvcc", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	image, err := os.ReadFile(cubin)
	if err != nil {
		t.Fatal(err)
	}
	m, err := ReadCubin(image)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestCandidatesEqualPlainBuilds(t *testing.T) {
	const own = "__launch_bounds__(256, 1) "
	for _, c := range []struct {
		file, arch, old, before string
		bounds                  []gpu.Bound
	}{
		{"gemm.cu", "sm_90", "gemm(", "gemm(", []gpu.Bound{{}, {MaxThreads: 256}, {MaxThreads: 256, MinResident: 1}, {MaxThreads: 256, MinResident: 3},
			{MaxThreads: 256, MinResident: 9}, {MaxThreads: 1024}, {MaxThreads: 1024, MinResident: 1}}},
		{"column_dot.cu", "sm_90", "column_dot(", "column_dot(", []gpu.Bound{{MaxThreads: 128}, {MaxThreads: 128, MinResident: 1}}},
		{"shared_limit.cu", "sm_86", "__launch_bounds__(128, 12)", "", []gpu.Bound{{}, {MaxThreads: 128, MinResident: 2}, {MaxThreads: 768, MinResident: 2}}},
		{"setmaxnreg.cu", "sm_90a", own, "", []gpu.Bound{{MaxThreads: 256}, {MaxThreads: 256, MinResident: 2}}},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			source := testenv.Case(t, c.file)
			u := openCUDA(t, Spec{Input: Input{Source: source}, Arch: testArch(t, c.arch)})
			k := mustFind(t, u, "")
			for _, b := range c.bounds {
				written := c.before
				if !b.IsZero() {
					written = "__launch_bounds__(" + b.Arguments() + ") " + written
				}
				got, want := mustBuild(t, u, k, b).Kernel, plainBuild(t, source, []string{c.old, written}, "-arch", c.arch).Kernels[0]
				if got.CodeHash != want.CodeHash || got.Bound.MaxThreads != want.Bound.MaxThreads || got.Resources.SharedBytes != want.Resources.SharedBytes {
					t.Errorf("%s: got %+v, a plain build gives %+v", b, got, want)
				}
			}
		})
	}
}

func TestEverySpellingTakesABound(t *testing.T) {
	t.Parallel()
	source := testenv.Case(t, "spellings.cu")
	u := openCUDA(t, Spec{Input: Input{Source: source}, Arch: testArch(t, "sm_90")})
	asWritten := plainBuild(t, source, nil, "-arch=sm_90")
	bounded := plainBuild(t, source, []string{
		"BOUNDS(128) KERNEL", "KERNEL", "#define KERNEL __global__", "#define KERNEL __global__ __launch_bounds__(640)",
		"__launch_bounds__(Policy<32, 4>::threads, N > 32 ? 2 : 4)", "", "__launch_bounds__(128, 8)", "",
		"__global__ void", "__global__ void __launch_bounds__(640)",
	}, "-arch=sm_90")
	names := []string{"behind_macros", "templated<24>", "templated<96>", "declared_apart", "overloaded(const float*, float*)",
		"overloaded(float const*, float*, int)", "generated_48", "unnamed_namespace"}
	if len(u.Baseline.Kernels) != len(names) {
		t.Fatalf("kernels:%s", listKernels(u.Baseline.Kernels))
	}
	for _, name := range names {
		k := mustFind(t, u, name)
		if k.CodeHash != asWritten.Kernel(k.Signature).CodeHash {
			t.Errorf("%s: the baseline is not the plain build", name)
		}
		built := mustBuild(t, u, k, gpu.Bound{MaxThreads: 640})
		if built.Kernel.CodeHash != bounded.Kernel(k.Signature).CodeHash {
			t.Errorf("%s: (640) is not the plain build", name)
		}
		for _, other := range built.Module.Kernels {
			sameTemplate := strings.HasPrefix(other.Name, "templated") && strings.HasPrefix(k.Name, "templated")
			if other != built.Kernel && !sameTemplate && other.Bound != u.Baseline.Kernel(other.Signature).Bound {
				t.Errorf("tuning %s changed the bound of %s", name, other.Name)
			}
		}
	}
	if k := mustFind(t, u, "declared_apart"); k.Bound != (gpu.Bound{MaxThreads: 128, MinResident: 8}) || k.Resources.SpillStoreBytes == 0 {
		t.Errorf("declared_apart as written: %+v", k)
	}
	for name, want := range map[string]string{"overloaded": "ambiguous", "templated": "templated<96>", "nothing": "generated_48", "": "name one"} {
		if _, err := u.Find(name); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("Find(%q) = %v, want bad input that says %q", name, err, want)
		}
	}
	declarations, err := u.Declarations(t.Context(), mustFind(t, u, "templated<24>"))
	if err != nil || len(declarations) != 1 {
		t.Fatalf("declarations: %+v, %v", declarations, err)
	}
	if d := declarations[0]; d.File != source || d.FirstLine != 18 || d.Line != 19 || d.LastLine != 20 ||
		!slices.Equal(d.Bound, []string{"Policy<32, 4>::threads", "N > 32 ? 2 : 4"}) || !slices.Equal(d.TemplateParams, []TemplateParam{{Name: "N"}}) {
		t.Errorf("the primary template: %+v", d)
	}
}

func TestRelocatableCodeCountsItsCallees(t *testing.T) {
	t.Parallel()
	kernel, callee := testenv.Case(t, "rdc_kernel.cu"), testenv.Case(t, "rdc_callee.cu")
	spec := Spec{Input: Input{Source: kernel, Flags: []string{"-rdc=true"}}, Link: []Input{{Source: callee}}, Arch: testArch(t, "sm_90")}
	u := openCUDA(t, spec)
	k := mustFind(t, u, "caller")
	if k.Resources.Registers < 128 {
		t.Errorf("%d registers are the caller's alone", k.Resources.Registers)
	}
	want := plainBuild(t, kernel, []string{"caller(", "__launch_bounds__(256) caller("}, "-arch=sm_90", "-rdc=true", "-dlink", callee).Kernels[0]
	if got := mustBuild(t, u, k, gpu.Bound{MaxThreads: 256}).Kernel; got.CodeHash != want.CodeHash {
		t.Errorf("got %+v, a plain build gives %+v", got, want)
	}
	var refusal *Error
	if _, err := u.Build(t.Context(), k, gpu.Bound{MaxThreads: 256, MinResident: 4}); !errors.As(err, &refusal) || !strings.Contains(refusal.Summary, "nvlink") {
		t.Errorf("(256,4) = %v, want the linker's refusal", err)
	}

	spec.Link[0].Flags = []string{"-maxrregcount=40"}
	if capped := mustFind(t, openCUDA(t, spec), "caller"); capped.Resources.SpillStoreBytes == 0 || capped.CodeHash == k.CodeHash {
		t.Errorf("the callee's spills and code do not count: %+v", capped)
	}
	spec.Link = nil
	if _, err := testPool(t).Open(t.Context(), spec); !fault.IsInput(err) || !strings.Contains(err.Error(), "--link") {
		t.Errorf("without the callee: %v", err)
	}
}

const awkwardSource = "\xef\xbb\xbf" + `#include "mix.cuh"
const char* decoy = R"x(__attribute__((global)) void capped(;{ )x";
typedef float real;
struct Pair { int a; double b; };
namespace space { __constant__ float gain[4]; static __device__ int count; }
__device__ __noinline__ float callee(const float* in, int r) { return mix<90>(in, r); }
extern "C" __global__ void __launch_bounds__(1024) calls(Pair p, const real* __restrict__ in, short rounds, float out[]) {
  out[space::count++] = callee(in, rounds) * space::gain[p.a];
}
__global__ void __maxnreg__(40) capped(real* x) { *x = mix<64>(x, 1'000); }
static __global__ void __launch_bounds__(128, 2, 4) clustered(float* x) { *x = '"'; }
void launch() { clustered<<<1, 1>>>(nullptr); }
`

func TestAwkwardSourceWithBuildSystemFlags(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a dir")
	testenv.Write(t, dir, "it's.CPP", strings.ReplaceAll(awkwardSource, "\n", "\r\n"))
	flags := append(strings.Fields(`-forward-unknown-to-host-compiler -O3 --generate-code=arch=compute_80,code=[compute_80,sm_80]
		--generate-code=arch=compute_90,code=[compute_90,sm_90] -Xcompiler -fPIC -MD -MT k.o -MF k.o.d -x cu -c -o k.o`), "-I"+filepath.Dir(testenv.Case(t, "mix.cuh")))
	u := openCUDA(t, Spec{Input: Input{Source: "it's.CPP", Dir: dir, Flags: flags}, Arch: testArch(t, "sm_90")})
	if left, _ := os.ReadDir(dir); len(left) != 1 || u.VirtualArch != "compute_90" || len(u.Warnings) > 0 {
		t.Errorf("files %v, virtual architecture %s, warnings %q", left, u.VirtualArch, u.Warnings)
	}
	if u.Baseline.Globals["space::gain"] == "" || u.Baseline.Globals["space::count"] == "" {
		t.Errorf("globals: %v", u.Baseline.Globals)
	}
	calls := mustFind(t, u, "calls")
	if calls.Resources.SpillStoreBytes == 0 || calls.Resources.StackBytes == 0 {
		t.Errorf("the callee's spills do not count: %+v", calls.Resources)
	}
	params, err := u.Params(t.Context(), calls)
	if want := "[{16 p Pair} {8 in const real* __restrict__} {2 rounds short} {8 out float*}]"; err != nil || fmt.Sprint(params) != want {
		t.Errorf("parameters: %+v, %v", params, err)
	}
	capped := mustFind(t, u, "capped")
	if params, _ := u.Params(t.Context(), capped); fmt.Sprint(params) != "[{8 x float*}]" {
		t.Errorf("parameters from the symbol: %+v", params)
	}
	if free := mustBuild(t, u, capped, gpu.Bound{}).Kernel; capped.MaxRegisters != 40 || free.Resources.Registers <= 40 {
		t.Errorf("__maxnreg__ stayed: %+v", free)
	}
	edits, err := u.frontend.Apply(t.Context(), mustFind(t, u, "clustered"), gpu.Bound{MaxThreads: 64}.Variant())
	if err != nil || !strings.Contains(edits[0].With, "(64, 0, 4)") {
		t.Errorf("the cluster size is lost: %+v, %v", edits, err)
	}
	mustBuild(t, u, mustFind(t, u, "clustered"), gpu.Bound{MaxThreads: 64})
}

func TestCacheFollowsContent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	calls := filepath.Join(dir, "calls")
	wrapper := testenv.Write(t, dir, "nvcc", "#!/bin/sh\necho \"$@\" >>"+calls+"\nexec "+testenv.Tool(t, "nvcc")+" \"$@\"\n")
	if err := os.Chmod(wrapper, 0o755); err != nil {
		t.Fatal(err)
	}
	source := testenv.Write(t, dir, "k.cu", "#include \"n.h\"\n__global__ void k(int* x) { *x = N; }\n")
	cacheDir := t.TempDir()
	p, err := NewPool(Options{CacheDir: cacheDir})
	if err != nil {
		t.Fatal(err)
	}
	open := func(header string, wantCompiles int) *Unit {
		t.Helper()
		testenv.Write(t, dir, "n.h", header)
		u, err := p.Open(t.Context(), Spec{Input: Input{Source: source}, Arch: testArch(t, "sm_80"), Compiler: wrapper})
		if err != nil {
			t.Fatal(err)
		}
		if log, _ := os.ReadFile(calls); strings.Count(string(log), " -cubin ")-strings.Count(string(log), " --dryrun ") != wantCompiles {
			t.Fatalf("want %d compiles:\n%s", wantCompiles, log)
		}
		return u
	}
	first := open("#define N 1\n", 1)
	if again := open("#define N 1\n", 1); again.Baseline.CPU != first.Baseline.CPU || first.Baseline.CPU == 0 {
		t.Errorf("the build took %s, and the cache says %s", first.Baseline.CPU, again.Baseline.CPU)
	}
	if second := open("#define N 2\n", 2); second.SourceHash == first.SourceHash || second.Baseline.Kernels[0].CodeHash == first.Baseline.Kernels[0].CodeHash {
		t.Error("a changed header changed neither hash")
	}
	entries, _ := filepath.Glob(filepath.Join(cacheDir, first.Baseline.Key+"*"))
	if err := os.Truncate(entries[0], 100); err != nil {
		t.Fatal(err)
	}
	open("#define N 1\n", 3)
}

func TestOpenErrors(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "nvcc")
	dir := t.TempDir()
	good := testenv.Case(t, "gemm.cu")
	for want, c := range map[string]struct {
		spec   Spec
		status int
	}{
		"no such file":                   {Spec{Input: Input{Source: "absent.cu"}}, 2},
		"is not a file":                  {Spec{Input: Input{Source: dir}}, 2},
		`bad.cu(2): error: identifier "`: {Spec{Input: Input{Source: testenv.Write(t, dir, "bad.cu", "\n__global__ void k() { oops; }\n")}}, 2},
		"Unknown option '--bogus'":       {Spec{Input: Input{Source: good, Flags: []string{"--bogus"}}}, 2},
		"-dlto":                          {Spec{Input: Input{Source: good, Flags: []string{"-dlto"}}}, 2},
		"is not nvcc":                    {Spec{Input: Input{Source: good}, Compiler: "gcc"}, 2},
		"find the compiler":              {Spec{Input: Input{Source: good}, Compiler: "/absent/nvcc"}, 3},
	} {
		c.spec.Arch = testArch(t, "sm_90")
		if _, err := testPool(t).Open(t.Context(), c.spec); fault.ExitStatus(err) != c.status || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want status %d and %q", err, c.status, want)
		}
	}
}

func TestCompileTimeLimit(t *testing.T) {
	t.Parallel()
	p, err := NewPool(Options{CacheDir: t.TempDir(), Timeout: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	spec := Spec{Input: Input{Source: testenv.Case(t, "gemm.cu")}, Arch: testArch(t, "sm_90"), Compiler: wrap(t, "nvcc", `case "$*" in *gemm*) sleep 60; esac`)}
	var refusal *Error
	if _, err := p.Open(t.Context(), spec); !errors.As(err, &refusal) || !refusal.TimedOut || fault.IsInput(err) {
		t.Errorf("got %v, want a time-out", err)
	}
}

// wrap gives a script that runs some commands and then the compiler.
func wrap(t *testing.T, compiler, commands string) string {
	t.Helper()
	path := testenv.Write(t, t.TempDir(), compiler, "#!/bin/sh\n"+commands+"\nexec "+testenv.Tool(t, compiler)+" \"$@\"\n")
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnOptionsFileIsPartOfTheCacheKey(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "nvcc")
	dir, p, codes := t.TempDir(), testPool(t), map[string]bool{}
	source := testenv.Write(t, dir, "k.cu", "__global__ void k(float* x) { x[0] = x[1] * x[2] + x[3]; }\n")
	for _, flag := range []string{"--fmad=true", "--fmad=false"} {
		testenv.Write(t, dir, "flags.rsp", flag+"\n")
		u, err := p.Open(t.Context(), Spec{Input: Input{Source: source, Dir: dir, Flags: []string{"--options-file", "flags.rsp"}}, Arch: testArch(t, "sm_90")})
		if err != nil {
			t.Fatal(err)
		}
		codes[u.Baseline.Kernels[0].CodeHash] = true
	}
	if len(codes) != 2 {
		t.Error("the second build came from the cache")
	}
}

func testArch(t *testing.T, name string) gpu.Arch {
	t.Helper()
	arch, err := gpu.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return arch
}
