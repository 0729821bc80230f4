package store

import (
	"reflect"
	"testing"

	"lbtune/results"
)

func merge(t *testing.T, into, from *Store, want Merged) {
	t.Helper()
	if got, err := into.Merge(t.Context(), from, nil); got != want || err != nil {
		t.Fatalf("Merge gave %+v, %v; want %+v", got, err, want)
	}
}

// portable gives a study and its samples with every ID made relative to the study.
func portable(t *testing.T, s *Store, key string) (*results.Study, []results.Sample) {
	t.Helper()
	study, err := s.FindStudy(t.Context(), key)
	check(t, err)
	samples, err := s.Samples(t.Context(), study.ID)
	check(t, err)
	place := map[int64]int64{}
	for i := range study.Candidates {
		place[study.Candidates[i].ID], study.Candidates[i].ID = int64(i+1), int64(i+1)
	}
	for i := range samples {
		samples[i].Candidate = place[samples[i].Candidate]
	}
	if v := study.Verdict; v != nil {
		v.Winner = place[v.Winner]
		for i, id := range v.Shortlist {
			v.Shortlist[i] = place[id]
		}
	}
	study.ID = 0
	return study, samples
}

func wantSameStudy(t *testing.T, a, b *Store, key string) {
	t.Helper()
	x, xs := portable(t, a, key)
	y, ys := portable(t, b, key)
	if !reflect.DeepEqual(x, y) || !reflect.DeepEqual(xs, ys) {
		t.Fatalf("the copies differ:\n%+v\n%+v\n%+v\n%+v", x, y, xs, ys)
	}
}

func TestMerge(t *testing.T) {
	into, task, study := fresh(t), fresh(t), newStudy("k")
	grow(t, into, newStudy("local"), 7)
	grow(t, task, study, 2)
	merge(t, into, task, Merged{Added: 1})
	wantSameStudy(t, into, task, study.Key)
	early := fresh(t)
	merge(t, early, task, Merged{Added: 1})
	first := all(t, into)

	grow(t, task, study, 3)
	study.Verdict = &results.Verdict{Kind: results.Improved, Winner: study.Candidates[3].ID, Shortlist: []int64{study.Candidates[4].ID, study.Candidates[1].ID}}
	check(t, task.SaveStudy(t.Context(), study))
	merge(t, into, task, Merged{Replaced: 1})
	wantSameStudy(t, into, task, study.Key)
	second := all(t, into)
	if !reflect.DeepEqual(second[0], first[0]) || second[1].ID != first[1].ID || second[1].Candidates[1].ID != first[1].Candidates[1].ID {
		t.Error("a replacement changed another study, or IDs that the user has seen")
	}

	merge(t, into, task, Merged{Unchanged: 1})
	merge(t, into, early, Merged{Unchanged: 1})
	merge(t, into, into, Merged{Unchanged: 2})
	if !reflect.DeepEqual(all(t, into), second) {
		t.Error("merging again changed the database")
	}
}

func TestMergeKeepsTheCopyWithMoreResults(t *testing.T) {
	into, task, study := fresh(t), fresh(t), newStudy("k")
	grow(t, task, study, 2)
	merge(t, into, task, Merged{Added: 1})
	resumed := all(t, into)[0]
	check(t, into.SaveCandidates(t.Context(), resumed.ID, newCandidate(50)))
	for range 5 {
		check(t, task.SaveStudy(t.Context(), study))
	}
	merge(t, into, task, Merged{Unchanged: 1})
	grow(t, task, study, 4)
	merge(t, into, task, Merged{Replaced: 1})
	wantSameStudy(t, into, task, study.Key)
}

func TestMergeNeverErasesAVerdict(t *testing.T) {
	into, task, study := fresh(t), fresh(t), newStudy("k")
	grow(t, task, study, 2)
	merge(t, into, task, Merged{Added: 1})
	finished := all(t, into)[0]
	finished.Verdict = &results.Verdict{Kind: results.Keep, Winner: finished.Candidates[0].ID}
	check(t, into.SaveStudy(t.Context(), &finished))
	grow(t, task, study, 4)
	merge(t, into, task, Merged{Unchanged: 1})
	study.Verdict = &results.Verdict{Kind: results.Improved, Winner: study.Candidates[5].ID}
	check(t, task.SaveStudy(t.Context(), study))
	merge(t, into, task, Merged{Replaced: 1})
}

func TestMergeLeavesAClaimedStudyToItsRun(t *testing.T) {
	into, task, study := fresh(t), fresh(t), newStudy("k")
	grow(t, task, study, 2)
	merge(t, into, task, Merged{Added: 1})
	release := claimAtOnce(t, openAt(t, into.path), study.Key)
	grow(t, task, study, 2)
	grow(t, task, newStudy("other"), 1)
	_, err := into.Merge(t.Context(), task, nil)
	wantError(t, err, 3, "study 1 (k) was not replaced")
	release()
	merge(t, into, task, Merged{Replaced: 1, Unchanged: 1})
}

func TestMergeKeepsSeparateRunsAndTheirOrder(t *testing.T) {
	into, older, newer := fresh(t), fresh(t), fresh(t)
	grow(t, older, newStudy("k"), 5)
	grow(t, newer, newStudy("k"), 1)
	merge(t, into, newer, Merged{Added: 1})
	merge(t, into, older, Merged{Added: 1})
	if got := picked(t, into, Filter{}); len(got) != 1 || got[0] != 1 {
		t.Errorf("the current studies are %v, want the one that ran last", got)
	}
}
