package cxx

import (
	"go/constant"
	gotoken "go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/symbol"
)

// Spelling is a template argument as the source would write it at a kernel's declaration.
type Spelling struct {
	// Text is empty if the argument cannot be named there.
	Text string
	// Forward is a declaration that must come before the kernel's, as in "struct Tile;", or empty.
	Forward string
}

var (
	plainLiteral  = regexp.MustCompile(`^(true|false|-?\d+[ul]*)$`)
	cast          = regexp.MustCompile(`^\((.+)\)-?\d+$`)
	address       = regexp.MustCompile(`^&((?:\w+::)*(\w+))$`)
	qualifiedName = regexp.MustCompile(`\b[A-Za-z_]\w*(::\w+)*`)
	// unnameable matches a lambda, a local class, a function type and a member of a class template.
	unnameable = regexp.MustCompile(`[({]|>::`)
	innerArgs  = regexp.MustCompile(`<[^<>]*>`)
)

// Spell gives arg as it is written at the site of a kernel in the given namespace, which is empty or ends in "::".
// Other units may have the site too, so sees says whether its file is sure to know an identifier of another file.
func (o *Outline) Spell(arg symbol.TemplateArg, at *Site, namespace string, sees func(file, other, identifier string) bool) Spelling {
	site, scopesAsDeclared := at.head.list[0], strings.TrimPrefix(arg.Text, namespace)
	if arg.Text = o.written(arg.Text); namespace != "" {
		namespace = strings.TrimPrefix(o.written(strings.TrimSuffix(namespace, "::"))+"::", "::")
	}
	declared := func(name string, t token) bool {
		return t.start < site.start && (t.file == site.file || sees(site.file, t.file, name[strings.LastIndex(name, ":")+1:]))
	}
	if plainLiteral.MatchString(arg.Text) {
		if _, err := strconv.ParseInt(arg.Value, 10, 64); err == nil && arg.Text != "true" && arg.Text != "false" {
			return Spelling{Text: arg.Value}
		}
		return Spelling{Text: arg.Text}
	}
	if typ := cast.FindStringSubmatch(arg.Text); typ != nil && arg.Value != "" {
		if slices.Contains(typeWords, typ[1][strings.LastIndex(typ[1], " ")+1:]) {
			return Spelling{Text: arg.Value}
		}
		return Spelling{Text: strings.TrimPrefix(o.enumerator(typ[1], arg.Value, declared), namespace)}
	}
	if name := address.FindStringSubmatch(arg.Text); name != nil {
		// The name of an overloaded function cannot be compared with anything.
		bodies := slices.DeleteFunc(slices.Clone(o.functions[name[2]]), func(b *body) bool { return qualify(b.scope, name[2]) != name[1] })
		if len(bodies) != 1 || !declared(name[1], bodies[0].at) {
			return Spelling{}
		}
		return Spelling{Text: strings.TrimPrefix(name[1], namespace)}
	}
	if unnameable.MatchString(arg.Text) {
		return Spelling{}
	}
	s := Spelling{Text: arg.Text}
	for _, name := range qualifiedName.FindAllString(arg.Text, -1) {
		short, t := strings.TrimPrefix(name, namespace), o.types[name]
		switch {
		case slices.Contains(typeWords, name) || slices.Contains([]string{"void", "volatile", "true", "false"}, name):
		case t == nil || t.member:
			return Spelling{}
		case declared(name, t.at):
		case short == scopesAsDeclared && strings.HasPrefix(name, namespace) && !t.fileLocal && !strings.HasPrefix(t.key, "enum"):
			scopes := strings.Split(short, "::")
			s.Forward = t.key + " " + scopes[len(scopes)-1] + ";"
			for _, scope := range slices.Backward(scopes[:len(scopes)-1]) {
				s.Forward = "namespace " + scope + " { " + s.Forward + " }"
			}
		default:
			return Spelling{}
		}
	}
	s.Text = qualifiedName.ReplaceAllStringFunc(s.Text, func(name string) string { return strings.TrimPrefix(name, namespace) })
	return s
}

// enumerator gives the qualified name of the first enumerator that has the value, if it counts as declared.
func (o *Outline) enumerator(typ, value string, declared func(name string, t token) bool) string {
	family := typ
	for innerArgs.MatchString(family) {
		family = innerArgs.ReplaceAllString(family, "")
	}
	t := o.types[family]
	if t == nil || len(t.enumerators.list) == 0 || !declared(family, t.enumerators.list[0]) {
		return ""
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
			return qualify(scope, e.word(0))
		}
		known[e.word(0)], next = next, constant.BinaryOp(next, gotoken.ADD, constant.MakeInt64(1))
	}
	return ""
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

var lineMarker = regexp.MustCompile(`(?m)^# \d+ (".*")`)

// Files gives the files that preprocessed text was made from, as its line markers name them.
func Files(src []byte) (files []string) {
	seen := map[string]bool{}
	for _, marker := range lineMarker.FindAllSubmatch(src, -1) {
		if name, err := strconv.Unquote(string(marker[1])); err == nil && !seen[name] && !strings.HasPrefix(name, "<") {
			seen[name], files = true, append(files, name)
		}
	}
	return files
}
