package cxx

import (
	"slices"
	"strings"
)

// Outline lists the types, enumerators and lambdas of preprocessed C++. It is read from brackets and a few
// keywords, so whatever is built on it is checked by compiling.
type Outline struct {
	// types has the first declaration of each class and enumeration, by qualified name.
	types map[string]*declaredType
	// functions has the bodies of functions, by unqualified name.
	functions map[string][]*body
	// inline has the inline namespaces, which no other name here includes.
	inline map[string]bool
}

// written takes the inline namespaces out of the names in text. A symbol has them, and people leave them out.
func (o *Outline) written(text string) string {
	return qualifiedName.ReplaceAllStringFunc(text, func(name string) (short string) {
		for part := range strings.SplitSeq(name, "::") {
			if longer := qualify(short, part); !o.inline[longer] {
				short = longer
			}
		}
		return short
	})
}

// declaredType is a class or an enumeration.
type declaredType struct {
	// key is "struct", "class", "union", "enum" or "enum class".
	key string
	// at is where it is first declared.
	at token
	// member is set for a type inside a class, and veiled for one in an unnamed or an inline namespace.
	member, veiled bool
	// defaults is set for a template that has default arguments.
	defaults bool
	// enumerators are the tokens between an enumeration's braces.
	enumerators tokens
}

// body is that of a function or of a lambda.
type body struct {
	// at is a function's opening brace, and scope the namespace or class that it stands in.
	at    token
	scope string
	// veiled is as for a declaredType.
	veiled bool
	// context is the names of the scopes around a function, and the words before its own name.
	context []string
	// templateParams are the names of a function's own.
	templateParams []string
	lambdas        []*Lambda
	// discards is set where an `if constexpr` may leave lambdas out of an instantiation.
	discards bool
}

type scopeKind int

const (
	block       scopeKind = iota // statements, or extern "C"
	initializer                  // braces that are part of an expression
	namespace
	class
	enumeration
	function
	lambda
)

// scope is a pair of braces that the reader is inside.
type scope struct {
	kind scopeKind
	// name is qualified, and that of the nearest namespace or class.
	name           string
	member, veiled bool
	// body is that of the nearest function or lambda.
	body *body
	// lambda is the one whose braces these are.
	lambda *Lambda
	// declares is the type whose braces these are. unnamed is one just closed, which a typedef may be about to name.
	declares, unnamed *declaredType
	// head is the statement so far, with a "}" for each pair of braces in it. depth counts its open parentheses.
	head  tokens
	depth int
}

type outliner struct {
	*Outline
	stack []*scope
	// seen counts the lambdas so far.
	seen map[lambdaKey]int
}

type lambdaKey struct {
	file, tokens string
	line         int
}

// ReadOutline reads preprocessed C++.
func ReadOutline(src []byte) *Outline {
	o := outliner{&Outline{map[string]*declaredType{}, map[string][]*body{}, map[string]bool{}}, []*scope{{kind: namespace, head: tokens{src: src}}}, map[lambdaKey]int{}}
	l := lexer{src: src, line: 1}
	for t, ok := l.next(); ok; t, ok = l.next() {
		in := o.stack[len(o.stack)-1]
		switch c := src[t.start]; {
		case c == '{':
			o.stack = append(o.stack, o.open(in, t))
		case c == '}':
			o.close(t)
		case c == ';' && in.depth == 0:
			o.declare(in)
			in.head.list, in.unnamed = in.head.list[:0], nil
		default:
			in.add(t)
		}
	}
	return o.Outline
}

func (s *scope) add(t token) {
	s.head.list = append(s.head.list, t)
	switch last := len(s.head.list) - 1; s.head.src[t.start] {
	case '(':
		s.depth++
		if s.body != nil && s.head.is(last-1, "constexpr") {
			s.body.discards = true
		}
	case ')':
		s.depth = max(s.depth-1, 0)
	}
}

// open tells from the statement so far what a brace begins.
func (o *outliner) open(in *scope, brace token) *scope {
	s := &scope{name: in.name, member: in.member, veiled: in.veiled, body: in.body, head: tokens{src: in.head.src}}
	if l := readLambda(in.head, brace); l != nil {
		s.kind, s.body, s.lambda = lambda, &l.body, l
		if in.body != nil {
			in.body.lambdas = append(in.body.lambdas, l)
		}
		return s
	}
	if in.depth > 0 || in.kind == initializer || in.kind == enumeration {
		s.kind = initializer
		return s
	}
	h := readHead(in.head)
	switch {
	case h.key == "namespace":
		if h.inline && h.name != "" {
			o.inline[qualify(s.name, h.name)] = true
		}
		name := qualify(s.name, h.name)
		s.kind, s.name = namespace, o.written(name)
		s.veiled = s.veiled || h.name == "" || s.name != name
	case h.initializes:
		s.kind = initializer
	case h.function != "" && in.body == nil:
		s.kind, s.body = function, &body{at: brace, scope: in.name, veiled: in.veiled, context: append(strings.Split(in.name, "::"), h.qualifiers...), templateParams: h.templateParams}
		o.functions[h.function] = append(o.functions[h.function], s.body)
	case strings.HasPrefix(h.key, "enum"):
		s.kind, s.declares = enumeration, o.record(in, h, brace)
	case h.key != "":
		s.kind, s.declares = class, o.record(in, h, brace)
		s.name, s.member, s.body = qualify(s.name, h.name), true, nil
	}
	return s
}

