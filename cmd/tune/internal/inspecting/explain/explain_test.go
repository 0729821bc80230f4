package explain

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func explainOne(t *testing.T, source, arch string, target units.Options) (*Explanation, string) {
	t.Helper()
	testenv.Tool(t, map[bool]string{true: "nvdisasm", false: "hipcc"}[strings.HasPrefix(arch, "sm_")])
	pool, err := compile.NewPool(compile.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	if target.Archs, err = units.ParseArchs([]string{arch}); err != nil {
		t.Fatal(err)
	}
	all, err := Explain(t.Context(), pool, source, target, func(warning string) { t.Error(warning) })
	var text strings.Builder
	if err != nil || len(all) != 1 || WriteText(all, &text) != nil {
		t.Fatalf("%d explanations: %v", len(all), err)
	}
	t.Log("\n" + text.String())
	return all[0], text.String()
}

func wantLine(t *testing.T, what string, l Line, holds string) {
	t.Helper()
	if l.File == "" || !strings.Contains(strings.Split(testenv.Read(t, l.File), "\n")[l.Line-1], holds) {
		t.Errorf("%s is at %s, and not at the line with %q", what, l, holds)
	}
}

func TestDescriptorsThatLeftTheUniformRegisters(t *testing.T) {
	source := testenv.Case(t, "descriptors.cu")
	bad, text := explainOne(t, source, "sm_100a", units.Options{Flags: []string{"-DSPLIT=1"}})
	wantLine(t, "the peak", bad.Peak.At[0].Line, "descriptor(a)")
	wantLine(t, "most of the peak's values", bad.Peak.Values[0].Line, "descriptor(a)")
	wantLine(t, "most R2UR", bad.Uniform.TransferLines[0].Line, "descriptor(a)")
	wantLine(t, "the hottest loop", bad.Loop.Line, "step < steps")
	if bad.Cure != InSource || bad.Uniform.Transfers < 100 || !strings.Contains(text, "The cure is in the source") {
		t.Errorf("got %+v", bad)
	}
	good, _ := explainOne(t, source, "sm_100a", units.Options{Flags: []string{"-DSPLIT=0"}})
	if good.Cure != NoCure || good.Registers > bad.Registers/4 || good.Occupancy.Limit != gpu.LimitThreads || good.Occupancy.Next != nil {
		t.Errorf("got %+v", good)
	}
}

func TestAccumulatorsAndTheNextStep(t *testing.T) {
	e, _ := explainOne(t, testenv.Case(t, "gemm.cu"), "sm_90", units.Options{Launch: gpu.Launch{Block: gpu.Dim{16, 16}}})
	wantLine(t, "the hottest loop", e.Loop.Line, "k0 < n")
	for what, share := range map[string]Share{"what the loop updates": e.Loop.Updated[0], "most of the peak": e.Peak.Values[0]} {
		if wantLine(t, what, share.Line, "acc[i][j] +="); share.Count != 64 {
			t.Errorf("%s is %d registers, and there are 64 accumulators", what, share.Count)
		}
	}
	if next := e.Occupancy.Next; next.Registers != 80 || next.Bound != "(256,3)" || next.Spilled == 0 || e.Cure != InSource || len(e.Spills) > 0 {
		t.Errorf("next step %+v, cure %s, spills %v", next, e.Cure, e.Spills)
	}
}

func TestSpillsAreToldFromALocalArray(t *testing.T) {
	e, _ := explainOne(t, testenv.Case(t, "shared_limit.cu"), "sm_86", units.Options{})
	wantLine(t, "the worst spill", e.Spills[0].Line, "0.5f * v[i]")
	if !e.Spills[0].InLoop || e.Spills[len(e.Spills)-1].InLoop || e.Cure != InBound || e.Occupancy.Limit != gpu.LimitShared {
		t.Errorf("got %+v", e)
	}
	source := testenv.Write(t, t.TempDir(), "k.cu", `__global__ void k(int* x) {
  int table[64];
  for (int i = 0; i < 64; i++) table[i] = x[i];
  table[x[65]]++;
  x[0] = __shfl_down_sync(~0u, table[x[64]], 1);
}`)
	e, text := explainOne(t, source, "sm_90", units.Options{})
	if len(e.Spills) > 0 || e.Occupancy != nil || !strings.Contains(text, "local array") || !strings.Contains(text, "--block") {
		t.Errorf("got %+v", e)
	}
}

func TestAKernelThatUsesEveryRegister(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", testenv.Read(t, testenv.Case(t, "mix.cuh"))+
		"__global__ void k(float* x, int n) { x[threadIdx.x] = mix<270>(x, n); }")
	e, _ := explainOne(t, source, "sm_90", units.Options{Launch: gpu.Launch{Block: gpu.Dim{256}}})
	if e.Registers != 255 || e.Peak.Live < 250 || e.Cure != InSource || len(e.Spills) == 0 {
		t.Errorf("got %+v", e)
	}
}

