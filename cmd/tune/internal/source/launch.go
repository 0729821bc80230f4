package source

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
)

// Launch is a statement kernel<<<grid, block, ...>>>(...); as it is written.
type Launch struct {
	Span
	// Kernel is the name before the chevrons, without its namespaces and template arguments.
	Kernel string
	// Arguments are those between the chevrons, without the space around them.
	Arguments []Span
	// Before is the end of what comes before the statement. IsBody is set if that is the head of an if or a loop, an
	// else or a do, and HasBraces if it is a brace that holds nothing else.
	Before            int
	IsBody, HasBraces bool
}

// The names of the variables that an edited launch takes its grid and its block from. A number may follow each.
const (
	TunedGrid  = "tuned_grid"
	TunedBlock = "tuned_block"
)

var (
	scopedName = regexp.MustCompile(`(?:::\s*)?(?:\w+\s*::\s*)*(\w+)\s*$`)
	bodyHead   = regexp.MustCompile(`\b(?:else|do)$`)
	label      = regexp.MustCompile(`(?:^|[;{}:])\s*(?:case\b[^;{}?]*|\w+\s*):$`)
	afterwards = regexp.MustCompile(`^>>>\s*\(`)
	assigns    = regexp.MustCompile(`\+\+|--|(?:^|[^=!<>]|<<|>>)=(?:[^=]|$)`)

	errLaunchInMacro = errors.New("a macro writes the launch, or has it in an argument")
)

// LaunchAt reads the launch that begins on a line. An error ends the sentence "It is not changed, since ...".
func (f *File) LaunchAt(line int) (l Launch, err error) {
	code, from := f.statements, f.lineOffset(line)
	open := from + strings.Index(code[from:], "<<<")
	if open < from || strings.Contains(code[f.LineEnd(from):max(open, f.LineEnd(from))], ";") {
		return l, errLaunchInMacro
	}
	name := f.callee(open)
	switch {
	case name == nil:
		return l, errors.New("the launch does not name its kernel")
	case f.LineStart(name[0]) != from:
		return l, errLaunchInMacro
	}
	l.Kernel = code[name[2]:name[3]]
	end := open + 3
	for ; end < len(code) && !afterwards.MatchString(code[end:]); end++ {
		if strings.IndexByte("([{", code[end]) >= 0 {
			end = Closing(code, end) - 1
		}
	}
	if end >= len(code) {
		return l, errLaunchInMacro
	}
	for _, s := range Split(code, Span{open + 3, end}, ",") {
		text := code[s.Start:s.End]
		l.Arguments = append(l.Arguments, Span{s.End - len(strings.TrimLeft(text, blank)), s.Start + len(strings.TrimRight(text, blank))})
	}
	rest := strings.TrimLeft(code[Closing(code, end+strings.IndexByte(code[end:], '(')):], blank)
	l.Span, l.Before = Span{name[0], min(len(code)-len(rest)+1, len(code))}, len(strings.TrimRight(code[:name[0]], blank))
	l.IsBody = f.isHead(l.Before)
	switch before := code[max(l.Before-200, 0):l.Before]; {
	case len(l.Arguments) < 2:
		return l, errors.New("a macro gives several of the launch's arguments")
	case !strings.HasPrefix(rest, ";") || !l.IsBody && !label.MatchString(before) && strings.TrimRight(before, ";{}") == before:
		return l, errors.New("the launch is part of a larger expression")
	case f.Code[l.Start:l.End] != code[l.Start:l.End]:
		return l, errors.New("a preprocessor directive stands inside the launch")
	case len(l.Arguments) > 2 && assigns.MatchString(code[open+3:end]):
		return l, errors.New("the launch's arguments change a variable, and the edit would fix the order in which they do")
	}
	after := len(code) - len(strings.TrimLeft(code[l.End:], blank))
	l.HasBraces = code[l.Before-1] == '{' && strings.HasPrefix(code[after:], "}") && f.Code[l.Before:after] == code[l.Before:after]
	return l, nil
}

const blank = " \t\r\n"

// callee matches scopedName before the chevrons at open and before any template arguments. It is nil if no name stands there.
func (f *File) callee(open int) []int {
	code := strings.TrimRight(f.statements[:open], blank)
	if strings.HasSuffix(code, ">") {
		code = code[:opening(code, '<', '>')]
	}
	from := strings.LastIndexAny(code, ";{}()") + 1
	m := scopedName.FindStringSubmatchIndex(code[from:])
	for i := range m {
		m[i] += from
	}
	if m != nil { // in "else ::k" the keyword is no namespace
		if first, _, scoped := strings.Cut(code[m[0]:], "::"); scoped && slices.Contains(keywords, strings.TrimSpace(first)) {
			m[0] += len(first)
		}
	}
	return m
}

// opening gives the offset of the bracket that the last of some code closes, or zero. Angle brackets count only outside parentheses.
func opening(code string, left, right byte) int {
	for i, depth := len(code)-1, 0; i >= 0; i-- {
		switch c := code[i]; {
		case c == right:
			depth++
		case c == left && depth == 1:
			return i
		case c == left:
			depth--
		case c == ')':
			i = opening(code[:i+1], '(', ')')
		}
	}
	return 0
}

var loopHead = regexp.MustCompile(`\b(\w+)\s*$`)

// isHead reports whether the code that ends at an offset takes a statement as its body. A macro may stand for a loop's head.
func (f *File) isHead(end int) bool {
	code := f.statements[:end]
	if !strings.HasSuffix(code, ")") {
		return bodyHead.MatchString(code[max(end-5, 0):])
	}
	open := opening(code, '(', ')')
	m := loopHead.FindStringSubmatch(code[max(open-100, 0):open])
	return m != nil && !slices.Contains([]string{"return", "else", "do"}, m[1])
}

// Relaunch is a launch that a patch has given another block.
type Relaunch struct {
	// Span is from the declaration of the two variables to the launch's block.
	Span
	Line     int
	Kernel   string
	From, To gpu.Dim
}

// relaunch matches such an edit however it has been laid out since.
var relaunch = regexp.MustCompile(strings.ReplaceAll(`dim3 `+TunedGrid+`[^;]*; if \( \w+\.x == (\d+) && \w+\.y == (\d+) && \w+\.z == (\d+)[^{};]*\{[^{}]*`+
	TunedBlock+`\d* = dim3\( (\d+) , (\d+) , (\d+) \); \} [^;{}]*?<<< `+TunedGrid+`\d* , `+TunedBlock+`\d*`, " ", `\s*`))

// Relaunches gives the launches that a patch has edited.
func (f *File) Relaunches() (found []Relaunch) {
	for _, m := range relaunch.FindAllStringSubmatchIndex(f.statements, -1) {
		r := Relaunch{Span: Span{m[0], m[1]}}
		for axis := range 3 {
			r.From[axis], _ = strconv.Atoi(f.Code[m[2+2*axis]:m[3+2*axis]])
			r.To[axis], _ = strconv.Atoi(f.Code[m[8+2*axis]:m[9+2*axis]])
		}
		if name := f.callee(strings.LastIndex(f.statements[:m[1]], "<<<")); name != nil {
			r.Line, r.Kernel = 1+strings.Count(f.Text[:name[0]], "\n"), f.Code[name[2]:name[3]]
			found = append(found, r)
		}
	}
	return found
}

// RelaunchAt gives the one whose launch begins on a line, or nil.
func (f *File) RelaunchAt(line int) *Relaunch {
	for _, r := range f.Relaunches() {
		if r.Line == line {
			return &r
		}
	}
	return nil
}
