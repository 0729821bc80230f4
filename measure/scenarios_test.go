package measure

import (
	"fmt"
	"strings"
	"testing"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
)

// The scenarios run alike on both stand-ins and on a real GPU of either vendor.
var scenarios = []struct {
	name string
	run  func(trials)
}{
	{"outputs", outputs},
	{"restoring", restoring},
	{"uncheckable outputs", uncheckableOutputs},
	{"atomics", atomics},
	{"symbols", symbols},
	{"half types", halfTypes},
	{"refused launches", refusedLaunches},
	{"crash and overrun", crashAndOverrun},
	{"stray writes", strayWrites},
	{"bad workloads", badWorkloads},
}

func runScenarios(t *testing.T, r rig) {
	session := r.open(t, Options{})
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(trials{session.Session, r, t}) })
	}
}

func TestScenariosOnStandInCUDA(t *testing.T) { runScenarios(t, standIn(t, gpu.NVIDIA)) }
func TestGPUScenarios(t *testing.T)           { runScenarios(t, realGPU(t)) }

func TestScenariosOnStandInHIP(t *testing.T) {
	t.Setenv("STANDIN_FRAGILE", "1")
	runScenarios(t, standIn(t, gpu.AMD))
}

func outputs(s trials) {
	s.load(vectors("main", size))
	s.expect("right", Identical, "")
	s.expect("nearly", WithinTolerance, "out[")
	s.expect("wrong", Wrong, fmt.Sprintf("out[%d] is 10 against the baseline's ", size-7))
	s.expect("not_a_number", Wrong, "out[0] is NaN")
	s.expect("idle", Wrong, "out[")
	s.expect("spoils_input", Wrong, "in[3] is 77")
	s.expect("past_end", Wrong, "writes past the end of out")
	s.sample("nearly", 0)
	s.expect("right", Identical, "")
	if _, err := s.Sample(s.t.Context(), "wrong", 0); err == nil {
		s.t.Error("a wrong code was sampled")
	}

	strict := vectors("strict", size)
	strict.Tolerance = &configs.Tolerance{}
	s.load(strict)
	s.expect("right", Identical, "")
	s.expect("nearly", Wrong, "out[")

	scratchInput := vectors("scratch", size)
	scratchInput.Args[1].Unchecked = true
	s.load(scratchInput)
	s.expect("right", Identical, "")
	s.expect("spoils_input", Identical, "")
	s.sample("spoils_input", 0)
	s.expect("right", Identical, "")
}

func restoring(s trials) {
	s.load(vectors("large", size), vectors("small", 100))
	if trial := s.expect("wants_fresh", Identical, ""); len(trial.MS) != 2 || trial.MS[1] <= 0 {
		s.t.Errorf("times %v, want two", trial.MS)
	}
	for i := range 6 {
		s.sample("wants_fresh", i/2%2)
	}
}

func uncheckableOutputs(s trials) {
	s.load(vectors("main", size))
	s.expect("idle", Unchecked, "changes nothing")
	s.expect("right", Wrong, "against the baseline's 1")
	s.load(vectors("main", size))
	s.expect("not_a_number", Unchecked, "only NaN")
}

func atomics(s trials) {
	s.load(vectors("main", size))
	s.expect("atomic_sum", WithinTolerance, "two runs of the baseline")
	s.expect("atomic_sum", WithinTolerance, "")
	s.expect("atomic_sum_doubled", Wrong, "out[")

	tight := vectors("tight", size)
	tight.Tolerance = &configs.Tolerance{Relative: 1e-9}
	s.load(tight)
	s.expect("atomic_sum", WithinTolerance, "widened")
	s.expect("atomic_sum", WithinTolerance, "widened")
	s.expect("atomic_sum_doubled", Wrong, "out[")

	integers := vectors("integers", size)
	integers.Args[0].Type = configs.Int32
	s.load(integers)
	s.expect("clock_ticks", Unchecked, "so out is not checked")
	s.expect("right", Unchecked, "two runs of the baseline")
	s.expect("spoils_input", Wrong, "in[3]")
}

