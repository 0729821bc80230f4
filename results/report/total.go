package report

import (
	"fmt"
	"slices"

	"lbtune/results"
)

// saving is GPU time, and its share of the program's.
type saving struct{ ms, share float64 }

// savingOf adds up what kernels save, each with the gain that a use takes.
func savingOf(views []*view, use func(*view) *results.Gain) (sum saving) {
	for _, v := range views {
		if g := use(v); g != nil && v.savedBy(g.Speedup) > 0 {
			ms := v.savedBy(g.Speedup)
			sum = saving{sum.ms + ms, sum.share + v.Application.Share*ms/v.Application.TotalMS}
		}
	}
	return sum
}

func (s saving) String() string { return fmt.Sprintf("%s (%s)", duration(s.ms), percent(s.share)) }

func (v *view) written() *results.Gain { return v.Written() }

func (v *view) patched() *results.Gain {
	if v.NoPatch != "" {
		return nil
	}
	return v.Written()
}

func (v *view) advised() *results.Gain { return v.Advised() }

// mostSaved orders winners: by the time saved in a program, or else by the speed-up.
func (v *view) mostSaved() float64 {
	gains := v.Gains()
	switch {
	case len(gains) == 0:
		return 0
	case v.Application == nil:
		return gains[0].Speedup
	}
	return v.savedBy(gains[0].Speedup)
}

// total says what the winners save in the program, and how that is known. views are the program's.
func (p *program) total(views []*view) (lines []string) {
	views = latestOfEachKernel(views)
	patched, written, advised := savingOf(views, (*view).patched), savingOf(views, (*view).written), savingOf(views, (*view).advised)
	if advised.ms == 0 {
		if slices.ContainsFunc(views, func(v *view) bool { return v.Verdict == nil || v.is(results.Open) || v.gained() }) ||
			!slices.ContainsFunc(views, func(v *view) bool { return v.timed }) {
			return nil
		}
		return []string{"No GPU time saved by a bound."}
	}
	byHand, blocks, summed := written != patched, advised != written, false
	measured := func(sum saving, afterMS float64) saving {
		if afterMS == 0 {
			summed = summed || sum.ms > 0
			return sum
		}
		return saving{p.GPU.BeforeMS - afterMS, 1 - afterMS/p.GPU.BeforeMS}
	}
	if written.ms > 0 {
		written = measured(written, p.GPU.AfterMS)
	}
	if !byHand {
		patched = written
	}
	var totals []string
	add := func(applies bool, s saving, how string) {
		if applies && s.ms > 0 {
			totals = append(totals, s.String()+" "+how)
		}
	}
	add(true, patched, "by a patch")
	add(byHand, written, "with your edits")
	if blocks {
		add(true, measured(advised, p.AdvisedGPUMS), "with the blocks")
	}
	if lines = []string{"No GPU time saved by the winners together."}; len(totals) > 0 {
		lines[0] = "Total GPU time saved on this input: " + join("; ", totals...) + "."
	}
	return append(lines, p.howKnown(filter(views, (*view).gained), summed, blocks)...)
}

// howKnown says which runs a total rests on.
func (p *program) howKnown(won []*view, summed, blocks bool) (lines []string) {
	switch {
	case summed && slices.ContainsFunc(won, func(v *view) bool { return v.Advised() != nil && !v.Advised().InProgram }):
		return []string{"The program has not run with all its winners, so that is a figure from replays of single kernels."}
	case summed:
		return []string{"The program has not run with all its winners, so that is the sum of the kernels' gains."}
	}
	how, onGPU, whole := "Measured in the program: ", p.GPU, p.Wall
	if p.Wall.AfterMS == 0 {
		how = "Scaled from runs that ended early: "
	}
	if blocks { // no whole run's time is kept for those
		onGPU.AfterMS, whole = p.AdvisedGPUMS, results.Change{}
	}
	lines = append(lines, how+join("; ", beforeAndAfter("GPU time", onGPU), beforeAndAfter("whole run", whole))+".")
	if earlier := filter(won, func(v *view) bool { return valueOf(v.Application.Program).GPU != p.GPU }); len(earlier) > 0 {
		lines = append(lines, "That leaves out what earlier runs gained on "+nameList(earlier)+".")
	}
	if whole.AfterMS > whole.BeforeMS*(1+3*leastChange) {
		lines = append(lines, "The whole run took longer, which start-up or host code may explain: time the patched program.")
	}
	return lines
}

func beforeAndAfter(what string, c results.Change) string {
	if c.AfterMS == 0 {
		return ""
	}
	scale := unitFor(c.BeforeMS)
	return what + " " + scale.format(c.BeforeMS) + " -> " + scale.format(c.AfterMS)
}

// latestOfEachKernel drops the studies that a later one replaced, so that no gain is counted twice.
func latestOfEachKernel(views []*view) []*view {
	return slices.DeleteFunc(slices.Clone(views), func(v *view) bool {
		return slices.ContainsFunc(views, func(o *view) bool {
			return o.ID > v.ID && o.Symbol == v.Symbol && o.Kernel == v.Kernel && o.Build.Source == v.Build.Source
		})
	})
}
