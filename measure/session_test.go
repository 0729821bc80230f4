package measure

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func TestDevicesAreDescribed(t *testing.T) {
	t.Setenv("STANDIN_DEVICES", "2")
	for vendor, want := range map[gpu.Vendor]Device{
		gpu.NVIDIA: {Index: 1, Name: "Stand-in", UUID: "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1", Arch: "sm_86", Driver: "CUDA 12.4", Multiprocessors: 4, MemoryBytes: 4 << 30},
		gpu.AMD:    {Index: 1, Name: "Stand-in", UUID: "GPU-bbbbbbbbbbbbbbbb", Arch: "gfx90a:sramecc+:xnack-", Driver: "HIP 7.2", Multiprocessors: 4, MemoryBytes: 4 << 30},
	} {
		t.Run(string(vendor), func(t *testing.T) {
			got := standIn(t, vendor).open(t, Options{Device: 1}).Device()
			if strings.Contains(got.Driver, want.Driver) {
				got.Driver = want.Driver // a real kernel module's release may come with it
			}
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if _, err := Open(t.Context(), Options{vendor: vendor, Device: 2}); !fault.IsInput(err) {
				t.Errorf("a third device gave %v", err)
			}
		})
	}
}

func TestAnAMDCardWithNoUUIDGoesByItsSlot(t *testing.T) {
	t.Setenv("STANDIN_NO_UUID", "1")
	if got := standIn(t, gpu.AMD).open(t, Options{}).Device().UUID; got != "PCI-0000:00:00.0" {
		t.Errorf("got %s", got)
	}
}

func TestNoDeviceSaysWhy(t *testing.T) {
	standIn(t, gpu.NVIDIA)
	t.Setenv("STANDIN_DEVICES", "0")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	_, err := Open(t.Context(), Options{vendor: gpu.NVIDIA})
	if !errors.Is(err, ErrNoDevice) || !errors.Is(err, gpu.ErrDevice) || err.Error() != `the NVIDIA driver finds no GPU (CUDA_VISIBLE_DEVICES is "")` {
		t.Errorf("got %v", err)
	}
}

func TestTheRealHIPRuntimeFindsNoDevice(t *testing.T) {
	testenv.Tool(t, "hipcc")
	t.Setenv("HIP_VISIBLE_DEVICES", "-1")
	_, err := Open(t.Context(), Options{vendor: gpu.AMD})
	if !errors.Is(err, ErrNoDevice) || !strings.Contains(err.Error(), "finds no AMD GPU") {
		t.Errorf("got %v", err)
	}
}

func TestTheRuntimeUnderROCmPathIsTakenEvenIfOlder(t *testing.T) {
	r := standIn(t, gpu.AMD)
	old := hostLibrary(t, "rocm-5.2/lib/libamdhip64.so.5", "standin_hip.cc", "-I/opt/rocm/include", "-DROCM_5_2")
	t.Setenv("ROCM_PATH", filepath.Dir(filepath.Dir(old)))
	s := r.open(t, Options{})
	if got := s.Device().Driver; got != "HIP 5.2" {
		t.Fatalf("the runtime is %s, want ROCM_PATH's", got)
	}
	w := vectors("main", 100)
	s.load(w)
	s.expect("right", Identical, "")
	w.Launch.Cooperative = true
	s.load(w)
	if _, err := s.Prepare(t.Context(), s.code("right")); !errors.Is(err, gpu.ErrDevice) || !strings.Contains(err.Error(), "needs ROCm 5.5") {
		t.Errorf("a cooperative launch gave %v", err)
	}

	broken := testenv.Write(t, t.TempDir(), "lib/libamdhip64.so", "not a library")
	t.Setenv("ROCM_PATH", filepath.Dir(filepath.Dir(broken)))
	if _, err := Open(t.Context(), Options{vendor: gpu.AMD}); err == nil || !strings.Contains(err.Error(), broken) {
		t.Errorf("a broken runtime under ROCM_PATH gave %v", err)
	}
}

