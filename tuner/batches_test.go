package tuner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/plan"
)

// openMembers launches each kernel of a source with the block of its bound, or else with 256 threads.
func openMembers(t testing.TB, pool *compile.Pool, source string) (members []*Member) {
	t.Helper()
	unit, err := pool.Open(t.Context(), compile.Spec{Input: compile.Input{Source: source}, Arch: mustArch(t, "sm_90")})
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range unit.Baseline.Kernels {
		launch := gpu.Launch{Block: gpu.Dim{cmp.Or(k.Bound.MaxThreads, 256)}, Grid: gpu.Dim{64}}
		members = append(members, &Member{Unit: unit, Kernel: k, Launches: []gpu.Launch{launch}, Share: 1 / float64(len(unit.Baseline.Kernels))})
	}
	return members
}

func memberTask(m *Member, bounds Bounds, levers Levers) Task {
	return Task{
		Spec: m.Unit.Spec, Kernel: m.Kernel.Symbol, Member: m, Search: Search{Bounds: bounds, Levers: levers},
		Workloads: []configs.Workload{{Name: "w", Weight: 1, Launch: m.Launches[0], Capture: "w.capture"}},
		Notes:     Notes{Application: &results.Application{Launches: 10, TotalMS: 30, Program: &results.Program{}}},
	}
}

// crowdedKernels have more use for registers than their blocks allow, or a bound that rules out larger blocks.
const crowdedKernels = `template <int N> __device__ void work(float* p) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  float v[N], s = 0;
  for (int i = 0; i < N; i++) v[i] = p[i * 99 + at];
#pragma unroll 1
  for (int r = 0; r < 9; r++) for (int i = 0; i < N; i++) v[i] = v[i] * v[(i + 3) % N] + 1;
  for (int i = 0; i < N; i++) s += v[i];
  p[at] = s;
}
__global__ void __launch_bounds__(1024) first(float* p) { work<80>(p); }
__global__ void __launch_bounds__(1024) second(float* p) { work<90>(p); }
__global__ void __launch_bounds__(128) narrow(float* p) { work<2>(p); }
__global__ void __launch_bounds__(128) large(float* p) { work<100>(p); }
__global__ void __launch_bounds__(1024) fixed(float* p) { work<81>(p + blockIdx.x); }
template <int N> __global__ void __launch_bounds__(512) shared(float* p) { work<N>(p); }
template __global__ void shared<20>(float*);
template __global__ void shared<50>(float*);
template __global__ void shared<130>(float*);
`

func TestASlowUnitsLeversCostNoCompileOfTheirOwn(t *testing.T) {
	for cost, batches := range map[time.Duration]int{2 * time.Second: plan.MostBatches + 2, time.Minute: plan.MostBatches} {
		t.Run(cost.String(), func(t *testing.T) { testSlowLevers(t, cost, batches) })
	}
}

func TestNoBoundIsBuiltForABlockThatNoReplayCouldCheck(t *testing.T) {
	pool := sharedPool(t)
	members := openMembers(t, pool, testenv.Write(t, cacheDir, "crowded.cu", crowdedKernels))
	costs(t, 2*time.Second)
	for i, m := range members {
		members[i].NoReplay = m.Kernel.Name == "first"
	}
	group := NewGroup(t.Context(), pool, members, Bounds{}, allLevers, nil)
	defer group.Close()
	<-group.modules[0].planned
	forBlocks := map[string]int{}
	for _, k := range group.members {
		forBlocks[k.Kernel.Name] = len(k.planned.ForBlocks)
	}
	if forBlocks["first"] != 0 || forBlocks["second"] == 0 {
		t.Errorf("the bounds for other blocks number %v", forBlocks)
	}
}

