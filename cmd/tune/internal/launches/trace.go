package launches

import (
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/internal/includes"
)

// tracer follows a block back through the names that it is made of, in the files of one unit.
type tracer struct {
	files []text
	// flagged has the macros that the unit's flags define.
	flagged  map[string]bool
	followed map[text]bool
	// cause is what varies, once something does.
	cause text
}

// uses gives each place that has a name and then the pattern.
func (x *tracer) uses(name, then string) (uses []text) {
	pattern := regexp.MustCompile(`\A` + regexp.QuoteMeta(name) + then)
	for _, f := range x.files {
		for at := range includes.Occurrences(f.String(), name) {
			if m := pattern.FindStringIndex(f.String()[at:]); m != nil {
				uses = append(uses, f.part(source.Span{Start: f.Start + at, End: f.Start + at + m[1]}))
			}
		}
	}
	return uses
}

// macro gives the macro whose definition has the text, or nothing.
func (t text) macro() string {
	if i := slices.IndexFunc(t.Scopes, func(s source.Scope) bool { return s.IsMacro && s.Holds(t.Start) }); i >= 0 {
		return t.Scopes[i].Name
	}
	return ""
}

// usesOfKernel gives the places that launch a kernel or pass it on. Those in a macro give way to the uses of that.
func (x *tracer) usesOfKernel(name string) (uses []text) {
	seen := map[string]bool{}
	for pending := x.uses(name, `\s*(?:<[^;(){}]*>\s*)?(?:<<<|[,;)])`); len(pending) > 0; pending = pending[1:] {
		if macro := pending[0].macro(); macro == "" {
			uses = append(uses, pending[0])
		} else if !seen[macro] {
			seen[macro], pending = true, append(pending, x.uses(macro, `\b`)...)
		}
	}
	return slices.DeleteFunc(uses, func(t text) bool { return strings.HasPrefix(strings.TrimSpace(t.Code[t.LineStart(t.Start):]), "#") })
}

// blocksIn gives the block of each launch in some text, and in the macros that it uses.
func (x *tracer) blocksIn(t text, expanded map[string]bool) (blocks []text) {
	for _, start := range t.find(launchStart) {
		index, end := 2, source.Closing(t.Code, start.End-1)-1
		if start.String() == "<<<" {
			index, end = 1, start.End+max(strings.Index(t.Code[start.End:], ">>>"), 0)
		} else if strings.Contains(start.String(), "Ex") {
			index = 0
		}
		if list := source.Split(t.Code, source.Span{Start: start.End, End: max(end, start.End)}, ","); index < len(list) {
			blocks = append(blocks, t.part(list[index]))
		}
	}
	for _, word := range t.find(identifier) {
		name := word.String()
		if expanded[name] {
			continue
		}
		expanded[name] = true
		for _, body := range x.values(name) {
			if body.macro() == name {
				blocks = append(blocks, x.blocksIn(body, expanded)...)
			}
		}
	}
	return blocks
}

func (x *tracer) values(name string) (values []text) {
	for _, f := range x.files {
		for _, value := range f.Values[name] {
			values = append(values, f.part(value))
		}
	}
	return values
}

// varies reports whether another configuration may give an expression another value: because a flag defines a name
// in it, or because what gives that name its value is under an #if or varies itself.
func (x *tracer) varies(t text) bool {
	if x.followed[t] {
		return false
	}
	if x.followed[t], x.cause = true, t; anyIf.MatchString(t.String()) {
		return true
	}
	return slices.ContainsFunc(t.find(identifier), func(word text) bool {
		x.cause = word
		return x.flagged[word.String()] || slices.ContainsFunc(x.origins(word), func(origin text) bool {
			x.cause = origin
			if origin.written == t.written {
				return t.IsOptional(word.Start, origin.Start) || x.varies(origin)
			}
			return origin.IsConditional(origin.Start) || x.varies(origin)
		})
	})
}

// origins gives what may give a name its value: the arguments for it if it is a parameter, and its definitions. Those in
// its own function hide all others.
func (x *tracer) origins(word text) (origins []text) {
	name, local := word.String(), []text(nil)
	position := func(list source.Span) int {
		return slices.IndexFunc(source.Split(word.Code, list, ","), func(p source.Span) bool { return source.Word(name).MatchString(word.part(p).String()) })
	}
	for _, s := range word.Scopes {
		if !s.Holds(word.Start) {
			continue
		}
		if !s.IsClass {
			local = slices.DeleteFunc(x.values(name), func(v text) bool { return v.written != word.written || !s.Holds(v.Start) })
		}
		if inTemplate, inCall := position(s.Template), position(s.Parameters); inTemplate >= 0 || inCall >= 0 {
			return append(local, x.arguments(word, s, inTemplate, inCall)...)
		}
	}
	if len(local) > 0 {
		return local
	}
	return x.values(name)
}

// arguments gives what each use of a scope passes for a parameter. A template's argument that is deduced may come from any other.
func (x *tracer) arguments(in text, s source.Scope, inTemplate, inCall int) (arguments []text) {
	if s.Name == "" { // the call that takes the lambda gives it its arguments
		return []text{in.part(source.Span{Start: s.Start, End: s.Parameters.Start})}
	}
	for _, use := range x.uses(s.Name, `\s*[<(]`) {
		if use.written == in.written && use.Start >= s.Start && use.End <= s.Parameters.Start {
			continue // its own head
		}
		list := func(open int) []source.Span { return source.Split(use.Code, source.Inside(use.Code, open), ",") }
		var given, passed []source.Span
		open := use.End - 1
		if use.Code[open] == '<' {
			given, open = list(open), source.Closing(use.Code, open)
		}
		if rest := strings.TrimSpace(use.Code[open:]); strings.HasPrefix(rest, "(") {
			passed = list(open + strings.IndexByte(use.Code[open:], '('))
		}
		switch {
		case inTemplate >= 0 && inTemplate < len(given):
			passed = given[inTemplate : inTemplate+1]
		case inTemplate < 0 && inCall < len(passed):
			passed = passed[inCall : inCall+1]
		case inTemplate < 0: // it takes the default
			passed = []source.Span{{Start: use.End, End: use.End}}
		}
		for _, argument := range passed {
			arguments = append(arguments, use.part(argument))
		}
	}
	return arguments
}
