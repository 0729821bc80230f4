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

// FindLambda gives the text of a lambda expression.
func (f *File) FindLambda(l compile.Lambda) (Span, error) {
	line := Span{f.lineOffset(l.Line), f.lineOffset(l.Line + 1)}
	// All that is in a macro's arguments counts as being on the line of its name.
	limit := line.End
	for i := line.Start; i < line.End; i++ {
		if f.statements[i] == '(' {
			limit = max(limit, Closing(f.statements, i))
		}
	}
	ordinal := 0
	for from := max(len(strings.TrimRight(f.statements[:line.Start], " \t\r\n"))-len("return"), 0); ; {
		at := lambdaStart.FindStringSubmatchIndex(f.statements[from:limit])
		if at == nil {
			return Span{}, errGeneratedLambda
		}
		start := from + at[2]
		if end := f.lambdaEnd(start); start >= line.Start && end > 0 {
			if ordinal++; ordinal > l.Ordinal {
				return Span{start, end}, nil
			}
		}
		from = start
	}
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
			return capitals.MatchString(name) || macros.countsArguments(name)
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
