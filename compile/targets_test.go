package compile

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func TestTargetsOfABuild(t *testing.T) {
	t.Parallel()
	nvcc, p := testenv.Tool(t, "nvcc"), testPool(t)
	names := func(flags string) string {
		archs, unknown, err := p.Targets(t.Context(), strings.Fields(flags), nvcc)
		if err != nil {
			t.Fatal(err)
		}
		var known []string
		for _, arch := range archs {
			known = append(known, arch.Name())
		}
		return fmt.Sprint(known, unknown)
	}
	for flags, want := range map[string]string{
		"-arch=native --offload-arch=native": "[] []",
		"-arch=sm_90a":                       "[sm_90a] []",
		"--generate-code=arch=compute_90,code=[compute_90] -gencode arch=compute_80,code=[compute_80,sm_80] -gencode arch=compute_35,code=sm_35": "[sm_80 sm_90] [sm_35]",
		"--offload-arch=gfx906:xnack-,gfx1201 --offload-arch=gfx11-generic --offload-arch=gfx1399":                                               "[gfx906:xnack- gfx1201 gfx11-generic] [gfx1399]",
	} {
		if got := names(flags); got != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
	listed, err := exec.Command(nvcc, "--list-gpu-code").Output()
	if err != nil {
		t.Fatal(err)
	}
	all, major := names("-arch=all"), names("-arch all-major")
	for _, name := range strings.Fields(string(listed)) {
		if !strings.Contains(all, name) || strings.HasSuffix(name, "0") && !strings.Contains(major, name) {
			t.Errorf("%s is missing from %s or %s", name, all, major)
		}
	}
	if strings.Contains(major, "sm_86") || !strings.HasSuffix(all, " []") {
		t.Errorf("all is %s, and all-major %s", all, major)
	}
}

func TestGenericAndNewTargetsCompile(t *testing.T) {
	for _, arch := range []string{"gfx9-generic:xnack-", "gfx9-4-generic", "gfx1010", "gfx1151", "gfx12-generic", "gfx1250"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			text := twoKernels("amdgcn-amd-amdhsa", "amdgpu_kernel", `"amdgpu-flat-work-group-size"="1,64" "amdgpu-waves-per-eu"="1,6"`, "")
			u := mustOpenSpec(t, Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), "k.ll", text)}, Arch: testArch(t, arch), Compiler: testenv.Tool(t, "llc-22")})
			k := mustFind(t, u, "a")
			free := mustBuild(t, u, k, gpu.Bound{MaxThreads: 64}).Kernel
			oneWave := gpu.Launch{Block: gpu.Dim{u.Arch.WarpSize()}}
			if held, full := u.Arch.Occupancy(k.Resources, oneWave), u.Arch.Occupancy(free.Resources, oneWave); held.Blocks != 6*4 || held.Limit != gpu.LimitMaxWaves || full.Fraction != 1 {
				t.Errorf("six waves a SIMD give %+v from %+v, and no limit %+v", held, k.Resources, full)
			}
		})
	}
}

func TestAKernelIsFoundByItsEnumerators(t *testing.T) {
	t.Parallel()
	u := openText(t, "k.cu", `namespace ops {
enum class Kind : int { small = -1, large = 1 << 2 };
enum Layout { rows, columns };
template <Kind K, int N, Layout L> __global__ void attend(int* x) { *x = N; }
template __global__ void attend<Kind::small, 64, rows>(int*);
template __global__ void attend<Kind::large, 64, rows>(int*);
template __global__ void attend<Kind::large, 64, columns>(int*);
}`, "sm_90", "nvcc")
	for name, want := range map[string]string{
		"attend<Kind::large, 64, columns>":           "ops::attend<(ops::Kind)4, 64, (ops::Layout)1>",
		"ops::attend<ops::Kind::large,64,ops::rows>": "ops::attend<(ops::Kind)4, 64, (ops::Layout)0>",
		"attend<Kind::small, 64, Layout::rows>":      "ops::attend<(ops::Kind)-1, 64, (ops::Layout)0>",
	} {
		if got := mustFind(t, u, name).Name; got != want {
			t.Errorf("%s finds %s", name, got)
		}
	}
	if _, err := u.Find("attend<Kind::huge, 64, rows>"); !fault.IsInput(err) {
		t.Errorf("an enumerator that does not exist: %v", err)
	}
}

func TestEachGenerationsHashFollowsCalleesAndNotAddresses(t *testing.T) {
	t.Parallel()
	const module = `target triple = "amdgcn-amd-amdhsa"
@g = protected addrspace(1) global i32 0
define internal i32 @callee(i32 %%x) noinline { %%y = mul i32 %%x, %d
  ret i32 %%y }
%s
define amdgpu_kernel void @k(i32 %%x) { %%y = call i32 @callee(i32 %%x)
  store i32 %%y, ptr addrspace(1) @g
  ret void }`
	for _, arch := range []string{"gfx906", "gfx1100", "gfx1201", "gfx1250"} {
		hash := func(factor int, between string) string {
			source := testenv.Write(t, t.TempDir(), "k.ll", fmt.Sprintf(module, factor, between))
			return mustFind(t, mustOpenSpec(t, Spec{Input: Input{Source: source}, Arch: testArch(t, arch), Compiler: testenv.Tool(t, "llc-22")}), "k").CodeHash
		}
		if first := hash(77, ""); first == hash(79, "") || first != hash(77, "define amdgpu_kernel void @other() { ret void }") {
			t.Errorf("%s: the hash misses a changed callee, or changes with another kernel", arch)
		}
	}
}
