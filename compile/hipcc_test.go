package compile

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/compile/internal/amd"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func mustOpen(t *testing.T, source, arch string, flags ...string) *Unit {
	t.Helper()
	return mustOpenSpec(t, Spec{Input: Input{Source: source, Flags: flags}, Arch: testArch(t, arch)})
}

func mustOpenSpec(t *testing.T, spec Spec) *Unit {
	t.Helper()
	u, err := testPool(t).Open(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// runTool runs a tool as a user would, on text saved under a name, and gives the file that it writes.
func runTool(t testing.TB, name, text, tool string, args ...string) []byte {
	t.Helper()
	dir := t.TempDir()
	output := filepath.Join(dir, "output")
	cmd := exec.Command(testenv.Tool(t, tool), append(args, testenv.Write(t, dir, name, text), "-o", output)...)
	cmd.Env = append(cmd.Environ(), "HIP_PLATFORM=amd")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return []byte(testenv.Read(t, output))
}

func plainHIP(t *testing.T, text, arch string) *Module {
	t.Helper()
	m, err := ReadCodeObject(runTool(t, "plain.hip", text, "hipcc", "--genco", "--no-gpu-bundle-output", "--offload-arch="+arch))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestHIPCandidatesEqualPlainBuilds(t *testing.T) {
	testenv.Tool(t, "hipcc")
	for arch, bounds := range map[string][]gpu.Bound{
		"gfx942":        {{MaxThreads: 256, MinResident: 3}, {MaxThreads: 256, MinResident: 9}, {MaxThreads: 1024}},
		"gfx90a:xnack-": nil,
		"gfx1100":       {{MaxThreads: 256, MinResident: 16}},
	} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			source := testenv.Case(t, "gemm.hip")
			u := mustOpen(t, source, arch)
			k := mustFind(t, u, "gemm")
			for _, b := range append(bounds, gpu.Bound{}, gpu.Bound{MaxThreads: 256}) {
				text := testenv.Read(t, source)
				if !b.IsZero() {
					text = strings.Replace(text, "gemm(", "__launch_bounds__("+b.Arguments()+") gemm(", 1)
				}
				if got, want := mustBuild(t, u, k, b).Kernel, plainHIP(t, text, arch).Kernels[0]; got.CodeHash != want.CodeHash || got.Resources != want.Resources {
					t.Errorf("%s: got %+v, a plain build gives %+v", b, got, want)
				}
			}
			if _, err := u.shortcut.Build(t.Context(), amd.Bounds{k: {MaxThreads: 256}}); err != nil {
				t.Errorf("the shortcut was not taken: %v", err)
			}
			if k.Resources.SharedBytes != 8192 || k.Resources.WaveSize != u.Arch.WarpSize() || len(k.Params) != 4 {
				t.Errorf("as written: %+v", k)
			}
			if tuned := mustBuild(t, u, k, gpu.Bound{MaxThreads: 256}).Kernel.Resources; arch != "gfx1100" &&
				(k.Resources.Registers != 128 || k.Resources.Spill() == 0 || tuned.Registers <= 128 || tuned.Spill() != 0) {
				t.Errorf("no bound gives %+v and (256) gives %+v", k.Resources, tuned)
			}
		})
	}
}

const awkwardHIP = `#include <hip/hip_runtime.h>
__constant__ float gain[4];
__device__ int counter;
__device__ __attribute__((noinline)) float callee(float x) { return x * FACTOR; }
template <int N> __global__ void __launch_bounds__(N * 32, 2) templated(float* x) { x[threadIdx.x] *= gain[N]; }
template __global__ void templated<1>(float*);
template __global__ void templated<2>(float*);
__global__ void __launch_bounds__(128, 4) __launch_bounds__(512, 8) twice(float* x, short n) {
  const float table[] = {2, 3, 5, 7, 11, 13, 17, 19, LAST};
  x[counter++] = callee(table[n]);
}
__global__ void __launch_bounds__(1024) largest(int* x) { *x = blockDim.x; }
__global__ void plain(int* x) { *x = 1; }
`

