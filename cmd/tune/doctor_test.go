package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
)

// withoutDatabase runs a command that takes no --db, and gives what it printed to either stream.
func withoutDatabase(t *testing.T, status int, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := tune(t.Context(), args, &out, &out); got != status {
		t.Fatalf("tune %q: status %d, want %d\n%s", args, got, status, &out)
	}
	return out.String()
}

func TestDoctorTriesTheCompiler(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	if out := withoutDatabase(t, 0, "doctor"); !regexp.MustCompile(`(?m)^ok +nvcc +nvcc \d+\.\d+`).MatchString(out) {
		t.Error(out)
	}
	t.Setenv("NVCC_CCBIN", "")
	t.Setenv("NVCC_APPEND_FLAGS", "-ccbin "+filepath.Join(w.dir, "no-such-g++"))
	if out := withoutDatabase(t, 0, "doctor"); !regexp.MustCompile(`(?s)missing +nvcc .*no-such-g\+\+`).MatchString(out) {
		t.Error(out)
	}
}

func TestTheCacheKeepsToItsLimitAndCanBeCleared(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	root := os.Getenv(cachedir.Variable)
	capture := testenv.Write(t, root, cachedir.Captures+"/program/launch", "data")
	t.Setenv(cachedir.LimitVariable, "1KiB")
	w.study(testenv.Case(t, "column_dot.cu"), "--block=128", "--arch=sm_90", "--min-blocks=0,1", "--jobs=1")
	if kept, err := os.ReadDir(filepath.Join(root, cachedir.Builds)); len(kept) > 1 || err != nil {
		t.Errorf("%d builds are kept: %v", len(kept), err)
	}
	withoutDatabase(t, 0, "cache", "--clear")
	if _, err := os.Stat(capture); err != nil || cachedir.Size(filepath.Join(root, cachedir.Builds)) > 0 {
		t.Errorf("--clear must take the builds and leave the captures: %v", err)
	}
	if withoutDatabase(t, 0, "cache", "--clear-captures"); cachedir.Size(root) > 0 {
		t.Error("the capture is still there")
	}
	t.Setenv(cachedir.LimitVariable, "lots")
	wantAll(t, withoutDatabase(t, 2, "cache"), cachedir.LimitVariable, "20GiB")
}
