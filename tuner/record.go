package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"lbtune/internal/fault"
	"lbtune/internal/phrase"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner/internal/field"
)

// record is a study as it grows, and its way into the store, the log and the progress line.
type record struct {
	task     *Task
	store    Store
	log      *slog.Logger
	progress func(Progress)

	study     *results.Study
	rows      []*results.Candidate // the baseline first
	forgotten int                  // rows that only the store still has
	// further are the rows of the levers beyond the bound.
	further []*results.Candidate
	// cutShort tells whether time ended the search.
	cutShort bool

	// earlier is the stored study, if it has a timed verdict. That stays as it is until a new verdict replaces
	// it, so changes to the rows that it rests on are held back until then.
	earlier *results.Study
	held    map[int64]*results.Candidate
	// release ends the claim on the study.
	release func()
}

func newRecord(t *Tuner, task *Task) *record {
	r := &record{
		task: task, store: t.Store, log: cmp.Or(t.Log, slog.New(slog.DiscardHandler)), progress: t.Progress,
		held: map[int64]*results.Candidate{}, release: func() {},
		study: &results.Study{
			Job: task.Job, Kernel: symbol.Name(task.Kernel), Symbol: task.Kernel, Macro: task.Macro, Started: time.Now(),
			Application: task.Application, Warnings: slices.Clone(task.Warnings), Deadline: task.RunDeadline, Queued: task.Queued, PID: os.Getpid(),
		},
	}
	r.study.Host, _ = os.Hostname()
	for _, w := range task.Workloads {
		r.study.Workloads = append(r.study.Workloads, results.Workload{Name: w.Name, Weight: w.Weight, Launch: w.Launch})
	}
	if task.Member != nil {
		r.study.Blocks = task.Member.Blocks
	}
	if t.Bench == nil {
		r.study.NotTimed = task.NotTimed
		return r
	}
	d := t.Bench.Device()
	r.study.Device = &results.Device{Name: cmp.Or(d.Name, "the job's own commands"), UUID: d.UUID, Driver: d.Driver, Multiprocessors: d.Multiprocessors}
	return r
}

func (r *record) baseline() *results.Candidate { return r.rows[0] }

func (r *record) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.study.Warnings, text) {
		r.study.Warnings = append(r.study.Warnings, text)
	}
}

func (r *record) report(stage string, done, total int) {
	if r.progress != nil {
		r.progress(Progress{cmp.Or(r.study.Kernel, r.task.Spec.Source), cmp.Or(r.study.Arch, r.task.Spec.Arch.Name()), stage, done, total})
	}
}

// add takes a new row, or one that was built again, which keeps its times.
func (r *record) add(ctx context.Context, c *results.Candidate) error {
	if i := slices.IndexFunc(r.rows, func(old *results.Candidate) bool { return c.ID != 0 && old.ID == c.ID }); i >= 0 {
		old := r.rows[i]
		c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = old.Output, old.Timings, old.TimeMS, old.LowMS, old.HighMS
		r.rows[i] = c
	} else {
		r.rows = append(r.rows, c)
	}
	return r.save(ctx, c)
}

// save stores rows, but for those that an earlier verdict rests on.
func (r *record) save(ctx context.Context, rows ...*results.Candidate) error {
	rows = slices.DeleteFunc(rows, func(c *results.Candidate) bool {
		if _, holds := r.held[c.ID]; holds {
			r.held[c.ID] = c
		}
		return r.held[c.ID] != nil
	})
	if len(rows) == 0 {
		return nil
	}
	return r.store.SaveCandidates(ctx, r.study.ID, rows...)
}

// saveProgress stores the study as one that is being worked on.
func (r *record) saveProgress(ctx context.Context) error {
	if r.earlier == nil {
		return r.store.SaveStudy(ctx, r.study)
	}
	s, now := *r.earlier, r.study
	s.Planned, s.Finished, s.Deadline, s.Queued, s.Host, s.PID = now.Planned, time.Time{}, now.Deadline, now.Queued, now.Host, now.PID
	return r.store.SaveStudy(ctx, &s)
}