func TestAwkwardHIP(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "hipcc")
	dir := filepath.Join(t.TempDir(), "a $dir")
	source := testenv.Write(t, dir, "it's.cu", strings.ReplaceAll("\ufeff"+awkwardHIP, "\n", "\r\n"))
	open := func(factor, last string) *Unit {
		return mustOpen(t, source, "gfx90a", "-DFACTOR=("+factor+" + 1)", "-D", "LAST="+last, "--hipcc-func-supp", "-Wall", "-Werror")
	}
	u := open("2", "23")
	for name, want := range map[string]string{"templated<1>": "(32,2)", "templated<2>": "(64,2)", "twice": "(128,4)", "largest": "(1024)", "plain": "none"} {
		if got := mustFind(t, u, name).Bound.String(); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
	if len(u.Warnings) != 1 || !strings.Contains(u.Warnings[0], ":8 gives a kernel two bounds") {
		t.Errorf("warnings: %q", u.Warnings)
	}
	if u.Baseline.Globals["gain"] == "" || u.Baseline.Globals["counter"] == "" {
		t.Errorf("globals: %v", u.Baseline.Globals)
	}
	twice, largest := mustFind(t, u, "twice"), mustFind(t, u, "largest")
	if d, err := u.Declarations(t.Context(), twice); err != nil || !slices.Equal(d[0].Bound, []string{"128", "4"}) || d[0].Line != 8 {
		t.Errorf("declarations: %+v, %v", d, err)
	}
	if params, err := u.Params(t.Context(), largest); err != nil || fmt.Sprint(params) != "[{8 x int*}]" {
		t.Errorf("parameters: %+v, %v", params, err)
	}
	mustBuild(t, u, twice, gpu.Bound{})
	b := gpu.Bound{MinThreads: 64, MaxThreads: 256, MinResident: 3}
	quick := mustBuild(t, u, twice, b)
	u.shortcut = nil
	if slow := mustBuild(t, u, twice, b); slow.Kernel.CodeHash != quick.Kernel.CodeHash || slow.Module.Kernel(largest.Signature).Bound != largest.Bound {
		t.Errorf("from the source: %+v; by the shortcut: %+v", slow.Kernel, quick.Kernel)
	}
	for what, changed := range map[string]*Unit{"callee": open("5", "23"), "constant": open("2", "29")} {
		if mustFind(t, changed, "twice").CodeHash == twice.CodeHash || mustFind(t, changed, "largest").CodeHash != largest.CodeHash {
			t.Errorf("the hashes do not follow a changed %s", what)
		}
	}
}

func TestHIPHashIgnoresWhereThingsLie(t *testing.T) {
	t.Parallel()
	const kernel = "#include <hip/hip_runtime.h>\n__device__ int counter;\n__global__ void k(int* x) { *x = counter++; }\n"
	alone, crowded := plainHIP(t, kernel, "gfx1030"), plainHIP(t, kernel+"__global__ void other(int* x) { *x = 1; }\n", "gfx1030")
	if a, b := alone.Match("k")[0], crowded.Match("k")[0]; a.CodeHash != b.CodeHash {
		t.Errorf("another kernel in the file changed the hash: %+v, %+v", a, b)
	}
	for size := range alone.Image {
		if _, err := ReadCodeObject(alone.Image[:size]); err == nil || !strings.Contains(err.Error(), "build it again") {
			t.Fatalf("cut to %d of %d bytes: %v", size, len(alone.Image), err)
		}
	}
}

