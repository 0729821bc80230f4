package cxx

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/draft"
)

// Site is a declaration that carries __global__, up to its body or semicolon. Finding sites takes no
// knowledge of C++ beyond brackets; which kernel a site declares is for the compiler to say.
type Site struct {
	head tokens
	// global is the index of the last token of the attribute list that holds __global__.
	global     int
	Attributes []Attribute
	// Defines is set where a body follows.
	Defines bool
	// scope is the same for sites that stand in the same namespace or class, and for no others.
	scope string
}

// Attribute is one entry of an __attribute__((...)) list.
type Attribute struct {
	Name string
	Args []string
	// List is equal for the entries of one list.
	List   int
	tokens tokens
}

// FindSites lists the kernel declarations of preprocessed C++.
func FindSites(src []byte) []*Site {
	var sites []*Site
	l := lexer{src: src, line: 1}
	head, depth, global := tokens{src: src}, 0, false
	var scopes []string
	for t, ok := l.next(); ok; t, ok = l.next() {
		switch c := src[t.start]; {
		case c == '(':
			depth++
		case c == ')':
			depth = max(depth-1, 0)
		case depth == 0 && (c == ';' || c == '{' || c == '}'):
			if global {
				if s := newSite(tokens{src, slices.Clone(head.list)}); s != nil {
					s.Defines, s.scope = c == '{', strings.Join(scopes, "")
					sites = append(sites, s)
				}
			}
			switch c {
			case '{':
				scopes = append(scopes, scopeOpened(head, t))
			case '}':
				scopes = scopes[:max(len(scopes)-1, 0)]
			}
			head.list, global = head.list[:0], false
			continue
		}
		head.list = append(head.list, t)
		global = global || depth == 2 && head.is(len(head.list)-1, "global")
	}
	return sites
}

// scopeOpened names what a brace begins. Only a namespace can be opened twice, so all else goes by its offset.
func scopeOpened(head tokens, brace token) string {
	switch {
	case head.is(0, "namespace"):
		return readHead(head).name + "::"
	case head.is(0, "extern") && len(head.list) == 2:
		return ""
	}
	return strconv.Itoa(brace.start) + "::"
}

func newSite(head tokens) *Site {
	s := &Site{head: head}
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

func (s *Site) addAttribute(entry tokens, listEnd int) {
	if len(entry.list) == 0 {
		return
	}
	a := Attribute{Name: entry.word(0), List: listEnd, tokens: entry}
	if entry.is(1, "(") {
		for _, arg := range entry.inside(1).split() {
			a.Args = append(a.Args, arg.String())
		}
	}
	if a.Name == "global" {
		s.global = listEnd
	}
	s.Attributes = append(s.Attributes, a)
}

// mention gives the index of name where it could be the declared name, or -1.
func (s *Site) mention(name string) int {
	if list := s.head.list; !bytes.Contains(s.head.src[list[0].start:list[len(list)-1].end], []byte(name)) { // as for most kernels
		return -1
	}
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

func (s *Site) parameters(name string) []tokens {
	i := s.mention(name) + 1
	if s.head.is(i, "<") {
		i = s.head.closing(i) + 1
	}
	if !s.head.is(i, "(") {
		return nil
	}
	return s.head.inside(i).split()
}

func (s *Site) templateParameters() []tokens {
	for i := range s.global {
		if s.head.is(i, "template") && s.head.is(i+1, "<") {
			return s.head.inside(i + 1).split()
		}
	}
	return nil
}

// Replace takes out the attributes that match and puts text after __global__. It leaves the line
// markers between their tokens alone, so that the compiler's messages still point at the user's lines.
func (s *Site) Replace(match func(Attribute) bool, text string) []draft.Edit {
	at := s.head.list[s.global].end
	edits := []draft.Edit{draft.Replace(at, at, " "+text+" ")}
	for _, a := range s.Attributes {
		if match(a) {
			for _, t := range a.tokens.list {
				edits = append(edits, draft.Replace(t.start, t.end, " "))
			}
		}
	}
	return edits
}
