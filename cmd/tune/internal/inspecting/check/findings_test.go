package check

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lbtune/internal/guard"
	"lbtune/internal/testenv"
)

func TestALossOfOccupancySaysHowMuchDynamicSharedMemoryEndsIt(t *testing.T) {
	gemm := strings.Replace(testenv.Read(t, testenv.Case(t, "gemm.cu")), "void gemm", "void __launch_bounds__(256, 1) gemm", 1)
	dynamic := strings.NewReplacer(" gemm(", " dynamic(", "float acc[8][8] = {};", "float acc[8][8] = {}; extern __shared__ int more[]; more[t] = n;").Replace(gemm)
	pool, r := newPool(t), request(t, "sm_90", testenv.Write(t, t.TempDir(), "k.cu", gemm+dynamic))
	report, caveat := mustRun(t, pool, r), regexp.MustCompile(`over (\d+) bytes of dynamic`)
	wantFindings(t, report, map[string]string{"gemm": "occupancy-loss", "dynamic": "occupancy-loss"})
	most := caveat.FindStringSubmatch(fmt.Sprint(named(t, report, "dynamic").Findings))
	if most == nil || caveat.MatchString(fmt.Sprint(named(t, report, "gemm").Findings)) {
		t.Fatal("the kernel with dynamic shared memory, and no other, should name it")
	}
	r.Kernel = "dynamic"
	r.Launch.SharedBytes, _ = strconv.Atoi(most[1])
	wantFindings(t, mustRun(t, pool, r), map[string]string{"dynamic": "occupancy-loss"})
	r.Launch.SharedBytes++
	wantFindings(t, mustRun(t, pool, r), map[string]string{"dynamic": ""})
}

func TestAKernelThatSpillsWithEveryRegisterTakesNoUncappedBuild(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	r := request(t, "sm_90", testenv.Write(t, dir, "k.cu", generatedHead+"__global__ void __launch_bounds__(128, 2) k(float* p, int n) { *p = mix<270>(p, n); }"))
	r.Compiler = testenv.Script(t, dir, "nvcc", fmt.Sprintf(`echo "$@" >> '%s/calls'; exec nvcc "$@"`, dir))
	report := mustRun(t, newPool(t), r)
	wantFindings(t, report, map[string]string{"k": ""})
	calls := testenv.Read(t, dir+"/calls")
	if compiles := strings.Count(calls, " -cubin ") - strings.Count(calls, " --dryrun -cubin "); report.Kernels[0].Spilled == 0 || compiles != 2 {
		t.Errorf("%+v took %d compiles", report.Kernels[0].State, compiles)
	}
}

func wantSaid(t *testing.T, r *Report, phrases map[string][]string) {
	t.Helper()
	for name, all := range phrases {
		for _, phrase := range all {
			if findings := fmt.Sprint(named(t, r, name).Findings); !strings.Contains(findings, phrase) {
				t.Errorf("%s has %s, without %q", name, findings, phrase)
			}
		}
	}
}

func TestWavesWrittenApartFromTheBoundAreNamed(t *testing.T) {
	testenv.Tool(t, "hipcc")
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	report := mustRun(t, newPool(t), request(t, "gfx942", testenv.Write(t, dir, "k.hip", generatedHead+`#define BODY(live) (float* p, int n) { *p = mix<live>(p, n); }
__global__ void __attribute__((amdgpu_waves_per_eu(8))) alone BODY(48)
__global__ void __launch_bounds__(256) __attribute__((amdgpu_waves_per_eu(8))) beside BODY(48)
__global__ void __launch_bounds__(256, 8) within BODY(48)
__global__ void __attribute__((amdgpu_waves_per_eu(1, 2))) dropped BODY(8)
__global__ void plain BODY(8)`)))
	wantFindings(t, report, map[string]string{"alone": "spills", "beside": "spills", "within": "spills", "dropped": "ignored", "plain": ""})
	wantSaid(t, report, map[string][]string{
		"alone":   {"since amdgpu_waves_per_eu(8) holds", "remove amdgpu_waves_per_eu(8);"},
		"beside":  {"since amdgpu_waves_per_eu(8) holds", "remove amdgpu_waves_per_eu(8);"},
		"within":  {"write __launch_bounds__(256);"},
		"dropped": {"default of 1024 threads", "remove amdgpu_waves_per_eu(1, 2)"},
	})
	if len(report.Warnings) > 0 || named(t, report, "dropped").CodeHash != named(t, report, "plain").CodeHash {
		t.Errorf("the compiler keeps the attribute, or there are warnings: %q", report.Warnings)
	}
}

func TestSpillsUnderAFixedBlockNameIt(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	report := mustRun(t, newPool(t), request(t, "sm_90", testenv.Write(t, dir, "k.cu", generatedHead+`enum Size { small = 8, large = 80 };
template <Size N> __global__ void __block_size__((1024, 1, 1)) k(float* p, int n) { *p = mix<N>(p, n); }
template __global__ void k<small>(float*, int);
template __global__ void k<large>(float*, int);`)))
	wantFindings(t, report, map[string]string{"k<(Size)8>": "", "k<(Size)80>": "spills"})
	wantSaid(t, report, map[string][]string{"k<(Size)80>": {"a required block of 1024 holds it to 64", "only a smaller block"}})
	if title := named(t, report, "k<(Size)80>").title; !strings.Contains(title, "large") {
		t.Errorf("the kernel is printed as %s", title)
	}
}

