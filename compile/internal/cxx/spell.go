package cxx

import (
	"bytes"
	"go/constant"
	gotoken "go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/symbol"
)

// Spelling is a template argument in the ways that a condition at a kernel's declaration can give it.
type Spelling struct {
	// Text is as the source would write it there, or empty if it cannot. Visible is set if it can in every build.
	Text    string
	Visible bool
	// Name is as nvcc and clang both print it in __PRETTY_FUNCTION__, or empty if that is not certain.
	Name string
}

var (
	plainLiteral  = regexp.MustCompile(`^(true|false|-?\d+[ul]*)$`)
	cast          = regexp.MustCompile(`^\((.+)\)-?\d+$`)
	address       = regexp.MustCompile(`^&((?:\w+::)*(\w+))$`)
	qualifiedName = regexp.MustCompile(`\b[A-Za-z_]\w*(::\w+)*`)
	// unnameable matches a lambda, a local class, a function type and a member of a class template.
	unnameable = regexp.MustCompile(`[({]|>::`)
	innerArgs  = regexp.MustCompile(`<[^<>]*>`)
	// printedAlike matches a class whose arguments are types, ints and bools, or a pointer to one.
	printedAlike = regexp.MustCompile(`^([\w:<>, -]+?)( const)?(\*?)$`)
	printedApart = regexp.MustCompile(`\b(const|volatile|\d+[ul]+)\b`)
)

// Sees reports whether every build of a kernel's declarations knows an identifier that this one gets from that line.
type Sees func(file string, line int, identifier string) bool

// Spell gives arg as it is spelled at the first site of a kernel in the given namespace, which is empty or ends in "::".
func (o *Outline) Spell(arg symbol.TemplateArg, at *Site, namespace string, sees Sees) Spelling {
	if arg.Text = o.written(arg.Text); namespace != "" {
		namespace = strings.TrimPrefix(o.written(strings.TrimSuffix(namespace, "::"))+"::", "::")
	}
	visible := func(name string, t token) bool {
		return t.start < at.head.list[0].start && sees(t.file, t.line, name[strings.LastIndex(name, ":")+1:])
	}
	var s Spelling
	switch typ, function := cast.FindStringSubmatch(arg.Text), address.FindStringSubmatch(arg.Text); {
	case plainLiteral.MatchString(arg.Text):
		if _, err := strconv.ParseInt(arg.Value, 10, 64); err == nil && arg.Text != "true" && arg.Text != "false" {
			arg.Text = arg.Value
		}
		return Spelling{Text: arg.Text, Visible: true}
	case typ != nil && arg.Value != "" && slices.Contains(typeWords, typ[1][strings.LastIndex(typ[1], " ")+1:]):
		return Spelling{Text: arg.Value, Visible: true}
	case typ != nil && arg.Value != "":
		name, declared := o.enumerator(typ[1], arg.Value)
		s = Spelling{Text: name, Visible: name != "" && visible(name, declared)}
	case function != nil:
		s = o.spellFunction(function[1], function[2], visible)
	case !unnameable.MatchString(arg.Text):
		s = o.spellType(arg.Text, visible)
	}
	s.Text = qualifiedName.ReplaceAllStringFunc(s.Text, func(name string) string { return strings.TrimPrefix(name, namespace) })
	return s
}

func (o *Outline) spellFunction(name, identifier string, visible func(string, token) bool) (s Spelling) {
	bodies := slices.DeleteFunc(slices.Clone(o.functions[identifier]), func(b *body) bool { return qualify(b.scope, identifier) != name })
	if len(bodies) == 1 { // the name of an overloaded function cannot be compared with anything
		s.Text, s.Visible = name, visible(name, bodies[0].at)
	}
	if len(bodies) > 0 && !slices.ContainsFunc(bodies, func(b *body) bool { return b.veiled }) {
		s.Name = name
	}
	return s
}

func (o *Outline) spellType(text string, visible func(string, token) bool) Spelling {
	s := Spelling{Text: text, Visible: true}
	if m := printedAlike.FindStringSubmatch(text); m != nil && !printedApart.MatchString(m[1]) {
		s.Name = strings.TrimSpace(m[2] + " " + strings.ReplaceAll(m[1], " >", ">") + " " + m[3])
	}
	for _, name := range qualifiedName.FindAllString(text, -1) {
		switch t := o.types[name]; {
		case slices.Contains(typeWords, name) || slices.Contains([]string{"void", "volatile", "true", "false"}, name):
		case t == nil:
			return Spelling{}
		default:
			// A member may be private. Clang leaves out inline namespaces and default arguments, which nvcc prints.
			if s.Visible = s.Visible && !t.member && visible(name, t.at); t.veiled || t.defaults {
				s.Name = ""
			}
		}
	}
	return s
}

// enumerator gives the qualified name of the first enumerator that has the value, or nothing, and where it stands.
func (o *Outline) enumerator(typ, value string) (string, token) {
	family := typ
	for innerArgs.MatchString(family) {
		family = innerArgs.ReplaceAllString(family, "")
	}
	t := o.types[family]
	if t == nil {
		return "", token{}
	}
	scope := typ
	if t.key == "enum" {
		scope = typ[:max(strings.LastIndex(typ, "::"), 0)]
	}
	known, next := map[string]constant.Value{}, constant.MakeInt64(0)
	for _, e := range t.enumerators.split() {
		if len(e.list) == 0 {
			continue
		}
		for i := range e.list {
			if e.is(i, "=") {
				next = evaluate(e.slice(i+1, len(e.list)), known)
				break
			}
		}
		if next.Kind() == constant.Int && next.ExactString() == value {
			return qualify(scope, e.word(0)), e.list[0]
		}
		known[e.word(0)], next = next, constant.BinaryOp(next, gotoken.ADD, constant.MakeInt64(1))
	}
	return "", token{}
}

var (
	operand       = regexp.MustCompile(`\w[\w']*`)
	integerSuffix = regexp.MustCompile(`(?i)'|[ul]+$`)
)

// evaluate gives the value of arithmetic on numbers and known names, which Go spells as C++ does. Any other is unknown.
func evaluate(expression tokens, known map[string]constant.Value) constant.Value {
	text := operand.ReplaceAllStringFunc(expression.String(), func(word string) string {
		if value, ok := known[word]; ok {
			return "(" + value.ExactString() + ")"
		}
		return integerSuffix.ReplaceAllString(word, "")
	})
	result, err := types.Eval(gotoken.NewFileSet(), nil, gotoken.NoPos, strings.ReplaceAll(text, "~", "^"))
	if err != nil || result.Value == nil || result.Value.Kind() != constant.Int {
		return constant.MakeUnknown()
	}
	return result.Value
}

var lineMarker = regexp.MustCompile(`^# \d+ (".*")`)

// Files gives the files that preprocessed text was made from, as its line markers name them.
func Files(src []byte) (files []string) {
	seen := map[string]bool{}
	for line := range bytes.Lines(src) { // a search of the whole text takes as long as to preprocess it
		marker := lineMarker.FindSubmatch(line)
		if marker == nil {
			continue
		}
		if name, err := strconv.Unquote(string(marker[1])); err == nil && !seen[name] && !strings.HasPrefix(name, "<") {
			seen[name], files = true, append(files, name)
		}
	}
	return files
}
