package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/tuner"
)

const (
	// A run may take this many times as long as the first, and this much more, before it counts as hung.
	trialSlowdown, trialAllowance = 5, 10 * time.Second
	// leastSaved is the time for which a run is ended early. A whole run also has the program's own checks and its time.
	leastSaved = 2 * time.Second
)

// trialRuns are the runs of one trial. The first has the source as written, and settles how long all of them are.
type trialRuns struct {
	program *program
	window  inject.Window
	// watches are the launches at which each kernel's output is compared.
	watches map[*hotKernel][]inject.Request
	// first is nil before that run, and whole is set if runs go on to the program's end.
	first *inject.Survey
	whole bool
	// sized are the kernels whose occupancy may decide how many launches the program's work takes. A run that resizes one goes on
	// to the end, until such a run has had as many launches as the survey.
	sized []*inject.Kernel
}

func windowFor(p *program, timed []*hotKernel) inject.Window {
	var kernels []*inject.Kernel
	for _, t := range timed {
		kernels = append(kernels, t.Kernel)
	}
	return p.survey.Window(kernels)
}

func newTrialRuns(p *program, timed []*hotKernel) *trialRuns {
	r := &trialRuns{program: p, window: windowFor(p, timed), watches: map[*hotKernel][]inject.Request{}, whole: !p.mayEndEarly()}
	for _, t := range timed {
		r.watches[t] = r.window.Watches(t.Kernel)
		if t.OccupancyQueried && !p.survey.Stopped {
			r.sized = append(r.sized, t.Kernel)
		}
	}
	return r
}

// mayEndEarly reports whether it does no harm to kill a run, or no more than the survey did.
func (p *program) mayEndEarly() bool { return !p.survey.Unprotected || p.survey.Stopped }

// runTime is about how long a run takes that times the kernels.
func (p *program) runTime(timed []*hotKernel) time.Duration {
	if !p.mayEndEarly() {
		return p.survey.Wall
	}
	return windowFor(p, timed).Duration()
}

func (r *trialRuns) run(ctx context.Context, t inject.Trial) (*inject.Survey, error) {
	p, first := r.program, r.first == nil
	for _, watches := range r.watches {
		t.Watches = append(t.Watches, watches...)
	}
	slices.SortFunc(t.Watches, func(a, b inject.Request) int { return cmp.Compare(a.Name, b.Name) })
	t.Watches = slices.CompactFunc(t.Watches, func(a, b inject.Request) bool { return a.Name == b.Name }) // kernels of one graph share theirs
	longest := r.first
	if first || len(r.sized) > 0 {
		longest = p.survey
	}
	t.Limit = cmp.Or(p.runner.Measure.Timeout, trialSlowdown*longest.Wall+trialAllowance)
	if !r.whole {
		enough := r.enough()
		t.Enough = func(s *inject.Survey) bool {
			for _, reshape := range t.Reshapes {
				s.Undo(reshape)
			}
			return enough(s)
		}
	}
	s, err := p.platform.Trial(ctx, p.Program, t)
	switch {
	case first && errors.Is(err, inject.ErrWatch):
		clear(r.watches) // and the trial makes the run again
		p.survey.Gaps = append(p.survey.Gaps, "No output was compared in the program, which failed when the GPU was waited for at a launch, as one does whose kernels wait for each other.")
	case first && err == nil:
		if r.first, r.whole = s, !s.Stopped; r.whole {
			r.window = r.window.Whole()
		} else {
			r.window = r.window.Within(s)
		}
	case err == nil && !s.Stopped && len(t.Reshapes) == 0:
		r.sized = slices.DeleteFunc(r.sized, func(k *inject.Kernel) bool { return k.IsResizedIn(s) && s.Find(k).Launches == k.Launches })
	}
	return s, err
}

// enough gives the test that ends a run which begins now.
func (r *trialRuns) enough() func(*inject.Survey) bool {
	survey, began, timed := r.program.survey, time.Now(), time.Duration(0)
	return func(s *inject.Survey) bool {
		switch ran := time.Since(began); {
		case r.first == nil && survey.Stopped: // it may never launch all that the survey did
			return ran > survey.Wall || r.window.PassedBy(s)
		case r.first == nil:
			return ran+leastSaved < survey.Wall && r.window.PassedBy(s)
		case slices.ContainsFunc(r.sized, func(k *inject.Kernel) bool { return k.IsResizedIn(s) }):
			return false
		default: // one in which a solver takes an iteration more or less never passes the window, and yet has not hung
			mayHang := s.Busy() && s.Time() == timed
			timed = s.Time()
			return r.window.PassedBy(s) || ran > 2*r.first.Wall+leastSaved && !mayHang && r.window.HalfDoneBy(s, r.first)
		}
	}
}

// output gives what a kernel wrote in a run. A launch can be compared only between runs in which as many processes made it.
func (r *trialRuns) output(s *inject.Survey, t *hotKernel) tuner.Output {
	output := tuner.Output{}
	for _, watch := range r.watches[t] {
		if w, ok := s.Written[watch.Name]; ok {
			output[fmt.Sprint(watch.Name, "/", w.Processes)] = tuner.Written{Digests: [2][]uint64{w.Contents, w.Changes}, Partial: w.Partial}
		}
	}
	return output
}
