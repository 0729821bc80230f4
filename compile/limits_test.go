package compile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/testenv"
)

// openText opens a source that may use mix<N>, which keeps about N values live.
func openText(t *testing.T, name, text, arch, compiler string, flags ...string) *Unit {
	t.Helper()
	return mustOpenSpec(t, textSpec(t, name, text, arch, compiler, flags...))
}

func textSpec(t *testing.T, name, text, arch, compiler string, flags ...string) Spec {
	t.Helper()
	const prelude = `#include "mix.cuh"
#define KERNEL(name, live, ...) extern "C" __global__ void __VA_ARGS__ name(const float* in, float* out, int r) { out[threadIdx.x] = mix<live>(in, r); }
`
	text = prelude + text
	if strings.HasSuffix(name, ".hip") {
		text = "#include <hip/hip_runtime.h>\n" + text
	}
	flags = append(flags, "-I"+filepath.Dir(testenv.Case(t, "mix.cuh")))
	return Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), name, text), Flags: flags}, Arch: testArch(t, arch), Compiler: testenv.Tool(t, compiler)}
}

// forToolkits runs a test with the usual nvcc and with one from before 12.5.
func forToolkits(t *testing.T, test func(t *testing.T, nvcc string)) {
	t.Parallel()
	for name, nvcc := range map[string]string{"usual": "nvcc", "old": os.Getenv("LBTUNE_TEST_OLD_NVCC")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if nvcc == "" {
				testenv.Missing(t, "the nvcc 12.4 of LBTUNE_TEST_OLD_NVCC")
			}
			test(t, nvcc)
		})
	}
}

func examine(u *Unit, k, reference *Kernel, threads int) guard.Report {
	return guard.Examine(guard.Case{Arch: u.Arch, Launches: []gpu.Launch{{Block: gpu.Dim{threads}}}, Kernel: k, Reference: reference})
}

// wantLimits holds each kernel's register limit to its text, and to the registers that the compiler gave it.
func wantLimits(t *testing.T, u *Unit, want map[string]string) {
	t.Helper()
	for name, text := range want {
		k := mustFind(t, u, name)
		l := guard.RegisterLimit(u.Arch, k)
		if got := fmt.Sprint(l.Most, " ", l.Cause, " ", l.Text); got != text || k.Resources.Registers > l.Most || k.Resources.Spill() > 0 && k.Resources.Registers < l.Most {
			t.Errorf("%s: %s, with %+v; want %s", name, got, k.Resources, text)
		}
	}
}

func TestTheLimitThatBitesOnNVIDIA(t *testing.T) {
	forToolkits(t, func(t *testing.T, nvcc string) {
		u := openText(t, "k.cu", `KERNEL(plain, 40, ) KERNEL(small, 40, __launch_bounds__(128)) KERNEL(large, 40, __launch_bounds__(1024))
KERNEL(clustered, 40, __launch_bounds__(256, 6, 2)) KERNEL(capped, 40, __maxnreg__(40)) KERNEL(raised, 40, __maxnreg__(8))`, "sm_90", nvcc, "--maxrregcount", "32")
		wantLimits(t, u, map[string]string{
			"plain": "32 flag -maxrregcount=32", "small": "255 hardware the limit of sm_90", "large": "64 max-threads __launch_bounds__(1024)",
			"clustered": "40 min-resident __launch_bounds__(256, 6, 2)", "capped": "40 attribute __maxnreg__(40)", "raised": "24 attribute __maxnreg__(8)",
		})
		k := mustFind(t, u, "plain")
		uncapped, err := u.References(t.Context()).Uncapped(k)
		if detail := examine(u, k, uncapped, 256).Detail(); err != nil || !strings.Contains(detail, "since -maxrregcount=32 holds it to 32") {
			t.Errorf("%q, %v", detail, err)
		}
	})
}

func TestFlagsOfPtxasLimitAKernelToo(t *testing.T) {
	t.Parallel()
	u := openText(t, "k.cu", "KERNEL(plain, 40, ) KERNEL(fixed, 40, __block_size__((256, 1, 1)))", "sm_90", "nvcc", "-Xptxas", "--maxntid=512,--minnctapersm=3")
	wantLimits(t, u, map[string]string{"plain": "40 flag -minnctapersm=3"})
	plain, fixed := mustFind(t, u, "plain"), mustFind(t, u, "fixed")
	if r := examine(u, plain, nil, 1024); r.Fatal() != guard.LaunchError || !strings.Contains(r.Detail(), "-maxntid=512") {
		t.Errorf("a block of 1024: %+v", r)
	}
	if guard.TakesNoBound(plain) != "" || !strings.Contains(guard.TakesNoBound(fixed), "__block_size__ fixes its block at 256") {
		t.Errorf("%+v and %+v", plain, fixed)
	}
}