// Without a GPU this is all that can be known of the kernels that only a GPU runs.
func TestDeviceCodeCompiles(t *testing.T) {
	helpers := filepath.Join(testenv.Root(t), "measure", "internal", "driver", "cuda.ptx")
	if image := contents(t, built(t, "helpers.cubin", "ptxas", "-arch=sm_75", helpers)); !strings.Contains(string(image), "lbtune_hash") {
		t.Error("the helper kernels lack the hash")
	}
	for _, arch := range []string{"sm_90", "gfx90a"} {
		if !strings.Contains(string(kernelsFor(t, arch).image), "big_shared") {
			t.Errorf("the kernels for %s lack big_shared", arch)
		}
	}
}

func TestAFullGPUStillTimesAndSaysWhatItCannotCompare(t *testing.T) {
	const n = 1 << 20
	t.Setenv("STANDIN_MEMORY", fmt.Sprint(11<<20))
	s := standIn(t, gpu.NVIDIA).open(t, Options{WarmCache: true})
	s.load(vectors("main", n))
	s.expect("right", Identical, "")
	s.sample("right", 0)
	s.expect("nearly", Unchecked, "no room")
	s.expect("right", Identical, "")
}

func TestCancellingEndsALaunchAndLeavesTheSessionUsable(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{Timeout: time.Minute})
	s.load(vectors("main", 100))
	s.expect("right", Identical, "")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := s.Prepare(ctx, s.code("overrun")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	s.sample("right", 0)
}

func TestAStallCostsACandidateAndNeverTheBaseline(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("STANDIN_STALL", filepath.Join(dir, "stall"))
	s := standIn(t, gpu.AMD).open(t, Options{WarmCache: true})
	s.load(vectors("main", 1))
	s.expect("right", Identical, "")
	testenv.Write(t, dir, "stall", "")
	s.sample("right", 0)
	s.expectFailure(s.code("nearly"), Timeout, "still running after 2")
}

