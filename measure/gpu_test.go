package measure

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func TestGPUSharedMemoryCooperationAndStack(t *testing.T) {
	s := realNVIDIA(t).open(t, Options{})
	const sharedBytes = 60 << 10
	w := vectors("shared", sharedBytes/4)
	w.Launch = gpu.Launch{Block: gpu.Dim{256}, SharedBytes: sharedBytes}
	s.load(w)
	s.expect("big_shared", Identical, "")

	w = vectors("cooperative", 256*s.Device().Multiprocessors)
	w.Launch.Cooperative = true
	s.load(w)
	trial := s.expect("cooperative", Identical, "")
	t.Logf("cooperative: first run %.4f ms, then %.4f", trial.MS[0], s.sample("cooperative", 0).MS)

	s.load(vectors("main", size))
	s.expect("right", Identical, "")
	trial = s.expect("big_stack", Identical, "")
	t.Logf("4 KiB stack: first run %.4f ms, then %.4f", trial.MS[0], s.sample("big_stack", 0).MS)
}

// TestGPUGemm is a run's work in small, and logs where its time goes.
func TestGPUGemm(t *testing.T) {
	r := realNVIDIA(t)
	image := contents(t, built(t, "gemm.cubin", "nvcc", "-cubin", "-arch="+found[0].Arch, testenv.Case(t, "gemm.cu")))
	const n = 4096
	random := configs.Data{Fill: configs.FillRandom, Low: -1, High: 1}
	gemm := configs.Workload{Name: "gemm", Launch: gpu.Launch{Block: gpu.Dim{16, 16}, Grid: gpu.Dim{n / 128, n / 128}}, Args: []configs.Arg{
		{Name: "A", Type: configs.Float32, Count: n * n, Data: random}, {Name: "B", Type: configs.Float32, Count: n * n, Data: random},
		{Name: "C", Type: configs.Float32, Count: n * n}, {Name: "n", Value: binary.LittleEndian.AppendUint32(nil, n)},
	}}
	last := time.Now()
	lap := func(what string, args ...any) {
		t.Logf("%8.2f ms  %s", time.Since(last).Seconds()*1e3, fmt.Sprintf(what, args...))
		last = time.Now()
	}
	s := r.open(t, Options{})
	lap("open %+v", s.Device())
	s.load(vectors("tiny", 256))
	lap("context, helper kernels and a tiny load")
	s.expect("right", Identical, "")
	lap("prepare a tiny kernel")
	s.sample("right", 0)
	lap("first sample")
	lap("200 samples of it: %s", s.spread("right", 200))
	s.load(gemm)
	lap("load 3 x 64 MiB")
	for _, key := range []string{"baseline", "copy"} {
		lap("prepare the %s: %v", key, s.expectCode(Code{Key: key, Image: image, Symbol: "gemm"}, Identical, "").MS)
	}
	lap("20 samples: %s", s.spread("copy", 20))
	s.load(vectors("large", n*n))
	s.expect("right", Identical, "")
	lap("load and prepare 2 x 64 MiB")
	s.expect("nearly", WithinTolerance, "")
	lap("compare 64 MiB on the host")
	s.Close()
	lap("close")
}

func (s trials) spread(key string, count int) string {
	var ms []float64
	disturbed := map[string]int{}
	for range count {
		sample := s.sample(key, 0)
		ms = append(ms, sample.MS)
		disturbed[sample.Disturbed]++
	}
	slices.Sort(ms)
	return fmt.Sprintf("least %.4f, median %.4f, most %.4f ms; disturbed %v", ms[0], ms[count/2], ms[count-1], disturbed)
}

