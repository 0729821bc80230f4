package source

import (
	"slices"
	"strings"
)

// conditional is the branches from an #if to its #endif. Where an #else is left out, the last stands for it.
type conditional []Branch

// readConditionals gives those of some code, in the order of their #if.
func readConditionals(code string) (all []conditional) {
	var open []int
	for _, at := range directive.FindAllStringSubmatchIndex(code, -1) {
		keyword, condition := code[at[2]:at[3]], Squeeze(code[at[4]:at[5]])
		if strings.HasPrefix(keyword, "if") {
			open, all = append(open, len(all)), append(all, nil)
		} else if len(open) == 0 || !strings.HasPrefix(keyword, "el") && keyword != "endif" {
			continue
		}
		c := &all[open[len(open)-1]]
		if len(*c) > 0 {
			(*c)[len(*c)-1].Body.End = at[0]
		}
		b := Branch{If: condition, Directive: Span{at[0], at[1]}, Body: Span{at[1], len(code)}}
		switch {
		case strings.HasSuffix(keyword, "ndef"):
			b.If = "!defined(" + condition + ")"
		case strings.HasSuffix(keyword, "def"):
			b.If = "defined(" + condition + ")"
		case keyword == "else":
			b.If = ""
		case keyword == "endif":
			if open = open[:len(open)-1]; (*c)[len(*c)-1].If == "" {
				continue
			}
			b = Branch{Directive: Span{at[0], at[0]}, Body: Span{at[0], at[0]}}
		}
		*c = append(*c, b)
	}
	return all
}

// span runs from the #if up to the #endif.
func (c conditional) span() Span { return Span{c[0].Directive.Start, c[len(c)-1].Body.End} }

// branchAt gives the index of the branch that holds any of the offsets, or -1.
func (c conditional) branchAt(offsets ...int) int {
	return slices.IndexFunc(c, func(b Branch) bool { return slices.ContainsFunc(offsets, b.Body.Holds) })
}

// tests gives the expressions that all hold where a branch is taken.
func (c conditional) tests(branch int) (tests []string) {
	for i, b := range c[:branch+1] {
		switch simple := !strings.ContainsAny(b.If, " <>=&|?+-*/%^"); {
		case b.If == "":
		case i == branch && simple:
			tests = append(tests, b.If)
		case i == branch:
			tests = append(tests, "("+b.If+")")
		case simple:
			tests = append(tests, strings.TrimPrefix("!"+b.If, "!!"))
		default:
			tests = append(tests, "!("+b.If+")")
		}
	}
	return tests
}

// without gives a view of the file that has no statements in the spans.
func (f *File) without(spans []Span) *File {
	view, statements := *f, []byte(f.statements)
	for _, s := range spans {
		copy(statements[s.Start:], spaces(f.statements[s.Start:s.End]))
	}
	view.statements = string(statements)
	return &view
}

// along gives a view without the branches that no build takes together with the offsets.
func (f *File) along(offsets ...int) *File {
	var others []Span
	for _, c := range f.conditionals {
		for i, taken := 0, c.branchAt(offsets...); taken >= 0 && i < len(c); i++ {
			if i != taken {
				others = append(others, c[i].Body)
			}
		}
	}
	return f.without(others)
}

// skipped gives the branches in or around a span that hold none of the offsets.
func (f *File) skipped(s Span, offsets []int) (spans []Span) {
	for _, c := range f.conditionals {
		for _, b := range c {
			if c.span().Start < s.End && c.span().End > s.Start && !slices.ContainsFunc(offsets, b.Body.Holds) {
				spans = append(spans, b.Body)
			}
		}
	}
	return spans
}

// testsBetween gives the expressions that must hold for a build that reads the offset from to read the offset to.
func (f *File) testsBetween(from, to int) (tests []string) {
	for _, c := range f.conditionals {
		if i := c.branchAt(to); i >= 0 && i != c.branchAt(from) {
			tests = append(tests, c.tests(i)...)
		}
	}
	return tests
}