func symbols(s trials) {
	w := vectors("main", size)
	w.Symbols = []configs.Arg{
		{Name: "ns::scale", Type: configs.Float32, Count: 2, Data: floats(2, 3), Where: "job.yaml:9"},
		{Name: "total", Type: configs.Float32, Count: 1, Data: floats(10)},
	}
	s.load(w)
	s.expect("scaled", Identical, "")
	s.sample("scaled", 0)
	s.expect("scaled_by_three", Identical, "")
	s.expect("scaled_wrong_total", Wrong, "total[0] is 14 against the baseline's 12")

	w.Symbols = w.Symbols[:1]
	s.load(w)
	s.expect("scaled", Identical, "")
	s.expect("scaled_by_three", Identical, "")
	s.expect("scaled_wrong_total", Unchecked, "variable total differs")

	w.Symbols[0].Count = 3
	s.load(w)
	s.expectInputError("scaled", "job.yaml:9: variable ns::scale has 8 bytes")
}

func (s trials) expectInputError(kernel, words string) {
	s.t.Helper()
	if _, err := s.Prepare(s.t.Context(), s.code(kernel)); !fault.IsInput(err) || !strings.Contains(err.Error(), words) {
		s.t.Errorf("got %v, want bad input with %q", err, words)
	}
}

func halfTypes(s trials) {
	for t, next := range map[configs.Type]Output{configs.Float16: WithinTolerance, configs.BFloat16: WithinTolerance, configs.Int16: Wrong} {
		w := vectors(string(t), size)
		w.Args[0].Type, w.Args[0].Data, w.Args[1].Type = t, configs.Data{}, t
		s.load(w)
		s.expect("copy16", Identical, "")
		s.expect("copy16_next", next, "out[")
		s.expect("copy16_far", Wrong, "out[")
	}
}

func refusedLaunches(s trials) {
	w := vectors("main", size)
	s.load(w)
	s.expect("right", Identical, "")
	s.expectFailure(Code{Key: "junk", Image: []byte("junk"), Symbol: "right"}, LaunchError, "cannot load the code")
	s.expectFailure(s.code("absent"), LaunchError, "finding kernel absent")
	s.expectFailure(s.code("narrow"), LaunchError, "workload main")

	code := s.code("right")
	code.Key, code.Launches = "reshaped", []gpu.Launch{{Block: gpu.Dim{64}, Grid: gpu.Dim{size/64 + 1}, SharedBytes: 60 << 10}}
	s.expectCode(code, Identical, "")
	code.Launches[0].SharedBytes = 1 << 20
	s.expectFailure(code, LaunchError, "")
	code.Launches[0] = gpu.Launch{Block: gpu.Dim{2048}}
	s.expectFailure(code, LaunchError, "workload main")
	code.Launches[0] = gpu.Launch{Block: gpu.Dim{256}, Grid: gpu.Dim{1 << 20}, Cooperative: true}
	s.expectFailure(code, LaunchError, "the cooperative grid has 1048576 blocks")
	s.sample("right", 0)
}

func crashAndOverrun(s trials) {
	s.load(vectors("main", size))
	s.expect("right", Identical, "")
	s.expect("nearly", WithinTolerance, "")
	s.Release("right")
	s.expectFailure(s.code("crash"), Crashed, "")
	s.sample("nearly", 0)
	s.expectFailure(s.code("overrun"), Timeout, "still running after")
	s.expect("wrong", Wrong, "is 10")
	s.expect("right", Identical, "")
}

func strayWrites(s trials) {
	s.load(vectors("first", size), vectors("second", 100))
	s.expect("right", Identical, "")
	s.expect("strays", Wrong, "writes outside")
	s.expect("right", Identical, "")
}

func badWorkloads(s trials) {
	huge := vectors("huge", size)
	huge.Args[1].Count = s.Device().MemoryBytes
	if err := s.Load(s.t.Context(), []configs.Workload{huge}); !fault.IsInput(err) || !strings.Contains(err.Error(), "job.yaml:6: in needs") {
		s.t.Errorf("a buffer larger than the GPU gave %v", err)
	}
	short := vectors("short", size)
	short.Args[0].Count -= 3
	s.load(short)
	s.expectInputError("right", "job.yaml:5: the kernel writes past the end of out")
}
