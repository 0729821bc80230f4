package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// programWorkload names the one workload of a kernel that only its program has timed, and the samples of any trial.
const programWorkload = "program"

// awaitsTrial is the warning of a study between its replays and its trial.
const awaitsTrial = "It has not been timed in the program yet. If its run has ended, run the same command again."

// conclude gives the kernels that were on trial their verdicts, and every study the program's totals, and stores them.
func (x *trial) conclude(ctx context.Context, store Store, tried []*kernelTrial) error {
	var errs []error
	for _, k := range tried {
		if x.Runs == 0 { // the caller has said so
			break
		}
		x.judge(k)
		for i := range k.samples {
			k.samples[i].Device = x.Program.Device().UUID
		}
		errs = append(errs, store.AddSamples(ctx, k.study.ID, k.samples))
	}
	after := x.runsOfWinners(tried)
	for _, s := range x.Studies {
		x.addTotals(s.Application.Program, after)
		warnOfSlowReplay(s)
		if s.Verdict != nil && s.Finished.IsZero() && !x.cutShort() {
			s.Finished = time.Now()
		}
	}
	return errors.Join(append(errs, x.saveStudies(ctx, store))...)
}

func (x *trial) saveStudies(ctx context.Context, store Store) error {
	var errs []error
	for _, s := range x.Studies {
		var rows []*results.Candidate
		for _, list := range [][]results.Candidate{s.Candidates, s.FurtherCandidates} {
			for i := range list {
				rows = append(rows, &list[i])
			}
		}
		errs = append(errs, saveVerdict(ctx, store, s, rows))
	}
	return errors.Join(errs...)
}

// runsOfWinners gives the runs that had every winner and no other candidate that matters, once each kernel has its verdict.
func (x *trial) runsOfWinners(tried []*kernelTrial) []ProgramRun {
	runs := x.before
	for _, k := range tried {
		switch improved := k.study.Verdict.Kind == results.Improved; {
		case improved && k.study.Application.InProgram == nil, k.finalist != nil && k.decision == race.Undecided:
			return nil
		case improved:
			runs = x.after
		}
	}
	return runs
}

func (x *trial) addTotals(p *results.Program, after []ProgramRun) {
	if p == nil || len(after) == 0 {
		return
	}
	change := func(ms func(ProgramRun) float64) results.Change {
		return results.Change{BeforeMS: medianOf(x.before, ms), AfterMS: medianOf(after, ms)}
	}
	p.GPU, p.Wall = change(func(r ProgramRun) float64 { return r.GPUMS }), change(func(r ProgramRun) float64 { return r.WallMS })
}

// medianOf gives zero for no runs.
func medianOf(runs []ProgramRun, ms func(ProgramRun) float64) float64 {
	if len(runs) == 0 {
		return 0
	}
	var values []float64
	for _, run := range runs {
		values = append(values, ms(run))
	}
	return race.Median(values).Mid
}

// judge replaces a study's verdict, unless the trial has too little to go on.
func (x *trial) judge(k *kernelTrial) {
	s, why := k.study, reasons{k.study.Baseline()}
	k.chooseFinalist()
	enough := k.finalist == nil || min(len(k.baselineRuns()), len(k.codeOf(k.finalist).confirmed)) >= race.FewestRuns
	suspected := k.finalist != nil && k.codeOf(k.finalist).suspected
	if k.excluded != "" || suspected || !enough || !k.replayed && !k.screened() && len(k.rivals()) > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("It was not timed in the program: %s.", cmp.Or(k.excluded, x.shortOf())))
		switch winner := s.Winner(); {
		case winner == nil || winner.Baseline:
		case winner.Status != results.OK:
			reopen(s, why.reason("the verdict is open: %s failed in the program, and no runs were left for the next best", label(winner)))
		case suspected:
			reopen(s, why.reason("the verdict is open: a run with %s and other kernels' bounds failed, and no runs were left to find the one at fault", label(winner)))
		}
		return
	}
	if runs := k.baselineRuns(); len(runs) > 0 { // a surer figure than that of the survey's one run
		s.Application.TotalMS = race.Median(runs).Mid
	}
	switch {
	case !k.replayed:
		x.publish(k)
	case s.Verdict.Kind == results.Improved && k.finalist == s.Winner():
		s.Application.ReplaySpeedup = s.Verdict.Speedup
	case k.finalist != nil:
		s.Application.ReplaySpeedup = why.baseline.TimeMS / k.finalist.TimeMS
	}
	dropWinner(s, results.Keep)
	s.Finished = time.Now()
	x.judgeFinalist(k)

	var untimed string
	switch awaiting, lost := k.untimed(); {
	case awaiting > 0:
		untimed = fmt.Sprintf("no run was left for %d of its bounds: %s", awaiting, x.shortOf())
	case lost > 0:
		untimed = fmt.Sprintf("the machine failed the runs of %d of its bounds; run the same command again", lost)
	default:
		return
	}
	if s.Verdict.Kind == results.Keep {
		reopen(s, why.reason("the verdict is open, since %s", untimed))
	} else {
		s.Warnings = append(s.Warnings, sentence(untimed))
	}
}

// dropWinner gives a study a verdict for the source as written.
func dropWinner(s *results.Study, kind results.Kind) {
	s.Warnings = slices.DeleteFunc(s.Warnings, func(w string) bool { return strings.HasPrefix(w, aboutWinner) })
	s.Verdict = &results.Verdict{Kind: kind, Winner: s.Baseline().ID, Speedup: 1, SpeedupLow: 1, SpeedupHigh: 1}
}

