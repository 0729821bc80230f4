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
