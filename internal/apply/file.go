package apply

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"lbtune/compile"
	"lbtune/internal/export"
)

// file is a source file and the edits planned for it.
type file struct {
	path, text string
	edits      []udiff.Edit
	macros     export.Macros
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

var comments = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)

// head gives the lines of a declaration with the comments blanked, and their offset.
func (f *file) head(d compile.Declaration) (text string, offset int) {
	offset = f.lineStart(d.FirstLine)
	blank := func(comment string) string { return strings.Repeat(" ", len(comment)) }
	return comments.ReplaceAllStringFunc(f.text[offset:f.lineStart(d.LastLine+1)], blank), offset
}

func word(name string) *regexp.Regexp {
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
}

func (f *file) uses(d compile.Declaration, macro string) bool {
	head, _ := f.head(d)
	return word(macro).MatchString(head)
}

// macroName gives the macro that the declaration already has, or else name, numbered if a namesake has it.
func (f *file) macroName(d compile.Declaration, name string) string {
	head, _ := f.head(d)
	if has := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `(_\d+)?\b`).FindString(head); has != "" {
		return has
	}
	free := name
	for n := 2; word(free).MatchString(f.text) || slices.ContainsFunc(f.macros, func(m *export.Macro) bool { return m.Name == free }); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}

var literalBound = regexp.MustCompile(`\b(__launch_bounds__|__maxnreg__)\s*\(`)

// bind gives the edits that put m on a declaration of the named kernel, with its definitions above if asked.
func (f *file) bind(d compile.Declaration, kernel string, m *export.Macro, define bool) ([]udiff.Edit, error) {
	if f.uses(d, m.Name) {
		if !define {
			return nil, nil
		}
		return f.redefine(d, m)
	}
	head, offset := f.head(d)
	name := regexp.MustCompile(`\b` + regexp.QuoteMeta(kernel) + `\s*\(`).FindStringIndex(head)
	if name == nil || !regexp.MustCompile(`\b(void|auto)\b`).MatchString(head[:name[0]]) && strings.Count(head[:name[0]], "(") > strings.Count(head[:name[0]], ")") {
		return nil, &cannotEdit{d, "a macro generates its declaration"}
	}
	at := len(regexp.MustCompile(`(\w+\s*::\s*)*$`).ReplaceAllString(head[:name[0]], ""))
	use, own := udiff.Edit{Start: offset + at, End: offset + at, New: m.Use() + " "}, ""
	switch bounds := literalBound.FindAllStringIndex(head[:at], -1); {
	case len(bounds) > 1 || len(bounds) == 1 && strings.Contains(head[:at], "#"):
		return nil, &cannotEdit{d, "the preprocessor chooses its bound"}
	case len(bounds) == 1:
		start, end := bounds[0][0], closingParenthesis(head, bounds[0][1])
		use, own = udiff.Edit{Start: offset + start, End: offset + end, New: m.Use()}, strings.Join(strings.Fields(head[start:end]), " ")
	case len(d.Bound) > 0:
		return nil, &cannotEdit{d, "its bound comes from a macro, which other kernels may share"}
	}
	if !define {
		return []udiff.Edit{use}, nil
	}
	top := f.aboveComments(d.FirstLine)
	return []udiff.Edit{{Start: top, End: top, New: f.lines(definitions(m) + m.Otherwise(own))}, use}, nil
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

// aboveComments gives the offset of a line, or of the // comment that leads up to it, which belongs with it.
func (f *file) aboveComments(line int) int {
	for line > 1 && strings.HasPrefix(strings.TrimSpace(f.text[f.lineStart(line-1):f.lineStart(line)]), "//") {
		line--
	}
	return f.lineStart(line)
}

func definitions(m *export.Macro) string {
	var text string
	for _, t := range m.Targets {
		text += m.Definition(t)
	}
	return text
}

// redefine replaces or adds the definitions of a macro that an earlier patch put in.
func (f *file) redefine(d compile.Declaration, m *export.Macro) ([]udiff.Edit, error) {
	otherwise := regexp.MustCompile(`(?m)^#\s*ifndef ` + m.Name + `\b`).FindStringIndex(f.text)
	if otherwise == nil {
		return nil, &cannotEdit{d, "it takes its bound from a header; run `tune export -o` on that"}
	}
	var edits []udiff.Edit
	for _, t := range m.Targets {
		e := udiff.Edit{Start: otherwise[0], End: otherwise[0], New: f.lines(m.Definition(t))}
		if old := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(m.Condition(t)) + `\r?\n.*?#endif\r?\n`).FindStringIndex(f.text); old != nil {
			e.Start, e.End = old[0], old[1]
		}
		// Writing what is there already would only nest a template's look-up in itself.
		if !saysAll(f.text[e.Start:e.End], t) {
			edits = append(edits, e)
		}
	}
	return edits, nil
}

func saysAll(definition string, t export.Target) bool {
	return !slices.ContainsFunc(t.Bounds, func(e export.Entry) bool {
		return e.When == "" || !strings.Contains(definition, e.Evidence) ||
			!strings.Contains(definition, fmt.Sprintf("%s ? %d :", e.When, e.MaxThreads)) ||
			!strings.Contains(definition, fmt.Sprintf("%s ? %d :", e.When, e.MinResident))
	})
}

// lines gives text the file's own line endings.
func (f *file) lines(text string) string {
	if strings.Contains(f.text, "\r\n") {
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
