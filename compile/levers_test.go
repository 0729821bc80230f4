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
