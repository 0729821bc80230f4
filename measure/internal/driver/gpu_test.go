package driver_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// holdNVIDIA keeps other tuners off the GPU until the test ends.
func holdNVIDIA(t *testing.T) timing.Device {
	s := must(measure.Open(t.Context(), measure.Options{}))
	t.Cleanup(func() { s.Close() })
	if !strings.HasPrefix(s.Device().Arch, "sm_") {
		t.Skip("needs an NVIDIA GPU")
	}
	if err := s.Load(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	return s.Device()
}

func TestGPUNVMLFindsTheCard(t *testing.T) {
	testenv.GPU(t)
	if !driver.HasNVML(holdNVIDIA(t).UUID) {
		t.Error("NVML does not find the card, so throttling would go unnoticed")
	}
}

// alone runs a test in a process of its own, which may then make a context and keep it.
func alone(t *testing.T) bool {
	if os.Getenv("LBTUNE_TEST_ALONE") != "" {
		runtime.LockOSThread()
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "LBTUNE_TEST_ALONE=1")
	output, err := cmd.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
	return false
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// variedKernels is PTX whose kernels differ in registers, static shared memory and barriers.
func variedKernels(random *rand.Rand, count int) (ptx string, barriers []int) {
	var text strings.Builder
	text.WriteString(".version 6.0\n.target sm_60\n.address_size 64\n")
	for k := range count {
		live, shared := 1+random.IntN(1+random.IntN(250)), 4*(1+random.IntN(1+random.IntN(12000)))
		barriers = append(barriers, random.IntN(1+random.IntN(17)))
		fmt.Fprintf(&text, ".visible .entry k%d(.param .u64 p) {\n.reg .u32 %%r<%d>; .reg .u64 %%p;\nld.param.u64 %%p, [p];\n", k, live)
		for i := range live {
			fmt.Fprintf(&text, "ld.volatile.global.u32 %%r%d, [%%p+%d];\n", i, 4*i)
		}
		if k%3 > 0 {
			fmt.Fprintf(&text, ".shared .align 4 .b8 s[%d];\nst.volatile.shared.u32 [s], %%r0;\n", shared)
		}
		for i := range barriers[k] {
			fmt.Fprintf(&text, "bar.sync %d;\n", i)
		}
		for i := range live {
			fmt.Fprintf(&text, "st.volatile.global.u32 [%%p+%d], %%r%d;\n", 4*i, live-1-i)
		}
		text.WriteString("ret;\n}\n")
	}
	return text.String(), barriers
}

func TestGPUOccupancyAgreesWithTheDriver(t *testing.T) {
	testenv.GPU(t)
	if os.Getenv("LBTUNE_TEST_ALONE") == "" {
		holdNVIDIA(t)
	}
	if !alone(t) {
		return
	}
	const kernels, launches, sharedBytes, registers, mostShared = 100, 200, 1, 4, 97 // the last three from cuda.h
	c := &driver.CUDA{}
	arch := must(gpu.Lookup(must(c.Devices())[0].Arch))
	random := rand.New(rand.NewPCG(1, 2))
	ptx, barriers := variedKernels(random, kernels)
	image := []byte(testenv.Read(t, testenv.Build(t, "ptxas", "-arch="+arch.Name(), testenv.Write(t, t.TempDir(), "varied.ptx", ptx))))
	if err := c.Start(0); err != nil {
		t.Fatal(err)
	}
	m, room := must(c.LoadModule(image)), int(must(c.DeviceAttribute(mostShared)))
	limits, mistakes := map[gpu.Limit]int{}, 0
	for k := range kernels {
		f := must(c.Function(m, fmt.Sprint("k", k)))
		r := gpu.Resources{
			Registers:   int(must(c.FunctionAttribute(f, registers))),
			SharedBytes: int(must(c.FunctionAttribute(f, sharedBytes))),
			Barriers:    barriers[k],
		}
		for range launches {
			l := gpu.Launch{Block: gpu.Dim{1 + random.IntN(1024>>random.IntN(5))}, SharedBytes: random.IntN((room-r.SharedBytes)>>random.IntN(12) + 1)}
			if err := c.Configure(f, l); err != nil {
				t.Fatal(err)
			}
			ours, theirs := arch.Occupancy(r, l), must(c.ResidentBlocks(f, l))
			if limits[ours.Limit]++; ours.Blocks != theirs {
				if mistakes++; mistakes < 20 {
					t.Errorf("%+v under %+v: %d blocks by %s, and the driver says %d", r, l, ours.Blocks, ours.Limit, theirs)
				}
			}
		}
	}
	t.Logf("%s: %d of %d differ; limited by %v", arch.Name(), mistakes, kernels*launches, limits)
	if len(limits) < 4 {
		t.Error("the cases vary too little")
	}
}
