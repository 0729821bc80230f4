package report

import (
	"fmt"
	"math"
	"strconv"

	"lbtune/results"
)

// view is a study as people read it: what every part of a report needs to know of it. The parts are verdict, codeTable,
// figures and the summary. They give sentences and grids, and leave layout and escaping to each format.
type view struct {
	*results.Study
	baseline, winner *results.Candidate
	// choice is the one candidate that a summary names, or nil.
	choice *results.Candidate
	// codes is every row, best first.
	codes []*code
	gains []leverGain
	// timed is whether any candidate has a time.
	timed bool
	// name and place are the kernel's, or those of the lambda that it runs.
	name, place string
	// short is its name in a row or a sentence.
	short string
	// warnings ask for something, and the summary has not given them. Remarks ask for nothing.
	warnings, remarks []string
	// library is whose own the kernel is, if it comes as machine code alone.
	library string
	// limitSaid is set once the summary has said what limits its launch.
	limitSaid bool
	// standIn marks a program's kernel that has no study.
	standIn bool
	// anchor identifies the study's section, if it has one.
	anchor string
}

func viewsOf(studies []results.Study) []*view {
	views := make([]*view, len(studies))
	for i := range studies {
		s := &studies[i]
		v := &view{Study: s, baseline: s.Baseline(), winner: s.Winner(), timed: s.Timed(), gains: leverGains(s)}
		v.warnings, v.remarks = sortWarnings(s)
		v.codes = codesOf(s, v.winner)
		v.choice = v.choose()
		views[i] = v
	}
	nameViews(views)
	return views
}

// choose gives the winner, or else the head of the shortlist. Before a verdict it gives the fastest usable candidate so
// far, or the baseline if that is as fast.
func (v *view) choose() *results.Candidate {
	switch {
	case v.Verdict != nil && v.winner == nil && len(v.Verdict.Shortlist) > 0:
		return v.Candidate(v.Verdict.Shortlist[0])
	case v.Verdict != nil:
		return v.winner
	case len(v.codes) == 0 || v.codes[0].Status != results.OK || v.codes[0].TimeMS == 0:
		return nil
	case v.speedup(v.codes[0].Candidate) == "~":
		return v.baseline
	}
	return v.codes[0].Candidate
}

func (v *view) is(kind results.Kind) bool { return v.Verdict != nil && v.Verdict.Kind == kind }

// gained reports whether a bound or any other lever made the kernel faster.
func (v *view) gained() bool { return v.is(results.Improved) || len(v.gains) > 0 }

// cannotLaunch reports whether other bounds were timed although the source as written does not run.
// There is then no speed-up over the source, and no time saved.
func (v *view) cannotLaunch() bool {
	return v.timed && v.baseline != nil && v.baseline.TimeMS == 0 && v.baseline.Status != results.OK
}

func (v *view) kind() string {
	if v.Verdict == nil && v.standIn {
		return "not started"
	}
	if v.Verdict == nil {
		return "unfinished"
	}
	if v.skipped() {
		return "skipped"
	}
	return string(v.Verdict.Kind)
}

func (v *view) tone() tone {
	switch {
	case v.Verdict == nil, v.is(results.Open):
		return caution
	case v.skipped():
		return quiet
	case v.gained():
		return good
	case v.is(results.Failed):
		return bad
	}
	return neutral
}

// fullName names the kernel where no column gives its place.
func (v *view) fullName() string {
	if v.Lambda.File != "" {
		return v.name + " (" + v.place + ")"
	}
	return v.name
}

// label names a candidate in a table, by its bound or its cap, and its parameters.
func label(c *results.Candidate) string {
	if c.MaxRegisters > 0 && !c.Baseline {
		return join(" ", fmt.Sprint("maxnreg ", c.MaxRegisters), c.Params.String())
	}
	return join(" ", c.Bound.String(), c.Params.String())
}

// speedup is c's gain over the baseline, "~" if that is noise, and nothing if c cannot be compared.
func (v *view) speedup(c *results.Candidate) string {
	switch {
	case v.cannotLaunch():
		return ""
	case c == v.winner && v.is(results.Improved) && v.replayedAndTried():
		return times(v.Application.ReplaySpeedup) // like the times beside it
	case c == v.winner && v.is(results.Improved) && v.Verdict.Speedup > 0:
		return times(v.Verdict.Speedup) // from fresh samples
	case c.Status != results.OK || c.TimeMS == 0 || v.baseline == nil || v.baseline.TimeMS == 0:
		return ""
	case c == v.baseline:
		return times(1)
	case differs(c, v.baseline):
		return times(v.baseline.TimeMS / c.TimeMS)
	}
	return "~"
}

// skipped reports whether the summary says all there is to say, as of a library's kernel without source.
func (v *view) skipped() bool {
	return v.Application != nil && v.Verdict != nil && v.NotTimed != "" && len(v.Candidates)+len(v.Warnings) == 0
}

// trial is what the best bound gained in the program, or nil.
func (v *view) trial() *results.Trial { return valueOf(v.Application).InProgram }

// replayedAndTried reports whether the candidates' times are a replay's while the verdict is the program's.
func (v *view) replayedAndTried() bool { return v.trial() != nil && v.Application.ReplaySpeedup > 0 }

// bothFigures gives the speed-ups of the replay and the trial, if they differ by enough to matter or to change the verdict.
func (v *view) bothFigures() string {
	const leastDifference = 0.03
	if !v.replayedAndTried() {
		return ""
	}
	replay, trial := v.Application.ReplaySpeedup, v.trial().Speedup
	if math.Abs(replay-trial) < leastDifference && (v.is(results.Improved) || replay < 1+leastChange) {
		return ""
	}
	return fmt.Sprintf("%s in a replay, %s in the program", times(replay), times(trial))
}

// id is empty for a study that is not stored.
func (v *view) id() string {
	if v.ID == 0 {
		return ""
	}
	return strconv.FormatInt(v.ID, 10)
}

// gain is the verdict's speed-up, or the best so far.
func (v *view) gain() string {
	switch c := v.choice; {
	case v.cannotLaunch():
	case v.is(results.Improved) && v.Verdict.Speedup > 0:
		return times(v.Verdict.Speedup)
	case v.is(results.Open) && v.Verdict.SpeedupHigh > 0:
		return atMost + times(v.Verdict.SpeedupHigh)
	case c != nil && !v.is(results.Open):
		return v.speedup(c)
	}
	return ""
}

// rerunning reports whether the verdict is that of an earlier run, which a later one has yet to replace.
func (v *view) rerunning() bool {
	return v.Verdict != nil && !v.Started.IsZero() && v.Finished.IsZero() && !v.AwaitsTrial()
}

// savedBy is a speed-up applied to the kernel's GPU time in its program.
func (v *view) savedBy(speedup float64) float64 {
	if v.Application == nil || speedup <= 1 || v.cannotLaunch() {
		return 0
	}
	return v.Application.TotalMS * (1 - 1/speedup)
}
