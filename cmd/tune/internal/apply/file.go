package apply

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/cmd/tune/internal/header"
	"lbtune/compile"
)

// file is a source file and the edits planned for it.
type file struct {
	path, text string
	// code is the text with its comments, literals and line splices blanked, so its lines are the preprocessor's.
	code   string
	edits  []udiff.Edit
	macros header.Macros
}

// A number comes first, for the sake of the quote in 1'000.
var notCode = regexp.MustCompile(`(?s)\b\d[\w']*|//(?:\\\r?\n|[^\n])*|/\*.*?\*/|\bR"\w*\(.*?\)\w*"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\\\r?\n`)

func newFile(path, text string) *file {
	return &file{path: path, text: text, code: notCode.ReplaceAllStringFunc(text, func(s string) string {
		if s[0] >= '0' && s[0] <= '9' {
			return s
		}
		return strings.Repeat(" ", len(s))
	})}
}

// cannotEdit is a declaration that only its author can change.
type cannotEdit struct {
	at  compile.Declaration
	why string
}

func (e *cannotEdit) Error() string { return e.why }

const byteOrderMark = "\ufeff"

// lineStart gives the offset of a line, counted from 1.
func (f *file) lineStart(line int) int {
	at := len(f.text) - len(strings.TrimPrefix(f.text, byteOrderMark))
	for ; line > 1; line-- {
		next := strings.IndexByte(f.text[at:], '\n')
		if next < 0 {
			return len(f.text)
		}
		at += next + 1
	}
	return at
}

// head gives the code on the lines of a declaration, and its offset.
func (f *file) head(d compile.Declaration) (code string, offset int) {
	offset = f.lineStart(d.FirstLine)
	return f.code[offset:f.lineStart(d.LastLine+1)], offset
}

func word(name string) *regexp.Regexp {
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
}

var (
	literalBound = regexp.MustCompile(`\b(__launch_bounds__|__maxnreg__)\s*\(`)
	qualifiers   = regexp.MustCompile(`(\w+\s*::\s*)*$`)
)

// bind gives the edits that put m on a declaration of the named kernel, with its definitions above if asked.
func (f *file) bind(d compile.Declaration, kernel string, m *header.Macro, define bool) ([]udiff.Edit, error) {
	head, offset := f.head(d)
	if word(m.Name).MatchString(head) {
		if !define {
			return nil, nil
		}
		return f.redefine(d, m)
	}
	name := regexp.MustCompile(`\b` + regexp.QuoteMeta(kernel) + `\s*\(`).FindStringIndex(head)
	if name == nil || strings.Count(head[:name[0]], "(") > strings.Count(head[:name[0]], ")") {
		return nil, &cannotEdit{d, "a macro generates its declaration"}
	}
	at, end := qualifiers.FindStringIndex(head[:name[0]])[0], closingParenthesis(head, name[1])
	// The first and last lines may hold other code too.
	from, to := strings.LastIndexAny(head[:at], ";{}")+1, end+strings.IndexAny(head[end:]+";", ";{")
	use, own := udiff.Edit{Start: offset + at, End: offset + at, New: m.Use() + " "}, ""
	switch bounds := literalBound.FindAllStringIndex(head[from:to], -1); {
	case len(bounds) > 1 || len(bounds) == 1 && strings.Contains(head[from:max(at, from+bounds[0][1])], "#"):
		return nil, &cannotEdit{d, "the preprocessor chooses its bound"}
	case len(bounds) == 1:
		start, end := from+bounds[0][0], closingParenthesis(head, from+bounds[0][1])
		if strings.Contains(head[start:end], "#") {
			return nil, &cannotEdit{d, "the preprocessor chooses its bound"}
		}
		use, own = udiff.Edit{Start: offset + start, End: offset + end, New: m.Use()}, strings.Join(strings.Fields(head[start:end]), " ")
	case len(d.Bound) > 0:
		return nil, &cannotEdit{d, "its bound comes from a macro, which other kernels may share"}
	}
	if !define {
		return []udiff.Edit{use}, nil
	}
	// The #undef is for a namesake in another file, which may be included first.
	top := f.above(offset, use.Start)
	return []udiff.Edit{{Start: top, End: top, New: f.lines("#undef " + m.Name + "\n" + definitions(m) + m.Otherwise(own))}, use}, nil
}

