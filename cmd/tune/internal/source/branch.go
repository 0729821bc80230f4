package source

import (
	"fmt"
	"slices"
	"strings"
)

// Branch is a bound and the condition that it stands under.
type Branch struct {
	// If is a preprocessor expression, or empty for what holds otherwise.
	If string
	// Text is as written. Attribute is the same, but with a macro's definition in the place of the macro.
	Text, Attribute string
	// Macro is the name of the macro that stands for the bound, if one does.
	Macro string
	// Varies is set for a macro that has other definitions too, so that Attribute is not every build's.
	Varies bool
	// Only is a preprocessor expression for the builds that define the macro as this one does. It is empty where the
	// target alone decides that.
	Only string
	// Irreplaceable says why no attribute can take the macro's place, even on one target. It is nil if one can.
	Irreplaceable error
	// Call is set where the macro's arguments set the bound.
	Call *Call
	// Directive and Body are the whole lines of the #if, #elif or #else, and of what follows it. Where an #else is
	// left out, both are empty and stand before the #endif.
	Directive, Body Span
}

// Branch reads text that is one attribute, one macro or nothing. It fails for a macro without a single bound.
func (m Macros) Branch(text string) (b Branch, ok bool) {
	b, ok = m.branch(text, nil)
	return b, ok && b.Irreplaceable == nil
}

// branch is Branch for any macro that stands for a bound. Among its definitions it picks the one that gives the
// arguments which the compiler saw.
func (m Macros) branch(text string, seen []string) (b Branch, ok bool) {
	b.Text = strings.TrimSpace(text)
	code := Blank(b.Text)
	at := identifier.FindStringIndex(code)
	if at == nil || attribute.MatchString(code) {
		b.Attribute = b.Text
		return b, true
	}
	use := Span{at[0], callEnd(code, at[1])}
	b.Macro = code[at[0]:at[1]]
	s := m.standsFor(code[use.Start:use.End])
	if len(s.bounds) == 0 || m.exported[b.Macro] {
		return b, false
	}
	picked := m.giving(s.bounds, seen)
	switch {
	case s.more:
		b.Irreplaceable = fmt.Errorf("its bound comes from the macro %s, which stands for more than the bound", b.Macro)
	case len(picked) != 1:
		b.Irreplaceable = fmt.Errorf("its bound comes from the macro %s, and it is not clear which of its definitions this build has", b.Macro)
	}
	bound := append(picked, s.bounds...)[0]
	b.Attribute = b.Text[:use.Start] + bound + b.Text[use.End:]
	b.Varies, b.Call = len(s.options) > 1, m.readCall(b.Text, use, bound)
	if b.Only = s.only(bound); len(seen) == 0 && !strings.HasPrefix(bound, "__maxnreg__") {
		b.Only = s.only("")
	}
	return b, true
}

// giving gives those of a macro's bounds that are likeliest to be the one whose arguments the compiler saw.
func (m Macros) giving(bounds, seen []string) (picked []string) {
	if asMany := slices.DeleteFunc(slices.Clone(bounds), func(b string) bool { return len(arguments(b)) != len(seen) }); len(asMany) > 0 {
		bounds = asMany
	}
	if len(bounds) == 1 {
		return bounds
	}
	var written []string
	for _, bound := range bounds {
		written = append(written, strings.Join(arguments(bound), ","))
	}
	for _, i := range m.closest(written, strings.Join(seen, ",")) {
		picked = append(picked, bounds[i])
	}
	return picked
}

// meaning is what one use of a macro stands for in all builds.
type meaning struct {
	// bounds are the distinct attributes.
	bounds []string
	// options has, for each of them and for "", which is none, the options of each way to come by it.
	options map[string][]string
	// more is set where other words come with a bound.
	more bool
}

func (m Macros) standsFor(use string) meaning {
	s := meaning{options: map[string][]string{}}
	for _, e := range m.expand(Squeeze(use)) {
		bound := ""
		if at := attribute.FindStringIndex(e.code); at != nil {
			bound = e.code[at[0]:Closing(e.code, at[1]-1)]
			s.more = s.more || bound != e.code
		}
		if bound != "" && s.options[bound] == nil {
			s.bounds = append(s.bounds, bound)
		}
		s.options[bound] = append(s.options[bound], strings.TrimPrefix(e.options, " && "))
	}
	return s
}

// only gives the test for the builds in which the macro stands for that bound, or nothing if it takes none.
func (s meaning) only(bound string) string {
	if len(s.options) == 1 || slices.Contains(s.options[bound], "") {
		return ""
	}
	return strings.Join(slices.Compact(s.options[bound]), " || ")
}

func (s meaning) agreeOnThreads() bool {
	threads := func(bound string) string { return withoutParentheses(arguments(bound)[0]) }
	return !slices.ContainsFunc(s.bounds, func(bound string) bool { return threads(bound) != threads(s.bounds[0]) })
}

func withoutParentheses(expression string) string {
	for strings.HasPrefix(expression, "(") && strings.HasSuffix(expression, ")") && Closing(expression, 0) == len(expression) {
		expression = strings.TrimSpace(expression[1 : len(expression)-1])
	}
	return expression
}
