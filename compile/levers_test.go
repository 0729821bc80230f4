package compile

import (
	"fmt"
	"strings"
	"testing"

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
			why, err := u.BlockDependence(t.Context(), k)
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

func TestACapTakesThePlaceOfABound(t *testing.T) {
	testenv.Tool(t, "nvcc")
	source := testenv.Case(t, "shared_limit.cu")
	u := mustOpen(t, source, "sm_86")
	k := u.Baseline.Kernels[0]
	want := plainBuild(t, source, []string{"__launch_bounds__(128, 12)", "__maxnreg__(56)"}, "-arch=sm_86").Kernels[0]
	if b, err := u.BuildCapped(t.Context(), k, 56); err != nil || b.Kernel.CodeHash != want.CodeHash || !b.Kernel.Bound.IsZero() {
		t.Errorf("C++: got %+v, %v", b.Kernel, err)
	}
	mixer, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if m, err := mixer.BuildCapped(t.Context(), nil, map[*Kernel]int{k: 56}); err != nil || mixer.Find(m, k).CodeHash != want.CodeHash {
		t.Errorf("mixed: got %+v, %v", m, err)
	}
	ptx, err := u.AsPTX(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if b, err := ptx.BuildCapped(t.Context(), k, 56); err != nil || b.Kernel.Resources.Registers != 56 || !b.Kernel.Bound.IsZero() {
		t.Errorf("PTX: got %+v, %v", b.Kernel, err)
	}
}

func TestLaunchesAreFoundByName(t *testing.T) {
	u := openText(t, "launches.cu", `template <int N> __global__ void kernel(int*) {}
#define START(k) k<<<1, 1>>>(nullptr)
template <class K> void go(K k) { START(k); } void kernel_twice(int kernel2) {
  kernel<(2 > 1)><<<kernel2, 32>>>(nullptr);
  cudaFuncSetCacheConfig(kernel<1>, cudaFuncCachePreferL1);
  START(kernel<1>);
  cudaLaunchKernel((void*)kernel<1>, 1, 1, nullptr);
  go(kernel<1>);
  if (cudaFuncSetCacheConfig(kernel<1>, cudaFuncCachePreferL1)) return;
}`, "sm_90", "nvcc")
	var lines []int
	for _, at := range u.Launches(u.Baseline.Kernels[0]) {
		if lines = append(lines, at.Line-2); at.File != u.Source { // openText puts two lines first
			t.Errorf("a launch in %s", at.File)
		}
	}
	if fmt.Sprint(lines) != "[4 6 7 8]" {
		t.Errorf("got lines %v", lines)
	}
}
