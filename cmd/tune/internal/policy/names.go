package policy

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/internal/includes"
	"lbtune/results"
)

// piece is a span of one of the user's files. The zero value is none.
type piece struct {
	*source.File
	source.Span
}

const blanks = " \t\r\n"

// part gives another span of the same file, without the blanks around it.
func (p piece) part(start, end int) piece {
	code := p.Code[start:end]
	start += len(code) - len(strings.TrimLeft(code, blanks))
	return piece{p.File, source.Span{Start: start, End: start + len(strings.Trim(code, blanks))}}
}

func (p piece) code() string { return source.Squeeze(p.Code[p.Start:p.End]) }

var directive = regexp.MustCompile(`\n[ \t]*#`)

// hasDirective reports whether p may hold the text of several builds, which its code runs together.
func (p piece) hasDirective() bool { return directive.MatchString(p.Text[p.Start:p.End]) }

func (p piece) place() results.Place {
	return results.Place{File: p.Path, Line: 1 + strings.Count(p.Text[:p.Start], "\n")}
}

// replacedBy gives the edit that writes the parts in p's place.
func (p piece) replacedBy(parts [3]string) results.Policy {
	return results.Policy{At: p.place(), Column: 1 + p.Start - p.LineStart(p.Start), Old: p.Text[p.Start:p.End], New: parts}
}

// arguments gives what stands in the brackets that p's last character opens.
func (p piece) arguments() (args []piece) {
	for _, s := range source.Split(p.Code, source.Inside(p.Code, p.End-1), ",") {
		args = append(args, p.part(s.Start, s.End))
	}
	return args
}

// mention gives the first use of a name in p, with its template arguments.
func (p piece) mention(name string) piece {
	at := source.Word(name).FindStringIndex(p.Code[p.Start:p.End])
	if at == nil {
		return piece{}
	}
	return p.part(p.Start+at[0], p.End).head()
}

