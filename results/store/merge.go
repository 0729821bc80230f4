package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"lbtune/gpu"
	"lbtune/internal/progress"
	"lbtune/results"
)

// Merged counts what Merge did with a database's studies.
type Merged struct{ Added, Replaced, Unchanged int }

// Merge copies the studies of another database into s, each in a transaction of its own and under
// IDs of s. A study that s already has is replaced, keeping its IDs, only if the other's copy went
// further, so merging twice changes nothing. One that a run has claimed in s is left as it is, and
// named in the error after the others are merged. Carry, unless it is nil, is first given each study,
// to bring along its files and change its paths.
func (s *Store) Merge(ctx context.Context, from *Store, carry func(*results.Study) error) (merged Merged, err error) {
	var uids []string
	if err := from.read(ctx, func(t *tx) (err error) { uids, err = t.uids(); return err }); err != nil {
		return merged, err
	}
	step := progress.Count(ctx, "merging the studies of "+from.path, len(uids))
	defer step.End()
	var claimed []error
	for _, uid := range uids {
		var c studyCopy
		if err := from.read(ctx, func(t *tx) (err error) { c, err = t.copyOf(uid); return err }); err != nil {
			return merged, err
		}
		if carry != nil {
			if err := carry(&c.study); err != nil {
				return merged, err
			}
		}
		if err := s.mergeStudy(ctx, c, &merged); errors.Is(err, errClaimed) {
			claimed = append(claimed, err)
		} else if err != nil {
			return merged, err
		}
		step.Advance()
	}
	return merged, errors.Join(claimed...)
}

var errClaimed = errors.New("a run is working on it: merge again when that has ended")

func (s *Store) mergeStudy(ctx context.Context, c studyCopy, merged *Merged) error {
	offset := claimByte(c.study.Key)
	free, err := s.tryClaim(offset)
	if err != nil {
		return s.explain(err)
	}
	if free {
		defer s.release(offset)
	}
	var counter *int
	err = s.write(ctx, func(t *tx) error {
		ours, err := t.version(c.uid)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			counter = &merged.Added
		case err != nil:
			return err
		case !c.isAfter(ours):
			counter = &merged.Unchanged
			return nil
		case !free:
			return fmt.Errorf("study %d (%s) was not replaced, since %w", ours.id, c.study.Kernel, errClaimed)
		default:
			counter = &merged.Replaced
		}
		return t.adopt(c, ours.id)
	})
	if err == nil {
		*counter++
	}
	return err
}

// version is how far one copy of a study went. Its uid is the same in every database.
type version struct {
	id                                      int64
	uid                                     string
	verdicts, samples, candidates, revision int
}

// isAfter puts results before writes: a copy that was only opened again never displaces measurements,
// and a copy without a verdict never displaces one. A failure is no such verdict.
func (v version) isAfter(o version) bool {
	return slices.Compare([]int{v.verdicts, v.samples, v.candidates, v.revision}, []int{o.verdicts, o.samples, o.candidates, o.revision}) > 0
}

func (t *tx) uids() (list []string, err error) {
	uids := newTable("studies", 1, func(uid *string) []column { return []column{plain("uid", uid)} })
	err = uids.each(t, func(uid *string) { list = append(list, *uid) }, "ORDER BY id")
	return list, err
}

func (t *tx) version(uid string) (version, error) {
	v := version{uid: uid}
	err := t.QueryRow(`SELECT id, revision, coalesce(verdict <> 'failed', 0), (SELECT count(*) FROM candidates WHERE study_id = s.id),
		(SELECT count(*) FROM samples JOIN candidates c ON c.id = candidate_id WHERE study_id = s.id)
		FROM studies s WHERE uid = ?`, uid).Scan(&v.id, &v.revision, &v.verdicts, &v.candidates, &v.samples)
	return v, err
}

// studyCopy is everything stored about a study.
type studyCopy struct {
	version
	study results.Study
	saved time.Time
	raw   []results.Sample
}

func (t *tx) copyOf(uid string) (c studyCopy, err error) {
	if c.version, err = t.version(uid); err != nil {
		return c, err
	}
	if err := t.studies.each(t, func(r *studyRow) { c.study, c.saved = r.record(), r.saved }, "WHERE id = ?", c.id); err != nil {
		return c, err
	}
	if err := t.fill(&c.study); err != nil {
		return c, err
	}
	err = t.eachSample(c.id, func(s *results.Sample) { c.raw = append(c.raw, *s) })
	return c, err
}

// adopt stores c over the study with that ID, or as a new one if the ID is zero.
func (t *tx) adopt(c studyCopy, id int64) (err error) {
	c.study.ID = id
	if c.study.ID, err = t.saveStudy(&c.study, c.saved); err != nil {
		return err
	}
	ids, err := t.adoptCandidates(&c.study)
	for i := 0; i < len(c.raw) && err == nil; i++ {
		c.raw[i].Candidate = ids[c.raw[i].Candidate]
		err = t.samples.insert(t, c.raw[i])
	}
	if err != nil {
		return err
	}
	if v := c.study.Verdict; v != nil {
		v.Winner = ids[v.Winner]
		for i, theirs := range v.Shortlist {
			v.Shortlist[i] = ids[theirs]
		}
	}
	for i, f := range c.study.Further {
		c.study.Further[i].Winner = ids[f.Winner]
	}
	if _, err := t.saveStudy(&c.study, c.saved); err != nil {
		return err
	}
	_, err = t.exec("UPDATE studies SET uid = ?, revision = ? WHERE id = ?", c.uid, c.revision, c.study.ID)
	return err
}

// adoptCandidates makes the study's candidates the stored ones, without samples, and maps their IDs to ours.
func (t *tx) adoptCandidates(study *results.Study) (map[int64]int64, error) {
	type point struct {
		gpu.Variant
		baseline bool
		params   string
	}
	pointOf := func(c *results.Candidate) point { return point{c.Variant(), c.Baseline, c.Params.String()} }
	ours, stale := map[point]int64{}, map[int64]bool{}
	err := t.candidates.each(t, func(r *candidateRow) { ours[pointOf(&r.Candidate)], stale[r.ID] = r.ID, true }, "WHERE study_id = ?", study.ID)
	if err != nil {
		return nil, err
	}
	ids := map[int64]int64{}
	for _, c := range slices.Concat(study.Candidates, study.FurtherCandidates) {
		theirs, p := c.ID, pointOf(&c)
		c.ID = ours[p]
		delete(ours, p)
		delete(stale, c.ID)
		if ids[theirs], err = t.saveCandidate(study.ID, &c); err != nil {
			return nil, err
		}
	}
	for id := range stale {
		if _, err := t.exec("DELETE FROM candidates WHERE id = ?", id); err != nil {
			return nil, err
		}
	}
	_, err = t.exec("DELETE FROM samples WHERE candidate_id IN (SELECT id FROM candidates WHERE study_id = ?)", study.ID)
	return ids, err
}