func TestAWorkerOutlastsASchedulersSignal(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	s.load(vectors("main", 100))
	if err := syscall.Kill(workerID(s.Session), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	s.expect("right", Identical, "")
}

func TestOnlyAWorkerKilledFromOutsideIsATransientFailure(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	s.load(vectors("main", 100))
	s.expect("right", Identical, "")
	for signal, transient := range map[syscall.Signal]bool{syscall.SIGKILL: true, syscall.SIGABRT: false} {
		worker := workerID(s.Session)
		if err := syscall.Kill(worker, signal); err != nil {
			t.Fatal(err)
		}
		expectGone(t, fmt.Sprint(worker))
		if failure := s.expectFailure(s.code("nearly"), Crashed, "the GPU worker died"); failure.Transient != transient {
			t.Errorf("%v gave %+v", signal, failure)
		}
		s.expect("nearly", WithinTolerance, "")
	}
}

func TestLoadingNothingHoldsTheCardWithNoWorker(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	s.load(vectors("main", 100))
	worker, other := workerID(s.Session), newCardLock(s.runner.(*card).lock.file.Path())
	if s.load(); syscall.Kill(worker, 0) == nil || isFree(t, other) {
		t.Fatal("the worker is still there, or the card is free")
	}
	s.load(vectors("main", 100))
	s.expect("right", Identical, "")
}

func TestASessionThatLeavesTheCardCanComeBack(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	s.load(vectors("main", 100))
	worker, other := workerID(s.Session), newCardLock(s.runner.(*card).lock.file.Path())
	if err := s.Leave(); err != nil || syscall.Kill(worker, 0) == nil || !isFree(t, other) {
		t.Fatalf("the worker is still there, or the card is held: %v", err)
	}
	if err := other.leave(); err != nil {
		t.Fatal(err)
	}
	if s.load(vectors("main", 100)); isFree(t, other) {
		t.Error("the card was not taken again")
	}
	s.expect("right", Identical, "")
}

func TestAFailedBaselineIsNotTheReference(t *testing.T) {
	s := standIn(t, gpu.NVIDIA).open(t, Options{})
	s.load(vectors("main", 100))
	s.expectFailure(s.code("crash"), Crashed, "CUDA_ERROR_ILLEGAL_ADDRESS")
	s.expect("wrong", Identical, "")
	s.expect("right", Wrong, "against the baseline's 10")
}

func TestDisturbances(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("STANDIN_NVML", testenv.Write(t, dir, "state", "0 1"))
	r := standIn(t, gpu.NVIDIA)
	var told []string
	s := r.open(t, Options{Notify: func(sentence string) { told = append(told, sentence) }})
	r.open(t, Options{}) // a second worker of the tuner's own
	s.load(vectors("main", 100))
	s.expect("right", Identical, "")
	for state, want := range map[string]string{"0 2": "", "4 2": "", "44 2": "heat", "88 2": "power supply"} {
		testenv.Write(t, dir, "state", state)
		if got := s.sample("right", 0).Disturbed; (got == "") != (want == "") || !strings.Contains(got, want) || told != nil {
			t.Errorf("state %s: disturbed by %q and told %q, want %q", state, got, told, want)
		}
	}
	// The stand-in's times scatter, so some sample is slow before long.
	testenv.Write(t, dir, "state", "0 3")
	s.load(vectors("main", size))
	s.expect("right", Identical, "")
	disturbed := ""
	for i := 0; i < 2000 && disturbed == ""; i++ {
		disturbed = s.sample("right", 0).Disturbed
	}
	if !strings.Contains(disturbed, "another process") || len(told) != 1 {
		t.Errorf("with another process: disturbed by %q and told %q", disturbed, told)
	}
}

func init() {
	// This tuner holds the card, prints its worker's ID, and starts a launch of several seconds.
	roles["tuner"] = func() {
		lockDir = os.Args[1]
		ctx := context.Background()
		image, err := os.ReadFile(os.Args[2])
		s, openErr := Open(ctx, Options{vendor: gpu.NVIDIA})
		if err := cmp.Or(err, openErr, s.Load(ctx, []configs.Workload{vectors("main", 100)})); err != nil {
			panic(err)
		}
		fmt.Println(workerID(s))
		fmt.Println(s.Prepare(ctx, rig{image: image}.code("overrun")))
	}
}

func TestASecondTunerWaitsAndAKilledOneLeavesNothing(t *testing.T) {
	r := standIn(t, gpu.NVIDIA)
	other := exec.CommandContext(t.Context(), "/proc/self/exe", lockDir, filepath.Join(scratch, "kernels.so"))
	other.Env = append(os.Environ(), "LBTUNE_TEST_ROLE=tuner")
	output, err := other.StdoutPipe()
	if err := cmp.Or(err, other.Start()); err != nil {
		t.Fatal(err)
	}
	worker, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}

	waited := false
	s := r.open(t, Options{Notify: func(sentence string) {
		waited = strings.Contains(sentence, "waiting for GPU 0")
		time.Sleep(100 * time.Millisecond) // for the launch to begin
		_ = other.Process.Kill()
	}})
	s.load(vectors("main", 100))
	if _ = other.Wait(); !waited {
		t.Error("the second tuner did not say that it waited")
	}
	expectGone(t, worker)
}

func TestAWaitForTheCardSaysWhyItEnded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	holder, waiter := newCardLock(path), newCardLock(path)
	if !isFree(t, holder) {
		t.Fatal("a free lock was refused")
	}
	defer holder.file.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	outOfTime := errors.New("the budget ran out")
	if err := waiter.wait(ctx, func() { cancel(outOfTime) }); !errors.Is(err, outOfTime) {
		t.Errorf("got %v, want %v", err, outOfTime)
	}
}

func expectGone(t *testing.T, pid string) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
		if err != nil || strings.Contains(string(stat), ") Z ") {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("a process outlived its parent:", string(stat))
		}
	}
}

func workerID(s *Session) int { return s.runner.(*card).lanes[0].process.ID() }

func isFree(t *testing.T, l *cardLock) bool {
	t.Helper()
	got, err := l.try()
	if err != nil {
		t.Fatal(err)
	}
	return got
}
