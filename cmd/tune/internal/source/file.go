// Package source reads CUDA and HIP C++ as its author wrote it, before the preprocessor. The compiler says on which
// lines a kernel or a lambda stands, and this package finds the very text there, so that a patch can keep it.
package source

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"lbtune/internal/fault"
)

// Columns is the width that no written line passes.
const Columns = 120

const byteOrderMark = "\ufeff"

// File is a source file.
type File struct {
	// Path has no symbolic link in it.
	Path, Text string
	// Code is the text with its comments, literals and line splices blanked, so its lines are the preprocessor's.
	Code string
	// statements is Code with the directives blanked too.
	statements   string
	conditionals []conditional
}

// Span is the bytes of a file from Start up to End.
type Span struct{ Start, End int }

// Holds reports whether an offset is in the span.
func (s Span) Holds(at int) bool { return at >= s.Start && at < s.End }

var (
	// A number comes first, for the sake of the quote in 1'000.
	notCode   = regexp.MustCompile(`(?s)\b\d[\w']*|//(?:\\\r?\n|[^\n])*|/\*.*?\*/|\bR"\w*\(.*?\)\w*"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\\\r?\n|\A\x{feff}`)
	directive = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*(\w*)(.*)\n?`)
)

// lastRead has the *File that each path last gave. Each kernel asks for its own, and to blank a text is slow.
var lastRead sync.Map

// Read reads the file at path.
func Read(path string) (*File, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	text, err := os.ReadFile(path)
	if last, ok := lastRead.Load(path); ok && last.(*File).Text == string(text) {
		return new(*last.(*File)), fault.Input(err)
	}
	f := New(path, string(text))
	lastRead.Store(path, f)
	return new(*f), fault.Input(err)
}

// New takes a file's text.
func New(path, text string) *File {
	code := Blank(text)
	return &File{Path: path, Text: text, Code: code, statements: directive.ReplaceAllStringFunc(code, spaces), conditionals: readConditionals(code)}
}

// WithoutDirectives gives the file with those blanked in its Code too.
func (f *File) WithoutDirectives() *File {
	bare := *f
	bare.Code = f.statements
	return &bare
}

// Blank puts spaces in the place of comments, literals and line splices.
func Blank(text string) string {
	return notCode.ReplaceAllStringFunc(text, func(s string) string {
		if s[0] >= '0' && s[0] <= '9' {
			return s
		}
		return spaces(s)
	})
}

func spaces(s string) string { return strings.Repeat(" ", len(s)) }

// Comments gives the spans of the // comments in text.
func Comments(text string) (found []Span) {
	for _, at := range notCode.FindAllStringIndex(text, -1) {
		if strings.HasPrefix(text[at[0]:], "//") {
			found = append(found, Span{at[0], at[1]})
		}
	}
	return found
}

// Squeeze gives text on one line, with single spaces.
func Squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// Closing gives the offset after the bracket that closes the one at open, or the length of the code if none does.
// Angle brackets count only when that is one, and then only outside other brackets.
func Closing(code string, open int) int {
	angles, depth := 0, 0
	for i := open; i < len(code); i++ {
		switch c := code[i]; {
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth--
		case c == '<' && depth == 0:
			angles++
		case c == '>' && depth == 0:
			angles--
		}
		if depth <= 0 && angles <= 0 {
			return i + 1
		}
	}
	return len(code)
}

// Inside gives what stands between the bracket at open and the one that closes it.
func Inside(code string, open int) Span { return Span{open + 1, max(Closing(code, open)-1, open+1)} }

// templateArguments matches where a "<" opens a bracket, as people space it: straight after a name.
var templateArguments = regexp.MustCompile(`^\w<[^<=]`)

// Split cuts a part of some code at each separator outside brackets.
func Split(code string, part Span, separator string) (pieces []Span) {
	from := part.Start
	for i := from; i < part.End; i++ {
		switch c := code[i]; {
		case c == '(' || c == '[' || c == '{':
			i = Closing(code[:part.End], i) - 1
		case c == '<' && i > 0 && templateArguments.MatchString(code[i-1:min(i+2, len(code))]):
			if end := Closing(code[:part.End], i); code[end-1] == '>' {
				i = end - 1
			}
		case strings.HasPrefix(code[i:part.End], "::"):
			i++
		case strings.HasPrefix(code[i:part.End], separator):
			pieces, from = append(pieces, Span{from, i}), i+len(separator)
			i = from - 1
		}
	}
	return append(pieces, Span{from, part.End})
}

// Word matches a name where it stands whole.
func Word(name string) *regexp.Regexp {
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
}

// lineOffset gives the offset of a line, counted from 1.
func (f *File) lineOffset(line int) int {
	at := f.LineStart(0)
	for ; line > 1; line-- {
		next := strings.IndexByte(f.Text[at:], '\n')
		if next < 0 {
			return len(f.Text)
		}
		at += next + 1
	}
	return at
}

// HasAt reports whether a text begins at a line and a column, both counted from 1.
func (f *File) HasAt(line, column int, text string) bool {
	return strings.HasPrefix(f.Text[min(f.lineOffset(line)+max(column-1, 0), len(f.Text)):], text)
}

// LineStart gives the offset of the line that an offset is on.
func (f *File) LineStart(at int) int {
	return max(strings.LastIndexByte(f.Text[:at], '\n')+1, len(f.Text)-len(strings.TrimPrefix(f.Text, byteOrderMark)))
}

// LineEnd gives the offset of the line after the one that an offset is on.
func (f *File) LineEnd(at int) int {
	if next := strings.IndexByte(f.Text[at:], '\n'); next >= 0 {
		return at + next + 1
	}
	return len(f.Text)
}

// Indent gives the white space that begins the line of an offset.
func (f *File) Indent(at int) string {
	line := f.Text[f.LineStart(at):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// BeginsLine reports whether only white space comes before an offset on its line.
func (f *File) BeginsLine(at int) bool { return f.LineStart(at)+len(f.Indent(at)) >= at }

// WithLineEnds gives text the file's own line endings.
func (f *File) WithLineEnds(text string) string {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); 2*strings.Count(f.Text, "\r\n") > strings.Count(f.Text, "\n") {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

// Above gives the start of the line of an offset, or of the comment that stands directly above that line.
func (f *File) Above(at int) int {
	start := func(at int) int { return max(strings.LastIndexByte(f.Code[:at], '\n')+1, f.LineStart(0)) }
	top := start(at)
	for top > f.LineStart(0) {
		previous := start(top - 1)
		if strings.TrimSpace(f.Code[previous:top]) != "" || strings.TrimSpace(f.Text[previous:top]) == "" {
			break
		}
		top = previous
	}
	return top
}

// AboveLinterNote gives the start of the line of an offset, or of the line above if that is a linter's note about it.
func (f *File) AboveLinterNote(at int) int {
	start := f.LineStart(at)
	if f.Above(at) < start && strings.Contains(f.Text[f.LineStart(start-1):start], "NOLINTNEXTLINE") {
		return f.LineStart(start - 1)
	}
	return start
}

// AlignedLines gives the starts of the lines on which a function's parameters go on under its first.
func (f *File) AlignedLines(name int) (starts []int) {
	open := name + strings.IndexByte(f.Code[name:], '(')
	for at := f.LineEnd(name); open >= name && open < at && at < Closing(f.Code, open); at = f.LineEnd(at) {
		if f.Indent(at) == strings.Repeat(" ", open+1-f.LineStart(name)) {
			starts = append(starts, at)
		}
	}
	return starts
}

var includeGuard = regexp.MustCompile(`\A\s*#\s*(?:ifndef\s+|if\s*!\s*defined\s*\(?\s*)(\w+)\W*?#\s*define\s+(\w+)[ \t\r]*\n`)

// guardEnd gives the offset after the lines that open the file's include guard, or zero if it has none. A file may
// also begin by giving a macro a default, but that #ifndef ends before the file does.
func (f *File) guardEnd() int {
	m := includeGuard.FindStringSubmatch(f.Code)
	if m == nil || m[1] != m[2] {
		return 0
	}
	depth := 0
	for _, at := range directive.FindAllStringSubmatchIndex(f.Code, -1) {
		if depth += nesting(f.Code[at[2]:at[3]]); depth == 0 && strings.TrimSpace(f.Code[at[1]:]) != "" {
			return 0
		}
	}
	return len(m[0])
}

// nesting gives how a directive changes the number of open #if.
func nesting(keyword string) int {
	switch {
	case strings.HasPrefix(keyword, "if"):
		return 1
	case keyword == "endif":
		return -1
	}
	return 0
}

// macroUse matches a line that may begin with a macro, as NS_BEGIN or namespace_begin(lib) does.
var macroUse = regexp.MustCompile(`^(_*[A-Z][A-Z\d_]+\b|\w+\s*(\(.*\))?\s*;?$)`)

// TopLevelBefore gives the last place before a declaration that is outside all braces and all #if but an include
// guard. What goes there is seen by every build of the file, also one without a GPU compiler. A macro may open a
// namespace, so the place is before the first that stands outside all braces.
func (f *File) TopLevelBefore(declaration int) int {
	from := max(f.LineStart(0), f.guardEnd())
	best, braces, conditionals, ended := from, 0, 0, true
	for at := from; at <= declaration && at < len(f.Code); {
		line, _, _ := strings.Cut(f.Code[at:], "\n")
		trimmed := strings.TrimSpace(line)
		if trimmed != "" && braces == 0 && conditionals == 0 && ended {
			best = max(f.Above(at), from)
		}
		switch m := directive.FindStringSubmatch(line); {
		case m != nil:
			conditionals += nesting(m[1])
		case braces == 0 && ended && macroUse.MatchString(trimmed):
			return best
		case trimmed != "":
			braces += strings.Count(line, "{") - strings.Count(line, "}")
			ended = strings.HasSuffix(trimmed, ";") || strings.HasSuffix(trimmed, "}")
		}
		at += len(line) + 1
	}
	return best
}

// IsConditional reports whether an offset is under an #if other than an include guard.
func (f *File) IsConditional(at int) bool {
	return len(f.testsBetween(f.guardEnd()-1, at)) > 0
}

// FirstStatement gives the offset of the first code that is not a directive.
func (f *File) FirstStatement() int {
	return len(f.statements) - len(strings.TrimLeft(f.statements, " \t\r\n"))
}
