package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/results"
)

func TestCapsThatTheProgramMustTimeAreRationedByPtxassTime(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		whole, assembly time.Duration
		unreplayed      bool
		want            ration
	}{
		{2900 * ms, 1800 * ms, false, ration{6, 8, false}},
		{2900 * ms, 1800 * ms, true, ration{6, 6, true}},
		{2900 * ms, 500 * ms, true, ration{7, 8, true}},
		{1300 * ms, 500 * ms, true, ration{7, 9, true}},
		{3000 * ms, 2000 * ms, true, ration{6, 6, false}},
		{time.Minute, 500 * ms, true, ration{7, 7, true}},
		{time.Minute, time.Minute, true, ration{5, 5, false}},
	} {
		if got := (Cost{test.whole, test.assembly}).ration(test.unreplayed); got != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestNoBlockAddsOrLosesAThread(t *testing.T) {
	random, arch, seen := rand.New(rand.NewPCG(1, 1)), hopper(t), 0
	for range 300 {
		from := gpu.Dim{1 + random.IntN(8)*8, 1 << random.IntN(3), 1 + random.IntN(3)}
		var launches []gpu.Launch
		for range 1 + random.IntN(3) {
			launches = append(launches, gpu.Launch{Block: from, Grid: gpu.Dim{1 + random.IntN(64), 4 << random.IntN(14), 1 + random.IntN(8)}})
		}
		var dependence [3]string
		fixed := random.IntN(4)
		if fixed < 3 {
			dependence[fixed] = "it depends"
		}
		space := NewShapes(arch, from, launches, dependence)
		for _, at := range space.All() {
			seen++
			for i, l := range Reshape(launches, space.BlockAt(at)) {
				for axis := range 3 {
					if l.Block[axis]*l.Grid[axis] != from[axis]*launches[i].Grid[axis] || axis == fixed && l.Block[axis] != from[axis] || l.Validate() != nil {
						t.Fatalf("%v became %v, with axis %d fixed", launches[i], l, fixed)
					}
				}
			}
		}
	}
	if seen < 300 {
		t.Errorf("only %d blocks were allowed", seen)
	}
}

func hopper(t *testing.T) gpu.Arch {
	t.Helper()
	arch, err := gpu.Lookup("sm_90")
	if err != nil {
		t.Fatal(err)
	}
	return arch
}

func TestASlowUnitKeepsABoundThatLowersNothing(t *testing.T) {
	arch := hopper(t)
	k := &Kernel{Kernel: &code.Kernel{Resources: gpu.Resources{Registers: 32}, CodeHash: "own"}, Arch: arch, Launches: []gpu.Launch{{Block: gpu.Dim{128}}}, Least: 1024, Share: 1}
	m := Module{Kernels: []*Kernel{k}, Cost: Cost{time.Minute, time.Second}}
	batches, err := m.Plan(Bounds{}, func(batches []Batch) (made []map[*Kernel]*code.Kernel, err error) {
		for _, b := range batches {
			registers := min(arch.RegisterCap(b[k].Bound), 48)
			made = append(made, map[*Kernel]*code.Kernel{k: {Resources: gpu.Resources{Registers: registers}, CodeHash: fmt.Sprint(registers, b[k].Bound.MinResident > 0)}})
		}
		return made, nil
	})
	if err != nil || len(batches) > MostBatches || !slices.Contains(k.Bounds, gpu.Bound{MaxThreads: 1024, MinResident: 1}) {
		t.Errorf("got %v in %d batches, %v", k.Bounds, len(batches), err)
	}
}

func TestOnlyTheCodesThatSpillLeastAreWorthARun(t *testing.T) {
	row := func(blocks, spilled int) *results.Candidate {
		return &results.Candidate{Occupancy: &gpu.Occupancy{Blocks: blocks}, Resources: &gpu.Resources{SpilledRegisters: spilled}}
	}
	source, rows := row(16, 74), []*results.Candidate{row(8, 0), row(8, 2), row(12, 34), row(16, 74), row(20, 107), row(24, 123)}
	for i, want := range []bool{false, true, false, false, false, true} {
		if got := Outdone(rows[i], source, rows); got != want {
			t.Errorf("code %d: got %v", i, got)
		}
	}
	if inVain, gaining := row(8, 1), row(12, 2); Outdone(gaining, row(8, 0), []*results.Candidate{inVain, gaining}) {
		t.Error("the one code with more resident blocks gave way to a code that gets no run")
	}
}
