package explain

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/testenv"
)

func TestTheLimitThatBitesIsNamed(t *testing.T) {
	const kernel = "\n#include \"mix.cuh\"\n__global__ void %s k(const float* in, float* out, int r) { %s; out[threadIdx.x] = mix<%d>(in, r); }"
	const hip, callee = "#include <hip/hip_runtime.h>", `#include "mix.cuh"
__device__ __attribute__((noinline)) float heavy(const float* in, int r) { return mix<140>(in, r); }`
	for name, c := range map[string]struct {
		file, text, arch, flags string
		cause                   guard.Cause
		cure                    Cure
		want                    string
	}{
		"a flag": {"k.cu", fmt.Sprintf(kernel, "", "", 40), "sm_90", "-maxrregcount=32", guard.ByFlag, InBound, "spills at 32 registers because of -maxrregcount=32"},
		"spills to shared memory": {"k.cu", fmt.Sprintf(kernel, "__launch_bounds__(256, 5)", `asm volatile(".pragma \"enable_smem_spilling\";")`, 48), "sm_90", "",
			guard.ByMinResident, InBound, "to shared memory"},
		"a fixed block":     {"k.cu", fmt.Sprintf(kernel, "__block_size__((256, 1, 1))", "", 40), "sm_90", "", guard.ByHardware, InSource, "__maxnreg__("},
		"a remark of ptxas": {"k.cu", fmt.Sprintf(kernel, "", `asm volatile("setmaxnreg.inc.sync.aligned.u32 240;")`, 4), "sm_90a", "", guard.ByHardware, NoCure, "'setmaxnreg' ignored"},
		"max-waves": {"k.hip", hip + fmt.Sprintf(kernel, "__launch_bounds__(256) __attribute__((amdgpu_waves_per_eu(1, 3)))", "", 8), "gfx942", "",
			guard.ByHardware, InBound, "amdgpu_waves_per_eu(1, 3) holds occupancy down"},
		"a callee's saved registers": {"k.hip", hip + "\n" + callee + "\n__device__ __attribute__((noinline)) float between(const float* in, int r) { return 2 * heavy(in, r); }" +
			"\n__global__ void __launch_bounds__(256) k(const float* in, float* out, int r) { *out = between(in, r); }", "gfx942", "",
			guard.ByHardware, "", "Inline the callee"}, // whether a bound reaches the next step differs between versions of clang
		"a callee's spills": {"k.hip", hip + "\n" + callee + "\n__global__ void k(const float* in, float* out, int r) { *out = heavy(in, r); }", "gfx942", "",
			guard.ByDefaultBlock, InBound, "because of the compiler's default of 1024 threads"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags := append(strings.Fields(c.flags), "-I"+filepath.Dir(testenv.Case(t, "mix.cuh")))
			e, text := explainOne(t, testenv.Write(t, t.TempDir(), c.file, c.text), c.arch, units.Options{Flags: flags, Launch: gpu.Launch{Block: gpu.Dim{256}}})
			if e.RegisterLimit.Cause != c.cause || e.Cure != cmp.Or(c.cure, e.Cure) || !strings.Contains(text, c.want) || (e.Spilled > 0) != (len(e.Spills) > 0) {
				t.Errorf("got %+v, want %s, %s and %q", e, c.cause, c.cure, c.want)
			}
		})
	}
}

func TestTargetsThatCannotBeReadAreNamed(t *testing.T) {
	testenv.Tool(t, "nvdisasm")
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	source, warnings := testenv.Write(t, t.TempDir(), "k.cu", "__global__ void k() {}"), ""
	flags := strings.Fields("-gencode arch=compute_61,code=sm_61 -gencode arch=compute_80,code=compute_80")
	all, err := Explain(t.Context(), pool, source, units.Options{Flags: flags}, func(warning string) { warnings += warning })
	if err != nil || len(all) != 1 || all[0].Arch != "sm_80" || !strings.Contains(warnings, "sm_61") {
		t.Errorf("%+v, %q, %v", all, warnings, err)
	}
}

func TestScratchThatABoundWouldRemoveIsCuredByOne(t *testing.T) {
	testenv.Tool(t, "hipcc")
	for kernel, want := range map[string]string{"unbounded": "__launch_bounds__(256) takes them to 0 bytes", "huge": "more registers do not lessen them"} {
		e, _ := explainOne(t, testenv.Case(t, "scratch.hip"), "gfx942", units.Options{Kernel: kernel, Launch: gpu.Launch{Block: gpu.Dim{256}}})
		if e.Spilled > 0 { // clang 22 gives the arrays registers, and then spills those
			want = "a looser bound"
		}
		if !strings.Contains(e.Advice[0], want) || kernel == "unbounded" && e.Cure != InBound {
			t.Errorf("%s has the cure %s and the advice %q", kernel, e.Cure, e.Advice)
		}
	}
}
