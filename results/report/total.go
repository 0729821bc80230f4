package report

import (
	"fmt"
	"math"
	"slices"

	"lbtune/internal/phrase"
	"lbtune/results"
)

// saving is GPU time, and its share of the program's.
type saving struct{ ms, share float64 }

// savingOf adds up what kernels save with the gains that may be written.
func savingOf(views ...*view) (sum saving) {
	for _, v := range views {
		if g := v.Written(); g != nil && v.savedBy(g.Speedup) > 0 {
			ms := v.savedBy(g.Speedup)
			sum = saving{sum.ms + ms, sum.share + v.Application.Share*ms/v.Application.TotalMS}
		}
	}
	return sum
}

func (s saving) String() string { return fmt.Sprintf("%s (%s)", duration(s.ms), percent(s.share)) }

// total says what the winners save in the program, and what is still to be decided. views are the program's.
func (p *program) total(views []*view) (lines []string) {
	views = latestOfEachKernel(views)
	won := filter(views, func(v *view) bool { return savingOf(v).ms > 0 })
	pending := filter(views, func(v *view) bool { return v.Verdict == nil || v.is(results.Open) })
	if len(won) > 0 {
		lines = p.saved(won)
	} else if len(pending) == 0 && slices.ContainsFunc(views, func(v *view) bool { return v.timed }) {
		lines = append(lines, p.headline(saving{}, ""))
	}
	refused := filter(views, func(v *view) bool {
		best := v.Best(results.Gain.KeepsLaunches)
		return best != nil && v.Obstacle(best.Candidate) != results.NoObstacle
	})
	if len(refused) > 0 {
		lines = append(lines, "That leaves out what may not be written for "+nameList(refused)+".")
	}
	if len(pending) > 0 {
		var share float64
		for _, v := range pending {
			share += v.Application.Share
		}
		lines = append(lines, fmt.Sprintf("Still undecided: %s, with %s of the GPU time.", phrase.Count(len(pending), "kernel"), percent(share)))
	}
	return append(lines, p.advised(views)...)
}

// saved gives the total of the kernels that have won, and how it is known. Those that no patch reaches are counted apart.
func (p *program) saved(won []*view) (lines []string) {
	all, measured := savingOf(won...), p.GPU.AfterMS > 0
	if measured {
		all = saving{p.GPU.BeforeMS - p.GPU.AfterMS, 1 - p.GPU.AfterMS/p.GPU.BeforeMS}
	}
	if byHand := filter(won, func(v *view) bool { return v.NoPatch != "" }); len(byHand) > 0 && all.ms > 0 {
		patched := savingOf(filter(won, func(v *view) bool { return v.NoPatch == "" })...)
		lines = append(lines, p.headline(patched, " by a patch"),
			fmt.Sprintf("No patch reaches %s. With `tune exec`, or with lines written by hand, the total is %s.", nameList(byHand), all))
	} else {
		lines = append(lines, p.headline(all, ""))
	}
	if !measured {
		source := "the sum of the kernels' gains."
		if slices.ContainsFunc(won, func(v *view) bool { return !v.Written().InProgram }) {
			source = "a figure from replays of single kernels."
		}
		return append(lines, "The program has not run with all its winners, so that is "+source)
	}
	how := "Measured in the program: "
	if p.Wall.AfterMS == 0 {
		how = "Measured in runs that ended early, and scaled to the whole survey: "
	}
	lines = append(lines, how+join("; ", beforeAndAfter("GPU time", p.GPU), beforeAndAfter("whole run", p.Wall))+".")
	if earlier := filter(won, func(v *view) bool { return valueOf(v.Application.Program).GPU != p.GPU }); len(earlier) > 0 {
		lines = append(lines, "That leaves out what earlier runs gained on "+nameList(earlier)+".")
	}
	if rest := p.Wall.BeforeMS - p.Wall.AfterMS - all.ms; p.Wall.AfterMS > 0 && math.Abs(rest) > math.Abs(all.ms) {
		lines = append(lines, "The GPU time does not explain the change in the whole run. Start-up, host code or overlap between kernels may: time the patched program.")
	}
	return lines
}

func (p *program) headline(s saving, how string) string {
	if s.ms <= 0 {
		return fmt.Sprintf("No GPU time saved in %s%s.", p.name(), how)
	}
	return fmt.Sprintf("Total GPU time saved in %s%s: %s, on this input.", p.name(), how, s)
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

// advised says what a program gains if its advice is followed too.
func (p *program) advised(views []*view) []string {
	advised := filter(views, func(v *view) bool { return v.Best(func(g results.Gain) bool { return !g.KeepsLaunches() }) != nil })
	switch {
	case len(advised) == 0:
		return nil
	case p.AdvisedGPUMS > 0:
		return []string{"With the block advice followed too, measured in the program: " +
			beforeAndAfter("GPU time", results.Change{BeforeMS: p.GPU.BeforeMS, AfterMS: p.AdvisedGPUMS}) + "."}
	}
	return []string{"That leaves out the block advice for " + nameList(advised) + "."}
}
