package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/results"
)

// summary is the screen that a report opens with.
type summary struct {
	// Parts has a table for each program, and one for the kernels that were tuned on their own.
	Parts    []summaryPart
	Warnings []string
}

type summaryPart struct {
	Title        string
	Grid         grid
	Total, Notes []string
}

// summarize takes the warnings that it gives out of the views.
func summarize(views []*view, programs []*program, o Options) summary {
	var s summary
	for _, p := range programs {
		var own []*view
		for _, i := range p.studies {
			own = append(own, views[i])
		}
		slices.SortStableFunc(own, func(a, b *view) int { return cmp.Compare(b.Application.Share, a.Application.Share) })
		part := summaryPart{Title: p.name() + " on " + deviceOf(own, p.arch), Grid: summaryGrid(own), Notes: summaryNotes(own)}
		if !o.Partial {
			part.Total = append(p.total(own), p.advisedTotal(own)...)
		}
		s.Parts = append(s.Parts, part)
	}
	if alone := filter(views, func(v *view) bool { return v.Application == nil }); len(alone) > 0 {
		part := summaryPart{Grid: summaryGrid(alone), Notes: summaryNotes(alone)}
		if len(programs) > 0 {
			part.Title = "Kernels tuned on their own"
		}
		s.Parts = append(s.Parts, part)
	}
	s.Warnings = takeWarnings(views, o.Detail)
	return s
}

func filter(views []*view, keep func(*view) bool) []*view {
	return slices.DeleteFunc(slices.Clone(views), func(v *view) bool { return !keep(v) })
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
		if v.is(results.Improved) && v.savedBy(v.Verdict.Speedup) > 0 {
			saves = duration(v.savedBy(v.Verdict.Speedup))
		}
		g.add(v.tone(), v.id(), v.name, v.place, arch, v.kind(), v.change(), v.gain(), share, saves)
		g.Rows[len(g.Rows)-1].Anchor = v.anchor
		v.addGains(&g)
	}
	return g.trim()
}

// id is empty for a study that is not stored.
func (v *view) id() string {
	if v.ID == 0 {
		return ""
	}
	return strconv.FormatInt(v.ID, 10)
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

// change gives the source's bound and the one to put in its place. A question mark follows one that is not confirmed.
func (v *view) change() string {
	var own string
	if v.baseline != nil {
		own = v.baseline.Bound.String()
	}
	switch c := v.choice(); {
	case c == nil || c.Baseline:
		return own
	case v.is(results.Improved):
		return join(" -> ", own, label(c))
	default:
		return join(" -> ", own, label(c)) + "?"
	}
}

// gain is the verdict's speed-up, or the best so far.
func (v *view) gain() string {
	switch c := v.choice(); {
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
func omissions(views []*view) []string {
	type cause struct{ what, why string }
	var causes []cause
	sharing := map[cause][]*view{}
	for _, v := range views {
		c := cause{"Not timed", v.NotTimed}
		switch {
		case v.skipped():
			c.what = "Skipped"
		case v.is(results.Failed):
			c = cause{"Failed", cmp.Or(v.Verdict.Reason, v.NotTimed)}
		case v.timed:
			continue
		}
		if sharing[c] == nil && c.why != "" {
			causes = append(causes, c)
		}
		sharing[c] = append(sharing[c], v)
	}
	var lines []string
	for _, c := range causes {
		if c.what == "Not timed" && len(sharing[c]) == len(views) {
			lines = append(lines, "Nothing was timed: "+c.why)
		} else {
			lines = append(lines, c.what+", "+nameList(sharing[c])+": "+c.why)
		}
	}
	return lines
}

// shortNames name kernels inside a sentence.
func shortNames(views []*view) []string {
	const longest = 40
	var names []string
	for _, v := range views {
		names = append(names, v.name)
	}
	names = abbreviate(names, longest)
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
