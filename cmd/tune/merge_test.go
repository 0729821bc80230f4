package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

func TestMergeAndStatus(t *testing.T) {
	t.Chdir(t.TempDir())
	task, err := store.Open(t.Context(), "task.db")
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(task.SaveStudy(t.Context(), &results.Study{Kernel: "gemm", Arch: "sm_90", Planned: 9}), task.Close()); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, ".", "notes.db", "These are not results.\n")
	for _, step := range []struct {
		line   string
		status int
		words  string
	}{
		{"status", 2, "`tune run` makes one"},
		{"merge absent.db --db never.db", 2, "nothing to merge"},
		{"merge notes.db task.db", 2, "task.db: 1 added"},
		{"merge task.db tune.db", 0, "tune.db: 0 added, 0 replaced, 1 unchanged"},
		{"merge task.db --db notes.db", 2, "notes.db is not a database"},
		{"status", 0, "gemm sm_90 stopped 0/9"},
		{"run absent.yaml --slurm --db never.db", 2, "absent.yaml"},
	} {
		var out strings.Builder
		status := tune(t.Context(), strings.Fields(step.line), &out, &out)
		if status != step.status || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), step.words) {
			t.Errorf("tune %s: status %d, want %d and %q:\n%s", step.line, status, step.status, step.words, &out)
		}
	}
	if _, err := os.Stat("never.db"); err == nil {
		t.Error("bad input created a database")
	}
}
