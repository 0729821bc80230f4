package apply

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
)

func TestAFileThatCannotBePutBackIsNamed(t *testing.T) {
	dir := t.TempDir()
	lost := editedFile{path: filepath.Join(dir, "gone", "a.cu")}
	kept := editedFile{path: testenv.Write(t, dir, "b.cu", "edited"), before: "as written"}
	message := putBack([]editedFile{lost, kept}, errors.New("other code")).Error()
	if !strings.Contains(message, lost.path) || strings.Contains(message, "as they were") {
		t.Errorf("got %q", message)
	}
	if got := testenv.Read(t, kept.path); got != kept.before {
		t.Errorf("the other file holds %q", got)
	}
}
