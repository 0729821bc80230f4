package report

import (
	"cmp"
	"fmt"
	"strings"

	"lbtune/internal/order"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// WhyNotWritten says what keeps a candidate out of a patch, and what would let it in. It ends the sentence
// "It is not written, since ...", and is empty if nothing does.
func WhyNotWritten(s *results.Study, c *results.Candidate) string {
	switch s.Obstacle(c) {
	case results.NeedsBlock:
		return whyNotRelaunched(s, s.Relaunch(c))
	case results.NeedsCap:
		return s.NoCap
	case results.Lowers:
		return whyNotLowered(s, s.MostThreads(c))
	}
	return ""
}

func whyNotRelaunched(s *results.Study, r *results.Relaunch) string {
	switch {
	case r == nil && s.NoPatch != "":
		return s.NoPatch
	case r == nil || len(r.Left) == 0:
		return "its launches were not examined"
	}
	return strings.Join(order.Map(r.Left, func(l results.LeftLaunch) string {
		if l.File == "" {
			return l.Why
		}
		return "at " + site(s, l.Place) + " " + l.Why
	}), "; and ")
}

func whyNotLowered(s *results.Study, most int) string {
	b := s.Blocks
	text := fmt.Sprintf("it allows blocks of only %d threads, and ", most)
	switch {
	case b.Largest > most && b.At.File != "":
		return text + fmt.Sprintf("%s launches the kernel with %d", site(s, b.At), b.Largest)
	case b.Largest > most && b.Study != 0:
		return text + fmt.Sprintf("study %d launched the kernel with %d", b.Study, b.Largest)
	case max(b.Largest, b.Stated) > most:
		return text + fmt.Sprintf("the kernel's blocks have up to %d", max(b.Largest, b.Stated))
	}
	at := site(s, b.DoubtAt)
	text += map[results.Doubt]string{
		results.AtRunTime:   "the block of the launch at " + at + " is not known until the program runs",
		results.Addressed:   at + " takes the kernel's address, so its launches are not all known",
		results.NotLaunched: "no known unit launches the kernel",
		results.ByOption:    "a build option may change its block, at " + at,
		results.UnderIf:     "this build skips its use at " + at,
		results.Unreadable:  "the host code of " + at + ", which may launch it, does not compile here",
	}[b.Doubt]
	return text + fmt.Sprintf(". If no input or build launches a larger block, add --max-block %d", most)
}

// refusalsOf has a sentence for each gain that `tune apply` passes over, the fastest first, and one if the best that
// may be written is the user's to write. The advice for a block says so itself.
func refusalsOf(s *results.Study) (lines []string) {
	for _, g := range filter(s.Gains(), results.Gain.KeepsLaunches) {
		what := spelling.Label(g.Candidate.Variant())
		if g.Speedup > 0 {
			what += " (" + times(g.Speedup) + ")"
		}
		why := WhyNotWritten(s, g.Candidate)
		if why != "" {
			lines = append(lines, fmt.Sprintf("%s is not written, since %s.", what, why))
			continue
		}
		if s.NoPatch != "" && !compiledAtRunTime(s) { // the verdict of the latter says what to do
			way := cmp.Or(LibraryAdvice(s, g.Candidate), "Write it by hand.")
			if g.InProgram {
				way += " Or use `tune exec`, which needs no edit."
			}
			lines = append(lines, fmt.Sprintf("%s is not written, since %s. %s", what, s.NoPatch, way))
		}
		break
	}
	return lines
}
