package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/race"
	"lbtune/tuner/internal/trial"
)

// programWorkload names the one workload of a kernel that only its program has timed, and the samples of any trial.
const programWorkload = "program"

// judge puts into a study what the trial has shown of it.
func (x *runs) judge(e *entry) {
	s, bounds := e.study, e.Contests[0]
	for in, c := range e.candidates {
		if in.Pruned {
			c.Notes = append(c.Notes, results.Pruned)
		}
		if f := in.Failure; f != nil {
			field.Failure{Status: results.Status(f.Kind), Detail: f.Detail, Log: f.Log, Transient: f.Transient}.ApplyTo(c)
		}
	}
	if times := x.engine.Times(e.Kernel, nil); len(times) > 0 {
		s.Application.TotalMS = race.Median(times).Mid // a surer figure than that of the survey's one run
		if !e.replayed && slices.ContainsFunc(e.Contests, hadRuns) {
			x.publish(e)
		}
	}
	for _, in := range bounds.Lost {
		s.Warnings = append(s.Warnings, finalistFailed(e.candidates[in]))
	}
	if len(bounds.Entrants) > 0 {
		x.judgeBounds(e, bounds)
	}
	for _, c := range e.Contests[1:] {
		*e.answers[c] = x.answer(e, c)
	}
}

// hadRuns reports whether the program has timed an entrant, or has shown one to fail.
func hadRuns(c *trial.Contest) bool {
	return c.Screened() || slices.ContainsFunc(c.Entrants, func(in *trial.Entrant) bool { return in.Failure != nil })
}

// judgeBounds replaces a study's verdict, unless the trial has too little to go on.
func (x *runs) judgeBounds(e *entry, c *trial.Contest) {
	s, why, finalist := e.study, reasons{e.study.Baseline()}, e.candidates[c.Finalist]
	own := func(kind results.Kind, reason string) *results.Verdict {
		return &results.Verdict{Kind: kind, Winner: why.baseline.ID, Speedup: 1, SpeedupLow: 1, SpeedupHigh: 1, Reason: reason}
	}
	open := func(most float64, reason string) {
		s.Verdict = own(results.Open, reason)
		s.Verdict.SpeedupHigh = max(most, 1)
	}
	runs, _ := c.Runs()
	decided := c.Decision != race.Undecided || min(len(runs.Baseline), len(runs.Own)) >= race.FewestRuns
	if e.Excluded != "" && c.Winner() == nil || c.Suspected() || !decided {
		cause := cmp.Or(e.Excluded, x.shortOf(c))
		if s.Device == nil { // the program was to time it, so the lack of a replay is only the lesser reason
			s.NotTimed = fmt.Sprintf("%s. Nor was it replayed: %s", cause, s.NotTimed)
			return
		}
		s.Warnings = append(s.Warnings, fmt.Sprintf("It was not timed in the program: %s.", cause))
		switch winner := s.Winner(); {
		case winner == nil:
			open(1, why.reason("the verdict is open: %s", cause))
		case winner == nil || winner.Baseline:
		case winner.Status != results.OK:
			open(s.Verdict.SpeedupHigh, why.reason("the verdict is open: %s failed in the program, and no runs were left for the next best", label(winner)))
		case c.Suspected():
			open(s.Verdict.SpeedupHigh, why.reason("the verdict is open: a run with %s and other kernels' bounds failed, and no runs were left to find the one at fault", label(winner)))
		}
		return
	}
	if s.Finished = time.Now(); e.replayed && finalist != nil {
		if s.Application.ReplaySpeedup = why.baseline.TimeMS / finalist.TimeMS; finalist == s.Winner() {
			s.Application.ReplaySpeedup = s.Verdict.Speedup
		}
	}
	if finalist == nil {
		s.Verdict = own(results.Keep, why.keep("no other code ran in the program; the rows say why"))
		if timed := slices.DeleteFunc(e.rows(""), func(c *results.Candidate) bool { return c.TimeMS == 0 || c.CodeHash == e.Code }); len(timed) > 0 {
			s.Verdict.Reason = why.noneFaster(slices.MinFunc(timed, func(a, b *results.Candidate) int { return cmp.Compare(a.TimeMS, b.TimeMS) }), 1+race.MinGain)
		}
	} else {
		gain := runs.Gain()
		s.Application.InProgram = &results.Trial{Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High, Runs: len(runs.Baseline) + len(runs.Own)}
		switch {
		case c.Decision == race.Faster:
			s.Verdict = &results.Verdict{Kind: results.Improved, Winner: finalist.ID, Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High, Reason: why.improved(finalist)}
			if finalist.Output == results.Unchecked && x.engine.Identical(e.Kernel, c.Finalist) {
				finalist.Output = results.Identical
			}
		case c.Decision == race.Undecided:
			open(gain.High, why.open(finalist, gain.High, phrase.Sentence(x.shortOf(c))))
		case gain.Low > 1:
			s.Verdict = own(results.Keep, why.keep("%s makes the kernel only %.1f%% faster in the program, which is not worth a change", label(finalist), 100*(gain.Mid-1)))
		default:
			s.Verdict = own(results.Keep, why.keep("%s gains nothing in the program", label(finalist)))
		}
	}
	switch untimed := x.untimed(e, c); {
	case untimed != "" && s.Verdict.Kind == results.Keep:
		open(1, why.reason("the verdict is open, since %s", untimed))
	case untimed != "":
		s.Warnings = append(s.Warnings, phrase.Sentence(untimed))
	}
}

