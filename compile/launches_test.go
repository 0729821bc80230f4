package compile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"lbtune/internal/symbol"
	"lbtune/internal/testenv"
)

// launchers has a kernel for each way of launching one. The first line of a file is put before it.
const launchers = `
#include <vector>
#define K(name) __global__ void name(float* p) { *p = __LINE__; }
namespace { K(unnamed) } static K(local) K(fromInput) extern "C" K(byCall) K(twice) K(unused) K(stored) K(asked) K(passed) K(inLoop) K(byMacro) K(ofMember)
namespace lib { K(scoped) } extern __global__ void elsewhere(float* p);
template <int N, class T> __global__ void sized(T* p) { *p = N; }
__global__ void overloaded(int) {} __global__ void overloaded(double) {}
template <class F> __global__ void each(int n, F f) { f(n); }
template <int B, class F> void forall(int n, F f) { each<<<1, B>>>(n, f); }
template <class Kernel> static void start(Kernel k, float* p) { k<<<1, 160>>>(p); }
static void wrapper(float* p, int threads) { local<<<1, threads>>>(p); }
float* opaque(); void (*table)(float*);
struct Solver { dim3 block; void step(float* p); }; void Solver::step(float* p) { ofMember<<<1, block>>>(p); }
#define START(k, ...) do { k<<<1, 224>>>(__VA_ARGS__); } while (0)
void go(float* p, int n) {
  dim3 b; b.x = 16; b.y = 8;
  unnamed<<<(n + 1) >> 1, b>>>(opaque());
  wrapper(p, 64);
  if (n) fromInput<<<1, n>>>(p); else ::lib::scoped<<<1, dim3{2, 3, 4}>>>(std::vector<float>(n).data());
  elsewhere<<<1, 32, 0, 0>>>(p);
  if (n < 9) twice<<<1, 128>>>(p);
  else twice<<<1,
               512>>>(p);
  sized<(2 > 1), float><<<1, 256>>>(p); (sized<2>)<<<1, 96>>>(p);
  overloaded<<<1, 10>>>(1); overloaded<<<1, 20>>>(1.0);
  forall<128>(n, [=] __device__(int i) { p[i] = 1; });
  forall<384>(n, [=] __host__ __device__(int i) { p[i] = 2; });
  void* a[] = {&p}; (void)RUNTIME(LaunchKernel)((void*)byCall, 1, 48, a, 0, 0);
  table = stored; stored<<<1, 32>>>(p);
  RUNTIME(FuncAttributes) attributes; (void)RUNTIME(FuncGetAttributes)(&attributes, (const void*)asked); (void)RUNTIME(FuncSetCacheConfig)((const void*)asked, RUNTIME(FuncCachePreferL1)); asked<<<1, 40>>>(p); asked<<<1, attributes.numRegs>>>(p);
  start(passed, p);
  for (int i = 0; i < n; i++) inLoop<<<1, 192>>>(p);
  START(byMacro, p);
}
`

func TestTheHostCompilerGivesEachLaunchsBlock(t *testing.T) {
	want := map[string]string{
		"unnamed(float*)": "17:16x8", "local(float*)": "11:64", "fromInput(float*)": "19:?", "lib::scoped(float*)": "19:2x3x4", "elsewhere(float*)": "20:32",
		"twice(float*)": "21:128 22:512", "void sized<1, float>(float*)": "24:256", "void sized<2, float>(float*)": "24:96",
		"overloaded(int)": "25:10", "overloaded(double)": "25:20", "byCall": "28:48", "stored(float*)": "29:32 addressed", "asked(float*)": "30:40 30:?",
		"passed(float*)": "10:160", "inLoop(float*)": "32:192", "byMacro(float*)": "33:224", "unused(float*)": "", "ofMember(float*)": "13:?",
		"void each<go(float*, int)::{lambda(int)#1}>(int, go(float*, int)::{lambda(int)#1})": "9:128",
		"void each<go(float*, int)::{lambda(int)#2}>(int, go(float*, int)::{lambda(int)#2})": "9:384",
	}
	for _, c := range []struct{ name, compiler, arch, first string }{
		{"nvcc", "nvcc", "sm_90", "#define RUNTIME(name) cuda##name"},
		{"old nvcc", os.Getenv("LBTUNE_TEST_OLD_NVCC"), "sm_90", "#define RUNTIME(name) cuda##name"},
		{"hipcc", "hipcc", "gfx942", "#define RUNTIME(name) hip##name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.compiler == "" {
				testenv.Missing(t, "LBTUNE_TEST_OLD_NVCC")
			}
			spec := Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), "k.cu", c.first+launchers), Flags: []string{"--extended-lambda"}},
				Arch: testArch(t, c.arch), Compiler: testenv.Tool(t, c.compiler)}
			if c.compiler == "hipcc" {
				spec.Flags = []string{"-include", "hip/hip_runtime.h"}
			}
			u, err := testPool(t).Open(t.Context(), spec)
			if err != nil {
				t.Fatal(err)
			}
			symbols := []string{"_Z9elsewherePf"}
			for _, k := range u.Baseline.Kernels {
				symbols = append(symbols, k.Symbol)
			}
			if len(symbols) != len(want) {
				t.Errorf("the unit has %d kernels", len(symbols))
			}
			host, err := u.Read.Host(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range symbols {
				if got := describeLaunches(host.Launches(name)); got != want[symbol.Signature(name)] {
					t.Errorf("%s: got %q, want %q", symbol.Signature(name), got, want[symbol.Signature(name)])
				}
			}
		})
	}
}

func describeLaunches(found Launches) string {
	var words []string
	for _, l := range found.List {
		block := "?"
		if l.Block[0] > 0 {
			block = l.Block.String()
		}
		words = append(words, fmt.Sprintf("%d:%s", l.Line, block))
	}
	if found.Addressed {
		words = append(words, "addressed")
	}
	return strings.Join(words, " ")
}

func TestALaunchFromDeviceCodeHasNoKnownBlock(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "k.cu", `__global__ void child(int* p) { *p = 1; }
__global__ void parent(int* p) { child<<<1, *p>>>(p); }
void go(int* p) { child<<<1, 64>>>(p); }
__device__ void (*table[])(int*) = {child};
__host__ __device__ void both(int* p, int t = {}) { if (t) { *p = 0; } child<<<1, 32>>>(p); }
void extended(int* p) { cudaLaunchConfig_t c = {}; c.gridDim = *p; c.blockDim = 96; cudaLaunchKernelEx(&c, child, p); }`)
	r, err := testPool(t).Read(t.Context(), Spec{Input: Input{Source: source, Flags: []string{"-rdc=true"}}, Arch: testArch(t, "sm_90"), Compiler: testenv.Tool(t, "nvcc")})
	if err != nil {
		t.Fatal(err)
	}
	host, err := r.Host(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got := describeLaunches(host.Launches("_Z5childPi")); got != "2:? 3:64 4:? 5:? 5:32 6:96" {
		t.Errorf("got %q", got)
	}
}