// fail ends a study that reached no verdict of its own. An earlier run's then stands. Without one, a failure of the
// source as written is the verdict, and any other leaves the study unfinished: running out of time is no "keep".
func (r *record) fail(ctx context.Context, j judge, err error) (*results.Study, error) {
	r.log.Error("study failed", "error", err)
	failure, failed := errors.AsType[*field.BaselineError](err)
	cure := "check the workload's launch, arguments and sizes"
	if r.task.Workloads[0].Command != nil {
		cure = "check the workload's commands and pattern"
	}
	switch name := cmp.Or(r.task.Job, r.study.Kernel); {
	case failed && failure.Transient:
		failed, err = false, fault.Devicef("%s: %w; the cause is this machine's, so run the same command again", name, err)
	case failed:
		err = fault.Inputf("%s: %w; %s", name, err, cure)
	}
	outOfTime := errors.Is(err, ErrStopped) || errors.Is(err, ErrOutOfTime)
	switch {
	case r.earlier != nil:
		study, saveErr := r.keepEarlier(context.WithoutCancel(ctx), err.Error())
		if outOfTime {
			return study, saveErr
		}
		return nil, fmt.Errorf("%w (the stored verdict stands)", err)
	case failed:
		study, saveErr := r.finish(ctx, j, &results.Verdict{Kind: results.Failed, Reason: phrase.Sentence(failure.Error() + "; " + cure)})
		return study, cmp.Or(saveErr, err)
	case outOfTime && len(r.rows) > 0:
		study, saveErr := r.finish(ctx, j, nil)
		return study, cmp.Or(saveErr, err)
	}
	return nil, err
}

// keepEarlier leaves the stored verdict standing. Only this run's copy of it says why.
func (r *record) keepEarlier(ctx context.Context, why string) (*results.Study, error) {
	s := r.earlier
	if s.Finished.IsZero() { // a run between the two was killed
		s.Finished = time.Now()
	}
	if err := r.store.SaveStudy(ctx, s); err != nil {
		return nil, err
	}
	s, err := r.store.FindStudy(ctx, s.Key)
	if s != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("A later run reached no verdict (%s), so that of the earlier run stands.", why))
	}
	return s, err
}

// soFar gives the study with its baseline, for the words of a lever.
func (r *record) soFar() *results.Study {
	s := *r.study
	s.Candidates = []results.Candidate{*r.baseline()}
	return &s
}

// weaker says why a verdict tells less than the earlier one, or nothing if it may replace that.
func (r *record) weaker(v *results.Verdict) string {
	switch winner := r.held[r.earlier.Verdict.Winner]; {
	case v.Kind == results.Open && r.earlier.Verdict.Kind != results.Open:
		return "its samples ran out"
	case v.Kind == results.Shortlist:
		return "it timed nothing"
	case winner != nil && winner.Has(results.Transient):
		return "the machine failed the winner: " + winner.Detail
	}
	return ""
}

// finish stores the study with its verdict, which is nil if it is unfinished.
func (r *record) finish(ctx context.Context, j judge, verdict *results.Verdict) (*results.Study, error) {
	if r.earlier != nil && r.weaker(verdict) != "" {
		return r.keepEarlier(ctx, r.weaker(verdict))
	}
	s := r.study
	s.Warnings = append(s.Warnings, j.warnings()...)
	s.Verdict, s.Planned = verdict, max(s.Planned, len(r.rows)+r.forgotten)
	for _, c := range r.rows {
		s.Candidates = append(s.Candidates, *c)
	}
	for _, c := range r.further {
		s.FurtherCandidates = append(s.FurtherCandidates, *c)
	}
	if verdict != nil {
		s.Finished = time.Now()
		r.log.Info("verdict", "kind", verdict.Kind, "speedup", verdict.Speedup, "reason", verdict.Reason)
	}
	if r.task.Member != nil && r.study.Device != nil && needsTrial(s) {
		s.Finished = time.Time{}
		if r.earlier != nil && r.earlier.Application != nil && r.earlier.Application.InProgram != nil {
			return s, nil // Try stores it
		}
	}
	var changed []*results.Candidate
	for _, c := range r.held {
		if c != nil {
			changed = append(changed, c)
		}
	}
	if err := r.store.SaveVerdict(ctx, s, changed...); err != nil || r.forgotten == 0 {
		return s, err
	}
	return r.store.FindStudy(ctx, s.Key)
}
