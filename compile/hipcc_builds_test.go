package compile

import (
	"os/exec"
	"strings"
	"testing"

	"lbtune/compile/internal/amd"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

// bareHIP stands for HIP's headers, which take longer to parse than all the rest.
const bareHIP = `#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define BOUND(T) __attribute__((amdgpu_flat_work_group_size(1, T)))
`

func TestXarchFlagsReachOnlyTheirSideOrTarget(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "hipcc")
	source := testenv.Write(t, t.TempDir(), "k.hip", bareHIP+"#ifdef HOST\n#error\n#endif\n__global__ void BOUND(OWN * ALL) k(int* x) { *x = 1; }\n")
	flags := strings.Fields("-nogpuinc -Xarch_gfx942 -DOWN=2 -Xarch_gfx90a -DOWN=4 -Xarch_host -DHOST -Xarch_device -DALL=64 -Xarch_gfx942 -ffast-math -Xarch_host -O0")
	for arch, want := range map[string]int{"gfx942": 128, "gfx90a": 256} {
		if u := mustOpen(t, source, arch, flags...); mustFind(t, u, "k").Bound.MaxThreads != want || u.Warnings != nil {
			t.Errorf("%s has %s and the warnings %q, want %d threads", arch, mustFind(t, u, "k").Bound, u.Warnings, want)
		}
	}
}

func TestAHIPFileThatIsGivenToNVCCIsCUDA(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "nvcc")
	u := mustOpen(t, testenv.Write(t, t.TempDir(), "k.hip", "__global__ void k(int* x) { *x = 1; }\n"), "sm_90", "-x", "cu")
	mustBuild(t, u, mustFind(t, u, "k"), gpu.Bound{MaxThreads: 128})
}

const (
	sharedByUnits = bareHIP + `template <int N> __global__ void both(float* p) { *p = N; }
template __global__ void both<1>(float*);
static __device__ float table[SIZE];
static void* address() { return table; }
static __global__ __attribute__((used)) void local(float* p) { *table += *p; }
`
	callingUnit = "#define SIZE 1\n" + sharedByUnits + `__device__ float heavy(const float*, int);
extern __device__ float gain;
__global__ void LIMIT calls(float* p, int n) { *p = heavy(p + __builtin_amdgcn_workitem_id_x(), n); }
__global__ void reads(float* p) { *p = gain; }
`
	calledUnit = "#define SIZE 2\n" + sharedByUnits + `__device__ float gain;
__global__ void other(float* p) { *p = 3; }
__device__ __attribute__((noinline)) float heavy(const float* p, int n) {
  float v[150], sum = 0;
  _Pragma("unroll") for (int i = 0; i < 150; i++) v[i] = p[i * 64];
  _Pragma("unroll 1") while (n--) _Pragma("unroll") for (int i = 0; i < 150; i++) v[i] = 0.5f * v[i] + v[(i + 7) % 150];
  _Pragma("unroll") for (int i = 0; i < 150; i++) sum += v[i];
  return sum;
}
`
)

func kernelNames(m *Module) (names []string) {
	for _, k := range m.Kernels {
		names = append(names, k.Name)
	}
	return names
}

func TestRelocatableHIPIsLinkedAsItsBuildLinksIt(t *testing.T) {
	t.Parallel()
	hipcc, dir, flags := testenv.Tool(t, "hipcc"), t.TempDir(), strings.Fields("-nogpuinc -O3 -fgpu-rdc -DLIMIT=")
	declared := `struct dim3 { int x, y, z; }; extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);` + "\n"
	own := Input{Source: testenv.Write(t, dir, "a.hip", declared+callingUnit), Flags: flags}
	linked := Input{Source: testenv.Write(t, dir, "b.hip", declared+calledUnit), Flags: flags}
	u := mustOpenSpec(t, Spec{Input: own, Link: []Input{linked}, Arch: testArch(t, "gfx90a")})
	if got := strings.Join(kernelNames(u.Baseline), " "); got != "both<1> calls local reads" || u.Warnings != nil {
		t.Fatalf("the kernels are %s, and the warnings %q", got, u.Warnings)
	}
	_, mark, _ := strings.Cut(mustFind(t, u, "local").Symbol, ".intern.")
	if table := u.Baseline.Globals["table"]; mark == "" || !strings.HasSuffix(table, mark) {
		t.Errorf("the unit's table is %s, and its mark %s", table, mark)
	}
	b, calls := gpu.Bound{MaxThreads: 256}, mustFind(t, u, "calls")
	mustBuild(t, u, mustFind(t, u, "both"), b)
	got := mustBuild(t, u, calls, b).Kernel
	if calls.Resources.Spill() == 0 {
		t.Errorf("the spills of the callee are not counted: %+v", calls.Resources)
	}

	build := exec.Command("sh", "-c", `for s in a b; do "$@" -c $s.hip || exit; done; "$@" --hip-link --cuda-device-only --no-gpu-bundle-output a.o b.o -o all.co`,
		"sh", hipcc, "-nogpuinc", "-O3", "-fgpu-rdc", "--offload-arch=gfx90a", "-DLIMIT=BOUND(256)")
	build.Dir, build.Env = dir, append(build.Environ(), "HIP_PLATFORM=amd")
	if log, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	if whole, err := ReadCodeObject([]byte(testenv.Read(t, dir+"/all.co"))); err != nil || whole.Kernel(got.Signature).CodeHash != got.CodeHash {
		t.Errorf("the build gives other code: %v", err)
	}

	alone := mustOpenSpec(t, Spec{Input: own, Arch: u.Arch})
	if got := strings.Join(kernelNames(alone.Baseline), " "); got != "both<1> local" || len(alone.Warnings) != 1 || !strings.Contains(alone.Warnings[0], "calls, reads") {
		t.Errorf("alone, the kernels are %s, and the warnings %q", got, alone.Warnings)
	}
	if _, err := alone.Find("calls"); err == nil || !strings.Contains(err.Error(), "--link") {
		t.Errorf("a kernel that needs the other unit gave %v", err)
	}
}

func TestTheShortcutServesRelocatableHIP(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "hipcc")
	u := mustOpen(t, testenv.Write(t, t.TempDir(), "k.hip", bareHIP+"__global__ void k(int* x) { *x = 1; }\n"), "gfx942", "-nogpuinc", "-fgpu-rdc")
	if _, err := u.shortcut.Build(t.Context(), amd.Bounds{mustFind(t, u, "k"): {MaxThreads: 64}}); err != nil {
		t.Error(err)
	}
}