func (o *outliner) close(brace token) {
	if len(o.stack) == 1 {
		return
	}
	s, in := o.stack[len(o.stack)-1], o.stack[len(o.stack)-2]
	o.stack = o.stack[:len(o.stack)-1]
	if l := s.lambda; l != nil {
		l.Text = in.head.src[l.start:brace.end]
		key := lambdaKey{l.File, l.tokens(), l.Line}
		l.Twins = o.seen[key]
		o.seen[key]++
	}
	if s.kind == enumeration {
		s.declares.enumerators = s.head
	}
	switch s.kind {
	case initializer, lambda, class, enumeration:
		in.head.list, in.unnamed = append(in.head.list, brace), s.declares
	default:
		in.head.list = in.head.list[:0]
	}
}

// declare notes a statement such as "struct Tile;" or "typedef struct {...} Tile;".
func (o *outliner) declare(in *scope) {
	last := len(in.head.list) - 1
	if in.body != nil || last < 1 || !in.head.isIdentifier(last) {
		return
	}
	name := qualify(in.name, in.head.word(last))
	if in.unnamed != nil && in.head.is(0, "typedef") && o.types[name] == nil {
		o.types[name] = in.unnamed
	} else if (in.head.is(last-1, "struct") || in.head.is(last-1, "class")) && !in.head.is(last-2, "friend") {
		o.record(in, readHead(in.head), in.head.list[last])
	}
}

func (o *outliner) record(in *scope, h head, at token) *declaredType {
	name := qualify(in.name, h.name)
	if t := o.types[name]; t != nil && h.name != "" && in.body == nil {
		t.defaults = t.defaults || h.defaults
		return t
	}
	t := &declaredType{key: h.key, at: at, member: in.member, veiled: in.veiled, defaults: h.defaults}
	if h.name != "" && in.body == nil {
		o.types[name] = t
	}
	return t
}

func qualify(scope, name string) string {
	if scope == "" || name == "" {
		return scope + name
	}
	return scope + "::" + name
}

// head is what the tokens before a brace say.
type head struct {
	// key is "namespace" or that of a declaredType, and name is what it declares.
	key, name string
	inline    bool
	// function is the word before the parameters, and qualifiers are the words before that.
	function                   string
	qualifiers, templateParams []string
	// defaults is set where a template parameter has a default.
	defaults bool
	// initializes is set where the brace follows "=", or a member's name in a constructor's list.
	initializes bool
}

// notFunctions are the words before a parenthesis that do not name a function.
var notFunctions = []string{"__attribute__", "__declspec", "alignas", "decltype", "__typeof__", "requires", "explicit"}

func readHead(ts tokens) (h head) {
	named := false // a base class or an underlying type may follow the name
	for i := 0; i < len(ts.list); i++ {
		switch word := ts.word(i); {
		case word == "template" && ts.is(i+1, "<"):
			h.templateParams, h.defaults = nil, strings.Contains(ts.inside(i+1).String(), "=")
			for _, p := range describe(ts.inside(i + 1).split()) {
				h.templateParams = append(h.templateParams, p.Name)
			}
			i = ts.closing(i + 1)
		case slices.Contains(notFunctions, word) && ts.is(i+1, "("):
			i = ts.closing(i + 1)
		case word == "operator":
			h.function = word
			return h
		case word == "(" && len(h.qualifiers) > 0:
			h.function, h.key, h.initializes = h.qualifiers[len(h.qualifiers)-1], "", endsInMember(ts, ts.closing(i))
			return h
		case word == "=":
			h.initializes = true
			return h
		case word == "<" || ts.opens(i):
			i = ts.closing(i)
		case word == ":":
			named = named || h.key != "" && !ts.is(i+1, ":") && !ts.is(i-1, ":")
		case word == "inline":
			h.inline = true
		case h.key == "enum" && (word == "class" || word == "struct"):
			h.key = "enum class"
		case word == "namespace" || word == "struct" || word == "class" || word == "union" || word == "enum":
			h.key = word
		case ts.isIdentifier(i):
			if h.qualifiers = append(h.qualifiers, word); h.key != "" && !named && word != "final" {
				h.name = qualify(h.name, word)
			}
		}
	}
	return h
}

// endsInMember reports whether the head of a constructor, whose parameters end at i, stops at a member's braces.
func endsInMember(ts tokens, i int) bool {
	last := len(ts.list) - 1
	for ; i < last; i++ {
		if ts.is(i, ":") && !ts.is(i+1, ":") && !ts.is(i-1, ":") {
			return ts.isIdentifier(last) || ts.is(last, ">")
		}
	}
	return false
}
