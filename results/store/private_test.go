package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestANewDatabaseIsPrivateAndASharedOneStaysShared(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tune.db")
	for _, want := range []os.FileMode{0o600, 0o660} {
		s, err := Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := s.Studies(t.Context(), Filter{}); err != nil {
			t.Fatal(err)
		}
		files, _ := filepath.Glob(path + "*")
		for _, file := range files {
			if info, _ := os.Stat(file); info.Mode() != want {
				t.Errorf("%s has the mode %v, want %v", file, info.Mode(), want)
			}
		}
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(path, 0o660); err != nil {
			t.Fatal(err)
		}
	}
}