func TestGPUTenGiBNeedLittleHostMemory(t *testing.T) {
	s := realGPU(t).open(t, Options{})
	if s.Device().MemoryBytes < 16<<30 {
		t.Skip("needs a GPU with 16 GiB")
	}
	w := vectors("main", size)
	w.Args[1].Count = 10 << 30 / 4
	s.load(w)
	s.expect("right", Identical, "")
	s.expect("spoils_input", Wrong, "in[3]")
	status := contents(t, fmt.Sprintf("/proc/%d/status", s.runner.(*card).lanes[0].process.cmd.Process.Pid))
	_, resident, _ := strings.Cut(string(status), "VmRSS:")
	var kib int
	if _, err := fmt.Sscan(resident, &kib); err != nil || kib > 512<<10 {
		t.Errorf("the worker holds %d KiB: %v", kib, err)
	}
	t.Logf("the worker holds %d MiB", kib>>10)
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
		realNVIDIA(t).open(t, Options{}).load(vectors("holds the lock", 1))
	}
	if !alone(t) {
		return
	}
	const kernels, launches, sharedBytes, registers, mostShared = 100, 200, 1, 4, 97 // the last three from cuda.h
	c := &cuda{}
	arch := must(gpu.Lookup(must(c.devices())[0].Arch))
	random := rand.New(rand.NewPCG(1, 2))
	ptx, barriers := variedKernels(random, kernels)
	image := contents(t, built(t, "varied.cubin", "ptxas", "-arch="+arch.Name(), testenv.Write(t, t.TempDir(), "varied.ptx", ptx)))
	if err := c.start(0); err != nil {
		t.Fatal(err)
	}
	m, room := must(c.loadModule(image)), int(must(c.get("cuDeviceGetAttribute", mostShared, c.device)))
	limits, mistakes := map[gpu.Limit]int{}, 0
	for k := range kernels {
		f := must(c.function(m, fmt.Sprint("k", k)))
		r := gpu.Resources{
			Registers:   int(must(c.get("cuFuncGetAttribute", registers, uintptr(f)))),
			SharedBytes: int(must(c.get("cuFuncGetAttribute", sharedBytes, uintptr(f)))),
			Barriers:    barriers[k],
		}
		for range launches {
			l := gpu.Launch{Block: gpu.Dim{1 + random.IntN(1024>>random.IntN(5))}, SharedBytes: random.IntN((room-r.SharedBytes)>>random.IntN(12) + 1)}
			if err := c.configure(f, l); err != nil {
				t.Fatal(err)
			}
			ours, theirs := arch.Occupancy(r, l), must(c.residentBlocks(f, l))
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

func init() {
	// This process keeps the card busy, outside the lock, for ten seconds at most.
	roles["neighbour"] = func() {
		lockDir = os.Args[1]
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		s := must(Open(ctx, Options{}))
		defer s.Close()
		err := s.Load(ctx, []configs.Workload{vectors("main", 1<<22)})
		must(s.Prepare(ctx, rig{image: must(os.ReadFile(os.Args[2]))}.code("atomic_sum")))
		for fmt.Println(); err == nil; {
			_, err = s.Sample(ctx, "atomic_sum", 0)
		}
	}
}

func TestGPUAnotherProcessIsNoticed(t *testing.T) {
	var told []string
	s := realNVIDIA(t).open(t, Options{Notify: func(sentence string) { told = append(told, sentence) }})
	if card := openNVML(s.Device().UUID); card == nil {
		t.Error("NVML does not find the card, so throttling would go unnoticed")
	} else {
		t.Logf("NVML counts %d processes; throttled: %q", card.countProcesses(), card.throttled())
	}
	s.load(vectors("main", 1<<27)) // a shorter kernel fits in one time slice, and is not disturbed
	s.expect("atomic_sum", WithinTolerance, "")
	if t.Log("alone:", s.spread("atomic_sum", 20)); told != nil {
		t.Skip("the GPU is in use already:", told)
	}
	neighbour := exec.Command("/proc/self/exe", t.TempDir(), scratch+"/"+found[0].Arch+".cubin")
	neighbour.Env, neighbour.Stderr = append(os.Environ(), "LBTUNE_TEST_ROLE=neighbour"), os.Stderr
	ready := must(neighbour.StdoutPipe())
	if err := neighbour.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	must(ready.Read(make([]byte, 1)))
	spread := s.spread("atomic_sum", 20)
	if t.Log("in company:", spread); !strings.Contains(spread, "another process") || len(told) != 1 {
		t.Errorf("the neighbour went unnoticed; told %q", told)
	}
}