func TestPTXIsUncappedWithoutItsRegisterLimit(t *testing.T) {
	t.Parallel()
	u := openAsPTX(t, openText(t, "k.cu", "KERNEL(k, 40, __maxnreg__(32))", "sm_90", "nvcc"))
	k := mustFind(t, u, "k")
	if uncapped, err := u.References(t.Context()).Uncapped(k); err != nil || k.Resources.Spill() == 0 || uncapped.Resources.Spill() > 0 {
		t.Errorf("%+v, and uncapped %+v, %v", k, uncapped, err)
	}
}

func TestTheLimitThatBitesOnAMD(t *testing.T) {
	t.Parallel()
	const source = `KERNEL(plain, 8, ) KERNEL(waves, 80, __launch_bounds__(256, 8)) KERNEL(capped, 80, __launch_bounds__(256) __attribute__((amdgpu_num_vgpr(32))))
KERNEL(sparse, 8, __launch_bounds__(256) __attribute__((amdgpu_waves_per_eu(1, 3))))
KERNEL(dropped, 8, __launch_bounds__(256) __attribute__((amdgpu_waves_per_eu(2, 30))))`
	u := openText(t, "k.hip", source, "gfx942", "hipcc", "--gpu-max-threads-per-block=512")
	wantLimits(t, u, map[string]string{"plain": "256 flag --gpu-max-threads-per-block=512", "waves": "64 min-resident __launch_bounds__(256, 8)", "capped": "64 attribute amdgpu_num_vgpr(32)"})
	if r := examine(u, mustFind(t, u, "plain"), nil, 1024); r.Fatal() != guard.LaunchError || !strings.Contains(r.Detail(), "--gpu-max-threads-per-block=512") {
		t.Errorf("a block of 1024: %+v", r)
	}
	sparse := mustFind(t, u, "sparse")
	if fit := examine(u, sparse, nil, 256).Occupancy; fit.Blocks != 3 || fit.Limit != gpu.LimitMaxWaves || !slices.Contains(guard.Limits(u.Arch, sparse), "amdgpu_waves_per_eu(1, 3)") {
		t.Errorf("%+v fills %+v", sparse, fit)
	}
	if freed := mustBuild(t, u, sparse, sparse.Bound).Kernel; examine(u, freed, nil, 256).Occupancy.Blocks <= 3 {
		t.Errorf("a bound left the upper end in place: %+v", freed)
	}
	if r := examine(u, mustFind(t, u, "dropped"), nil, 256); r.Fatal() != guard.Ignored || !strings.Contains(r.Detail(), "both ends") {
		t.Errorf("an upper end past the hardware's: %+v", r)
	}
	wantLimits(t, openText(t, "k.hip", source, "gfx906", "hipcc"), map[string]string{
		"plain": "64 default-block the compiler's default of 1024 threads a block", "capped": "32 attribute amdgpu_num_vgpr(32)"})
}

func TestACalleesSpillsCountOnAMD(t *testing.T) {
	for _, arch := range []string{"gfx942", "gfx1030"} { // RDNA groups its stores, which hides them in assembly
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			u := openText(t, "k.hip", `static __device__ __attribute__((noinline)) float heavy(const float* in, int r) { return mix<140>(in, r); }
__device__ __attribute__((noinline)) float between(const float* in, int r) { return 2 * heavy(in, r); }
__global__ void __launch_bounds__(1024) calls(const float* in, float* out, int r) { out[threadIdx.x] = between(in, r); }
KERNEL(alone, 8, )`, arch, "hipcc")
			calls := mustFind(t, u, "calls")
			looser := mustBuild(t, u, calls, gpu.Bound{MaxThreads: 256}).Kernel
			if calls.Resources.Spill() < 140-128 || looser.Resources.Spill() >= calls.Resources.Spill() || arch == "gfx942" && looser.Resources.Spill() > 0 || mustFind(t, u, "alone").Resources.Spill() > 0 {
				t.Errorf("(1024) gives %+v, and (256) %+v", calls.Resources, looser.Resources)
			}
		})
	}
}

