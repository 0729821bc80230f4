package store

import (
	"context"
	"slices"

	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/results"
)

// Studies gives the studies that f picks, with their candidates, in the order of their IDs.
// An ID that is not stored is an error; a kernel or an architecture that is not stored is not.
func (s *Store) Studies(ctx context.Context, f Filter) (studies []results.Study, err error) {
	err = s.read(ctx, func(t *tx) error {
		all, err := t.loadStudies("ORDER BY saved, id")
		if err != nil {
			return err
		}
		for _, id := range f.IDs {
			if !slices.ContainsFunc(all, func(s results.Study) bool { return s.ID == id }) {
				return fault.Inputf("database %s has no study %d: `tune report --format csv` lists the ids", s.path, id)
			}
		}
		studies = f.pick(all)
		step := progress.Count(ctx, "reading the studies of "+s.path, len(studies))
		defer step.End()
		for i := 0; i < len(studies) && err == nil; i++ {
			err = t.fill(&studies[i])
			step.Advance()
		}
		return err
	})
	return studies, err
}

const latestWithKey = "WHERE key = ? ORDER BY saved DESC, id DESC LIMIT 1"

// FindStudy gives the study with that key that was saved last, with its candidates, or nil if there is none.
func (s *Store) FindStudy(ctx context.Context, key string) (study *results.Study, err error) {
	err = s.read(ctx, func(t *tx) error {
		study, err = t.loadStudy(latestWithKey, key)
		return err
	})
	return study, err
}

// Candidate gives the candidate with that ID, and its study.
func (s *Store) Candidate(ctx context.Context, id int64) (*results.Study, *results.Candidate, error) {
	var study *results.Study
	err := s.read(ctx, func(t *tx) (err error) {
		study, err = t.loadStudy("WHERE id = (SELECT study_id FROM candidates WHERE candidates.id = ?)", id)
		if err == nil && study == nil {
			return fault.Inputf("database %s has no candidate %d: `tune report --format csv` lists the ids", s.path, id)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return study, study.Candidate(id), nil
}

// Samples gives a study's raw measurements in the order that they were added.
func (s *Store) Samples(ctx context.Context, studyID int64) (samples []results.Sample, err error) {
	err = s.read(ctx, func(t *tx) error {
		return t.eachSample(studyID, func(s *results.Sample) { samples = append(samples, *s) })
	})
	return samples, err
}

func (t *tx) eachSample(studyID int64, visit func(*results.Sample)) error {
	return t.samples.each(t, visit, "JOIN candidates c ON c.id = candidate_id WHERE c.study_id = ? ORDER BY samples.id", studyID)
}

// loadStudies gives studies without their workloads and candidates.
func (t *tx) loadStudies(rest string, args ...any) (studies []results.Study, err error) {
	err = t.studies.each(t, func(r *studyRow) { studies = append(studies, r.record()) }, rest, args...)
	return studies, err
}

// loadStudy gives one whole study, or nil.
func (t *tx) loadStudy(rest string, args ...any) (*results.Study, error) {
	studies, err := t.loadStudies(rest, args...)
	if err != nil || len(studies) == 0 {
		return nil, err
	}
	return &studies[0], t.fill(&studies[0])
}

// fill loads a study's workloads, candidates and timings.
func (t *tx) fill(s *results.Study) error {
	err := t.workloads.each(t, func(r *workloadRow) { s.Workloads = append(s.Workloads, r.Workload) },
		"WHERE study_id = ? ORDER BY position", s.ID)
	if err != nil {
		return err
	}
	var count int
	if err := t.QueryRow("SELECT count(*) FROM candidates WHERE study_id = ?", s.ID).Scan(&count); err != nil {
		return err
	}
	s.Candidates = slices.Grow(s.Candidates, count)
	err = t.candidates.each(t, func(r *candidateRow) { s.Candidates = append(s.Candidates, r.record()) },
		"WHERE study_id = ? ORDER BY id", s.ID)
	if err != nil {
		return err
	}
	rest := s.Candidates // the timings come in the candidates' order
	err = t.timings.each(t, func(r *timingRow) {
		for rest[0].ID != r.candidate {
			rest = rest[1:]
		}
		rest[0].Timings = append(rest[0].Timings, r.Timing)
	}, "JOIN candidates c ON c.id = candidate_id WHERE c.study_id = ? ORDER BY c.id, position", s.ID)
	s.Candidates = slices.DeleteFunc(s.Candidates, func(c results.Candidate) bool {
		if c.Lever() != "" {
			s.FurtherCandidates = append(s.FurtherCandidates, c)
		}
		return c.Lever() != ""
	})
	return err
}
