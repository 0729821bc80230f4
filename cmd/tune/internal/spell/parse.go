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
	p := parser{text: text, code: source.Blank(text), params: params, named: map[string]source.Span{}}
	a := &Attribute{Own: []string{"", ""}}
	for _, at := range source.ConditionMacro.FindAllStringSubmatchIndex(p.code, -1) {
		if p.code[at[2]:at[3]] == "define" {
			p.named[p.code[at[4]:at[5]]] = source.Span{Start: at[6], End: at[7]}
		}
	}
	if at := launchBounds.FindStringIndex(p.code); at != nil {
		for i, arg := range source.Split(p.code, source.Span{Start: at[1], End: max(source.Closing(p.code, at[1]-1)-1, at[1])}, ",") {
			if i < 2 {
				a.Own[i] = p.cases(a, i, arg)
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
	text, code string
	params     []compile.TemplateParam
	named      map[string]source.Span
}

func (p parser) squeezed(s source.Span) string {
	return strings.NewReplacer("( ", "(", " )", ")").Replace(source.Squeeze(p.code[s.Start:s.End]))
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

// cases adds those that an argument begins with, as in "N == 1 ? 8 : ...", and gives the rest of the argument.
func (p parser) cases(a *Attribute, arg int, s source.Span) string {
	for {
		s = p.bare(s)
		question := source.Split(p.code, s, "?")
		if len(question) < 2 {
			return p.squeezed(s)
		}
		answers := source.Split(p.code, source.Span{Start: question[1].Start, End: s.End}, ":")
		condition, value := p.bare(question[0]), p.squeezed(answers[0])
		if definition, ok := p.named[p.squeezed(condition)]; ok {
			condition = p.bare(definition)
		}
		when := p.tests(condition)
		if len(answers) < 2 || when == nil || !integer.MatchString(value) {
			return p.squeezed(s)
		}
		i := slices.IndexFunc(a.Cases, func(c Case) bool { return slices.Equal(c.When, when) })
		if i < 0 {
			i, a.Cases = len(a.Cases), append(a.Cases, Case{When: when, Note: p.note(condition.Start)})
		}
		if a.Cases[i].Values[arg] == "" {
			a.Cases[i].Values[arg] = value
		}
		s.Start = answers[1].Start
	}
}

var (
	patchTest = regexp.MustCompile(`^!?\w+$|^std::is_same<.*>::value$| == -?[\w:<>, ]+$`)
	// firstRelease are the tests as the first release spelled them.
	firstRelease = []struct {
		pattern *regexp.Regexp
		now     string
	}{
		{regexp.MustCompile(`^\((\w+)\) == true$`), "$1"},
		{regexp.MustCompile(`^\((\w+)\) == false$`), "!$1"},
		{regexp.MustCompile(`^\((\w+)\) == (-?\d+)[ul]*$`), "$1 == $2"},
		{regexp.MustCompile(`^\(long long\) ?\((\w+)\) == \(long long\) ?(-?\d+)ULL$`), "static_cast<long long>($1) == $2"},
		{regexp.MustCompile(`^::(std::is_same<)`), "$1"},
		{regexp.MustCompile(`(::lbtune::type_key<.*|<void\(\w+)_pack\b`), "$1..."},
	}
)

// tests splits a condition that picks one instantiation, as a patch writes it. It gives nil for any other.
func (p parser) tests(condition source.Span) (tests []string) {
	if len(source.Split(p.code, condition, "||")) > 1 {
		return nil
	}
	for _, s := range source.Split(p.code, condition, "&&") {
		test := p.squeezed(s)
		for _, old := range firstRelease {
			test = old.pattern.ReplaceAllString(test, old.now)
		}
		if !patchTest.MatchString(test) || len(p.params) == 0 && !strings.Contains(test, " == ") {
			return nil
		}
		tests = append(tests, test)
	}
	for _, param := range p.params {
		if param.Name != "" && !param.Pack && !source.Word(param.Name).MatchString(strings.Join(tests, " ")) {
			return nil
		}
	}
	return tests
}

// namedNote matches a comment of the first release, which began with the kernel's name.
var namedNote = regexp.MustCompile(`^.*?: (\d.*x faster|chosen by hand)`)

// note gives the last comment before an offset, or else the first after. The first release listed the comments of
// all the cases first, in their order.
func (p parser) note(at int) string {
	comments := source.Comments(p.text)
	if len(comments) == 0 {
		return ""
	}
	own := comments[0]
	for _, c := range comments {
		if c.Start < at {
			own = c
		}
	}
	if last := comments[len(comments)-1]; len(comments) > 1 && namedNote.MatchString(p.text[last.Start:last.End]) {
		own = comments[min(strings.Count(p.code[:at], "?"), len(comments)-1)]
	}
	return namedNote.ReplaceAllString(strings.TrimSpace(p.text[own.Start+len("//"):own.End]), "$1")
}
