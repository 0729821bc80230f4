package compile

import (
	"fmt"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func TestASourceThatItsBoundsBreakOpensLoosened(t *testing.T) {
	const sound = "KERNEL(sound, 8, __launch_bounds__(128, 2))\n"
	const template = `template <int B> static __global__ void __launch_bounds__(256, B) k(float* x) { *x = B; }
void launch() { k<2><<<1, 1>>>(nullptr); k<8><<<1, 1>>>(nullptr); }`
	const rdc = `__device__ float heavy(const float* in, int r);
__global__ void __launch_bounds__(1024) k(const float* in, float* out, int r) { *out = heavy(in, r); }`
	for name, c := range map[string]struct{ file, text, arch, compiler, flags, want string }{
		"a warning made an error":  {"k.cu", template, "sm_86", "nvcc", "-Xptxas -Werror", "k<2> (256,2) false, k<8> (256,8) true"},
		"too few registers":        {"k.cu", wgmmaKernel("__global__ void __launch_bounds__(1024) k", 64), "sm_90a", "nvcc", "", "k (1024) true"},
		"a callee that needs more": {"k.cu", rdc, "sm_90", "nvcc", "-rdc=true", "k (1024) true"},
		"too many waves":           {"k.hip", "KERNEL(k, 8, __launch_bounds__(256, 9))", "gfx942", "hipcc", "-Werror", "k (256,9) true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := textSpec(t, c.file, sound+c.text, c.arch, c.compiler, strings.Fields(c.flags)...)
			if c.text == rdc {
				spec.Link = []Input{{Source: testenv.Case(t, "rdc_callee.cu")}}
			}
			u, refused, err := testPool(t).OpenLoosened(t.Context(), spec)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, k := range u.Baseline.Kernels {
				if r, ok := refused[k]; ok {
					got = append(got, fmt.Sprint(k.Name, " ", r.Written.Bound, " ", r.Summary != ""))
					mustBuild(t, u, k, gpu.Bound{MaxThreads: 128})
				}
			}
			if strings.Join(got, ", ") != c.want || mustFind(t, u, "sound").Bound.String() != "(128,2)" {
				t.Errorf("got %q, want %s", got, c.want)
			}
		})
	}
}

func TestLooseningDoesNotHideOtherErrors(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"KERNEL(k, oops, )": "oops", `__global__ void __launch_bounds__(64) k() { asm("nonsense;"); }`: "nonsense"} {
		if _, _, err := testPool(t).OpenLoosened(t.Context(), textSpec(t, "k.cu", text, "sm_90", "nvcc")); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
