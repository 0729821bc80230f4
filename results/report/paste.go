package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// paste gives the lines that put into the source what may be written there, and the largest block that they allow.
func paste(s *results.Study) []string {
	g := s.Written()
	if g == nil || compiledAtRunTime(s) { // the verdict of the latter has its framework's spelling
		return nil
	}
	if LibraryAdvice(s, g.Candidate) != "" { // which says where it goes, and what it allows
		return strings.FieldsFunc(policyLine(s, g.Candidate), func(r rune) bool { return r == '\n' || r == '\r' })
	}
	lines, comment := linesFor(s, g.Candidate)
	if was, now := largestBlocks(s, g.Candidate); now < was {
		lines = append(lines, fmt.Sprintf("%s It allows blocks of up to %d threads.", comment, now))
	}
	return lines
}

// linesFor writes a candidate in the source's language, or else as a command. It also gives what starts a comment there.
func linesFor(s *results.Study, c *results.Candidate) (lines []string, comment string) {
	k := spelling.Kernel{Variant: c.Variant(), ClusterBlocks: s.ClusterBlocks}
	line := cmp.Or(k.CXX(), "// no launch bounds")
	switch extension := strings.ToLower(filepath.Ext(s.Build.Source)); {
	case extension == ".ll" || extension == ".bc":
		return []string{"tune export --format llvm"}, "#" // the spelling depends on LLVM's version
	case extension == ".ptx" && k.Variant != gpu.Variant{}:
		return []string{k.PTXInPlaceOf(valueOf(s.Baseline()).Bound)}, "//"
	case s.Lambda.File != "" && s.NoPatch == "": // the kernel is shared with other lambdas, so the bound must not go on it
		return []string{fmt.Sprintf("tune apply --study %d   # the patch that gives this lambda alone %s", s.ID, spelling.Label(k.Variant))}, "#"
	case k.Bound.IsZero():
	case s.Lambda.File != "":
		line += " // on a kernel that runs this lambda alone"
	}
	for pair := range strings.FieldsSeq(c.Params.String()) {
		lines = append(lines, "#define "+strings.Replace(pair, "=", " ", 1))
	}
	return append(lines, line), "//"
}

// largestBlocks gives the most threads that a block may have in the source as written, and under a candidate.
func largestBlocks(s *results.Study, c *results.Candidate) (was, now int) {
	return s.MostThreads(cmp.Or(s.Baseline(), &results.Candidate{})), s.MostThreads(c)
}

func compiledAtRunTime(s *results.Study) bool {
	return filepath.Ext(s.Build.Source) == compilation.Extension
}