func TestValuesHeldAcrossADivisionAreNotTheDivisions(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", `__global__ void k(double* x, float* y, int n) {
  float v[60];
  for (int i = 0; i < 60; i++) v[i] = y[i];
  double q = x[0] / x[1];
  for (int i = 0; i < 60; i++) y[i * n] = v[i] * (float)q;
}`)
	e, _ := explainOne(t, source, "sm_90", units.Options{})
	if wantLine(t, "most of the peak", e.Peak.Values[0].Line, "v[i] = y[i]"); e.Peak.Values[0].Count < 40 || e.Cure == InSource {
		t.Errorf("got %+v", e.Peak)
	}
}

func TestALinkedCalleeHoldsOnlyItsOwnValues(t *testing.T) {
	target := units.Options{Flags: []string{"-rdc=true"}, Link: []string{testenv.Case(t, "rdc_callee.cu")}}
	e, text := explainOne(t, testenv.Case(t, "rdc_kernel.cu"), "sm_90", target)
	if wantLine(t, "most of the peak", e.Peak.Values[0].Line, "v[i]"); e.Cure != InSource || !strings.Contains(text, "Inline the callee") {
		t.Errorf("got %+v", e)
	}
}

func TestAnotherCallersBoundIsGivenAsACauseOfSpills(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	source := testenv.Write(t, dir, "k.cu", `#include "mix.cuh"
__device__ __noinline__ float callee(const float* p, int n) { return mix<80>(p, n); }
__global__ void __launch_bounds__(256, 4) tight(float* p, int n) { *p = callee(p, n); }
__global__ void __launch_bounds__(256) loose(float* p, int n) { *p = callee(p, n); }`)
	if _, text := explainOne(t, source, "sm_90", units.Options{Kernel: "loose", Flags: []string{"-rdc=true"}}); !strings.Contains(text, "may be another kernel's") {
		t.Errorf("got %s", text)
	}
}

func TestABoundThatWouldHangIsNotAdvised(t *testing.T) {
	e, text := explainOne(t, testenv.Case(t, "setmaxnreg.cu"), "sm_90a", units.Options{})
	if e.Cure != InSource || !strings.Contains(text, "would hang") {
		t.Errorf("got %+v", e)
	}
}

func TestAMDHasAllButLiveRegisters(t *testing.T) {
	e, _ := explainOne(t, testenv.Case(t, "gemm.hip"), "gfx90a", units.Options{Launch: gpu.Launch{Block: gpu.Dim{256}}})
	product := slices.IndexFunc(e.Spills, func(s Spill) bool { return s.Line.Line == 34 }) // its place differs between versions of clang
	wantLine(t, "a spill", e.Spills[max(product, 0)].Line, "acc[i][j] +=")
	if e.Peak != nil || filepath.Base(e.Loop.File) != "gemm.hip" || !e.Spills[0].InLoop || e.Cure != InBound || e.Occupancy.Next == nil {
		t.Errorf("got %+v", e)
	}
}

func TestABranchBackFromARarePathIsNoLoop(t *testing.T) {
	code := []disasm.Instruction{
		0: {Targets: []int{5}},
		1: {},
		2: {Targets: []int{2}},
		3: {Targets: []int{1}},
		4: {Ends: true},
		5: {Targets: []int{1}, Ends: true},
	}
	if loops := findLoops(code); len(loops) != 1 || !slices.Equal(loops[0].body, []int{1, 2, 3}) {
		t.Errorf("got %v", loops)
	}
}
