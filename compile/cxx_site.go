package compile

import "slices"

// site is a declaration that carries __global__, up to its body or semicolon. Finding sites takes no
// knowledge of C++ beyond brackets; which kernel a site declares is for the compiler to say.
type site struct {
	head tokens
	// global is the index of the last token of the attribute list that holds __global__.
	global     int
	attributes []attribute
	// defines is set where a body follows.
	defines bool
}

// attribute is one entry of an __attribute__((...)) list.
type attribute struct {
	name   string
	args   []string
	tokens tokens
}

// findSites lists the kernel declarations of preprocessed C++.
func findSites(src []byte) []*site {
	var sites []*site
	l := lexer{src: src, line: 1}
	head, depth, global := tokens{src: src}, 0, false
	for t, ok := l.next(); ok; t, ok = l.next() {
		switch c := src[t.start]; {
		case c == '(':
			depth++
		case c == ')':
			depth = max(depth-1, 0)
		case depth == 0 && (c == ';' || c == '{' || c == '}'):
			if global {
				if s := newSite(tokens{src, slices.Clone(head.list)}); s != nil {
					s.defines = c == '{'
					sites = append(sites, s)
				}
			}
			head.list, global = head.list[:0], false
			continue
		}
		head.list = append(head.list, t)
		global = global || depth == 2 && head.is(len(head.list)-1, "global")
	}
	return sites
}

func newSite(head tokens) *site {
	s := &site{head: head}
	for i := 0; i < len(head.list); i++ {
		if head.is(i-1, "__attribute__") && head.is(i, "(") && head.is(i+1, "(") {
			for _, entry := range head.inside(i + 1).split() {
				s.addAttribute(entry, head.closing(i))
			}
		}
		if head.opens(i) {
			i = head.closing(i)
		}
	}
	if s.global == 0 {
		return nil
	}
	return s
}

func (s *site) addAttribute(entry tokens, listEnd int) {
	if len(entry.list) == 0 {
		return
	}
	a := attribute{name: entry.word(0), tokens: entry}
	if entry.is(1, "(") {
		for _, arg := range entry.inside(1).split() {
			a.args = append(a.args, arg.String())
		}
	}
	if a.name == "global" {
		s.global = listEnd
	}
	s.attributes = append(s.attributes, a)
}

// mention gives the index of name where it could be the declared name, or -1.
func (s *site) mention(name string) int {
	for i := 0; i < len(s.head.list); i++ {
		if s.head.is(i, name) && (s.head.is(i+1, "(") || s.head.is(i+1, "<")) {
			return i
		}
		if s.head.opens(i) {
			i = s.head.closing(i)
		}
	}
	return -1
}

// parameters gives the function parameters that follow name.
func (s *site) parameters(name string) []tokens {
	i := s.mention(name) + 1
	if s.head.is(i, "<") {
		i = s.head.closing(i) + 1
	}
	if !s.head.is(i, "(") {
		return nil
	}
	return s.head.inside(i).split()
}

// templateParameters gives those of a primary template, and none for a specialisation or an instantiation.
func (s *site) templateParameters() []tokens {
	for i := range s.global {
		if s.head.is(i, "template") && s.head.is(i+1, "<") {
			return s.head.inside(i + 1).split()
		}
	}
	return nil
}

// replace takes out the attributes that match and puts text after __global__. It leaves the line
// markers between their tokens alone, so that the compiler's messages still point at the user's lines.
func (s *site) replace(match func(attribute) bool, text string) []edit {
	at := s.head.list[s.global].end
	edits := []edit{{at, at, " " + text + " "}}
	for _, a := range s.attributes {
		if match(a) {
			for _, t := range a.tokens.list {
				edits = append(edits, edit{t.start, t.end, " "})
			}
		}
	}
	return edits
}

// declared splits a parameter such as "const float* in = nullptr" into its type and its name, if it has one.
func declared(parameter tokens) (typ, name string) {
	last, array := len(parameter.list)-1, ""
	for i := 0; i <= last; i++ {
		switch {
		case parameter.is(i, "="):
			last = i - 1
		case parameter.is(i, "["):
			last, array = i-1, "*"
		case parameter.opens(i), parameter.is(i, "<"):
			i = parameter.closing(i)
		}
	}
	if last < 1 || !parameter.isIdentifier(last) || parameter.is(last-1, ":") || slices.Contains(typeWords, parameter.word(last)) {
		return parameter.slice(0, last+1).String() + array, ""
	}
	return parameter.slice(0, last).String() + array, parameter.word(last)
}

// typeWords can end a parameter that has no name.
var typeWords = []string{"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const", "__restrict__", "__restrict"}