var (
	leadingName = regexp.MustCompile(`^(?:::\s*)?(?:typename\s+|template\s+)?[A-Za-z_]\w*\s*`)
	plainName   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// head gives the qualified name that p begins with, template arguments included.
func (p piece) head() piece {
	end := p.Start
	for end == p.Start || strings.HasPrefix(p.Code[end:p.End], "::") {
		name := leadingName.FindString(p.Code[end:p.End])
		if name == "" {
			break
		}
		if end += len(name); strings.HasPrefix(p.Code[end:p.End], "<") {
			end = source.Closing(p.Code[:p.End], end)
		}
	}
	return p.part(p.Start, end)
}

// templateArguments gives those of a name's last part.
func templateArguments(name string) (args []string) {
	open := openingAngle(name, len(name))
	if open < 0 {
		return nil
	}
	for _, s := range source.Split(name, source.Span{Start: open + 1, End: len(name) - 1}, ",") {
		if arg := strings.TrimSpace(name[s.Start:s.End]); arg != "" {
			args = append(args, arg)
		}
	}
	return args
}

// openingAngle gives the offset of the "<" that answers a ">" just before end, or -1.
func openingAngle(code string, end int) int {
	for at, depth := end-1, 0; at >= 0 && code[end-1] == '>' && !strings.ContainsRune(";{}", rune(code[at])); at-- {
		switch code[at] {
		case '>':
			depth++
		case '<':
			if depth--; depth == 0 {
				return at
			}
		}
	}
	return -1
}

// bareName gives a name's last part without its template arguments.
func bareName(name string) string {
	if open := openingAngle(name, len(name)); open >= 0 {
		name = name[:open]
	}
	return strings.TrimSpace(name[strings.LastIndexAny(name, ": ")+1:])
}

// scopes gives the head of each pair of braces around p, such as that of its function, the innermost last.
func (p piece) scopes() (heads []string) {
	statement := 0
	for at, c := range p.Code[:p.Start] {
		switch c {
		case '{':
			head, _, _ := strings.Cut(p.Code[statement:at], "(")
			heads = append(heads, head)
		case '}':
			heads = heads[:max(len(heads)-1, 0)]
		}
		if c == '{' || c == '}' || c == ';' {
			statement = at + 1
		}
	}
	return heads
}

// isIn reports whether p is in a class or in one of its member functions.
func (p piece) isIn(class string) bool {
	name := regexp.QuoteMeta(class)
	return slices.ContainsFunc(p.scopes(), regexp.MustCompile(`\b(struct|class)\s+`+name+`\b\s*([^\s,>]|$)|\b`+name+`\s*(<[^;]*>)?\s*::\s*~?\w+\s*$`).MatchString)
}

// reaches reports whether what is declared at p is still in scope at a later offset of its file.
func (p piece) reaches(use int) bool {
	braces, parentheses, parameter := 0, 0, false
	for _, c := range p.Code[p.Start:use] {
		switch c {
		case '{':
			braces++
		case '}':
			braces--
		case '(':
			parentheses++
		case ')':
			parentheses--
		}
		if parameter = parameter || parentheses < 0; braces < 0 || parameter && braces == 0 && (c == '}' || c == ';') {
			return false
		}
	}
	return true
}

func (t text) find(pattern *regexp.Regexp) (found []piece) {
	for _, f := range t {
		for _, at := range pattern.FindAllStringIndex(f.Code, -1) {
			found = append(found, piece{f, source.Span{Start: at[0], End: at[1]}})
		}
	}
	return found
}

// uses gives each place where a name stands whole.
func (t text) uses(name string) (found []piece) {
	for _, f := range t {
		for at := range includes.Occurrences(f.Code, name) {
			found = append(found, piece{f, source.Span{Start: at, End: at + len(name)}})
		}
	}
	return found
}

// meanings gives an expression or a type, and then what its leading name was declared as, and so on through aliases.
func (t text) meanings(p piece) (chain []piece) {
	const deepest = 8
	for ; p.File != nil && len(chain) < deepest; p = t.declared(p.head()) {
		chain = append(chain, p)
	}
	return chain
}

var className = regexp.MustCompile(`\b(?:struct|class)\s+(\w+)\s*(?:final\s*)?(?::|$)`)

// declared gives what a name stands for where it is used: an alias's type, a variable's type, or the value of one that is
// auto. It gives the zero piece unless one meaning is certain.
func (t text) declared(use piece) piece {
	if !plainName.MatchString(use.code()) {
		return piece{}
	}
	var local, members, global []piece
	for _, at := range t.uses(use.code()) {
		meant := at.declares()
		if meant.File == nil {
			continue
		} else if meant.hasDirective() {
			return piece{}
		}
		switch scopes := at.scopes(); {
		case at.File == use.File && at.Start < use.Start && at.reaches(use.Start):
			if !at.IsConditional(at.Start) { // or else an #if may choose between this and the one before
				local = nil
			}
			local = append(local, meant)
		case at.isParameter() || at.File == use.File && len(scopes) == 0:
		case len(scopes) == 0:
			global = append(global, meant)
		default:
			if class := className.FindStringSubmatch(scopes[len(scopes)-1]); class != nil && use.isIn(class[1]) {
				members = append(members, meant)
			} else if strings.Contains(scopes[len(scopes)-1], "namespace") {
				global = append(global, meant)
			}
		}
	}
	for _, found := range [][]piece{local, members, global} {
		if len(found) > 0 && slices.ContainsFunc(found, func(p piece) bool { return p.code() != found[0].code() }) {
			break
		} else if len(found) > 0 {
			return found[0]
		}
	}
	return piece{}
}

var (
	afterDeclared = regexp.MustCompile(`^\s*[=({;,)]`)
	// beforeDeclared matches what may stand between a type and the name that it declares.
	beforeDeclared = regexp.MustCompile(`(?:\bconst\b|[\s&*])*$`)
	lastName       = regexp.MustCompile(`\w+\s*$`)
	notTypes       = []string{"return", "else", "new", "case", "struct", "class", "typename", "namespace", "define", "endif", "do"}
)

// declares gives the meaning of a name that stands in its declaration, and the zero piece for any other.
func (p piece) declares() piece {
	const longest = 80
	tail := func(pattern *regexp.Regexp, end int) string {
		return pattern.FindString(p.Code[max(end-longest, 0):end])
	}
	next := afterDeclared.FindString(p.Code[p.End:])
	end := p.Start - len(tail(beforeDeclared, p.Start))
	start := end
	for start == end || strings.HasSuffix(p.Code[:start], "::") {
		at := len(strings.TrimSuffix(p.Code[:start], "::"))
		if open := openingAngle(p.Code, at); open >= 0 {
			at = open
		}
		name := tail(lastName, at)
		if name == "" || strings.HasSuffix(p.Code[:end], "::") {
			break
		}
		start = at - len(name)
	}
	switch written := p.part(start, end); {
	case next == "" || start == end || strings.HasSuffix(written.code(), "->") || slices.Contains(notTypes, written.code()):
		return piece{}
	case written.code() == "using" || written.code() == "auto":
		value := source.Split(p.Code, source.Span{Start: p.End + len(next), End: len(p.Code)}, ";")[0]
		return p.part(value.Start, value.End)
	default:
		return written
	}
}

// isParameter reports whether p stands in parentheses that its statement has opened.
func (p piece) isParameter() bool {
	before := p.Code[strings.LastIndexAny(p.Code[:p.Start], ";{}")+1 : p.Start]
	return strings.Count(before, "(") > strings.Count(before, ")")
}
