package guard

import (
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/code"
)

type option func(*code.Kernel)

func kernel(threads, resident, registers, spilled int, options ...option) *code.Kernel {
	k := &code.Kernel{Bound: gpu.Bound{MaxThreads: threads, MinResident: resident}, Resources: gpu.Resources{Registers: registers, SpillStoreBytes: spilled}}
	for _, o := range options {
		o(k)
	}
	return k
}

func shared(bytes int) option { return func(k *code.Kernel) { k.Resources.SharedBytes = bytes } }
func barriers(n int) option   { return func(k *code.Kernel) { k.Resources.Barriers = n } }

func setmaxnreg(dropped bool) option {
	return func(k *code.Kernel) {
		k.Reallocation = &code.Reallocation{Release: 24, Claim: 240, Dropped: dropped}
	}
}

func blocks(threads ...int) (launches []gpu.Launch) {
	for _, n := range threads {
		launches = append(launches, gpu.Launch{Block: gpu.Dim{n}})
	}
	return launches
}

func TestExamine(t *testing.T) {
	dynamic := func(bytes int) gpu.Launch { return gpu.Launch{Block: gpu.Dim{256}, SharedBytes: bytes} }
	cooperative := []gpu.Launch{{Block: gpu.Dim{256}, Grid: gpu.Dim{264}, Cooperative: true}}
	pool, big := setmaxnreg(false), shared(40<<10)
	for name, c := range map[string]struct {
		arch string // sm_90 unless set; the block is 256 unless set
		Case
		status Kind
		notes  []Kind
		detail string
	}{
		"a bound that fits": {"", Case{Kernel: kernel(256, 8, 32, 0), Reference: kernel(0, 0, 40, 0)}, "", nil, ""},

		"too many threads":       {"", Case{Kernel: kernel(256, 9, 128, 0)}, Ignored, nil, "the most is 8"},
		"threads in whole warps": {"", Case{Kernel: kernel(260, 7, 32, 0)}, "", nil, ""},
		"too many blocks":        {"sm_86", Case{Kernel: kernel(32, 17, 32, 0), Launches: blocks(32)}, Ignored, nil, "holds 16 blocks"},
		"too many waves":         {"gfx942", Case{Kernel: kernel(256, 9, 128, 0)}, Ignored, nil, "the most is 8"},

		"static shared memory":       {"sm_86", Case{Kernel: kernel(128, 3, 40, 0, big), Launches: blocks(128)}, OutOfReach, nil, "shared memory (41984 bytes a block of 100 KiB)"},
		"dynamic shared memory":      {"", Case{Kernel: kernel(256, 4, 64, 0, big), Launches: []gpu.Launch{dynamic(32 << 10)}}, OutOfReach, nil, "the largest min-blocks that fits is 3"},
		"barriers":                   {"", Case{Kernel: kernel(256, 5, 48, 0, barriers(16))}, OutOfReach, nil, "barriers (16 a block of 64)"},
		"one launch that reaches it": {"", Case{Kernel: kernel(256, 4, 64, 0), Launches: []gpu.Launch{dynamic(100 << 10), dynamic(0)}}, "", nil, ""},
		"LDS":                        {"gfx942", Case{Kernel: kernel(256, 2, 128, 0, big)}, OutOfReach, nil, "fits is 1"},

		"a pool that is enough":                      {"sm_90a", Case{Kernel: kernel(256, 1, 240, 0, pool), Reference: kernel(256, 1, 240, 0, pool)}, "", nil, ""},
		"a pool that is too small":                   {"sm_90a", Case{Kernel: kernel(256, 2, 128, 0, pool)}, Unsafe, nil, "would hang"},
		"two groups that may claim":                  {"sm_90a", Case{Kernel: kernel(512, 1, 128, 0, pool), Reference: kernel(384, 1, 168, 0, pool), Launches: blocks(384)}, Unsafe, nil, "pool of 64512"},
		"setmaxnreg dropped":                         {"sm_90a", Case{Kernel: kernel(256, 0, 168, 0, setmaxnreg(true)), Reference: kernel(256, 1, 240, 0, pool)}, Unsafe, nil, "drops setmaxnreg"},
		"dropped as written":                         {"sm_90a", Case{Kernel: kernel(256, 0, 168, 0, setmaxnreg(true)), Reference: kernel(0, 0, 168, 0, setmaxnreg(true))}, "", nil, ""},
		"a small pool where the source has none":     {"sm_90a", Case{Kernel: kernel(512, 1, 128, 0, pool), Reference: kernel(384, 0, 168, 0, setmaxnreg(true)), Launches: blocks(384)}, Unsafe, nil, "would hang"},
		"the largest pool where the source has none": {"sm_90a", Case{Kernel: kernel(384, 1, 168, 0, pool), Reference: kernel(384, 0, 168, 0, setmaxnreg(true)), Launches: blocks(384)}, "", nil, ""},
		"a small pool where the source's hangs":      {"sm_90a", Case{Kernel: kernel(512, 1, 128, 0, pool), Reference: kernel(384, 2, 80, 0, pool), Launches: blocks(384)}, Unsafe, nil, "pool of 64512"},
		"the largest pool where the source's hangs":  {"sm_90a", Case{Kernel: kernel(384, 1, 168, 0, pool), Reference: kernel(384, 2, 80, 0, pool), Launches: blocks(384)}, "", nil, ""},
		"unsafe before ignored":                      {"sm_90a", Case{Kernel: kernel(256, 9, 128, 0, pool)}, Unsafe, nil, "would hang"},

		"a cooperative grid that fits":     {"", Case{Kernel: kernel(256, 2, 128, 0), Launches: cooperative, Multiprocessors: 132}, "", nil, ""},
		"a cooperative grid that does not": {"", Case{Kernel: kernel(256, 1, 136, 0), Launches: cooperative, Multiprocessors: 132}, Unsafe, nil, "only 132 fit"},
		"a cooperative grid with no GPU":   {"", Case{Kernel: kernel(256, 1, 136, 0), Reference: kernel(0, 0, 126, 0), Launches: cooperative}, Unsafe, nil, "may no longer fit"},

		"a block past max-threads": {"", Case{Kernel: kernel(256, 0, 32, 0), Launches: blocks(128, 512)}, LaunchError, nil, "more than max-threads 256"},
		"a block past registers":   {"", Case{Kernel: kernel(0, 0, 126, 0), Launches: blocks(1024)}, LaunchError, nil, "would hold them to 64"},
		"a deep block on NVIDIA":   {"", Case{Kernel: kernel(0, 0, 32, 0), Launches: []gpu.Launch{{Block: gpu.Dim{1, 1, 128}}}}, LaunchError, nil, "deeper than the 64"},
		"a deep block on AMD":      {"gfx942", Case{Kernel: kernel(0, 0, 32, 0), Launches: []gpu.Launch{{Block: gpu.Dim{1, 1, 1024}}}}, "", nil, ""},
		"a block past shared":      {"", Case{Kernel: kernel(0, 0, 32, 0), Launches: []gpu.Launch{dynamic(228 << 10)}}, LaunchError, nil, "more than a block can have"},

		"spills that buy a block":   {"", Case{Kernel: kernel(256, 3, 80, 484), Reference: kernel(0, 0, 126, 0)}, "", []Kind{Spills}, "spills 484 bytes, against nothing"},
		"the baseline's own spills": {"", Case{Kernel: kernel(256, 3, 80, 484), Reference: kernel(256, 4, 64, 900)}, "", nil, ""},
		"spills that buy none": {"sm_86", Case{Kernel: kernel(768, 2, 40, 408, big), Reference: kernel(0, 0, 80, 0, big), Launches: blocks(128)},
			"", []Kind{Spills, OverConstrained}, "2 fit at 80 registers too"},
		"the baseline's cap by another spelling": {"sm_86", Case{Kernel: kernel(768, 2, 40, 408, big), Reference: kernel(128, 12, 40, 408, big), Relaxed: kernel(128, 0, 80, 0, big), Launches: blocks(128)},
			"", []Kind{OverConstrained}, "buys no resident block"},
		"an over-constrained baseline": {"sm_86", Case{Kernel: kernel(128, 12, 40, 408, big), Relaxed: kernel(128, 0, 80, 0, big), Launches: blocks(128)},
			OutOfReach, []Kind{OverConstrained}, "fits is 2; spilling 408 bytes"},

		"registers that cost a block": {"", Case{Kernel: kernel(256, 1, 136, 0), OneArgument: kernel(256, 0, 128, 0)}, "", []Kind{OccupancyLoss}, "fall from 2 to 1"},
		"registers that cost none":    {"", Case{Kernel: kernel(256, 1, 128, 0), OneArgument: kernel(256, 0, 90, 0)}, "", nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if c.arch == "" {
				c.arch = "sm_90"
			}
			if c.Launches == nil {
				c.Launches = blocks(256)
			}
			var err error
			if c.Arch, err = gpu.Lookup(c.arch); err != nil {
				t.Fatal(err)
			}
			j := Examine(c.Case)
			var notes []Kind
			for _, p := range j.Problems {
				if !p.Kind.Fatal() {
					notes = append(notes, p.Kind)
				}
			}
			if j.Fatal() != c.status || !slices.Equal(notes, c.notes) || !strings.Contains(j.Detail(), c.detail) || c.detail == "" && j.Detail() != "" {
				t.Errorf("got %s %v %q, want %s %v %q", j.Fatal(), notes, j.Detail(), c.status, c.notes, c.detail)
			}
		})
	}
}

func TestOccupancyIsThatOfTheLargestLaunch(t *testing.T) {
	arch, _ := gpu.Lookup("sm_90")
	launches := append(blocks(64, 512), gpu.Launch{Block: gpu.Dim{32, 16}, SharedBytes: 100 << 10})
	got := Examine(Case{Arch: arch, Launches: launches, Kernel: kernel(0, 0, 32, 0)}).Occupancy
	if want := (gpu.Occupancy{Blocks: 2, Fraction: 0.5, Limit: gpu.LimitShared}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
