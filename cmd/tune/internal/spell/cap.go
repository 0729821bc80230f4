package spell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
)

// HasCaps is the preprocessor's test for a compiler that knows __maxnreg__, as nvcc does from 12.4 on.
const HasCaps = "defined(__maxnreg__)"

// CapLines gives __maxnreg__ with a note, which may be empty.
func (l Layout) CapLines(registers int, note string) []string {
	line := fmt.Sprintf("%s__maxnreg__(%d)", l.Indent, registers)
	if trailing := line + "  // " + Comment(note); note != "" && source.Fits(trailing) {
		return []string{trailing}
	}
	return append(l.commented(nil, note), line)
}

var literalBound = regexp.MustCompile(`\A[^\n]*?\b(__launch_bounds__|__maxnreg__)\s*\([\d\s,]*\)`)

// HasNamedBound reports whether the bound of a declaration is anything but numbers, as its author wrote it. The macro of
// an exported header does not count, unless its arguments have names once it is expanded.
func HasNamedBound(d compile.Declaration) bool {
	f, err := source.Read(d.File)
	if err != nil || slices.ContainsFunc(d.Bound, func(arg string) bool { return name.MatchString(arg) }) {
		return true
	}
	lines := strings.SplitAfterN(f.Text, "\n", d.BoundLine)
	rest := f.Code[len(f.Text)-len(lines[len(lines)-1]):]
	return !literalBound.MatchString(rest) && !strings.Contains(strings.SplitN(rest, "\n", 2)[0], "TUNED_BOUNDS_")
}