// untimed tells of the bounds that got no run, or only one that the machine failed.
func (x *runs) untimed(e *entry, c *trial.Contest) string {
	if n := c.Untimed(); n > 0 {
		return fmt.Sprintf("no run was left for %d of its bounds: %s", n, x.shortOf(c))
	}
	if lost := slices.DeleteFunc(slices.Clone(e.study.Candidates), func(c results.Candidate) bool { return !c.Has(results.Transient) }); len(lost) > 0 {
		return fmt.Sprintf("the machine failed the runs of %d of its bounds; run the same command again", len(lost))
	}
	return ""
}

// answer gives a lever's gain only if the program shows it too.
func (x *runs) answer(e *entry, c *trial.Contest) results.Further {
	f, l := *e.answers[c], leverNamed(e.answers[c].Lever)
	held, written := c.Runs()
	if winner := e.candidates[c.Winner()]; winner != nil && len(written.Baseline) > 0 {
		if f.Winner == 0 {
			f.Reason = l.reason(e.study, winner)
		}
		if winner.Output == results.Unchecked && x.engine.Identical(e.Kernel, c.Finalist) {
			winner.Output = results.Identical
		}
		gain := written.Gain()
		f.Winner, f.ReplaySpeedup, f.Runs = winner.ID, f.Speedup, len(written.Baseline)+len(written.Own)
		f.Speedup, f.SpeedupLow, f.SpeedupHigh = gain.Mid, gain.Low, gain.High
		return f
	}
	why := "it was not confirmed in the program: " + cmp.Or(e.Excluded, x.shortOf(c))
	switch {
	case c.Finalist == nil && len(c.Lost) > 0:
		why = fmt.Sprintf("it failed in the program (%s): %s", c.Lost[0].Failure.Kind, c.Lost[0].Failure.Detail)
	case c.Finalist == nil && c.Decision == race.NoFaster && c.Untimed() == 0:
		return results.Further{Lever: f.Lever, Reason: phrase.Sentence(fmt.Sprintf("no %s that ran in the program is faster than the best bound by %.0f%% or more", l.noun, 100*l.least()))}
	case c.Finalist != nil && c.Decision == race.NoFaster:
		why = fmt.Sprintf("in the program it is %.2f times as fast as the best bound, which is not worth a change", held.Gain().Mid)
	case len(held.Own) >= c.MostRuns:
		why = fmt.Sprintf("in %s of the program its gain on the best bound, of %.2f to %.2f, was not sure", phrase.Count(len(held.Own), "run"), held.Gain().Low, held.Gain().High)
	}
	tried := label(e.candidates[cmp.Or(c.Finalist, c.Entrants[0])])
	if f.Winner != 0 {
		return results.Further{Lever: f.Lever, Reason: phrase.Sentence(fmt.Sprintf("a replay gave %.2fx with %s, but %s", f.Speedup, tried, why))}
	}
	return results.Further{Lever: f.Lever, Reason: fmt.Sprintf("The code of %s is new, but %s.", tried, why)}
}

