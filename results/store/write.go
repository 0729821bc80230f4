package store

import (
	"context"
	"time"

	"lbtune/results"
)

// SaveStudy stores everything of study but its candidates. It inserts a study whose ID is zero and
// sets the ID; it updates any other. The study becomes the most recent one of its kernel.
func (s *Store) SaveStudy(ctx context.Context, study *results.Study) error {
	return s.SaveVerdict(ctx, study)
}

// SaveVerdict does what SaveStudy and SaveCandidates do in one transaction, so that a stored verdict
// never disagrees with the stored times. The candidates that the verdict names must have their IDs already.
func (s *Store) SaveVerdict(ctx context.Context, study *results.Study, candidates ...*results.Candidate) error {
	var id int64
	var ids []int64
	err := s.write(ctx, func(t *tx) (err error) {
		if id, err = t.saveStudy(study, time.Now()); err == nil {
			ids, err = t.saveCandidates(id, candidates)
		}
		return err
	})
	if err != nil {
		return err
	}
	if study.ID == 0 {
		study.ID = id
	}
	setNewIDs(candidates, ids)
	return nil
}

// SaveCandidates stores candidates with their timings, all or none. It inserts those whose ID is
// zero and sets their IDs; it updates the others.
func (s *Store) SaveCandidates(ctx context.Context, studyID int64, candidates ...*results.Candidate) error {
	var ids []int64
	err := s.write(ctx, func(t *tx) (err error) {
		ids, err = t.saveCandidates(studyID, candidates)
		return err
	})
	if err == nil {
		setNewIDs(candidates, ids)
	}
	return err
}

// setNewIDs leaves the other candidates unwritten, since other goroutines may be reading them.
func setNewIDs(candidates []*results.Candidate, ids []int64) {
	for i, c := range candidates {
		if c.ID == 0 {
			c.ID = ids[i]
		}
	}
}

// AddSamples stores raw measurements of a study's stored candidates, all or none.
func (s *Store) AddSamples(ctx context.Context, studyID int64, samples []results.Sample) error {
	return s.write(ctx, func(t *tx) error {
		err := t.revise(studyID)
		for i := 0; i < len(samples) && err == nil; i++ {
			err = t.samples.insert(t, samples[i])
		}
		return err
	})
}

func now() string { return time.Now().UTC().Format(timeLayout) }

// revise counts a write to a study, by which Merge tells a later copy from an earlier.
func (t *tx) revise(studyID int64) error {
	result, err := t.exec("UPDATE studies SET revision = revision + 1, updated = ? WHERE id = ?", now(), studyID)
	return touched(result, err, studyID)
}

func (t *tx) saveStudy(study *results.Study, saved time.Time) (int64, error) {
	id, err := t.studies.save(t, study.ID, rowOfStudy(study, saved), "")
	if err == nil {
		_, err = t.exec("DELETE FROM workloads WHERE study_id = ?", id)
	}
	for i := 0; i < len(study.Workloads) && err == nil; i++ {
		err = t.workloads.insert(t, workloadRow{study.Workloads[i], id, i})
	}
	return id, err
}

func (t *tx) saveCandidates(studyID int64, candidates []*results.Candidate) ([]int64, error) {
	ids := make([]int64, len(candidates))
	err := t.revise(studyID)
	for i := 0; i < len(candidates) && err == nil; i++ {
		ids[i], err = t.saveCandidate(studyID, candidates[i])
	}
	return ids, err
}

func (t *tx) saveCandidate(studyID int64, c *results.Candidate) (int64, error) {
	id, err := t.candidates.save(t, c.ID, rowOfCandidate(studyID, c), " AND study_id = ?2")
	if err == nil && c.ID != 0 {
		_, err = t.exec("DELETE FROM timings WHERE candidate_id = ?", id)
	}
	for i := 0; i < len(c.Timings) && err == nil; i++ {
		err = t.timings.insert(t, timingRow{c.Timings[i], id, i})
	}
	return id, err
}
