package app

import (
	"os"
	"testing"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/internal/testenv"
)

func TestWhatAKilledRunWroteGoesWithTheNextRunOfAnyProgram(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	testenv.Write(t, root, "killed/lbtune-tmp-1.lock", "")
	written, log := testenv.Write(t, root, "killed/lbtune-tmp-1/files/checkpoint", "large"), testenv.Write(t, root, "killed/survey.log", "")
	if _, _, err := openFolder(Options{Folder: root, Program: inject.Program{Args: []string{"other"}}}, false); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(written); err == nil {
		t.Errorf("%s is left", written)
	}
	if _, err := os.Stat(log); err != nil {
		t.Error(err)
	}
}
