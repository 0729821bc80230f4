package compile

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

// mixedSource has kernels that are file-local, declared apart, overloaded, and instantiations with like and unlike bounds.
const mixedSource = `
template <int N> __device__ float work(const float* p) {
  float v[N], s = 0;
  for (int i = 0; i < N; i++) v[i] = p[i * 99 + threadIdx.x];
#pragma unroll 1
  for (int r = 0; r < 9; r++) for (int i = 0; i < N; i++) v[i] = v[i] * v[(i + 3) % N] + 1;
  for (int i = 0; i < N; i++) s += v[i];
  return s;
}
namespace {
__device__ float bias;
__global__ void local(float* p) { __shared__ float s[32]; s[threadIdx.x] = work<40>(p); __syncthreads(); *p = s[1] + bias; }
}
__global__ void apart(float* p);
__global__ void apart(float* p) { *p = work<41>(p); }
__global__ void __launch_bounds__(64) apart(float* p, int) { *p = work<8>(p); }
template <int T, int N> __global__ void __launch_bounds__(T) sized(float* p) { *p = work<N>(p); }
void launch(float* p) { local<<<1, 1>>>(p); sized<64, 42><<<1, 1>>>(p); sized<128, 43><<<1, 1>>>(p); sized<128, 44><<<1, 1>>>(p); }
`

