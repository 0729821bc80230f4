package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner"
)

// work is one study to run, and what came of it.
type work struct {
	task  tuner.Task
	item  Item
	study *results.Study
	err   error
}

func (w *work) onGPU() bool { return w.task.NotTimed == "" && w.task.Workloads[0].Command == nil }

// size ranks work by its grid of parameters.
func (w *work) size() float64 {
	cells := 1.0
	if w.task.Space != nil {
		for _, p := range w.task.Space.Job.Params {
			cells *= float64(len(p.Values))
		}
	}
	return cells
}

// schedule hands studies to one worker a GPU. A study stays on one card, so times from two are never compared.
type schedule struct {
	works []*work

	mu      sync.Mutex
	waiting []*work
}

func (s *schedule) run(ctx context.Context, r *Runner) {
	// Small studies go first, so that the time which they leave flows to the large ones.
	s.waiting = slices.SortedStableFunc(slices.Values(s.works), func(a, b *work) int { return cmp.Compare(a.size(), b.size()) })
	sessions := []*measure.Session{nil}
	if slices.ContainsFunc(s.works, (*work).onGPU) {
		sessions, _ = r.gpus() // such work shows that they opened
	}
	// Commands choose their own GPU, so nothing else may run beside them.
	if slices.ContainsFunc(s.works, func(w *work) bool { return w.task.NotTimed == "" && !w.onGPU() }) {
		sessions = sessions[:1]
	}
	step := progress.Count(ctx, "tuning", len(s.works))
	defer step.End()
	var workers sync.WaitGroup
	for _, session := range sessions {
		workers.Go(func() {
			for w := s.take(r.Deadline, len(sessions)); w != nil; w = s.take(r.Deadline, len(sessions)) {
				if w.study, w.err = r.tune(ctx, w, session); w.err == nil && w.task.Member == nil {
					w.err = r.export(ctx, w.study)
				}
				w.task.Sweep = nil // its unit's text and code go with its last kernel
				if step.Advance(); w.err != nil {
					r.log.Error("job failed", "job", w.task.Job, "kernel", w.task.Kernel, "error", w.err)
				}
			}
		})
	}
	workers.Wait()
}

// take gives the next study an equal share of the time that is left, or gives nil at the end. The kernels of a program
// come hottest first, and each may take all the time that its own deadline leaves.
func (s *schedule) take(deadline time.Time, workers int) *work {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return nil
	}
	w, turns := s.waiting[0], (len(s.waiting)+workers-1)/workers
	s.waiting = s.waiting[1:]
	if w.task.RunDeadline, w.task.Queued = deadline, len(s.waiting); w.task.Member == nil {
		w.task.Deadline = tuner.StudyDeadline(deadline, turns)
	}
	return w
}

func (r *Runner) tune(ctx context.Context, w *work, session *measure.Session) (study *results.Study, err error) {
	step := progress.Begin(ctx, w.item.name())
	defer step.End()
	t := tuner.Tuner{Pool: r.Pool, Store: r.store, Stop: r.Stop, Progress: func(at tuner.Progress) { step.Set(describe(at)) }, Log: r.log}
	switch {
	case w.onGPU():
		t.Bench = session
	case w.task.NotTimed == "":
		commands := measure.OpenCommands(r.Measure)
		defer commands.Close()
		t.Bench = commandBench{commands, r.anyGPU()}
	}
	if w.task.Space != nil {
		if w.task.Space, err = r.space(ctx, w.task); err != nil {
			return nil, err
		}
	}
	study, err = t.Tune(ctx, w.task)
	switch {
	case errors.Is(err, tuner.ErrStopped):
		err = fmt.Errorf("%s has no verdict: %w; the same command goes on from here", Item{Task: w.task}.name(), err)
	case errors.Is(err, tuner.ErrOutOfTime):
		err = fault.Inputf("%s has no verdict: %w; with a larger one, the same command goes on from here", Item{Task: w.task}.name(), err)
	case fault.IsInput(err) && !errors.Is(err, gpu.ErrDevice) && w.item.WhyNotReplayed != nil && w.onGPU() && ctx.Err() == nil:
		cause := err.Error()
		if study != nil {
			cause = study.Baseline().Detail
		}
		w.task.NotTimed, w.task.Fresh = w.item.WhyNotReplayed(cause), true
		return r.tune(ctx, w, session)
	}
	return study, err
}
