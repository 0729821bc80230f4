package amd

import (
	"testing"

	"lbtune/gpu"
)

func TestAGPURunsTheBuildsTargetThatNamesFewerFeatures(t *testing.T) {
	flags := []string{"--offload-arch=gfx90a:xnack-", "--offload-arch=gfx11-generic,gfx1101"}
	for arch, want := range map[string]string{"gfx90a": "gfx90a:xnack-", "gfx90a:sramecc+:xnack-": "gfx90a:xnack-", "gfx90a:xnack+": "gfx90a:xnack+", "gfx942": "gfx942", "gfx1100": "gfx11-generic", "gfx1101": "gfx1101"} {
		asked, _ := gpu.Lookup(arch)
		if got := parseHIPFlags(flags).chooseTarget(asked).Name(); got != want {
			t.Errorf("%s is built as %s, want %s", arch, got, want)
		}
	}
}

func TestTheBuildsListOfDependenciesIsNotWritten(t *testing.T) {
	if f := parseHIPFlags([]string{"-MD", "-MF", "k.d", "-Wp,-MD,k.d", "-Wp,-MMD,k.d"}); f.code != nil || f.preprocessor != nil {
		t.Errorf("got %+v", f)
	}
}