func TestClangCalledAsCMakeDoes(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "hipcc")
	dir := t.TempDir()
	testenv.Write(t, dir, "k.hip", "__attribute__((global)) void k(int* x) { *x = 1; }\n")
	flags := strings.Fields("-nogpuinc -nogpulib -O3 --offload-arch=gfx90a:xnack- --offload-arch=gfx1030 -mwavefrontsize64 -mcumode -fgpu-rdc -MD -MT k.o -MF k.o.d -o k.o -x hip -c")
	spec := Spec{Input: Input{Source: "k.hip", Dir: dir, Flags: flags}, Arch: testArch(t, "gfx1030"), Compiler: testenv.Tool(t, "clang++-19")}
	u := mustOpenSpec(t, spec)
	r := mustBuild(t, u, mustFind(t, u, "k"), gpu.Bound{MaxThreads: 128, MinResident: 2}).Kernel.Resources
	if left, _ := os.ReadDir(dir); len(left) != 1 || u.Arch.WarpSize() != 64 || !r.CUMode || len(u.Warnings) != 0 || len(Targets(flags)) != 2 {
		t.Errorf("files %v, resources %+v, warnings %q", left, r, u.Warnings)
	}
}

func TestShortcutServesAnOlderClang(t *testing.T) {
	t.Parallel()
	source := testenv.Write(t, t.TempDir(), "k.hip", "__attribute__((global)) void k(int* x) { *x = 1; }\n")
	u := mustOpenSpec(t, Spec{Input: Input{Source: source, Flags: []string{"-nogpuinc", "-nogpulib", "-O3"}}, Arch: testArch(t, "gfx908"), Compiler: testenv.Tool(t, "clang++-15")})
	for _, threads := range []int{64, 128} { // the second has another workspace than the one planned for
		if _, err := u.shortcut.Build(t.Context(), amd.Bounds{mustFind(t, u, "k"): {MaxThreads: threads}}); err != nil {
			t.Error(err)
		}
	}
}

func wantOpenError(t *testing.T, spec Spec, status int, want string) {
	t.Helper()
	if _, err := testPool(t).Open(t.Context(), spec); fault.ExitStatus(err) != status || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want status %d and %q", err, status, want)
	}
}

func TestHIPErrors(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "hipcc")
	good, gfx942 := Input{Source: testenv.Case(t, "gemm.hip")}, testArch(t, "gfx942")
	bad := Input{Source: testenv.Write(t, t.TempDir(), "bad.hip", "\nint x = oops;\n")}
	wantOpenError(t, Spec{Input: good, Arch: testArch(t, "sm_90")}, 2, "--arch gfx942")
	wantOpenError(t, Spec{Input: bad, Arch: gfx942}, 2, "bad.hip:2:9: error")
	wantOpenError(t, Spec{Input: good, Arch: testArch(t, "gfx950"), Compiler: testenv.Tool(t, "clang++-19")}, 2, "cannot compile for gfx950")
	wantOpenError(t, Spec{Input: good, Arch: gfx942, Compiler: "gcc"}, 2, "neither hipcc nor clang")
}

func TestMissingToolsNameTheCure(t *testing.T) {
	if _, err := os.Stat("/opt/rocm"); err == nil {
		t.Skip("ROCm is found without PATH")
	}
	for _, name := range []string{"PATH", "ROCM_PATH", "HIP_PATH"} {
		t.Setenv(name, t.TempDir())
	}
	wantOpenError(t, Spec{Input: Input{Source: testenv.Case(t, "gemm.hip")}, Arch: testArch(t, "gfx942")}, 3, "install ROCm")
	wantOpenError(t, Spec{Input: Input{Source: example(t, "gemm_gfx942/gemm.ll")}, Arch: testArch(t, "gfx942")}, 3, "install LLVM")
}

func FuzzReadCodeObject(f *testing.F) {
	object := runTool(f, "k.ll", twoKernels("amdgcn-amd-amdhsa", "amdgpu_kernel", "", ""), "llc-19", "-mcpu=gfx942", "-filetype=obj")
	f.Add(runTool(f, "k.o", string(object), "ld.lld-19", "-shared"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if m, err := ReadCodeObject(image); err == nil && slices.ContainsFunc(m.Kernels, func(k *Kernel) bool { return k.CodeHash == "" }) {
			t.Error("a kernel has no hash")
		}
	})
}
