package source

import (
	"regexp"
	"slices"
	"strings"
)

// Names is where a file's text gives names their values, in all its #if branches. It goes by spelling alone, and errs
// towards finding too much.
type Names struct {
	// Values has the text that gives each name a value or a meaning: a macro's body, what is assigned, a declarator's
	// brackets, a function's body or a typedef's type.
	Values map[string][]Span
	// Scopes are the macros, and then the others, the inner ones first.
	Scopes []Scope
}

// Scope is a function, a lambda, a class or a macro. Its Span is from its head to the end of its body. A lambda that is
// passed to a call has no Name, and its head begins with that call.
type Scope struct {
	Span
	Name string
	// Template and Parameters are the lists in its head, and may be empty.
	Template, Parameters Span
	IsClass, IsMacro     bool
}

var (
	macroHead  = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^)\n]*)\))?(.*)`)
	assignment = regexp.MustCompile(`\b(\w+)(?:(?:\.|->)(\w+))*\s*(?:[-+*/]|<<|>>)?=[^=]`)
	declarator = regexp.MustCompile(`(\w+|>)\s+(\w+)\s*[({]`)
	another    = regexp.MustCompile(`^,\s*(\w+)\s*[({]`)
	typedef    = regexp.MustCompile(`\btypedef\b([^;]*)\b(\w+)\s*;`)

	templateHead = regexp.MustCompile(`^\s*template\s*<`)
	classHead    = regexp.MustCompile(`\b(?:struct|class)\s+(\w+)[^(]*$`)
	functionHead = regexp.MustCompile(`(\w+)\s*=\s*\[[^\]]*\]\s*(?:\w+\s*)*\(|\b([A-Za-z]\w*)\s*\(`)
	lambdaHead   = regexp.MustCompile(`\][\w\s]*\(([^()]*)\)[^()]*$`)
	keywords     = []string{"if", "for", "while", "switch", "catch", "return", "else", "do", "new", "constexpr", "sizeof", "decltype"}
)

// Names indexes the file.
func (f *File) Names() Names {
	n := Names{Values: map[string][]Span{}}
	add := func(name string, value Span) { n.Values[name] = append(n.Values[name], value) }
	for _, m := range macroHead.FindAllStringSubmatchIndex(f.Code, -1) {
		name := f.Code[m[2]:m[3]]
		add(name, Span{m[6], m[7]})
		n.Scopes = append(n.Scopes, Scope{Span: Span{m[0], m[1]}, Name: name, Parameters: Span{max(m[4], 0), max(m[5], 0)}, IsMacro: true})
	}
	for _, m := range assignment.FindAllStringSubmatchIndex(f.Code, -1) {
		value := f.valueAt(m[1] - 1)
		if add(f.Code[m[2]:m[3]], value); m[5]-m[4] > 1 { // a member, other than an axis
			add(f.Code[m[4]:m[5]], value)
		}
	}
	for _, m := range declarator.FindAllStringSubmatchIndex(f.statements, -1) {
		for name, open := f.Code[m[4]:m[5]], m[1]-1; !slices.Contains(keywords, f.Code[m[2]:m[3]]); {
			value := f.valueAt(open)
			add(name, value)
			next := another.FindStringSubmatch(f.Code[value.End:])
			if next == nil {
				break
			}
			name, open = next[1], value.End+len(next[0])-1
		}
	}
	for _, m := range typedef.FindAllStringSubmatchIndex(f.Code, -1) {
		add(f.Code[m[4]:m[5]], Span{m[2], m[3]})
	}
	n.Scopes = append(n.Scopes, f.scopes()...)
	return n
}

// valueAt gives the text from an offset to the end of its expression, or of the first braces in it.
func (f *File) valueAt(start int) Span {
	end := start
	for end < len(f.Code) && !strings.ContainsRune(",;)]}", rune(f.Code[end])) {
		switch f.Code[end] {
		case '{':
			return Span{start, Closing(f.Code, end)}
		case '(', '[':
			end = Closing(f.Code, end)
		default:
			end++
		}
	}
	return Span{start, end}
}

func (f *File) scopes() (scopes []Scope) {
	var open []Scope
	head := 0
	for i, c := range []byte(f.statements) {
		switch {
		case c == '{':
			open = append(open, f.readHead(Span{head, i}))
		case c == '}' && len(open) > 0:
			s := open[len(open)-1]
			if open, s.End = open[:len(open)-1], i+1; s.Name != "" || s.Parameters.End > 0 {
				scopes = append(scopes, s)
			}
		case c != ';':
			continue
		}
		head = i + 1
	}
	return scopes
}

// readHead reads what stands before a brace. The scope has no name and no parameters if that is a statement's or a namespace's.
func (f *File) readHead(head Span) Scope {
	s, code := Scope{Span: head}, f.statements[:head.End]
	if m := templateHead.FindString(code[head.Start:]); m != "" {
		s.Template.Start = head.Start + len(m)
		head.Start = Closing(code, s.Template.Start-1)
		s.Template.End = max(head.Start-1, s.Template.Start)
	}
	if text := code[head.Start:]; isInParentheses(text, len(text)) { // it is an argument of a call
		if m := lambdaHead.FindStringSubmatchIndex(text); m != nil {
			s.Parameters = Span{head.Start + m[2], head.Start + m[3]}
		}
		return s
	}
	if m := classHead.FindStringSubmatch(code[head.Start:]); m != nil {
		s.Name, s.IsClass = m[1], true
		return s
	}
	for _, m := range functionHead.FindAllStringSubmatchIndex(code[head.Start:], -1) {
		name, open := code[head.Start+max(m[2], m[4]):head.Start+max(m[3], m[5])], head.Start+m[1]-1
		if slices.Contains(keywords, name) {
			break
		}
		if s.Name == "" || s.Name == strings.ToUpper(s.Name) { // a macro may come before the function's name
			s.Name, s.Parameters = name, Inside(code, open)
		}
	}
	return s
}

// IsOptional reports whether some build that compiles the offset from may skip the offset to.
func (f *File) IsOptional(from, to int) bool {
	return len(f.testsBetween(from, to)) > 0 && f.IsConditional(to)
}
