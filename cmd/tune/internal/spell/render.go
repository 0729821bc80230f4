package spell

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/gpu"
)

// Layout says how an attribute is written out.
type Layout struct {
	// Indent begins each line but the directives.
	Indent string
	// Kernel is the identifier that conditions are named after. If it is empty, a condition that both arguments need
	// is written twice.
	Kernel string
	// HIP is set where hipcc may read the attribute. Its macro splits at any comma outside parentheses.
	HIP bool
	// Unbounded is the max-threads that stands for none: 0, which HIP refuses, or else the build's default.
	Unbounded int
}

// LayoutFor gives the layout for an attribute that only the unit's target reads.
func LayoutFor(u *compile.Unit) Layout {
	return Layout{HIP: u.Arch.Vendor() == gpu.AMD, Unbounded: u.DefaultThreads()}
}

// piece is "CONDITION ? VALUE :" or the end of an argument.
type piece struct{ note, text string }

// Lines gives the attribute, which is no line at all for no bound and no note.
func (a *Attribute) Lines(l Layout) []string {
	var before, after []string
	own := a.rest(l)
	args := make([][]piece, len(own))
	shared, sharedArg := a.sharedTests()
	if len(shared) > 0 {
		args[sharedArg] = []piece{{text: l.protect(strings.Join(negate(shared), " || ")) + " ? " + own[sharedArg] + " :"}}
	}
	for i, c := range a.Cases {
		tests := slices.DeleteFunc(slices.Clone(c.When), func(test string) bool { return slices.Contains(shared, test) })
		condition, note := strings.Join(tests, " && "), c.Note
		if l.Kernel != "" && c.Values[0] != "" && c.Values[1] != "" && !a.onlyTestsOwn(c) {
			macro := strings.ToUpper(l.Kernel) + "_TUNED"
			if len(a.Cases) > 1 {
				macro += "_" + strconv.Itoa(i+1)
			}
			before, after = append(l.commented(before, note), fmt.Sprintf("#define %s (%s)", macro, condition)), append(after, "#undef "+macro)
			condition, note = macro, ""
		} else {
			condition = l.protect(condition)
		}
		for arg, value := range c.Values {
			if value == "0" && arg == 0 {
				value = strconv.Itoa(l.Unbounded)
			}
			if value != "" {
				args[arg], note = append(args[arg], piece{note, condition + " ? " + value + " :"}), ""
			}
		}
	}
	for arg := range own {
		args[arg] = append(args[arg], piece{text: l.protect(own[arg])})
	}
	if isZero := func(arg int) bool { return len(args[arg]) == 1 && cmp.Or(a.Own[arg], "0") == "0" && a.lambda == "" }; len(args) == 2 && isZero(1) {
		if args = args[:1]; isZero(0) {
			return l.commented(nil, a.Note)
		}
	}
	return slices.Concat(before, l.call(args, a.Note), after)
}

// Arguments gives the attribute's arguments, each on one line. There are at least two.
func (a *Attribute) Arguments() []string {
	args := slices.Clone(a.Own)
	if a.lambda != "" {
		args = a.rest(Layout{})
	}
	for _, c := range slices.Backward(a.Cases) {
		for arg, value := range c.Values {
			if value != "" {
				args[arg] = fmt.Sprintf("%s ? %s : %s", strings.Join(c.When, " && "), value, cmp.Or(args[arg], "0"))
			}
		}
	}
	return args
}

// LeavesUnbounded reports whether the attribute gives some instantiation no max-threads, though it has to say one.
func (a *Attribute) LeavesUnbounded() bool {
	return cmp.Or(a.Own[0], "0") == "0" && (len(a.Cases) > 0 || a.lambda != "") || slices.ContainsFunc(a.Cases, func(c Case) bool { return c.Values[0] == "0" })
}

// onlyTestsOwn reports whether a case has no tests but those of the source's own arguments, which no name says better.
func (a *Attribute) onlyTestsOwn(c Case) bool {
	return !slices.ContainsFunc(c.When, func(test string) bool { return !a.testsOwn(test) })
}

func (a *Attribute) testsOwn(test string) bool {
	return strings.HasPrefix(test, OwnTest(a.Own[0], "")) || strings.HasPrefix(test, OwnTest(a.Own[1], ""))
}

func (l Layout) protect(expression string) string {
	if l.HIP && len(source.Split(strings.ReplaceAll(expression, "<", " "), source.Span{End: len(expression)}, ",")) > 1 {
		return "(" + expression + ")"
	}
	return expression
}

func (l Layout) commented(lines []string, note string) []string {
	if note == "" {
		return lines
	}
	return append(lines, fmt.Sprintf("%.*s", source.Columns, l.Indent+"// "+Comment(note)))
}

func (l Layout) trailed(p piece) string { return l.Indent + p.text + "  // " + Comment(p.note) }

// mostOnALine is how many pieces of an argument share a line, once the attribute needs several lines.
const mostOnALine = 3

// call gives one line where that has room, and else a line for each piece.
func (l Layout) call(args [][]piece, note string) []string {
	var texts, notes []string
	for _, pieces := range args {
		var words []string
		for _, p := range pieces {
			if words = append(words, p.text); p.note != "" {
				notes = append(notes, p.note)
			}
		}
		texts = append(texts, strings.Join(words, " "))
	}
	line := l.Indent + "__launch_bounds__(" + strings.Join(texts, ", ") + ")"
	if notes = slices.Compact(notes); len(notes) == 1 {
		note = notes[0]
	}
	switch trailing := line + "  // " + Comment(note); {
	case len(notes) > 1 || !source.Fits(line):
	case note != "" && source.Fits(trailing):
		return []string{trailing}
	default:
		return append(l.commented(nil, note), line)
	}
	var lines []string
	if len(notes) == 0 {
		lines = l.commented(nil, note)
	}
	lines = append(lines, l.Indent+"__launch_bounds__(")
	l.Indent += "    "
	beside := len(notes) > 1 && !slices.ContainsFunc(slices.Concat(args...), func(p piece) bool { return p.note != "" && !source.Fits(l.trailed(p)) })
	for i, pieces := range args {
		if whole := l.Indent + texts[i]; len(notes) <= 1 && len(pieces) <= mostOnALine && source.Fits(whole+",") {
			pieces = []piece{{cmp.Or(pieces[0].note, pieces[min(1, len(pieces)-1)].note), texts[i]}}
		}
		for _, p := range pieces {
			if beside && p.note != "" {
				lines = append(lines, l.trailed(p))
			} else {
				lines = append(l.commented(lines, p.note), l.Indent+p.text)
			}
		}
		lines[len(lines)-1] += ","
	}
	lines[len(lines)-1] = strings.TrimSuffix(lines[len(lines)-1], ",") + ")"
	return lines
}
