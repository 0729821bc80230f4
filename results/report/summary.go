package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lbtune/internal/order"
	"lbtune/results"
)

// writeSummary writes the screen that a report opens with: a table for each program, and one for the kernels that were
// tuned on their own. It takes the warnings that it gives out of the views.
func writeSummary(l layout, views []*view, programs []*program, o Options) {
	for _, p := range programs {
		own := filter(views, func(v *view) bool { return p.has(v.Study) })
		slices.SortStableFunc(own, func(a, b *view) int { return cmp.Compare(b.Application.Share, a.Application.Share) })
		l.title(p.name() + " on " + deviceOf(own, p.arch))
		l.table(summaryGrid(own))
		if !o.Partial {
			l.paragraphs(strong, p.total(own)...)
		}
		l.paragraphs(neutral, summaryNotes(own)...)
		l.paragraphs(caution, p.Gaps...)
	}
	if alone := filter(views, func(v *view) bool { return v.Application == nil }); len(alone) > 0 {
		if len(programs) > 0 {
			l.title("Kernels tuned on their own")
		}
		l.table(summaryGrid(alone))
		l.paragraphs(neutral, summaryNotes(alone)...)
	}
	l.paragraphs(caution, takeWarnings(views)...)
}

func deviceOf(views []*view, arch string) string {
	for _, v := range views {
		if v.Device != nil {
			return fmt.Sprintf("%s (%s)", v.Device.Name, arch)
		}
	}
	return arch
}

// atMost marks the speed-up of an open verdict.
const atMost = "≤"

// summaryGrid has one row a kernel. A program's architecture is in its title.
func summaryGrid(views []*view) grid {
	g := grid{Columns: []heading{
		{Title: "study", Numeric: true}, {Title: "kernel", Name: true}, {Title: "source", Place: true},
		{Title: "arch"}, {Title: "verdict"}, {Title: "bound", Wraps: true},
		{Title: "speed-up", Numeric: true}, {Title: "share", Numeric: true}, {Title: "saves", Numeric: true},
	}}
	for _, v := range views {
		arch, share, saves := v.Arch, "", ""
		if v.Application != nil {
			arch, share = "", percent(v.Application.Share)
		}
		if v.is(results.Improved) {
			saves = savesCell(v, v.winner, v.Verdict.Speedup)
		}
		g.add(v.tone(), v.id(), v.name, v.place, arch, v.kind(), change(v), v.gain(), share, saves)
		g.Rows[len(g.Rows)-1].Anchor = v.anchor
		for _, gain := range v.gains {
			g.add(good, "", "", gain.place(), "", leverWords[gain.Lever].row, gain.change(), times(gain.Speedup), "", savesCell(v, gain.winner, gain.Speedup))
		}
	}
	return g.trim()
}

// savesCell puts in parentheses what no patch gives. Another block's row says that it is advice.
func savesCell(v *view, c *results.Candidate, speedup float64) string {
	switch ms := v.savedBy(speedup); {
	case ms == 0 || c == nil:
		return ""
	case c.Lever() != results.Block && (v.NoPatch != "" || v.Obstacle(c) != results.NoObstacle):
		return "(" + duration(ms) + ")"
	default:
		return duration(ms)
	}
}

// change gives the source's bound and the one to put in its place. A question mark follows one that is not confirmed.
func change(v *view) string {
	var own string
	if v.baseline != nil {
		own = v.baseline.Bound.String()
	}
	switch c := v.choice; {
	case c == nil || c.Baseline:
		return own
	case v.is(results.Improved):
		return join(" -> ", own, label(c))
	default:
		return join(" -> ", own, label(c)) + "?"
	}
}

// summaryNotes say what the table cannot: how each figure is known, and why a kernel has no verdict.
func summaryNotes(views []*view) []string {
	var notes []string
	note := func(format string, applies func(*view) bool) {
		if list := filter(views, applies); len(list) > 0 {
			notes = append(notes, fmt.Sprintf(format, nameList(list)))
		}
	}
	names := shortNames(views)
	for i, v := range views {
		if both := v.bothFigures(); both != "" {
			notes = append(notes, names[i]+": "+both+".")
		}
		if refusals := refusalsOf(v.Study); len(refusals) > 0 && v.anchor == "" { // else they stand under its verdict
			notes = append(notes, names[i]+": "+strings.Join(refusals, " "))
		}
	}
	if slices.ContainsFunc(views, func(v *view) bool { return v.trial() != nil }) {
		note("Timed only in a replay, not in the program: %s.", func(v *view) bool { return v.is(results.Improved) && v.trial() == nil })
	}
	note("No speed-up can be given for %s: the source as written cannot launch.", (*view).cannotLaunch)
	note("Open, %s: the samples ran out before a gain was shown or ruled out. Allow more time (--budget) or more runs (--runs).",
		func(v *view) bool { return v.is(results.Open) })
	note("Unfinished, %s: run the same command to go on.", func(v *view) bool { return v.Verdict == nil && !v.standIn })
	note("Not started, %s: the run has not got that far. If it has ended, run the same command to go on.",
		func(v *view) bool { return v.Verdict == nil && v.standIn })
	return slices.Concat(notes, noGainNotes(views), omissions(views))
}

// omissions says why kernels were not timed, once for each reason.
func omissions(views []*view) (lines []string) {
	type cause struct{ what, why string }
	causeOf := func(v *view) cause {
		switch {
		case v.skipped():
			return cause{"Skipped", v.NotTimed}
		case v.is(results.Failed):
			return cause{"Failed", cmp.Or(v.Verdict.Reason, v.NotTimed)}
		case v.timed:
			return cause{}
		}
		return cause{"Not timed", v.NotTimed}
	}
	for _, alike := range order.Groups(views, causeOf) {
		switch c := causeOf(alike[0]); {
		case c.why == "":
		case c.what == "Not timed" && len(alike) == len(views):
			lines = append(lines, "Nothing was timed: "+c.why)
		default:
			lines = append(lines, c.what+", "+nameList(alike)+": "+c.why)
		}
	}
	return lines
}

// shortNames name kernels inside a sentence.
func shortNames(views []*view) []string {
	const longest = 40
	names := abbreviate(mapped(views, func(v *view) string { return v.name }), longest)
	for i, v := range views {
		if v.ID != 0 {
			names[i] += fmt.Sprintf(" (study %d)", v.ID)
		}
	}
	return names
}

// nameList names a few kernels, and counts the rest.
func nameList(views []*view) string {
	const mostNames = 3
	if len(views) <= mostNames {
		return strings.Join(shortNames(views), ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(shortNames(views)[:mostNames-1], ", "), len(views)-mostNames+1)
}
