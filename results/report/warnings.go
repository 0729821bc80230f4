package report

import (
	"fmt"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

// warningsOf gives a study's stored warnings, and then those that follow from its state. Earlier releases stored these
// too, in words that start alike.
func warningsOf(s *results.Study) []string {
	warnings := slices.Clone(s.Warnings)
	warn := func(start, rest string) {
		if !slices.ContainsFunc(s.Warnings, func(w string) bool { return strings.HasPrefix(w, start) }) {
			warnings = append(warnings, start+rest)
		}
	}
	if g := s.Best(func(g results.Gain) bool { return g.Lever == "" }); g != nil { // a lever's reason says the like of its own winner
		// Where the source has no bound and its author gave the launches, nothing of theirs is taken back.
		if was, now := largestBlocks(s, g.Candidate); now < was && (s.Application != nil || !valueOf(s.Baseline()).Bound.IsZero()) {
			warn("The winner lowers ", fmt.Sprintf("the largest block from %d threads to %d: a launch with a larger block will fail.", was, now))
		}
		switch output := g.Candidate.Output; {
		case output == results.WithinTolerance && !ranCommands(s):
			warn("The winner's output is within tolerance", " of the baseline's, not identical to it.")
		case output == results.Unchecked && g.InProgram:
			warn("The winner's output was not compared", " in full: the kernel changes no memory that can be read, or writes other bytes in each run. Run its own tests after applying the bound.")
		case output == results.Unchecked && ranCommands(s):
			warn("The winner's output was not compared", ", since a command has no `check`. Add one to the job, or run the program's own tests after applying the bound.")
		case output == results.Unchecked:
			warn("The winner's output was not compared", " in full. Run the program's own tests after applying the bound.")
		}
	}
	if s.AwaitsTrial() {
		warn("It has not been timed in the program yet.", " If its run has ended, run the same command again.")
	}
	return warnings
}

// ranCommands reports whether the workloads were the user's commands, whose check tells no more than "passed".
// A kernel that the tuner launches itself always has a grid.
func ranCommands(s *results.Study) bool {
	return s.Application == nil && !slices.ContainsFunc(s.Launches(), func(l gpu.Launch) bool { return l.Grid != gpu.Dim{} })
}

// remarks start the warnings that ask for nothing, in this release and in earlier ones. Only a study's own section has those.
var remarks = []string{
	"The source is slow to compile", "Two runs of the baseline", "Every bound allows each launch", "The winner's output is within tolerance",
	"The winner's output was compared only", "A bound cannot stand beside", "Each candidate takes the place", "This study goes on from",
	"In the builds that were timed", "With --runs 0", "The finalist ", "Disturbed samples were taken again",
}

// sortWarnings leaves out that on the largest block, which the line to paste or the advice gives.
func sortWarnings(s *results.Study) (asking, others []string) {
	for _, w := range warningsOf(s) {
		if slices.ContainsFunc(remarks, func(start string) bool { return strings.HasPrefix(w, start) }) {
			others = append(others, w)
		} else if !strings.HasPrefix(w, "The winner lowers ") {
			asking = append(asking, w)
		}
	}
	return asking, others
}

// sharedWarning is a warning that a summary may give in the place of some studies.
type sharedWarning struct {
	line, text string
	views      []*view
}

func (w sharedWarning) take() {
	for _, v := range w.views {
		v.warnings = slices.DeleteFunc(v.warnings, func(own string) bool { return own == w.text })
	}
}

// summaryWarnings gives the warnings that several studies share, and those of a winner whose verdict is not printed. It counts
// the ones that are then printed nowhere.
func summaryWarnings(views []*view) (shared []sharedWarning, unseen int) {
	var texts []string
	for _, v := range views {
		texts = append(texts, v.warnings...)
	}
	tuned := len(filter(views, func(v *view) bool { return !v.skipped() && !v.standIn }))
	for _, text := range order.Distinct(texts) {
		list := filter(views, func(v *view) bool { return slices.Contains(v.warnings, text) })
		printed := slices.ContainsFunc(list, func(v *view) bool { return v.anchor != "" })
		switch {
		case len(list) == tuned && (tuned > 1 || !printed):
			shared = append(shared, sharedWarning{"Warning: " + text, text, list})
		case slices.ContainsFunc(list, (*view).gained) && (len(list) > 1 || !printed):
			shared = append(shared, sharedWarning{"Warning for " + studyList(list) + ": " + text, text, list})
		case !printed:
			unseen++
		}
	}
	return shared, unseen
}

func studyList(views []*view) string {
	const mostIDs = 20
	if len(views) == 1 || len(views) > mostIDs || slices.ContainsFunc(views, func(v *view) bool { return v.ID == 0 }) {
		return nameList(views)
	}
	return "studies " + strings.Join(order.Map(views, (*view).id), ", ")
}
