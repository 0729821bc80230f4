package source

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// The reasons that a declarator is not found. Each ends the sentence "It is not changed, since ...".
var (
	errGenerated = errors.New("a macro generates its declaration")
	errArgument  = errors.New("its declaration is written inside a macro's argument, where no #if may stand")
	errNotFound  = errors.New("its declaration was not found on the line that the compiler gives")
)

// declaratorIn finds a kernel's name, qualifiers included, and its parameters. After a __global__ that is written
// out, the name may stand in parentheses, and a macro may give the parameters.
func (f *File) declaratorIn(s Span, kernel string, macros Macros) (Span, error) {
	lines, name := f.statements[s.Start:s.End], `(?:\w+\s*::\s*)*\b`+regexp.QuoteMeta(kernel)
	why := errNotFound
	for _, form := range []string{`(` + name + `\s*(?:<[^;{}]*?>\s*)?\()`, `(?s)\b__global__\b.*?(\(\s*` + name + `\s*\)\s*\(|` + name + `\s+\w+(?:\s*\()?)`} {
		at := regexp.MustCompile(form).FindStringSubmatchIndex(lines)
		if at == nil || isInParentheses(lines, at[2]) || lines[at[2]] == '(' && lastName.FindString(lines[:at[2]]) != "" {
			continue
		}
		found := Span{s.Start + at[2], s.Start + at[3]}
		if lines[at[3]-1] == '(' {
			found.End = Closing(f.statements, found.End-1)
		}
		return found, nil
	}
	if found, ok := f.renamedIn(s, kernel, macros); ok {
		return found, nil
	}
	for _, at := range identifier.FindAllStringIndex(lines, -1) {
		call := f.statements[s.Start+at[1] : callEnd(f.statements, s.Start+at[1])]
		if strings.Contains(call, "__global__") && Word(kernel).MatchString(call) {
			return Span{}, errArgument
		}
		if word := lines[at[0]:at[1]]; !compilersOwn.MatchString(word) && (len(macros.files[word]) > 0 || capitals.MatchString(word)) {
			why = errGenerated
		}
	}
	return Span{}, why
}

func isInParentheses(code string, at int) bool {
	return strings.Count(code[:at], "(") > strings.Count(code[:at], ")")
}

var (
	kernelWord    = regexp.MustCompile(`^(__global__|void)$|\b__global__\b.*\bvoid$|\bvoid\b.*\b__global__$`)
	qualifiedWord = regexp.MustCompile(`(?:\w+\s*::\s*)*\b[A-Za-z_]\w*|[;{]`)
)

// renamedIn finds a declarator whose name a macro gives, as in LIB(sweep)(float* p), by its place: it has the first
// parentheses after the specifiers that are no attribute's. Of several, it takes the one that is most like the kernel.
func (f *File) renamedIn(s Span, kernel string, macros Macros) (best Span, ok bool) {
	likeness := 0
	for _, at := range identifier.FindAllStringIndex(f.statements[s.Start:s.End], -1) {
		begins := slices.ContainsFunc(macros.expand(f.statements[s.Start+at[0]:s.Start+at[1]]), func(e expansion) bool { return kernelWord.MatchString(e.code) })
		if !begins || isInParentheses(f.statements[s.Start:], at[0]) {
			continue
		}
		for from := s.Start + at[1]; from < s.End; {
			next := qualifiedWord.FindStringIndex(f.statements[from:s.End])
			if next == nil || strings.ContainsAny(f.statements[from+next[0]:from+next[1]], ";{") {
				break
			}
			word := Span{from + next[0], from + next[1]}
			from = callEnd(f.statements, word.End)
			use := f.statements[word.Start:from]
			if from == word.End || compilersOwn.MatchString(f.statements[word.Start:word.End]) || len(macros.standsFor(use).bounds) > 0 {
				continue
			}
			words := slices.DeleteFunc(identifier.FindAllString(use, -1), func(word string) bool { return !strings.Contains(kernel, word) })
			if n := len(strings.Join(words, "")); !ok || n > likeness {
				best, ok, likeness = Span{word.Start, callEnd(f.statements, from)}, true, n
			}
			break
		}
	}
	return best, ok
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