func reopen(s *results.Study, reason string) {
	most := s.Verdict.SpeedupHigh
	dropWinner(s, results.Open)
	s.Verdict.SpeedupHigh, s.Verdict.Reason = most, reason
}

// judgeFinalist turns a verdict of "keep" into what the finalist's runs show.
func (x *trial) judgeFinalist(k *kernelTrial) {
	s, why := k.study, reasons{k.study.Baseline()}
	if k.finalist == nil {
		s.Verdict.Reason = why.keep("no other code ran in the program; the rows say why")
		if timed := slices.DeleteFunc(k.rivals(), func(c *results.Candidate) bool { return c.TimeMS == 0 }); len(timed) > 0 {
			s.Verdict.Reason = why.noneFaster(slices.MinFunc(timed, func(a, b *results.Candidate) int { return cmp.Compare(a.TimeMS, b.TimeMS) }), 1+race.MinGain)
		}
		return
	}
	runs := k.runs()
	gain := runs.Gain()
	s.Application.InProgram = &results.Trial{Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High, Runs: len(runs.Baseline) + len(runs.Own)}
	switch k.decide() {
	case race.Faster:
		s.Verdict = &results.Verdict{Kind: results.Improved, Winner: k.finalist.ID, Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High, Reason: why.improved(k.finalist)}
		s.Warnings = append(s.Warnings, winnerWarnings(s, why.baseline, k.finalist, true)...)
		switch {
		case k.finalist.Output != results.Unchecked:
		case x.repeats && k.codeOf(k.finalist).identical:
			k.finalist.Output = results.Identical
			s.Warnings = append(s.Warnings, aboutWinner+"'s output was compared only in the program, which read back the same bytes from the GPU.")
		default:
			s.Warnings = append(s.Warnings, aboutWinner+"'s output was not compared: the program copies nothing back from the GPU, or other bytes in each run. Run its own tests after applying the bound.")
		}
	case race.NoFaster:
		s.Verdict.Reason = why.keep("%s gains nothing in the program", label(k.finalist))
		if gain.Low > 1 {
			s.Verdict.Reason = why.keep("%s makes the kernel only %.1f%% faster in the program, which is not worth a change", label(k.finalist), 100*(gain.Mid-1))
		}
	default:
		s.Verdict.Kind, s.Verdict.SpeedupHigh = results.Open, max(gain.High, 1)
		s.Verdict.Reason = why.open(k.finalist, gain.High, sentence(x.shortOf()))
	}
}

// cutShort reports whether an error, the user or the budget ended the trial.
func (x *trial) cutShort() bool {
	return x.Runs > 0 && (x.failure != nil || !x.clock.allows(3*race.FewestRuns+1))
}

// shortOf says what ended the trial early.
func (x *trial) shortOf() string {
	if x.cutShort() {
		return cmp.Or(x.failure, x.clock.cause()).Error()
	}
	return fmt.Sprintf("the program may be run only %d times; raise --runs", x.Runs)
}

// publish gives a study that no replay has timed the program's times, as those of a mean launch.
func (x *trial) publish(k *kernelTrial) {
	s, d := k.study, x.Program.Device()
	s.Device, s.NotTimed = &results.Device{Name: d.Name, UUID: d.UUID, Driver: d.Driver, Multiprocessors: d.Multiprocessors}, ""
	s.Workloads = []results.Workload{{Name: programWorkload, Weight: 1, Launch: guard.Largest(k.Launches)}}
	launches := float64(max(s.Application.Launches, 1))
	for i := range s.Candidates {
		c := &s.Candidates[i]
		code := k.codeOf(c)
		runs := code.confirmed
		if len(runs) == 0 {
			runs = code.screened
		}
		if len(runs) == 0 || c.Status != results.OK && !c.Baseline {
			continue
		}
		t := race.Median(runs)
		c.TimeMS, c.LowMS, c.HighMS, c.Output = t.Mid/launches, t.Low/launches, t.High/launches, results.Unchecked
		c.Timings = []results.Timing{{Workload: programWorkload, MedianMS: c.TimeMS, LowMS: c.LowMS, HighMS: c.HighMS, Samples: len(runs)}}
		if x.repeats && (code.identical || c.CodeHash == s.Baseline().CodeHash) {
			c.Output = results.Identical
		}
	}
}

// warnOfSlowReplay notices a program whose launches find their data and code in the cache, as a replay does not.
// That matters where the replay has the last word.
func warnOfSlowReplay(s *results.Study) {
	const ratio, eventsMS = 1.15, 0.005 // timing a lone launch by events adds a few microseconds
	a, baseline := s.Application, s.Baseline()
	if a.Launches == 0 || a.InProgram != nil || baseline == nil || s.Verdict == nil || s.Verdict.Kind != results.Improved {
		return
	}
	if ms := a.TotalMS / float64(a.Launches); baseline.TimeMS > ratio*ms+eventsMS {
		s.Warnings = append(s.Warnings, fmt.Sprintf("A launch took %.3g ms in the program and %.3g ms alone, so the program's gain may differ. "+
			"If it works on the same data again and again, tune with --warm-cache.", ms, baseline.TimeMS))
	}
}
