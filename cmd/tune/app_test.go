package main

import (
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestAppRefusesBadCommandLinesBeforeRunningAnything(t *testing.T) {
	w := newWorkbench(t)
	source := testenv.Write(t, w.dir, "main.cu", "")
	hip := testenv.Write(t, w.dir, "compile_commands.json", `[{"directory": ".", "file": "main.cu", "command": "hipcc -c main.cu"}]`)
	for want, args := range map[string][]string{
		"after --":             {"--source", source, "true"},
		"only one of":          {"--source", source, "--build=true", "--", "true"},
		"--runs":               {"--source", source, "--runs=2", "--", "true"},
		"go with --source":     {"--compile-commands", hip, "--flags=-O3", "--", "true"},
		"command workload":     {"--compile-commands", hip, "--", "true"},
		"check the path":       {"--source", source + "x", "--", "true"},
		"such as ./main":       {"--source", source, "--", "no-such-program"},
		"number from 0 to 100": {"--source", source, "--coverage=NaN", "--", "true"},
		"--capture-limit":      {"--source", source, "--capture-limit=lots", "--", "true"},
	} {
		if _, stderr := w.tune(2, "app", args...); !strings.Contains(stderr, want) {
			t.Errorf("%q: got %s, want %q", args, stderr, want)
		}
	}
}

func TestABuildWithoutCUDANearAProgramDoesNotStopItsSurvey(t *testing.T) {
	w := newWorkbench(t)
	t.Chdir(w.dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	t.Setenv("HIP_VISIBLE_DEVICES", "-1")
	testenv.Write(t, w.dir, "main.cpp", "")
	build := testenv.Write(t, w.dir, "compile_commands.json", `[{"directory": ".", "file": "main.cpp", "command": "c++ -c main.cpp"}]`)
	_, stderr := w.tune(3, "app", "--", "true")
	wantAll(t, stderr, "Only kernels that are compiled at run time", "has no CUDA or HIP source", "needs a GPU")
	w.tune(2, "app", "--compile-commands", build, "--", "true")
}

func TestAppNamesTheCommandThatCanUseEachWinner(t *testing.T) {
	for name, c := range map[string]struct {
		edit        func(*results.Study)
		apply, exec bool
	}{
		"a bound":                 {func(*results.Study) {}, true, false},
		"no gain":                 {func(s *results.Study) { s.Verdict.Kind = results.Keep }, false, false},
		"another project's file":  {func(s *results.Study) { s.NoPatch = "it is fetched" }, false, true},
		"the same, only replayed": {func(s *results.Study) { s.NoPatch, s.Application.InProgram = "it is fetched", nil }, false, false},
		"a faster bound that lowers the largest block": {func(s *results.Study) {
			s.Further = []results.Further{{Lever: results.MaxBlock, Winner: 3, Speedup: 3, Runs: 4}}
		}, true, true},
	} {
		s := results.Study{
			Candidates: []results.Candidate{{ID: 1, Baseline: true}, {ID: 2, Bound: gpu.Bound{MaxThreads: 1024}}, {ID: 3, Bound: gpu.Bound{MaxThreads: 128}}},
			Verdict:    &results.Verdict{Kind: results.Improved, Winner: 2, Speedup: 2}, Application: &results.Application{InProgram: &results.Trial{Runs: 4}},
			Blocks: results.Blocks{Stated: 1024},
		}
		c.edit(&s)
		var said strings.Builder
		cmd := appCommand()
		cmd.SetErr(&said)
		nextSteps(cmd, "tune.db", []string{"./main"}, []results.Study{s})
		if strings.Contains(said.String(), "`tune apply`") != c.apply || strings.Contains(said.String(), "`tune exec -- ./main`") != c.exec {
			t.Errorf("%s: it said %q", name, &said)
		}
	}
}
