package measure

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
)

func TestGPUSharedMemoryAndStack(t *testing.T) {
	s := realGPU(t).open(t, Options{})
	const sharedBytes = 60 << 10
	w := vectors("shared", sharedBytes/4)
	w.Launch = gpu.Launch{Block: gpu.Dim{256}, SharedBytes: sharedBytes}
	s.load(w)
	s.expect("big_shared", Identical, "")

	if w = vectors("main", size); testenv.Small() {
		w = vectors("main", 256)
	}
	s.load(w)
	s.expect("right", Identical, "")
	trial := s.expect("big_stack", Identical, "")
	t.Logf("4 KiB stack: first run %.4f ms, then %.4f", trial.MS[0], s.sample("big_stack", 0).MS)
}

func TestGPUCooperation(t *testing.T) {
	s := realNVIDIA(t).open(t, Options{})
	w := vectors("cooperative", 256*s.Device().Multiprocessors)
	w.Launch.Cooperative = true
	s.load(w)
	trial := s.expect("cooperative", Identical, "")
	t.Logf("cooperative: first run %.4f ms, then %.4f", trial.MS[0], s.sample("cooperative", 0).MS)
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
	if s.Device().MemoryBytes < 16<<30 || testenv.Small() {
		t.Skip("needs a GPU with 16 GiB, and full sizes")
	}
	w := vectors("main", size)
	w.Args[1].Count = 10 << 30 / 4
	s.load(w)
	s.expect("right", Identical, "")
	s.expect("spoils_input", Wrong, "in[3]")
	status := contents(t, fmt.Sprintf("/proc/%d/status", workerID(s.Session)))
	_, resident, _ := strings.Cut(string(status), "VmRSS:")
	var kib int
	if _, err := fmt.Sscan(resident, &kib); err != nil || kib > 512<<10 {
		t.Errorf("the worker holds %d KiB: %v", kib, err)
	}
	t.Logf("the worker holds %d MiB", kib>>10)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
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
