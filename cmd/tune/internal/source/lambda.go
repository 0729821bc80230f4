package source

import (
	"errors"
	"regexp"
	"strings"

	"lbtune/compile"
)

var (
	// lambdaStart matches where an expression begins with captures, or with a macro such as KOKKOS_LAMBDA for them.
	lambdaStart = regexp.MustCompile(`(?:[(,={?:]|\breturn\b)\s*(\[|[A-Za-z_]\w*\s*\()`)
	// lambdaSpecifiers matches what may stand between the brackets of a lambda's head.
	lambdaSpecifiers = regexp.MustCompile(`^(?:[\w\s:*&]|->|<[^;{}()]*>)*`)

	errGeneratedLambda = errors.New("a macro generates its lambda")
)

// FindLambda gives the text of a lambda expression. Macros may add lambdas to a line, and repeat or drop those in their
// arguments, so it goes by what the lambda says.
func (f *File) FindLambda(l compile.Lambda, macros Macros) (Span, error) {
	spans := f.lambdasOn(l.Line)
	written := make([]string, len(spans))
	for i, s := range spans {
		written[i] = f.unconditional(s)
	}
	alike := macros.closest(written, New("", l.Text).statements)
	if len(alike) == 0 {
		return Span{}, errGeneratedLambda
	}
	return spans[alike[l.Twins%len(alike)]], nil
}

// lambdasOn gives those that begin on a line. All that is in a macro's arguments counts as being on the line of its name.
func (f *File) lambdasOn(number int) (found []Span) {
	line := Span{f.lineOffset(number), f.lineOffset(number + 1)}
	limit := line.End
	for _, at := range identifier.FindAllStringIndex(f.statements[line.Start:line.End], -1) {
		limit = max(limit, callEnd(f.statements, line.Start+at[1]))
	}
	for from := max(len(strings.TrimRight(f.statements[:line.Start], " \t\r\n"))-len("return"), 0); ; {
		at := lambdaStart.FindStringSubmatchIndex(f.statements[from:limit])
		if at == nil {
			return found
		}
		from += at[2]
		if end := f.lambdaEnd(from); from >= line.Start && end > 0 {
			found = append(found, Span{from, end})
		}
	}
}

// unconditional gives the statements of a span, with a token for anything in the place of each #if and #include.
func (f *File) unconditional(s Span) string {
	code := []byte(f.statements[s.Start:s.End])
	for _, c := range f.conditionals {
		if at := c.span(); s.Holds(at.Start) && at.End < s.End {
			copy(code[at.Start-s.Start:], anything+spaces(f.Code[at.Start+1:at.End]))
		}
	}
	for _, at := range directive.FindAllStringSubmatchIndex(f.Code[s.Start:s.End], -1) {
		if f.Code[s.Start+at[2]:s.Start+at[3]] == "include" {
			copy(code[at[0]:], anything)
		}
	}
	return string(code)
}

var notLambda = regexp.MustCompile(`^(if|for|while|switch|catch)\b|^\[\[`)

// lambdaEnd gives the offset after the body of the lambda that begins at start, or zero if none does.
func (f *File) lambdaEnd(start int) int {
	code := f.statements
	// After a colon, a name and a parenthesis are a member function's or a constructor's.
	if notLambda.MatchString(code[start:]) || code[start] != '[' && strings.HasSuffix(strings.TrimRight(code[:start], " \t\r\n"), ":") {
		return 0
	}
	for at := start; at < len(code); at = Closing(code, at) {
		if at += len(lambdaSpecifiers.FindString(code[at:])); at == len(code) || !strings.ContainsAny(code[at:at+1], "([{") {
			break
		}
		if code[at] == '{' {
			return Closing(code, at)
		}
	}
	return 0
}

var (
	lastName = regexp.MustCompile(`\w*\z`)
	capitals = regexp.MustCompile(`^[A-Z][A-Z\d_]+$`)
)

// IsMacroArgument reports whether the nearest parentheses around an offset are a macro's, so that a comma there would
// end an argument. A name in capitals is taken for a macro, since it may be one in another build.
func (f *File) IsMacroArgument(at int, macros Macros) bool {
	for depth := 0; at > 0; {
		at--
		depth += strings.Count(")", f.statements[at:at+1]) - strings.Count("(", f.statements[at:at+1])
		if depth < 0 {
			name := lastName.FindString(strings.TrimSpace(f.statements[max(at-Columns, 0):at]))
			return capitals.MatchString(name) || macros.takesArguments(name)
		}
	}
	return false
}

// Wrapper is a call around a lambda, as in "with_launch_bounds<256, 1>(LAMBDA)".
type Wrapper struct {
	// Open is the text before the lambda or the next wrapper, and Close the parenthesis after.
	Open, Close Span
	Args        []string
}

// Wrappers gives the calls of the named function template that stand directly around an expression, innermost first.
func (f *File) Wrappers(name string, inner Span) (found []Wrapper) {
	call := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*<([^;{}()<>]*)>\s*\(\s*\z`)
	for {
		from := max(inner.Start-4*Columns, 0)
		at := call.FindStringSubmatchIndex(f.statements[from:inner.Start])
		rest := strings.TrimLeft(f.statements[inner.End:], " \t\r\n")
		if at == nil || !strings.HasPrefix(rest, ")") {
			return found
		}
		w := Wrapper{Span{from + at[0], inner.Start}, Span{len(f.Text) - len(rest), len(f.Text) - len(rest) + 1}, arguments("(" + f.Code[from+at[2]:from+at[3]] + ")")}
		found, inner = append(found, w), Span{w.Open.Start, w.Close.End}
	}
}
