package report

import (
	"cmp"
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

// summaryNotes say what became of the kernels that have no row, and what a row cannot say. The most needed come first.
func summaryNotes(views []*view) (notes []string) {
	note := func(format string, applies func(*view) bool) {
		if list := filter(views, applies); len(list) > 0 {
			notes = append(notes, fmt.Sprintf(format, withShare(list)))
		}
	}
	keeps := func(v *view) bool { return !v.gained() && (v.is(results.Keep) || v.is(results.NoEffect)) }
	if kept := filter(views, keeps); len(kept) == 1 && whyNoGain(kept[0].Study) != "" && len(views) == 1 {
		notes = append(notes, "No gain, "+nameList(kept)+": "+whyNoGain(kept[0].Study)+".")
	} else {
		note("No gain: %s.", keeps)
	}
	if owned := filter(views, func(v *view) bool { return v.library != "" }); len(owned) > 0 {
		libraries := order.Map(order.Groups(owned, func(v *view) string { return v.library }), func(own []*view) string {
			return fmt.Sprintf("%s (%s)", own[0].library, percent(shareOf(own)))
		})
		notes = append(notes, "Libraries' own kernels, with nothing to tune: "+strings.Join(libraries, ", ")+".")
	}
	note("Open: %s. More samples would decide: raise --budget or --runs, or use --kernel.", func(v *view) bool { return v.is(results.Open) && !v.gained() })
	note("Unfinished: %s. If the run has ended, the same command goes on with it.", func(v *view) bool { return v.Verdict == nil })
	notes = append(notes, omissions(filter(views, func(v *view) bool { return v.library == "" }))...)
	note("No speed-up can be given for %s: the source as written cannot launch.", (*view).cannotLaunch)
	note("Timed only in a replay, not in the program: %s.", func(v *view) bool { return v.is(results.Improved) && v.Application != nil && v.trial() == nil })
	for _, v := range views {
		if refusals := refusalsOf(v.Study); len(refusals) > 0 && v.anchor == "" { // else they stand under its verdict
			notes = append(notes, nameList([]*view{v})+": "+strings.Join(refusals, " "))
		}
	}
	unreplayed := filter(views, func(v *view) bool { // no HIP kernel is, so that is no news
		return valueOf(v.Application).NoReplay != "" && v.anchor == "" && !v.gained() && v.Vendor != gpu.AMD
	})
	if len(unreplayed) > 0 { // the reasons of the others are much the same
		notes = append(notes, "Not replayed, "+nameList(unreplayed)+": "+strings.TrimSuffix(unreplayed[0].Application.NoReplay, ".")+".")
	}
	return notes
}

func shareOf(views []*view) (share float64) {
	for _, v := range views {
		share += valueOf(v.Application).Share
	}
	return share
}

// withShare names kernels, and gives their part of a program's GPU time.
func withShare(views []*view) string {
	if shareOf(views) == 0 {
		return nameList(views)
	}
	return fmt.Sprintf("%s, with %s of the GPU time", nameList(views), percent(shareOf(views)))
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
		case v.timed, v.is(results.Keep) && v.Application != nil: // the latter's bounds failed in its program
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
