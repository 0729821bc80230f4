package report

import (
	"fmt"
	"math"
	"slices"

	"lbtune/internal/phrase"
	"lbtune/results"
)

// total says what the winners save in the program, and how that is known. views are the program's.
func (p *program) total(views []*view) []string {
	var savedMS, savedShare, pendingShare float64
	var pending, replayed, timed int
	var earlier []*view
	for _, v := range latestOfEachKernel(views) {
		a := v.Application
		if v.Verdict == nil || v.is(results.Open) {
			pending, pendingShare = pending+1, pendingShare+a.Share
		}
		if v.timed {
			timed++
		}
		if saved := v.savedMS(); saved > 0 {
			savedMS, savedShare = savedMS+saved, savedShare+a.Share*saved/a.TotalMS
			if capped, _ := v.Gain(results.Registers); a.InProgram == nil && valueOf(capped).Runs == 0 {
				replayed++
			}
			if a.Program == nil || a.Program.GPU != p.GPU {
				earlier = append(earlier, v)
			}
		}
	}
	var lines []string
	const unmeasured = "The program has not run with all its winners, so that is "
	switch {
	case savedMS > 0 && p.GPU.AfterMS > 0:
		saved := p.GPU.BeforeMS - p.GPU.AfterMS
		lines = append(lines, p.saving(saved, saved/p.GPU.BeforeMS), "Measured in the program: "+join("; ", beforeAndAfter("GPU time", p.GPU), beforeAndAfter("whole run", p.Wall))+".")
		if len(earlier) > 0 {
			lines = append(lines, "That leaves out what earlier runs gained on "+nameList(earlier)+".")
		}
		if rest := p.Wall.BeforeMS - p.Wall.AfterMS - saved; p.Wall.AfterMS > 0 && math.Abs(rest) > math.Abs(saved) {
			lines = append(lines, "The GPU time does not explain the change in the whole run. Start-up, host code or overlap between kernels may: time the patched program.")
		}
	case replayed > 0:
		lines = append(lines, p.saving(savedMS, savedShare), unmeasured+"a figure from replays of single kernels.")
	case savedMS > 0:
		lines = append(lines, p.saving(savedMS, savedShare), unmeasured+"the sum of the kernels' gains.")
	case timed > 0 && pending == 0:
		lines = append(lines, p.saving(0, 0))
	}
	if pending > 0 {
		lines = append(lines, fmt.Sprintf("Still undecided: %s, with %s of the GPU time.", phrase.Count(pending, "kernel"), percent(pendingShare)))
	}
	return lines
}

func (p *program) saving(ms, share float64) string {
	if ms <= 0 {
		return fmt.Sprintf("No GPU time saved in %s.", p.name())
	}
	return fmt.Sprintf("Total GPU time saved in %s: %s (%s), on this input.", p.name(), duration(ms), percent(share))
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

// savedMS is what the kernel saves in its program with the bound or the cap that won.
func (v *view) savedMS() float64 {
	if f, _ := v.Gain(results.Registers); f != nil {
		return v.savedBy(f.Speedup)
	}
	if !v.is(results.Improved) {
		return 0
	}
	return v.savedBy(v.Verdict.Speedup)
}

// advisedTotal says what a program gains if its advice is followed too. views are the program's.
func (p *program) advisedTotal(views []*view) []string {
	advised := filter(latestOfEachKernel(views), func(v *view) bool { _, c := v.Gain(results.Block); return c != nil })
	switch {
	case len(advised) == 0:
		return nil
	case p.AdvisedGPUMS > 0:
		return []string{"With the block advice followed too, measured in the program: " +
			beforeAndAfter("GPU time", results.Change{BeforeMS: p.GPU.BeforeMS, AfterMS: p.AdvisedGPUMS}) + "."}
	}
	return []string{"That leaves out the block advice for " + nameList(advised) + "."}
}
