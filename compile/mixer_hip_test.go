package compile

import (
	"testing"

	"lbtune/compile/internal/amd"
	"lbtune/gpu"
)

// One declaration gives both kernels, and only the front end knows what it writes for no bound.
func TestAHIPMixerGivesEachInstantiationTheCodeOfItsSource(t *testing.T) {
	t.Parallel()
	u := openText(t, "k.hip", `#include <cassert>
__constant__ float scale = 3;
template <int live> __global__ void __launch_bounds__(512) k(const float* in, float* out, int r) { assert(r); out[threadIdx.x] = [=] { return scale * mix<live>(in, r); }(); }
template __global__ void k<150>(const float*, float*, int);
template __global__ void k<160>(const float*, float*, int);`, "gfx90a", "hipcc", "-O3")
	mixer, err := NewMixer(t.Context(), []*Unit{u}, nil)
	if err != nil {
		t.Fatal(err)
	}
	a, b := mustFind(t, u, "k<150>"), mustFind(t, u, "k<160>")
	for _, test := range []struct {
		prefix string
		bound  gpu.Bound
	}{{"", gpu.Bound{MaxThreads: 256, MinResident: 5}}, {"", gpu.Bound{}}, {"winner_", gpu.Bound{}}} {
		variants := Variants{a: test.bound.Variant(), b: gpu.Bound{MaxThreads: 768}.Variant()}
		module, err := mixer.Build(t.Context(), variants)
		if test.prefix != "" {
			module, err = mixer.BuildBeside(t.Context(), variants, test.prefix)
		}
		if err != nil {
			t.Fatal(err)
		}
		for k, v := range variants {
			want, err := u.Build(t.Context(), k, v)
			if err != nil {
				t.Fatal(err)
			}
			got := mixer.Find(module, k)
			wanted := amd.Instructions(want.Module.Image, k.Symbol)
			if got.Bound != v.Bound || wanted == "" || amd.Instructions(module.Image, test.prefix+k.Symbol) != wanted ||
				test.prefix != "" && amd.Instructions(module.Image, k.Symbol) != amd.Instructions(u.Baseline.Image, k.Symbol) {
				t.Errorf("%+v: %s is %+v, want %+v", test, k.Name, got, want.Kernel)
			}
		}
	}
}
