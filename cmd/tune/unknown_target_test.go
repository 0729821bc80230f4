package main

import (
	"testing"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/testenv"
	"lbtune/results/store"
)

func TestRunNamesATargetThatIsNotKnownAndTunesTheOthers(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	w := newWorkbench(t, "nvcc")
	_, stderr := w.tune(2, "run", testenv.Case(t, "column_dot.cu"), "--block=128", "--max-threads=128", "--min-blocks=0", "--",
		"-gencode", "arch=compute_80,code=compute_80", "-gencode", "arch=compute_990,code=sm_990")
	wantAll(t, stderr, "sm_990")
	if studies, err := winners.Stored(t.Context(), w.db, store.Filter{}); err != nil || len(studies) != 1 || studies[0].Arch != "sm_80" {
		t.Errorf("got %d studies, %v", len(studies), err)
	}
}
