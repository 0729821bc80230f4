package main

import (
	"strings"
	"testing"

	"lbtune/internal/testenv"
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