func testSlowLevers(t *testing.T, cost time.Duration, most int) {
	pool, db := sharedPool(t), testStore(t)
	members := openMembers(t, pool, testenv.Write(t, cacheDir, "crowded.cu", crowdedKernels))
	costs(t, cost)
	group := NewGroup(t.Context(), pool, members, Bounds{}, allLevers, nil)
	defer group.Close()
	group.working.Wait()
	built, studies := pool.CPU(), map[string]*results.Study{}
	for _, m := range members {
		studies[m.Kernel.Name] = mustTune(t, Tuner{Store: db, Bench: &standIn{ms: smallBlocksAreFaster}}, memberTask(m, Bounds{}, allLevers))
	}
	if batches := len(group.modules[0].batches); pool.CPU() != built || batches > most {
		t.Errorf("after %d batches, the studies compiled for %s more", batches, pool.CPU()-built)
	}
	for _, name := range []string{"first", "second", "shared<130>"} {
		if _, c := studies[name].Gain(results.Block); c == nil || c.Resources.Registers <= studies[name].Baseline().Resources.Registers || c.Resources.Spill() > 0 {
			t.Errorf("%s got no more registers in a smaller block: %+v", name, c)
		}
	}
	if fixed := members[slices.IndexFunc(members, func(m *Member) bool { return m.Kernel.Name == "fixed" })]; len(fixed.planned.ForBlocks) > 0 {
		t.Errorf("a kernel that depends on its block had %v built for others", fixed.planned.ForBlocks)
	}
	has := func(name string, test func(results.Candidate) bool) bool {
		return slices.ContainsFunc(studies[name].FurtherCandidates, func(c results.Candidate) bool { return c.TimeMS > 0 && test(c) })
	}
	if !has("narrow", func(c results.Candidate) bool { return c.Block.Count() == 1024 }) {
		t.Errorf("narrow tried no block of 1024 threads: %+v", studies["narrow"].FurtherCandidates)
	}
	// The bounds of large fill all the batches that a unit gets for bounds.
	if most > plan.MostBatches {
		if !has("large", func(c results.Candidate) bool { return c.MaxRegisters > 0 }) {
			t.Errorf("large tried no cap: %+v", studies["large"].FurtherCandidates)
		}
		return
	}
	large := members[slices.IndexFunc(members, func(m *Member) bool { return m.Kernel.Name == "large" })]
	s := mustTune(t, Tuner{Store: testStore(t), Bench: &standIn{ms: moreRegistersAreFaster}}, memberTask(large, Bounds{}, allLevers))
	if !strings.Contains(whyBlock(s), "no code was built for 2 larger blocks") {
		t.Errorf("a block was left out without a word: %s", whyBlock(s))
	}
}

// It gives the compilers' processor time for twelve kernels, trial included, in compiles of their unit by nvcc -c.
func BenchmarkSlowUnit(b *testing.B) {
	source := filepath.Join(testenv.Root(b), "testdata", "programs", "dozen.cu")
	for name, levers := range map[string]Levers{"bounds": {}, "all": allLevers, "all-unreplayed": allLevers} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				plain := exec.Command(testenv.Tool(b, "nvcc"), "-arch=sm_90", "-c", source, "-o", os.DevNull)
				pool, err := compile.NewPool(compile.Options{CacheDir: b.TempDir()})
				if err = cmp.Or(err, plain.Run()); err != nil {
					b.Fatal(err)
				}
				members := openMembers(b, pool, source)
				for i := range members {
					members[i].NoReplay = name == "all-unreplayed"
				}
				p := &shapedProgram{fakeProgram{ms: byRegisters, random: rand.New(rand.NewPCG(1, 1))}, 0.6, measure.Identical}
				trial := Trial{Group: NewGroup(b.Context(), pool, members, Bounds{}, levers, nil), Program: p, Runs: 40}
				tuner := Tuner{Pool: pool, Store: testStore(b)}
				if !members[0].NoReplay {
					tuner.Bench = &standIn{ms: smallBlocksAreFaster}
				}
				for _, m := range members {
					trial.Studies = append(trial.Studies, mustTune(b, tuner, memberTask(m, Bounds{}, levers)))
				}
				if err := tuner.Try(b.Context(), trial); err != nil {
					b.Fatal(err)
				}
				trial.Group.Close()
				one := (plain.ProcessState.UserTime() + plain.ProcessState.SystemTime()).Seconds()
				b.ReportMetric(one, "s/compile")
				b.ReportMetric(pool.CPU().Seconds()/one, "compiles")
			}
		})
	}
}

// costs makes every unit take that long to compile, for the rest of a test.
func costs(t *testing.T, whole time.Duration) {
	usual := costOf
	t.Cleanup(func() { costOf = usual })
	costOf = func(...*compile.Unit) plan.Cost { return plan.Cost{Whole: whole, Assembly: 400 * time.Millisecond} }
}

func TestTheMachinesLoadChangesNoCandidate(t *testing.T) {
	pool := sharedPool(t)
	var first string
	for _, measured := range []time.Duration{time.Millisecond, time.Hour} {
		members := openMembers(t, pool, testenv.Write(t, cacheDir, "two.cu", twoKernels))
		members[0].Unit.Baseline.CPU = measured
		group := NewGroup(t.Context(), pool, members, Bounds{}, nil, nil)
		<-group.modules[0].planned
		group.Close()
		got := fmt.Sprint(members[0].planned.Bounds, members[1].planned.Bounds)
		if first = cmp.Or(first, got); got != first || len(members[0].planned.Bounds) <= plan.MostBatches {
			t.Errorf("after a compile of %s the bounds are %s, and were %s", measured, got, first)
		}
	}
}
