package compile

import (
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
)

const threeKernels = `template <int N> __global__ void scale(float* x) { x[threadIdx.x] *= N; }
template __global__ void scale<2>(float*);
template __global__ void scale<3>(float*);
__global__ void fused(float* x) { x[0] = x[1] * x[2] + x[3]; }
`

func TestAUnitsPTXIsAssembledAsNVCCWould(t *testing.T) {
	for _, flags := range []string{"-Xptxas -O0", "-rdc=true -lineinfo --fmad=false"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			u := openCUDA(t, Spec{Input: Input{Source: testenv.Write(t, t.TempDir(), "k.cu", threeKernels), Flags: strings.Fields(flags)}, Arch: testArch(t, "sm_90")})
			mixer, err := NewMixer(t.Context(), []*Unit{u}, nil)
			if err != nil {
				t.Fatal(err)
			}
			two, fused := mustFind(t, u, "scale<2>"), mustFind(t, u, "fused")
			m, err := mixer.Estimate(t.Context(), variants(map[*Kernel]gpu.Bound{two: {MaxThreads: 64, MinResident: 3}}, nil))
			if err != nil {
				t.Fatal(err)
			}
			if m.Kernel(two.Signature).Bound.MinResident != 3 || !m.Match("scale<3>")[0].Bound.IsZero() || m.Kernel(fused.Signature).CodeHash != fused.CodeHash {
				t.Errorf("%+v and %+v; the baseline has %+v", m.Kernel(two.Signature), m.Kernel(fused.Signature), fused)
			}
		})
	}
}
