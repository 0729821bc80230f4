package swaps

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"lbtune/internal/compilation"
	"lbtune/results"
	"lbtune/results/store"
)

func TestAMergeCarriesSavedSourcesAndTrials(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tuned, copied, db := t.TempDir(), filepath.Join(t.TempDir(), "copied"), filepath.Join(t.TempDir(), "all.db")
	folder := Beside(filepath.Join(tuned, "tune.db"))
	c := &compilation.Compilation{Back: &compilation.Call{Tool: compilation.Ptxas, Inputs: []compilation.Input{{Kind: compilation.PTX, Data: []byte(".entry k")}}}}
	s := &results.Study{Key: "key", Kernel: "k", Arch: "sm_90", Build: results.Build{Root: tuned, Dir: tuned, Source: folder.Source(c)}, Defined: results.Place{File: folder.Source(c)}}
	theirs, err := store.Open(t.Context(), filepath.Join(tuned, "tune.db"))
	must(err)
	must(errors.Join(folder.SaveSource(c), folder.SaveTried(s, Tried{Symbol: "k"}), theirs.SaveStudy(t.Context(), s), theirs.Close()))

	// The database comes from another machine, at first without its folder.
	from := filepath.Join(copied, "tune.db")
	must(errors.Join(os.Rename(tuned, copied), os.Rename(string(Beside(from)), from+".late")))
	if merged, warnings, err := Merge(t.Context(), db, from); err != nil || merged.Added != 1 || len(warnings) != 1 {
		t.Fatalf("without the folder, got %+v, %q, %v", merged, warnings, err)
	}
	must(os.Rename(from+".late", string(Beside(from))))
	if _, warnings, err := Merge(t.Context(), db, from); err != nil || len(warnings) != 0 {
		t.Fatalf("got %q, %v", warnings, err)
	}
	must(os.RemoveAll(copied))

	ours, err := store.OpenExisting(t.Context(), db)
	must(err)
	defer ours.Close()
	studies, err := ours.Studies(t.Context(), store.Filter{})
	must(err)
	s = &studies[0]
	saved, err := compilation.Open(s.Build.Source)
	must(err)
	tried, err := Beside(db).Tried(s)
	must(err)
	if saved.Digest() != c.Digest() || tried.Symbol != "k" || s.Defined.File != Beside(db).Source(c) {
		t.Errorf("got %+v, %+v and %+v", s, saved, tried)
	}
}
