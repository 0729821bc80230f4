package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lbtune/results"
)

// summary has one row a study.
func summary(views []*view) grid {
	const longest = 72
	g := grid{Columns: []heading{
		{Title: "kernel", Cuts: true}, {Title: "arch"}, {Title: "verdict"}, {Title: "speed-up", Numeric: true},
		{Title: "bound", Wraps: true}, {Title: "GPU time", Numeric: true}, {Title: "saves", Numeric: true},
	}}
	for _, v := range views {
		var share, bound, speedup, saves string
		if c := v.choice(); c != nil {
			bound, speedup = label(c), v.speedup(c)
		}
		if v.Application != nil {
			share = percent(v.Application.Share)
		}
		if v.savedMS() > 0 {
			saves = duration(v.savedMS())
		}
		g.add(v.tone(), shorten(v.name(), longest), v.Arch, v.kind(), speedup, bound, share, saves)
	}
	return g.trim()
}

// choice is the one candidate that a summary names, or nil.
func (v *view) choice() *results.Candidate {
	switch {
	case v.Verdict == nil:
		return v.leader()
	case v.winner == nil && len(v.Verdict.Shortlist) > 0:
		return v.Candidate(v.Verdict.Shortlist[0])
	}
	return v.winner
}

// savedMS is the confirmed speed-up applied to the kernel's GPU time in its program.
func (v *view) savedMS() float64 {
	if v.Application == nil || !v.is(results.Improved) || v.Verdict.Speedup <= 1 {
		return 0
	}
	return v.Application.TotalMS * (1 - 1/v.Verdict.Speedup)
}

// savings gives a sentence for each program that kernels were captured from.
func savings(views []*view) []string {
	type program struct{ command, arch string }
	var programs []program
	savedMS, share := map[program]float64{}, map[program]float64{}
	for _, v := range views {
		if v.Application == nil || !v.timed || v.Verdict == nil {
			continue
		}
		p := program{strings.Join(v.Application.Command, " "), v.Arch}
		if !slices.Contains(programs, p) {
			programs = append(programs, p)
		}
		if saved := v.savedMS(); saved > 0 {
			savedMS[p] += saved
			share[p] += v.Application.Share * saved / v.Application.TotalMS
		}
	}
	var lines []string
	for _, p := range programs {
		name := shorten(clean(cmp.Or(p.command, "the program")), 60)
		if savedMS[p] == 0 {
			lines = append(lines, fmt.Sprintf("No GPU time saved in %s.", name))
		} else {
			lines = append(lines, fmt.Sprintf("Total GPU time saved in %s: %s (%s), on this input.", name, duration(savedMS[p]), percent(share[p])))
		}
	}
	return lines
}

// omissions says why kernels were not timed, once for each reason.
func omissions(views []*view) []string {
	const mostNames, longest = 3, 40
	var reasons, lines []string
	names := map[string][]string{}
	for _, v := range views {
		reason := v.NotTimed
		if v.is(results.Failed) {
			reason = cmp.Or(v.Verdict.Reason, reason)
		}
		if v.timed || reason == "" {
			continue
		}
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], shorten(v.name(), longest))
	}
	for _, reason := range reasons {
		list := names[reason]
		who := strings.Join(list[:min(len(list), mostNames)], ", ")
		if len(list) == len(views) {
			lines = append(lines, "Nothing was timed: "+reason)
			continue
		} else if len(list) > mostNames {
			who += fmt.Sprintf(" and %d more", len(list)-mostNames)
		}
		lines = append(lines, "Not timed, "+who+": "+reason)
	}
	return lines
}
