package source

import (
	"regexp"
	"strings"
)

// declaratorIn finds a kernel's name, qualifiers included, and its parameters. After a __global__ that is written
// out, the name may stand in parentheses, and a macro may give the parameters.
func (f *File) declaratorIn(s Span, kernel string) (found Span, ok bool) {
	lines, name := f.statements[s.Start:s.End], `(?:\w+\s*::\s*)*\b`+regexp.QuoteMeta(kernel)
	for _, form := range []string{`(` + name + `\s*\()`, `(?s)\b__global__\b.*?(\(\s*` + name + `\s*\)\s*\(|` + name + `\s+\w+(?:\s*\()?)`} {
		at := regexp.MustCompile(form).FindStringSubmatchIndex(lines)
		if at == nil || strings.Count(lines[:at[2]], "(") > strings.Count(lines[:at[2]], ")") {
			continue
		}
		if found = (Span{s.Start + at[2], s.Start + at[3]}); lines[at[3]-1] == '(' {
			found.End = Closing(f.statements, found.End-1)
		}
		return found, true
	}
	return found, false
}

// afterOtherKernels passes the lines of a span that declare a kernel whose body is a macro, and so end in no brace. A
// __global__ under an #if of the span may be another target's way to begin the declaration that follows.
func (f *File) afterOtherKernels(s Span) int {
	start, depth := s.Start, 0
	for _, at := range kernelOrBranch.FindAllStringSubmatchIndex(f.Code[s.Start:s.End], -1) {
		switch {
		case at[2] >= 0:
			depth++
		case at[4] >= 0:
			depth--
		case depth <= 0 && f.statements[s.Start+at[0]] == '_':
			start = f.LineEnd(s.Start + at[0])
		}
	}
	return start
}

var kernelOrBranch = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*(?:(if)|(endif))|\b__global__\b`)