func TestCalleesThatDoNotSpillAreCompiledToMachineIROnce(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "gfx1030"} {
		dir := t.TempDir()
		spec := textSpec(t, "k.hip", `static __device__ __attribute__((noinline)) void leaf(volatile float* p) { *p = 1; }
static __device__ __attribute__((noinline)) void between(volatile float* p) { leaf(p); *p = 2; }
__global__ void __launch_bounds__(256) calls(float* p) { between(p); }
KERNEL(alone, 8, )`, arch, "hipcc")
		spec.Compiler = testenv.Script(t, dir, "hipcc", fmt.Sprintf(`echo "$@" >> '%s/calls'; exec hipcc "$@"`, dir))
		u := mustOpenSpec(t, spec)
		calls := mustBuild(t, u, mustFind(t, u, "alone"), gpu.Bound{MaxThreads: 128}).Module.Kernel(mustFind(t, u, "calls").Signature)
		if compiles := strings.Count(testenv.Read(t, dir+"/calls"), "-stop-after"); compiles != 1 || calls.Resources.StackBytes == 0 || calls.Resources.Spill() > 0 {
			t.Errorf("%s: %d compiles to machine IR, and %+v", arch, compiles, calls.Resources)
		}
	}
}

func TestACalleesSpillsCountInIR(t *testing.T) {
	t.Parallel()
	text := `target triple = "amdgcn-amd-amdhsa"
define internal void @heavy(ptr addrspace(1) %p) noinline "amdgpu-flat-work-group-size"="1,1024" {
  %v = load volatile <96 x i32>, ptr addrspace(1) %p
  store volatile <96 x i32> %v, ptr addrspace(1) %p
  ret void }
define amdgpu_kernel void @k(ptr addrspace(1) %p) { call void @heavy(ptr addrspace(1) %p)
  ret void }`
	for _, llc := range []string{"llc-15", "llc-22"} {
		u := mustOpenSpec(t, Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), "k.ll", text)}, Arch: testArch(t, "gfx906"), Compiler: testenv.Tool(t, llc)})
		if r := mustFind(t, u, "k").Resources; r.Spill() < 96-64 {
			t.Errorf("%s: %+v", llc, r)
		}
	}
}

func TestSpillsToSharedMemoryCount(t *testing.T) {
	for _, arch := range []string{"sm_80", "sm_90", "sm_120"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			u := openText(t, "k.cu", `__global__ void __launch_bounds__(256, 5) k(const float* in, float* out, int r) {
  __shared__ float own[64];
  own[r] = *in;
  __syncthreads();
  asm volatile(".pragma \"enable_smem_spilling\";");
  out[threadIdx.x] = mix<48>(in, r) + own[threadIdx.x];
}`, arch, "nvcc")
			k := mustFind(t, u, "k")
			looser := mustBuild(t, u, k, gpu.Bound{MaxThreads: 256, MinResident: 1}).Kernel
			// Each slot of the spill area, which ptxas adds to the kernel's own shared memory, is stored at least once.
			r, area := k.Resources, (k.Resources.SharedBytes-looser.Resources.SharedBytes)/256
			if area == 0 || r.SharedSpillBytes < area || looser.Resources.Spill() > 0 || !strings.Contains(examine(u, k, looser, 256).Detail(), "to shared memory") {
				t.Errorf("%+v, and looser %+v", r, looser.Resources)
			}
		})
	}
}

func TestReservedSharedMemoryIsLeftOut(t *testing.T) {
	forToolkits(t, func(t *testing.T, nvcc string) {
		const source = `__global__ void own(float* p) { __shared__ float s[1000]; s[threadIdx.x] = *p; __syncthreads(); *p = s[(int)p[1]]; }
__global__ void dynamic(float* p) { extern __shared__ float d[]; *p = d[threadIdx.x]; }`
		for _, build := range [][2]string{{"sm_80", "-rdc=true"}, {"sm_90", "-rdc=false"}, {"sm_90", "-rdc=true"}} {
			u := openText(t, "k.cu", source, build[0], nvcc, build[1])
			cubin, err := ReadCubin(u.Baseline.Image)
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range []*Module{u.Baseline, cubin} {
				if own, dynamic := m.Match("own")[0].Resources.SharedBytes, m.Match("dynamic")[0].Resources.SharedBytes; own != 4000 || dynamic != 0 {
					t.Errorf("%s: %d and %d bytes, want 4000 and 0", build, own, dynamic)
				}
			}
		}
	})
}

