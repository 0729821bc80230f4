package tuner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"lbtune/internal/fault"
	"lbtune/results"
)

// fail ends a study that reached no verdict of its own. If the source as written failed, that is the verdict.
// Otherwise an earlier run's stands, or the study is left unfinished: running out of time is no "keep".
func (r *run) fail(ctx context.Context, err error) (*results.Study, error) {
	r.log.Error("study failed", "error", err)
	if failure, ok := errors.AsType[*baselineError](err); ok {
		cure := "check the workload's launch, arguments and sizes"
		if r.task.Workloads[0].Command != nil {
			cure = "check the workload's commands and pattern"
		}
		study, saveErr := r.finish(ctx, &results.Verdict{Kind: results.Failed, Reason: sentence(failure.Error() + "; " + cure)})
		return study, cmp.Or(saveErr, fault.Inputf("%s: %w; %s", cmp.Or(r.task.Job, r.study.Kernel), err, cure))
	}
	outOfTime := errors.Is(err, ErrStopped) || errors.Is(err, ErrOutOfTime)
	switch {
	case r.earlier != nil:
		r.warnf("This run reached no verdict (%v), so that of the earlier run stands.", err)
		study, saveErr := r.finish(ctx, r.earlier)
		if outOfTime {
			return study, saveErr
		}
		return nil, err
	case outOfTime && len(r.candidates) > 0:
		study, saveErr := r.finish(ctx, nil)
		return study, cmp.Or(saveErr, err)
	}
	return nil, err
}

// finish stores the study with its verdict, which is nil if it is unfinished.
func (r *run) finish(ctx context.Context, verdict *results.Verdict) (*results.Study, error) {
	s := r.study
	if r.field != nil {
		s.Warnings = append(s.Warnings, r.field.warnings()...)
	}
	s.Verdict, s.Planned = verdict, max(s.Planned, len(r.candidates)+r.forgotten)
	for _, c := range r.candidates {
		s.Candidates = append(s.Candidates, *c)
	}
	if verdict != nil {
		s.Finished = time.Now()
		r.log.Info("verdict", "kind", verdict.Kind, "speedup", verdict.Speedup, "reason", verdict.Reason, "took", time.Since(r.clock.started))
	}
	if err := r.Store.SaveStudy(ctx, s); err != nil || r.forgotten == 0 {
		return s, err
	}
	return r.Store.FindStudy(ctx, s.Key)
}
