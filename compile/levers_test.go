package compile

import (
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func TestADependenceOnTheBlockIsFoundAxisByAxis(t *testing.T) {
	testenv.Tool(t, "nvcc")
	words := map[string]string{
		"per_block_x": "uses blockIdx.x other", "first_thread_x": "uses threadIdx.x other", "fixed_x": "fixed block size", "block_count_x": "gridDim.x",
		"barrier_xyz": "barrier", "shared_xyz": "shared memory", "shuffle_xyz": "warp work together (shfl)", "lane_xyz": "%laneid",
	}
	for _, flags := range [][]string{{"-O3", "-lineinfo"}, {"-G"}} {
		u := mustOpen(t, testenv.Case(t, "shapes.cu"), "sm_90", flags...)
		for _, k := range u.Baseline.Kernels {
			why, err := u.BlockDependence(t.Context(), k, never)
			got := ""
			for axis, reason := range why {
				if reason != "" {
					got += "xyz"[axis : axis+1]
				}
			}
			want := k.Name[strings.LastIndex(k.Name, "_")+1:]
			// Unoptimised code may seem to depend on more, and never on less.
			if debug := flags[0] == "-G"; err != nil || !strings.Contains(got, want) || !debug && (got != want || !strings.Contains(why[0], words[k.Name])) {
				t.Errorf("%s under %s: %q, %v", k.Name, flags, why, err)
			}
		}
	}
}

func never(Dependence) bool { return false }

func TestNoTargetBoundOrAssumptionHidesADependence(t *testing.T) {
	testenv.Tool(t, "nvcc")
	t.Parallel()
	source := testenv.Write(t, t.TempDir(), "k.cu", `#define I (blockIdx.x * blockDim.x + threadIdx.x)
__device__ int positive(int n) { __builtin_assume(n > 0); return n; }
__global__ void __launch_bounds__(32) bounded(float* y, int n) { y[I] = positive(n); }
__global__ void __launch_bounds__(32) lane(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x % 32] = 1; }
__global__ void assumed(float* y) { __builtin_assume(threadIdx.x < 32); if (threadIdx.x < 32) y[I] = 1; }
__global__ void unreachable(float* y) { if (blockDim.x != 32) __builtin_unreachable(); y[I] = 1; }
namespace {
__global__ void older(float* y) {
#if __CUDA_ARCH__ < 800
  __syncthreads();
#endif
  y[I] = 1;
}
}
template <int N> __global__ void sized(float* y) { y[I] = N == 2 ? threadIdx.x : N; }
template <int N, int Block> void launch() { sized<N><<<1, Block>>>(0); }
void all() {
  launch<1, 64>(), launch<2, 64>(), launch<3, 32>();
  sized<4><<<1, 64>>>(0);
  older<<<1, 64>>>(0);
}
`)
	u := mustOpen(t, source, "sm_100", "-gencode=arch=compute_100,code=sm_100", "-gencode=arch=compute_75,code=compute_75", "-Werror=all-warnings")
	if _, err := u.Read.Host(t.Context()); err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"lane": "it uses threadIdx.x", "assumed": "it uses threadIdx.x", "unreachable": "it ", "sized<2>": "it uses threadIdx.x",
		"older": "the build also has sm_75, where the threads of a block wait", "sized<1>": "sized<2> shares its launch, and it uses threadIdx.x"}
	for _, k := range u.Baseline.Kernels {
		if why, err := u.BlockDependence(t.Context(), k, never); err != nil || !strings.HasPrefix(why[0], want[k.Name]) || (why[0] == "") != (want[k.Name] == "") {
			t.Errorf("%s: %q, %v", k.Name, why, err)
		}
	}
}

func TestACapTakesThePlaceOfABound(t *testing.T) {
	testenv.Tool(t, "nvcc")
	source := testenv.Case(t, "shared_limit.cu")
	u := mustOpen(t, source, "sm_86")
	k := u.Baseline.Kernels[0]
	want := plainBuild(t, source, []string{"__launch_bounds__(128, 12)", "__maxnreg__(56)"}, "-arch=sm_86").Kernels[0]
	if b, err := u.Build(t.Context(), k, gpu.Variant{MaxRegisters: 56}); err != nil || b.Kernel.CodeHash != want.CodeHash || !b.Kernel.Bound.IsZero() {
		t.Errorf("C++: got %+v, %v", b.Kernel, err)
	}
	mixer, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if m, err := mixer.Build(t.Context(), Variants{k: {MaxRegisters: 56}}); err != nil || mixer.Find(m, k).CodeHash != want.CodeHash {
		t.Errorf("mixed: got %+v, %v", m, err)
	}
	ptx := openAsPTX(t, u)
	if b, err := ptx.Build(t.Context(), ptx.Baseline.Kernels[0], gpu.Variant{MaxRegisters: 56}); err != nil || b.Kernel.Resources.Registers != 56 || !b.Kernel.Bound.IsZero() {
		t.Errorf("PTX: got %+v, %v", b.Kernel, err)
	}
}

// openAsPTX opens the PTX of a unit's baseline as a source of its own.
func openAsPTX(t *testing.T, u *Unit) *Unit {
	t.Helper()
	ptx, err := u.asPTX(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return mustOpen(t, testenv.Write(t, t.TempDir(), "k.ptx", string(ptx.Text.Bytes)), u.Arch.Name())
}
