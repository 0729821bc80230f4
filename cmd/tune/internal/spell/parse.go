package spell

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
)

var launchBounds = regexp.MustCompile(`\b__launch_bounds__\s*\(`)

// Parse reads an attribute of a template with the given parameters, with any comments and named conditions around it.
// What a patch wrote becomes cases again. Text without a __launch_bounds__ gives no arguments.
func Parse(text string, params []compile.TemplateParam) *Attribute {
	p := newParser(text, params)
	a := &Attribute{Own: []string{"", ""}}
	for _, at := range source.ConditionMacro.FindAllStringSubmatchIndex(p.code, -1) {
		if p.code[at[2]:at[3]] == "define" {
			p.named[p.code[at[4]:at[5]]] = source.Span{Start: at[6], End: at[7]}
		}
	}
	if at := launchBounds.FindStringIndex(p.code); at != nil {
		for i, arg := range source.Split(p.code, source.Inside(p.code, at[1]-1), ",") {
			if i < 2 {
				a.Own[i] = p.argument(a, i, arg)
			} else {
				a.Own = append(a.Own, p.squeezed(arg))
			}
		}
	}
	if a.parseLambda(); len(a.Cases) == 0 {
		a.Note = p.note(0)
	}
	return a
}

type parser struct {
	// code is the text blanked, and uncommented is code with the names that a condition quotes.
	text, code, uncommented string
	params                  []compile.TemplateParam
	named                   map[string]source.Span
}

func newParser(text string, params []compile.TemplateParam) parser {
	return parser{text, source.Blank(text), source.Uncommented(text), params, map[string]source.Span{}}
}

func (p parser) squeezed(s source.Span) string {
	return strings.NewReplacer("( ", "(", " )", ")").Replace(source.Squeeze(p.uncommented[s.Start:s.End]))
}

// bare leaves out the white space and the parentheses around an expression.
func (p parser) bare(s source.Span) source.Span {
	code := p.code[s.Start:s.End]
	s.Start += len(code) - len(strings.TrimLeft(code, " \t\r\n"))
	s.End = s.Start + len(strings.TrimSpace(code))
	if s.End-s.Start >= 2 && p.code[s.Start] == '(' && p.code[s.End-1] == ')' && source.Closing(p.code, s.Start) == s.End {
		return p.bare(source.Span{Start: s.Start + 1, End: s.End - 1})
	}
	return s
}

// argument adds the cases of an argument, and gives the rest of it. The argument may begin by ruling out what none of
// the cases is for, as in "M != 1 || fused ? 1 : ...".
func (p parser) argument(a *Attribute, arg int, s source.Span) string {
	if condition, value, rest, ok := p.choice(s); ok {
		var opposites []string
		for _, part := range source.Split(p.code, condition, "||") {
			opposites = append(opposites, p.squeezed(part))
		}
		shared, read := negate(opposites), &Attribute{Cases: slices.Clone(a.Cases)}
		if len(shared) > 1 && !slices.ContainsFunc(shared, func(test string) bool { return parameterOf(test, p.params) == len(p.params) }) &&
			p.cases(read, arg, rest, shared) == value {
			a.Cases = read.Cases
			return value
		}
	}
	return p.cases(a, arg, s, nil)
}

// choice splits "CONDITION ? NUMBER : REST".
func (p parser) choice(s source.Span) (condition source.Span, number string, rest source.Span, ok bool) {
	s = p.bare(s)
	question := source.Split(p.code, s, "?")
	if len(question) < 2 {
		return s, "", s, false
	}
	answers := source.Split(p.code, source.Span{Start: question[1].Start, End: s.End}, ":")
	if number = p.squeezed(answers[0]); len(answers) < 2 || !integer.MatchString(number) {
		return s, "", s, false
	}
	if condition = p.bare(question[0]); p.named[p.squeezed(condition)] != (source.Span{}) {
		condition = p.bare(p.named[p.squeezed(condition)])
	}
	return condition, number, source.Span{Start: answers[1].Start, End: s.End}, true
}

// cases adds those that an argument begins with, as in "N == 1 ? 8 : ...", each with the shared tests too, and gives
// the rest of the argument.
func (p parser) cases(a *Attribute, arg int, s source.Span, shared []string) string {
	for next := 0; ; {
		condition, value, rest, ok := p.choice(s)
		when := p.tests(condition, shared)
		if !ok || when == nil {
			return p.squeezed(p.bare(s))
		}
		i := slices.IndexFunc(a.Cases, func(c Case) bool { return slices.Equal(c.When, when) })
		if i < 0 { // it goes among the first argument's cases where Set put it
			add := Case{When: when, Note: p.note(condition.Start)}
			for i = next; i < len(a.Cases) && !a.Cases[i].follows(add); {
				i++
			}
			a.Cases = slices.Insert(a.Cases, i, add)
		}
		if a.Cases[i].Values[arg] == "" {
			a.Cases[i].Values[arg] = value
		}
		s, next = rest, max(next, i+1)
	}
}

var patchTest = regexp.MustCompile(`^!?\w+$|^(std::is_same|lbtune::is_\w+)<.*>::value$|^lbtune::is_named<.*>\(".*"\)$| == -?[\w:<>, ]+$`)

// tests splits a condition that picks one instantiation, as a patch writes it. It gives nil for any other.
func (p parser) tests(condition source.Span, shared []string) (tests []string) {
	if len(source.Split(p.code, condition, "||")) > 1 {
		return nil
	}
	for _, s := range source.Split(p.code, condition, "&&") {
		test := p.squeezed(s)
		if !patchTest.MatchString(test) || len(p.params) == 0 && !strings.Contains(test, " == ") {
			return nil
		}
		tests = append(tests, test)
	}
	if tests = append(tests, shared...); len(shared) > 0 {
		slices.SortStableFunc(tests, func(a, b string) int { return parameterOf(a, p.params) - parameterOf(b, p.params) })
	}
	for _, param := range p.params {
		if param.Name != "" && !param.Pack && !source.Word(param.Name).MatchString(strings.Join(tests, " ")) {
			return nil
		}
	}
	return tests
}

// note gives the comment that ends the line of an offset, or else the last before it, or else the first after.
func (p parser) note(at int) string {
	comments := source.Comments(p.text)
	if len(comments) == 0 {
		return ""
	}
	own := comments[0]
	for _, c := range comments {
		if c.Start < at || !strings.Contains(p.text[at:c.Start], "\n") {
			own = c
		}
	}
	return strings.TrimSpace(p.text[own.Start+len("//") : own.End])
}
