package check

import (
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func wantCure(t *testing.T, r *Report, kernel, want string) {
	t.Helper()
	if found := named(t, r, kernel).Findings; len(found) == 0 || !strings.HasPrefix(found[0].Cure, want) {
		t.Errorf("%s has %+v, want the cure %q", kernel, found, want)
	}
}

func TestScratchThatABoundWouldRemoveIsAFinding(t *testing.T) {
	t.Parallel()
	r := request(t, "gfx942", testenv.Case(t, "scratch.hip"))
	r.Launch.Block = gpu.Dim{256}
	report := mustRun(t, newPool(t), r)
	wantFindings(t, report, map[string]string{"unbounded": "spills", "squeezed": "spills", "roomy": "", "huge": ""})
	wantSaid(t, report, map[string][]string{"unbounded": {"default of 1024 threads"}})
	if k := named(t, report, "unbounded"); k.Spilled == 0 { // clang 22 gives the arrays registers, and then spills those
		wantSaid(t, report, map[string][]string{"unbounded": {"scratch memory"}})
	}
	wantCure(t, report, "unbounded", "write __launch_bounds__(256)")
	wantCure(t, report, "squeezed", "write __launch_bounds__(256), which allows")
}

func TestCUDAsAttributeIsIgnoredOnAMD(t *testing.T) {
	t.Parallel()
	report := mustRun(t, newPool(t), request(t, "gfx942", testenv.Write(t, t.TempDir(), "k.hip", `#include <hip/hip_runtime.h>
#define CUDA(...) __attribute__((launch_bounds(__VA_ARGS__)))
template <int T> __global__ void CUDA(T * 2, 2) each(float* p) { *p = T; }
template __global__ void each<256>(float*);
__global__ void CUDA(256) k(float* p) { *p = 1; }
__global__ void k(int* p) { *p = 1; }
__global__ void CUDA(128) __launch_bounds__(128) both(float* p) { *p = 1; }
`)))
	wantFindings(t, report, map[string]string{"each<256>": "ignored", "k(float*)": "ignored", "k(int*)": "", "both": ""})
	wantCure(t, report, "each<256>", "write __launch_bounds__(512, 4) for HIP, in place of __attribute__((launch_bounds(512, 2)))")
}

func TestSpellingsThatOnlyNVCCTakesAreFindings(t *testing.T) {
	t.Parallel()
	const source = `#include <hip/hip_runtime.h>
template <int A, int B> constexpr int sum() { return A + B; }
template <int A> __global__ void __launch_bounds__(256, sum<A, 1>()) second(float* p) { *p = A; }
template __global__ void second<1>(float*);
__global__ void __launch_bounds__(sum<64, 64>()) first(float* p) { *p = 1; }
__global__ void __launch_bounds__(256, 2, 4) cluster(float* p) { *p = 1; }
__global__ void __maxnreg__(32) capped(float* p) { *p = 1; }
__global__ void __launch_bounds__((sum<64, 64>()), 99) other(float* p) { *p = 1; }
`
	dir := t.TempDir()
	report := mustRun(t, newPool(t), request(t, "gfx942", testenv.Write(t, dir, "k.hip", source)))
	const refused = "compile-error"
	wantFindings(t, report, map[string]string{"second<1>": refused, "first": refused, "cluster": refused, "capped": refused, "other": "ignored"})
	wantCure(t, report, "second<1>", "write __launch_bounds__(256, (sum<A, 1>()))")
	wantCure(t, report, "first", "write __launch_bounds__((sum<64, 64>()))")
	wantCure(t, report, "other", "write __launch_bounds__(128)")
	wantCure(t, report, "cluster", "write __launch_bounds__(256, 2) for HIP")
	if k := named(t, report, "first"); k.Line != 5 || k.Bound != "(128)" {
		t.Errorf("first has %s at line %d", k.Bound, k.Line)
	}
	_, err := Run(t.Context(), newPool(t), request(t, "gfx942", testenv.Write(t, dir, "broken.hip", source+"int x = oops;\n")))
	if err == nil || !strings.Contains(err.Error(), "does not compile") {
		t.Errorf("a source with another error gave %v", err)
	}
}

func TestACureThatSpillsSaysSoAndComesLast(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	r := request(t, "sm_89", testenv.Write(t, dir, "k.cu", generatedHead+`__global__ void large(float* p, int n) { p[threadIdx.x] = mix<150>(p, n); }
__global__ void __launch_bounds__(128) small(float* p) { extern __shared__ float tile[]; *p = tile[threadIdx.x]; }`))
	r.Launch.Block = gpu.Dim{512}
	report := mustRun(t, newPool(t), r)
	wantCure(t, report, "large", "launch at most ")
	wantSaid(t, report, map[string][]string{"large": {"; or write __launch_bounds__(512), which spills "}})
	wantCure(t, report, "small", "write __launch_bounds__(512), or launch at most 128 threads")

	var text strings.Builder
	if err := report.WriteText(&text); err != nil || !strings.Contains(text.String(), "dynamic shared memory, which was taken as 0 (1 such build)") {
		t.Errorf("the assumption is not stated: %v", err)
	}
	if r.Kernel, r.Launch.SharedBytes = "small", 4096; named(t, mustRun(t, newPool(t), r), "small").SharedUnknown {
		t.Error("a size that was given counts as unknown")
	}
}

func TestABlockIsAskedForOnlyWhereItCouldGiveAFinding(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	report := mustRun(t, newPool(t), request(t, "sm_89", testenv.Write(t, dir, "k.cu", generatedHead+`__global__ void fitsAny(float* p) { *p = 0; }
__global__ void constant(float* p, int n) { p[threadIdx.x] = mix<100>(p, n); }
__global__ void computed(float* p, int n) { p[threadIdx.x] = mix<100>(p, n); }
void launch(float* p, int n) { fitsAny<<<1, n>>>(p), constant<<<1, 128>>>(p, n), computed<<<1, n>>>(p, n); }`)))
	var text strings.Builder
	if err := report.WriteText(&text); err != nil || !named(t, report, "computed").mayNotLaunch || !strings.Contains(text.String(), "can launch (1 such build)") {
		t.Errorf("got %v and\n%s", err, &text)
	}
}

func TestPTXGetsItsOwnSpelling(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Write(t, dir, "mix.cuh", testenv.Read(t, testenv.Case(t, "mix.cuh")))
	source := generatedHead
	for _, head := range []string{"(128) required", "(160) capped", "(256, 8) tight"} {
		source += `extern "C" __global__ void __launch_bounds__` + head + "(float* p, int n) { p[threadIdx.x] = mix<72>(p, n); }\n"
	}
	ptx := testenv.Read(t, testenv.Build(t, "nvcc", "-arch=sm_90", "-ptx", testenv.Write(t, dir, "k.cu", source)))
	ptx = strings.NewReplacer(".maxntid 128", ".maxnreg 32\n.reqntid 128", ".maxntid 160", ".maxnreg 32\n.maxntid 160").Replace(ptx)
	report := mustRun(t, newPool(t), request(t, "sm_90", testenv.Write(t, dir, "k.ptx", ptx)))
	wantCure(t, report, "required", "remove .maxnreg 32;")
	wantCure(t, report, "capped", "remove .maxnreg 32;")
	wantCure(t, report, "tight", "write .maxntid 256 in place of .maxntid 256 .minnctapersm 8;")
}
