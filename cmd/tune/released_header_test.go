package main

import (
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestTheSecondReleasesHeaderIsUpdated(t *testing.T) {
	w := newWorkbench(t, "nvcc")
	header := testenv.Write(t, w.dir, "tuned_bounds.h", releasedFile(t, "second/tuned_bounds.h"))
	macros := strings.NewReplacer("__launch_bounds__(512, 2)", "TUNED_BOUNDS_plain", "bare(", "TUNED_BOUNDS_bare bare(",
		"__launch_bounds__(256, 2)", "TUNED_BOUNDS_scan(T, N, M)")
	source := testenv.Write(t, w.dir, "k.cu", `#include "tuned_bounds.h"`+"\n"+macros.Replace(releasedFile(t, "patch/before.cu")))
	hashes := w.win(source, "sm_90", bounds{"plain": "256,4"})
	w.wantExport(0, "-o "+header, "", "")
	w.wantPlainBuild(source, "sm_90", bounds{"plain": "256,4", "bare": "128,3", "IiLi1": "128,3", "IiLi2": "256,2"}, hashes)
	w.wantPlainBuild(source, "sm_80", bounds{"plain": "512,2", "bare": "", "IiLi1": "256,2"}, nil)
}
