package compile

import (
	"os"
	"testing"

	"lbtune/compile/internal/draft"
	"lbtune/internal/testenv"
)

// The values are what the first release gave for the same text, flags and compiler. Stored studies are
// found by them.
func TestSourceHashesStayAsReleased(t *testing.T) {
	text := draft.NewText([]byte("text"))
	if got := text.Hash("nvcc 13.0.88", "", `-DNAME="é"`); got != "a182225d5d94bf5c752d8ca381ee397229bb9c9f6587e979cfb4d3f6242c4bca" {
		t.Errorf("the encoding changed: %s", got)
	}
	// The wrapper fixes the version and the preprocessed text, which holds this machine's headers.
	nvcc := wrap(t, "nvcc", `case "$*" in
--version) echo "Cuda compilation tools, release 13.0, V13.0.88"; exit;;
*" -E "*) for out; do :; done; echo "__attribute__((global)) void k() {}" >"$out"; exit;;
esac`)
	for _, name := range []string{"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"} {
		t.Setenv(name, "")
		_ = os.Unsetenv(name)
	}
	source := testenv.Write(t, t.TempDir(), "k.cu", "")
	u := mustOpenSpec(t, Spec{Input: Input{Source: source, Flags: []string{"-O3", "-arch=sm_90", "-c"}}, Arch: testArch(t, "sm_90"), Compiler: nvcc})
	if u.SourceHash != "a33373604f4217d8d0d185d3f393597e6f1e804097f182d8dea3132970b0537e" {
		t.Errorf("the settings changed: %s", u.SourceHash)
	}
}
