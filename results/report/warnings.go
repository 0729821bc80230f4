package report

import (
	"slices"
	"strings"

	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// takeWarnings moves warnings from the views to the summary: those that several studies share, and
// those of a winner whose verdict is not printed. It counts the ones that are then printed nowhere.
func takeWarnings(views []*view) (lines []string) {
	const mostIDs = 20
	var texts []string
	for _, v := range views {
		texts = append(texts, v.warnings...)
	}
	tuned, unseen := len(filter(views, func(v *view) bool { return !v.skipped() && !v.standIn })), 0
	for _, text := range order.Distinct(texts) {
		list := filter(views, func(v *view) bool { return slices.Contains(v.warnings, text) })
		printed := slices.ContainsFunc(list, func(v *view) bool { return v.anchor != "" })
		ofWinner := slices.ContainsFunc(list, func(v *view) bool { return v.is(results.Improved) })
		switch {
		case len(list) == tuned && (tuned > 1 || !printed):
			lines = append(lines, "Warning: "+text)
		case len(list) > 1 && len(list) <= mostIDs && printed, ofWinner && !printed:
			lines = append(lines, "Warning for "+studyList(list)+": "+text)
		case !printed:
			unseen++
			continue
		default:
			continue
		}
		for _, v := range list {
			v.warnings = slices.DeleteFunc(v.warnings, func(w string) bool { return w == text })
		}
	}
	if unseen > 0 {
		lines = append(lines, "`tune report` has "+phrase.Count(unseen, "warning")+" about kernels that have no winner.")
	}
	return lines
}

func studyList(views []*view) string {
	if len(views) == 1 || slices.ContainsFunc(views, func(v *view) bool { return v.ID == 0 }) {
		return strings.Join(shortNames(views), ", ")
	}
	return "studies " + strings.Join(mapped(views, (*view).id), ", ")
}