// publish gives a study that no replay has timed the program's times, as those of a mean launch.
func (x *runs) publish(e *entry) {
	s, d := e.study, x.Program.Device()
	s.Application.NoReplay = s.NotTimed
	s.Device, s.NotTimed = &results.Device{Name: d.Name, UUID: d.UUID, Driver: d.Driver, Multiprocessors: d.Multiprocessors}, ""
	s.Workloads = []results.Workload{{Name: programWorkload, Weight: 1, Launch: guard.Largest(e.member.Launches)}}
	launches := float64(max(s.Application.Launches, 1))
	for _, c := range rowsOf(s) {
		code := &trial.Entrant{Code: c.CodeHash}
		runs := x.engine.Times(e.Kernel, code)
		if len(runs) == 0 || c.Status != results.OK && !c.Baseline {
			continue
		}
		t := race.Median(runs)
		c.TimeMS, c.LowMS, c.HighMS, c.Output = t.Mid/launches, t.Low/launches, t.High/launches, results.Unchecked
		c.Timings = []results.Timing{{Workload: programWorkload, MedianMS: c.TimeMS, LowMS: c.LowMS, HighMS: c.HighMS, Samples: len(runs)}}
		if x.engine.Identical(e.Kernel, code) {
			c.Output = results.Identical
		}
	}
}

func rowsOf(s *results.Study) (rows []*results.Candidate) {
	for _, list := range [][]results.Candidate{s.Candidates, s.FurtherCandidates} {
		for i := range list {
			rows = append(rows, &list[i])
		}
	}
	return rows
}

// addTotals gives the program's time as written, with all that is written into the source, and with the advised blocks
// too. Each comes only from runs of exactly that.
func (x *runs) addTotals() error {
	written, confirmed := x.lineup((*results.Study).Written)
	if !confirmed {
		return nil
	}
	advised, _ := x.lineup((*results.Study).Advised)
	var gpuMS, wallMS [3]float64
	for i, l := range []trial.Lineup{{}, written, advised} {
		runs, err := x.engine.With(l)
		if why, failed := errors.AsType[*trial.Failure](err); failed && i == 1 && !why.Transient {
			x.withdraw(l, why)
		}
		if err != nil || len(runs) == 0 && i == 0 {
			return err
		}
		var onGPU, whole []float64
		for _, r := range runs {
			onGPU, whole = append(onGPU, r.GPUMS), append(whole, r.WallMS)
		}
		if len(runs) > 0 && (i < 2 || advised != nil && !maps.Equal(advised, written)) {
			gpuMS[i], wallMS[i] = race.Median(onGPU).Mid, race.Median(whole).Mid
		}
	}
	if slices.ContainsFunc(x.engine.History, func(r trial.Run) bool { return r.WallMS == 0 }) {
		wallMS = [3]float64{}
	}
	for _, s := range x.Studies {
		if p := s.Application.Program; p != nil {
			p.GPU, p.Wall, p.AdvisedGPUMS = results.Change{BeforeMS: gpuMS[0], AfterMS: gpuMS[1]}, results.Change{BeforeMS: cmp.Or(wallMS[0], p.Wall.BeforeMS), AfterMS: wallMS[1]}, gpuMS[2]
		}
	}
	return nil
}

// save stores the runs, and then each study with its verdict.
func (x *runs) save(ctx context.Context) error {
	var errs []error
	for k, e := range x.entries {
		var samples []results.Sample
		for _, r := range x.engine.History {
			if c := cmp.Or(e.candidates[r.Lineup[k]], e.study.Baseline()); r.MS[k] > 0 && (!r.Screening || !e.replayed && r.Lineup[k] != nil) {
				samples = append(samples, results.Sample{Candidate: c.ID, Workload: programWorkload, Phase: results.InProgram, MS: r.MS[k], Device: x.Program.Device().UUID})
			}
		}
		errs = append(errs, x.tuner.Store.AddSamples(ctx, e.study.ID, samples))
	}
	for _, s := range x.Studies {
		if warnOfSlowReplay(s); s.Verdict != nil && s.Finished.IsZero() && !x.cutShort() {
			s.Finished = time.Now()
		}
		errs = append(errs, x.tuner.Store.SaveVerdict(ctx, s, rowsOf(s)...))
	}
	return errors.Join(errs...)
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

// withdraw takes back the winners of a lineup with which the program failed.
func (x *runs) withdraw(l trial.Lineup, failure *trial.Failure) {
	for k := range l {
		s := x.entries[k].study
		s.Further, s.Verdict = nil, &results.Verdict{Kind: results.Open, Winner: s.Baseline().ID, Speedup: 1, SpeedupLow: 1, SpeedupHigh: s.Written().SpeedupHigh,
			Reason: phrase.Sentence("the verdict is open: with all the winners together, " + failure.Detail + "; tune the kernels one at a time, with --kernel")}
	}
}
