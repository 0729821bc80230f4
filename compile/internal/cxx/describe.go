package cxx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
)

// Place is where a declaration stands. Line is that of __global__, and its head runs from FirstLine to LastLine.
type Place struct {
	File                      string
	Line, FirstLine, LastLine int
}

// Place gives an absolute path, where dir is the compiler's working directory.
func (s *Site) Place(dir string) Place {
	global := s.head.list[s.global]
	p := Place{fspath.Resolve(dir, global.file), global.line, global.line, global.line}
	for _, t := range s.head.list {
		if t.file == global.file {
			p.FirstLine, p.LastLine = min(p.FirstLine, t.line), max(p.LastLine, t.line)
		}
	}
	return p
}

// Lines gives those of its file that hold a part of the head.
func (s *Site) Lines() (lines []int) {
	for _, t := range s.head.list {
		if t.file == s.head.list[s.global].file {
			lines = append(lines, t.line)
		}
	}
	return slices.Compact(lines)
}

// LineOf gives the line of the first attribute that matches, or failing that the line of __global__.
func (s *Site) LineOf(match func(Attribute) bool) int {
	global := s.head.list[s.global]
	if i := slices.IndexFunc(s.Attributes, match); i >= 0 {
		if t := s.Attributes[i].tokens.list[0]; t.file == global.file {
			return t.line
		}
	}
	return global.line
}

// Mentions reports whether name could be the declared name.
func (s *Site) Mentions(name string) bool { return s.mention(name) >= 0 }

// Words gives the tokens of the declaration's head.
func (s *Site) Words() []string {
	words := make([]string, len(s.head.list))
	for i := range words {
		words[i] = s.head.word(i)
	}
	return words
}

// Parameter is a parameter of a function or of a template, as written. Name may be empty.
type Parameter struct{ Type, Name string }

// Parameters gives the function parameters that follow name.
func (s *Site) Parameters(name string) []Parameter { return describe(s.parameters(name)) }

// TemplateParameters gives those of a primary template, and none for a specialisation or an instantiation.
func (s *Site) TemplateParameters() []Parameter { return describe(s.templateParameters()) }

// TemplateDefaults gives the default arguments of a primary template's last parameters.
func (s *Site) TemplateDefaults() (defaults []string) {
	for _, p := range s.templateParameters() {
		if _, value, has := strings.Cut(p.String(), "="); has {
			defaults = append(defaults, strings.TrimSpace(value))
		}
	}
	return defaults
}

func describe(list []tokens) []Parameter {
	params := make([]Parameter, len(list))
	for i, p := range list {
		params[i].Type, params[i].Name = declared(p)
	}
	return params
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
		case parameter.is(i, "(") && (parameter.is(i+1, "*") || parameter.is(i+1, "&")) && parameter.is(i+3, ")") && parameter.is(i+4, "("):
			end := parameter.closing(i+4) + 1 // a pointer to a function
			return parameter.slice(0, i+2).String() + parameter.slice(i+3, end).String(), parameter.word(i + 2)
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

// Definition gives the declaration of k that has its body, or nil. Unlike Locate it compiles only to tell namesakes
// with bodies apart, and then once for all of the unit's kernels.
func (c *Source) Definition(ctx context.Context, all []*code.Kernel, k *code.Kernel) (*Site, error) {
	namesakes := func(k *code.Kernel) []*Site {
		name := symbol.Identifier(k.Symbol)
		return slices.DeleteFunc(slices.Clone(c.Sites()), func(s *Site) bool { return !s.Defines || !s.Mentions(name) })
	}
	suspects := namesakes(k)
	if len(suspects) == 0 {
		return nil, nil
	}
	if len(suspects) == 1 {
		return suspects[0], nil
	}
	// Each definition gets its place among its namesakes as max-threads, and the other declarations lose their bounds.
	marks, done := map[*Site]int{}, map[string]bool{}
	for _, other := range all {
		if name := symbol.Identifier(other.Symbol); !done[name] {
			done[name] = true
			for i, s := range namesakes(other) {
				marks[s] = i + 1
			}
		}
	}
	var edits []draft.Edit
	for _, s := range c.Sites() {
		edits = append(edits, c.Bind(s, gpu.Bound{MaxThreads: marks[s]})...)
	}
	m, err := c.Compile(ctx, c.Text.With(edits...))
	if err != nil {
		return nil, fmt.Errorf("find the definition of %s: %w", k.Name, err)
	}
	if marked := m.Kernel(k.Signature); marked != nil && marked.Bound.MaxThreads >= 1 && marked.Bound.MaxThreads <= len(suspects) {
		return suspects[marked.Bound.MaxThreads-1], nil
	}
	return suspects[0], nil
}