const reallocating = `__device__ INLINING void release() { asm volatile("setmaxnreg.dec.sync.aligned.u32 24;"); }
__global__ void __launch_bounds__(256, 1) k(const float* in, float* out, int r) {
  if (threadIdx.x < 128) return release();
  asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  out[threadIdx.x] = mix<8>(in, r);
}
KERNEL(other, 8, )`

func TestSetmaxnregIsSeenByEveryToolkit(t *testing.T) {
	forToolkits(t, func(t *testing.T, nvcc string) {
		u := openText(t, "k.cu", reallocating, "sm_90a", nvcc, "-DINLINING=__forceinline__")
		k := mustFind(t, u, "k")
		if r := k.Reallocation; r == nil || *r != (Reallocation{Release: 24, Claim: 240}) || len(examine(u, k, nil, 256).Problems) > 0 || mustFind(t, u, "other").Reallocation != nil {
			t.Fatalf("as written: %+v, %+v", k, r)
		}
		for blocks, want := range map[int]string{2: "would hang", 0: "'setmaxnreg' ignored"} {
			if r := examine(u, mustBuild(t, u, k, gpu.Bound{MaxThreads: 256, MinResident: blocks}).Kernel, k, 256); r.Fatal() != guard.Unsafe || !strings.Contains(r.Detail(), want) {
				t.Errorf("min-blocks %d: %+v", blocks, r)
			}
		}
		u = openText(t, "k.cu", reallocating, "sm_90a", nvcc, "-DINLINING=__noinline__", "-rdc=true")
		k = mustFind(t, u, "k")
		if *k.Reallocation != (Reallocation{Release: 24, Claim: 240, Dropped: true}) || !strings.Contains(examine(u, k, nil, 256).Detail(), "across compilation units") || mustFind(t, u, "other").Remarks != nil {
			t.Errorf("relocatable: %+v, %+v", k, k.Reallocation)
		}
	})
}

// wgmmaKernel keeps two accumulators of that many registers in flight.
func wgmmaKernel(declaration string, registers int) string {
	var body string
	for _, accumulator := range []string{"d", "e"} {
		var places, operands []string
		for i := range registers {
			places, operands = append(places, fmt.Sprint("%", i)), append(operands, fmt.Sprintf(`"+f"(%s[%d])`, accumulator, i))
		}
		body += fmt.Sprintf(`asm volatile("wgmma.mma_async.sync.aligned.m64n%dk16.f32.f16.f16 {%s}, %%%d, %%%[3]d, 1, 1, 1, 0, 0;" : %s : "l"(a + i));`+"\n",
			2*registers, strings.Join(places, ","), registers, strings.Join(operands, ","))
	}
	return fmt.Sprintf(`%s(unsigned long long a, float* out, int steps) {
  float d[%d] = {}, e[%[2]d] = {};
  for (int i = 0; i < steps; i++) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    %s asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  }
  _Pragma("unroll") for (int i = 0; i < %[2]d; i++) out[threadIdx.x + 128 * i] = d[i] * e[i];
}
`, declaration, registers, body)
}

func TestSerialisedWgmmaIsPassedOn(t *testing.T) {
	forToolkits(t, func(t *testing.T, nvcc string) {
		u := openText(t, "k.cu", wgmmaKernel("__global__ void __launch_bounds__(128, 4) tile", 64)+"KERNEL(other, 8, )", "sm_90a", nvcc)
		k := mustFind(t, u, "tile")
		if r := examine(u, k, nil, 128); len(r.Problems) != 1 || r.Problems[0].Kind != guard.CompilerRemark || !strings.HasSuffix(r.Detail(), "for the wgmma pipeline (C7511)") {
			t.Errorf("as written: %+v", r)
		}
		if looser := mustBuild(t, u, k, gpu.Bound{MaxThreads: 128, MinResident: 1}).Kernel; looser.Remarks != nil || mustFind(t, u, "other").Remarks != nil {
			t.Errorf("remarks where there are none: %q", looser.Remarks)
		}
	})
}
