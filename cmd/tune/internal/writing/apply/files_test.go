package apply

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestAFileThatCannotBePutBackIsNamed(t *testing.T) {
	dir := t.TempDir()
	lost := editedFile{path: filepath.Join(dir, "gone", "a.cu")}
	kept := editedFile{path: testenv.Write(t, dir, "b.cu", "edited"), before: "as written", after: "edited"}
	message := putBack([]editedFile{lost, kept}, errors.New("other code")).Error()
	if !strings.Contains(message, lost.path) || strings.Contains(message, "as they were") {
		t.Errorf("got %q", message)
	}
	if got := testenv.Read(t, kept.path); got != kept.before {
		t.Errorf("the other file holds %q", got)
	}
}

func TestAKilledWriteIsMadeWholeAroundTheUsersEdits(t *testing.T) {
	const before, after = "first\n\nkernel caf\xe9\n\nlast\n", "first\n\nbound\nbounded kernel caf\xe9\n\nlast\n"
	mine := func(text string) string { return strings.Replace(text, "last", "my own last line", 1) }
	inTheWay := strings.Replace(before, "kernel", "my kernel", 1)
	for name, c := range map[string]struct{ found, want [2]string }{
		"not begun, or checked out again": {[2]string{before, before}, [2]string{before, before}},
		"between the files":               {[2]string{after, before}, [2]string{after, after}},
		"after the last":                  {[2]string{after, after}, [2]string{after, after}},
		"in a file that has hard links":   {[2]string{after[:12] + before[12:], before}, [2]string{after, after}},
		"both edited since":               {[2]string{mine(after), mine(before)}, [2]string{mine(after), mine(after)}},
		"edited in the patch's lines":     {[2]string{mine(after), inTheWay}, [2]string{mine(before), inTheWay}},
	} {
		dir, cache, killed := t.TempDir(), t.TempDir(), t.TempDir()
		files := []editedFile{{path: dir + "/a.cu", before: before, after: after}, {path: dir + "/b.cuh", before: before, after: after}}
		t.Setenv(cachedir.Variable, cache)
		if err := journalled(t.Context(), files, func() error { return os.CopyFS(killed, os.DirFS(cache)) }); err != nil {
			t.Fatal(err)
		}
		t.Setenv(cachedir.Variable, killed)
		for i, f := range files {
			testenv.Write(t, dir, filepath.Base(f.path), c.found[i])
		}
		testenv.Write(t, dir, ".b.cuh.lbtune-writing", "")
		testenv.Write(t, dir, ".b.cuh5577006791947779410", after)
		for _, root := range []string{t.TempDir(), dir} {
			notes, err := Finish(t.Context(), []results.Study{{Build: results.Build{Root: root}}})
			if err != nil || (len(notes) > 0) != (root == dir && c.found != c.want) {
				t.Errorf("%s: %q, %v", name, notes, err)
			}
		}
		left, _ := os.ReadDir(dir)
		journals, _ := os.ReadDir(filepath.Join(killed, cachedir.Patches))
		if got := [2]string{testenv.Read(t, files[0].path), testenv.Read(t, files[1].path)}; got != c.want || len(left) != 2 || len(journals) > 0 {
			t.Errorf("%s: got %q, among %v, with the journals %v", name, got, left, journals)
		}
	}
}
