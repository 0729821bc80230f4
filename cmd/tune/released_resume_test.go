package main

import (
	"slices"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

func TestReleasedUnfinishedStudyResumes(t *testing.T) {
	w := releasedWorkbench(t, "unfinished.sql")
	testenv.Write(t, w.dir, "job.yaml", releasedFile(t, "unfinished.yaml"))
	t.Chdir(w.dir)
	stored := func() (results.Study, []results.Sample) {
		db, err := store.OpenExisting(t.Context(), w.db)
		w.must(err)
		defer db.Close()
		studies, err := db.Studies(t.Context(), store.Filter{All: true})
		if w.must(err); len(studies) != 1 {
			t.Fatalf("there are %d studies, want the released one alone", len(studies))
		}
		samples, err := db.Samples(t.Context(), studies[0].ID)
		w.must(err)
		return studies[0], samples
	}
	before, early := stored()

	w.tune(0, "run", "/proc/self/cwd/job.yaml") // the job's folder is part of the key, and this one is the same everywhere
	after, all := stored()
	if winner := after.Winner(); before.Verdict != nil || winner == nil || winner.Bound.String() != "(256,2)" {
		t.Errorf("the verdict went from %+v to %+v", before.Verdict, after.Verdict)
	}
	sameRow := func(a, b results.Candidate) bool { return a.ID == b.ID && a.Bound == b.Bound }
	if !slices.EqualFunc(before.Candidates, after.Candidates, sameRow) || len(early) == 0 || !slices.Equal(all[:len(early)], early) {
		t.Errorf("the released rows or samples changed:\n%+v\n%+v", before.Candidates, after.Candidates)
	}
}