func TestTheWavesOfOneBlockTakeNoOneArgumentBuild(t *testing.T) {
	testenv.Tool(t, "hipcc")
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	r := request(t, "gfx942", testenv.Write(t, dir, "k.hip", generatedHead+`__global__ void __launch_bounds__(512, 2) with(float* p, int n) { *p = mix<48>(p, n); }
__global__ void __launch_bounds__(512) without(float* p, int n) { *p = mix<48>(p, n); }`))
	r.Compiler = testenv.Script(t, dir, "hipcc", fmt.Sprintf(`echo "$@" | grep -v '###' >> '%s/calls'; exec hipcc "$@"`, dir))
	report := mustRun(t, newPool(t), r)
	with, without := named(t, report, "with"), named(t, report, "without")
	if compiles := strings.Count(testenv.Read(t, dir+"/calls"), "unit.co\n"); compiles != 1 || with.CodeHash != without.CodeHash || with.Occupancy == 1 {
		t.Errorf("%d compiles gave %+v and %+v", compiles, with.State, without.State)
	}
}

func TestADroppedMinWavesOfOneIsNoFinding(t *testing.T) {
	testenv.Tool(t, "hipcc")
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	source := generatedHead
	for name, limits := range map[string]string{
		"one": "__launch_bounds__(512, 1)", "oneBlock": "__launch_bounds__(512, 4)", "two": "__launch_bounds__(512, 2)",
		"atMost": "__launch_bounds__(512) __attribute__((amdgpu_waves_per_eu(1, 8)))",
	} {
		source += fmt.Sprintf("__global__ void %s %s(float* p, int n) { *p = mix<48>(p, n); }\n", limits, name)
	}
	report := mustRun(t, newPool(t), request(t, "gfx1201", testenv.Write(t, dir, "k.hip", source)))
	if one, block := named(t, report, "one"), named(t, report, "oneBlock"); len(one.Findings) > 0 || one.CodeHash != block.CodeHash {
		t.Errorf("(512, 1) has %+v and %+v, and the waves of one block give %+v", one.Findings, one.State, block.State)
	}
	for _, name := range []string{"two", "atMost"} {
		if found := named(t, report, name).Findings; len(found) != 1 || found[0].Kind != guard.Ignored {
			t.Errorf("%s has %+v", name, found)
		}
	}
}

func TestSetMaxNRegIsNotHeldToAGuessedBlock(t *testing.T) {
	dir, source := t.TempDir(), ""
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	for _, head := range []string{"__maxnreg__(168) roomy", "__maxnreg__(48) cramped", "dropped"} {
		source += strings.Replace(testenv.Read(t, testenv.Case(t, "setmaxnreg.cu")), "__launch_bounds__(256, 1) specialised", head, 1)
	}
	report := mustRun(t, newPool(t), request(t, "sm_90a", testenv.Write(t, dir, "k.cu", source)))
	wantFindings(t, report, map[string]string{"roomy": "", "cramped": "unsafe", "dropped": "unsafe"})
	wantSaid(t, report, map[string][]string{"cramped": {"1024 threads of 48", "give --block"}, "dropped": {"give --block"}})
}

func TestACureIsNotCreditedWithAnotherKernelsThroughTheirCallee(t *testing.T) {
	testenv.Tool(t, "hipcc")
	for arch, c := range map[string]struct{ file, head, tight, flag string }{
		"sm_90":  {"k.cu", "", "256, 4", "-rdc=true"},
		"gfx942": {"k.hip", "#include <hip/hip_runtime.h>\n", "1024", "-O3"},
	} {
		dir := t.TempDir()
		testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
		r := request(t, arch, testenv.Write(t, dir, c.file, c.head+`#include "mix.cuh"
__device__ __attribute__((noinline)) float callee(const float* p, int n) { return mix<145>(p, n); }
__global__ void __launch_bounds__(`+c.tight+`) tight(float* p, int n) { *p = callee(p, n); }
__global__ void __launch_bounds__(256) loose(float* p, int n) { *p = callee(p, n); }`))
		r.Flags = []string{c.flag}
		wantSaid(t, mustRun(t, newPool(t), r), map[string][]string{"tight": {"write __launch_bounds__(256)"}, "loose": {"no bound on this kernel alone"}})
	}
}

func TestACureNamesTheRangeOfBlocksThatItReplaces(t *testing.T) {
	testenv.Tool(t, "hipcc")
	r := request(t, "gfx942", testenv.Write(t, t.TempDir(), "k.hip", `#include <hip/hip_runtime.h>
__global__ void __attribute__((amdgpu_flat_work_group_size(512, 1024))) k(float* p) { *p = 1; }`))
	r.Launch.Block[0] = 256
	wantSaid(t, mustRun(t, newPool(t), r), map[string][]string{"k": {"(256) in place of amdgpu_flat_work_group_size(512, 1024), or"}})
}