func openForMixing(t *testing.T, pool *Pool, source string, flags []string, link ...string) *Unit {
	t.Helper()
	arch, _ := gpu.Lookup("sm_90")
	spec := Spec{Input: Input{Source: source, Flags: flags}, Arch: arch}
	for _, other := range link {
		spec.Link = append(spec.Link, Input{Source: other, Flags: flags})
	}
	u, err := pool.Open(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func poolForMixing(t *testing.T) *Pool {
	testenv.Tool(t, "nvcc")
	pool, err := NewPool(Options{CacheDir: t.TempDir(), Jobs: 4})
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

// wantMixed holds each kernel of a mixed module to the code that its source gives it with that bound, or with none.
func wantMixed(t *testing.T, m *Mixer, bounds map[*Kernel]gpu.Bound, units ...*Unit) {
	t.Helper()
	module, err := m.Build(t.Context(), variants(bounds, nil))
	if err != nil {
		t.Fatal(err)
	}
	for _, u := range units {
		for _, k := range u.Baseline.Kernels {
			want := k
			if b, ok := bounds[k]; ok {
				build, err := u.Build(t.Context(), k, b)
				if want = build.Kernel; err != nil || want.CodeHash == k.CodeHash {
					t.Fatalf("%s under %s is no test: %v", k.Name, b, err)
				}
			}
			if got := m.Find(module, k); got.CodeHash != want.CodeHash || got.Bound != want.Bound || got.Resources != want.Resources {
				t.Errorf("%s: got %+v, want %+v", k.Name, got, want)
			}
		}
	}
}

func TestAMixerGivesEachKernelTheCodeOfItsOwnBound(t *testing.T) {
	u := openForMixing(t, poolForMixing(t), testenv.Write(t, t.TempDir(), "k.cu", mixedSource), []string{"-lineinfo"})
	find := func(name string) *Kernel { return u.Baseline.Match(name)[0] }
	m, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	bounds := map[*Kernel]gpu.Bound{
		find("local"): {MaxThreads: 128, MinResident: 16}, find("apart(float*)"): {MaxThreads: 256, MinResident: 6},
		find("sized<64, 42>"): {MaxThreads: 64, MinResident: 32}, find("sized<128, 43>"): {MaxThreads: 128, MinResident: 12},
	}
	wantMixed(t, m, bounds, u)
	if !m.Together(find("sized<128, 43>"), find("sized<128, 44>")) || m.Together(find("sized<64, 42>"), find("sized<128, 44>")) {
		t.Error("instantiations go together just where the source gives them one max-threads")
	}
	bounds[find("sized<128, 44>")] = gpu.Bound{MaxThreads: 128, MinResident: 16}
	wantMixed(t, m, bounds, u)

	estimate, err := m.Estimate(t.Context(), variants(bounds, nil))
	if err != nil || m.Find(estimate, find("local")).Resources.Registers != 32 {
		t.Errorf("the estimate is %+v, %v", estimate, err)
	}
	launched := slices.Collect(maps.Keys(bounds))
	if m, err = NewMixer(t.Context(), []*Unit{u}, func(k *Kernel) bool { return slices.Contains(launched, k) }); err != nil {
		t.Fatal(err)
	}
	if idle, hot := find("apart(float*, int)"), find("local"); m.Find(m.Baseline, idle).CodeHash == idle.CodeHash || m.Find(m.Baseline, hot).CodeHash != hot.CodeHash {
		t.Error("only a kernel that is never launched becomes a stub")
	}
	if !bytes.Contains(m.Baseline.Image, []byte("-split-compile")) {
		t.Error("the baseline with stubs, whose code is known, was assembled with one thread")
	}
}

func TestAMixerChangesSeveralUnitsOfOneLink(t *testing.T) {
	pool, dir, flags := poolForMixing(t), t.TempDir(), []string{"-rdc=true"}
	work, _, _ := strings.Cut(mixedSource, "namespace {")
	a := testenv.Write(t, dir, "a.cu", work+"__device__ float heavy(float* p) { return work<90>(p); }\n"+
		"extern __device__ float bias;\nstatic __global__ void first(float* p) { *p = work<40>(p) + bias; }\nvoid a() { first<<<1, 1>>>(0); }\n")
	b := testenv.Write(t, dir, "b.cu", work+"__device__ float bias;\n__global__ void second(float* p) { *p = work<44>(p); }\n"+
		"__device__ float heavy(float*);\n__global__ void calls(float* p) { *p = heavy(p); }\n")
	units := []*Unit{openForMixing(t, pool, a, flags, b), openForMixing(t, pool, b, flags, a)}
	m, err := NewMixer(t.Context(), units, nil)
	if err != nil {
		t.Fatal(err)
	}
	tight := gpu.Bound{MaxThreads: 128, MinResident: 16}
	wantMixed(t, m, map[*Kernel]gpu.Bound{units[0].Baseline.Kernels[0]: tight, units[1].Baseline.Match("second")[0]: tight}, units...)
	if _, err := m.Build(t.Context(), variants(map[*Kernel]gpu.Bound{units[1].Baseline.Match("calls")[0]: tight}, nil)); !errors.As(err, new(*Error)) {
		t.Errorf("a bound that a callee cannot meet gave %v", err)
	}
}

func TestOneRunOfTheFrontEndGivesBoundsAndCaps(t *testing.T) {
	u := openForMixing(t, poolForMixing(t), testenv.Write(t, t.TempDir(), "k.cu", mixedSource), nil)
	find := func(name string) *Kernel { return u.Baseline.Match(name)[0] }
	m, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	tight := gpu.Bound{MaxThreads: 128, MinResident: 16}
	bounds, caps := map[*Kernel]gpu.Bound{find("local"): tight, find("sized<64, 42>"): tight}, map[*Kernel]int{find("apart(float*)"): 40, find("sized<128, 43>"): 40}
	if local, apart := (choice{kernel: find("local"), Variant: tight.Variant()}), (choice{kernel: find("apart(float*)"), Variant: gpu.Variant{MaxRegisters: 40}}); m.clash(local, apart) {
		t.Error("kernels of two names need two runs")
	}
	module, err := m.Build(t.Context(), variants(bounds, caps))
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range u.Baseline.Kernels {
		want := Build{Kernel: k}
		if b, ok := bounds[k]; ok {
			want, err = u.Build(t.Context(), k, b)
		} else if caps[k] > 0 {
			want, err = u.Build(t.Context(), k, gpu.Variant{MaxRegisters: caps[k]})
		}
		if err != nil || m.Find(module, k).CodeHash != want.Kernel.CodeHash {
			t.Errorf("%s: got %+v, want %+v: %v", k.Name, m.Find(module, k), want.Kernel, err)
		}
	}
}

func TestAUnitsPTXIsReadOnce(t *testing.T) {
	u := openForMixing(t, poolForMixing(t), testenv.Write(t, t.TempDir(), "k.cu", mixedSource), nil)
	first, err := u.asPTX(t.Context())
	second, secondErr := u.asPTX(t.Context())
	if err = errors.Join(err, secondErr); err != nil {
		t.Fatal(err)
	}
	if first != second {
		t.Error("the PTX was indexed twice")
	}
}

func TestPtxasGetsThreadsOnlyForCodeThatIsKnown(t *testing.T) {
	u := openForMixing(t, poolForMixing(t), testenv.Write(t, t.TempDir(), "k.cu", mixedSource), nil)
	m, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	tight := gpu.Bound{MaxThreads: 128, MinResident: 16}
	local, apart, sized := u.Baseline.Match("local")[0], u.Baseline.Match("apart(float*)")[0], u.Baseline.Match("sized<64, 42>")[0]
	hadThreads := func(kernels ...*Kernel) bool {
		bounds := map[*Kernel]gpu.Bound{}
		for _, k := range kernels {
			bounds[k] = tight
		}
		wantMixed(t, m, bounds, u)
		module, err := m.Build(t.Context(), variants(bounds, nil))
		return err == nil && bytes.Contains(module.Image, []byte("-split-compile")) // a cubin records ptxas's options
	}
	if hadThreads(local, apart, sized) {
		t.Error("new code was assembled with threads")
	}
	if !hadThreads(local, apart) {
		t.Error("known code was assembled with one thread")
	}
	if m.codes[choice{kernel: sized, Variant: tight.Variant()}] = "other code"; hadThreads(local, sized) {
		t.Error("a module with unexpected code was kept")
	}
}

func variants(bounds map[*Kernel]gpu.Bound, caps map[*Kernel]int) Variants {
	all := Variants{}
	for k, b := range bounds {
		all[k] = b.Variant()
	}
	for k, registers := range caps {
		all[k] = gpu.Variant{MaxRegisters: registers}
	}
	return all
}