// closingParenthesis gives the offset after the one that closes what opened just before from.
func closingParenthesis(text string, from int) int {
	for depth := 1; from < len(text) && depth > 0; from++ {
		switch text[from] {
		case '(':
			depth++
		case ')':
			depth--
		}
	}
	return from
}

var conditional = regexp.MustCompile(`^\s*#\s*(if|endif)`)

// above gives the place for the definitions of a macro that is used at the offset use, in a declaration
// that begins at first. It is outside any #if that ends before the use, and above the declaration's comment.
func (f *file) above(first, use int) int {
	start := func(at int) int { return max(strings.LastIndexByte(f.code[:at], '\n')+1, f.lineStart(1)) }
	top, depth := start(use), 0
	for top > f.lineStart(1) {
		previous := start(top - 1)
		code := f.code[previous:top]
		isComment := strings.TrimSpace(code) == "" && strings.TrimSpace(f.text[previous:top]) != ""
		if top <= first && depth <= 0 && !isComment {
			break
		}
		if m := conditional.FindStringSubmatch(code); m != nil && m[1] == "endif" {
			depth++
		} else if m != nil {
			depth = max(depth-1, 0)
		}
		top = previous
	}
	return top
}

func definitions(m *header.Macro) string {
	var text string
	for _, t := range m.Targets {
		text += m.Definition(t)
	}
	return text
}

// redefine replaces or adds the definitions of a macro that an earlier patch put in.
func (f *file) redefine(d compile.Declaration, m *header.Macro) ([]udiff.Edit, error) {
	otherwise := regexp.MustCompile(`(?m)^[ \t]*#\s*ifndef ` + m.Name + `\b`).FindStringIndex(f.code)
	if otherwise == nil {
		return nil, &cannotEdit{d, "it takes its bound from a header; run `tune export -o` on that"}
	}
	var edits []udiff.Edit
	for _, t := range m.Targets {
		e := udiff.Edit{Start: otherwise[0], End: otherwise[0], New: f.lines(m.Definition(t))}
		// A formatter may have indented or wrapped the lines.
		condition := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimPrefix(m.Condition(t), "#")), " ", ` +`)
		if old := regexp.MustCompile(`(?s)#[ \t]*` + condition + `[ \r]*\n.*?#[ \t]*endif[^\n]*\n`).FindStringIndex(f.code); old != nil {
			e.Start, e.End = old[0], old[1]
		}
		// Writing what is there already would only nest a template's look-up in itself.
		if !saysAll(f.text[e.Start:e.End], t) {
			edits = append(edits, e)
		}
	}
	return edits, nil
}

func saysAll(definition string, t header.Target) bool {
	return !slices.ContainsFunc(t.Bounds, func(e header.Entry) bool {
		return e.When == "" || !strings.Contains(definition, e.Evidence) ||
			!strings.Contains(definition, fmt.Sprintf("%s ? %d :", e.When, e.MaxThreads)) ||
			!strings.Contains(definition, fmt.Sprintf("%s ? %d :", e.When, e.MinResident))
	})
}

// lines gives text the file's own line endings.
func (f *file) lines(text string) string {
	if 2*strings.Count(f.text, "\r\n") > strings.Count(f.text, "\n") {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

var leadingComments = regexp.MustCompile(`^(?:\x{feff})?(?:[ \t]*//[^\n]*\n|[ \t]*/\*(?s:.*?)\*/[ \t]*\r?\n|[ \t]*\r?\n)*`)

// result gives the edited text. What the macros need goes first, after the file's opening comments.
func (f *file) result() (string, error) {
	edits := f.edits
	if preamble := f.lines(f.macros.Preamble()); len(edits) > 0 && !strings.Contains(f.text, preamble) {
		at := len(leadingComments.FindString(f.text))
		for _, e := range edits {
			at = min(at, e.Start)
		}
		edits = append([]udiff.Edit{{Start: at, End: at, New: preamble}}, edits...)
	}
	return udiff.Apply(f.text, edits)
}
