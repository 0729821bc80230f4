package source

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Call is a use of a macro whose arguments set a bound, as in BOUNDS(kThreads, 2). It is edited as the attribute that has
// those arguments. The macro may work on them further, so only the compiler can say which bound an edit gives.
type Call struct {
	// Attribute is the call's text, with a __launch_bounds__ of those arguments in the call's place.
	Attribute string
	// Slots are for max-threads and the second argument.
	Slots [2]Slot

	name string
	// args are the code of the arguments, and written is their text, with its literals and comments.
	args, written []string
}

// Slot says how a macro comes by one argument of its bound.
type Slot struct {
	// Set is true where one of the call's arguments gives it.
	Set bool
	// Computed is true where the macro works it out from the call's arguments, as when it fits the blocks to each GPU.
	Computed bool

	// index is that of the call's argument. It is one past the last where the call may take another.
	index int
	// exposed is true where an operator of the macro's could bind more tightly than one in the argument.
	exposed bool
}

// A mark stands for one of a call's arguments, to show where that ends up.
const markPrefix = "lbtune_argument_"

var (
	mark         = regexp.MustCompile(`\b` + markPrefix + `(\d+)\b`)
	enclosedMark = regexp.MustCompile(`(^|[^\w\s>]|\s)\(\s*(` + markPrefix + `\d+)\s*\)`)
	// wholeMark matches a mark that may be the value: all of an expression, of a choice's answer, or of an argument.
	wholeMark = regexp.MustCompile(`(?:^|[?:,(])\s*` + markPrefix + `(\d+)\s*(?:$|[:,)])`)
)

// readCall gives the call at a span of some text, or nil if no argument of it sets a part of the bound, which is what
// it stands for in this build.
func (m Macros) readCall(text string, use Span, bound string) *Call {
	code := Blank(text)[use.Start:use.End]
	c := &Call{name: identifier.FindString(code), args: arguments(code)}
	if len(c.args) == 0 {
		return nil
	}
	for _, at := range argumentSpans(code) {
		c.written = append(c.written, strings.TrimLeft(text[use.Start+at.Start:use.Start+at.End], " "))
	}
	marked := func(n int) meaning {
		marks := make([]string, n)
		for i := range marks {
			marks[i] = markPrefix + strconv.Itoa(i)
		}
		return m.standsFor(c.name + "(" + strings.Join(marks, ", ") + ")")
	}
	unmarked := func(code string) string {
		return mark.ReplaceAllStringFunc(code, func(word string) string {
			if n := marksIn(mark, word)[0]; n < len(c.args) {
				return c.args[n]
			}
			return word
		})
	}
	s := marked(len(c.args))
	taken := slices.IndexFunc(s.bounds, func(b string) bool { return unmarked(b) == bound })
	if taken < 0 || !strings.HasPrefix(bound, "__launch_bounds__") {
		return nil
	}
	if longer := marked(len(c.args) + 1); len(s.bounds) == 1 && len(longer.bounds) == 1 && len(arguments(bound)) == 1 {
		s = longer
	}
	if c.readSlots(arguments(s.bounds[taken]), s.bounds); !c.Slots[0].Set && !c.Slots[1].Set {
		return nil
	}
	// Where the call does not give max-threads, a test of the macro's own still keeps the winner from other blocks.
	own := []string{"1", "0"}
	if s.agreeOnThreads() {
		own[0] = unmarked(arguments(s.bounds[taken])[0])
	}
	for i, slot := range c.Slots {
		if slot.Set && slot.index < len(c.args) {
			own[i] = c.written[slot.index]
		}
	}
	c.Attribute = text[:use.Start] + "__launch_bounds__(" + strings.Join(own, ", ") + ")" + text[use.End:]
	return c
}

// readSlots finds the marks in the arguments of this build's bound, and sees what all builds' bounds do with them.
func (c *Call) readSlots(args, bounds []string) {
	for i, value := range args[:min(len(args), len(c.Slots))] {
		for value = withoutParentheses(value); enclosedMark.MatchString(value); {
			value = enclosedMark.ReplaceAllString(value, "$1 $2")
		}
		slot := &c.Slots[i]
		whole := slices.DeleteFunc(marksIn(wholeMark, strings.NewReplacer(",", ",,", ":", "::").Replace(value)), func(n int) bool {
			return i == 1 && slices.Contains(marksIn(mark, args[0]), n)
		})
		if slot.Set = len(whole) > 0 && whole[0] <= len(c.args); slot.Set {
			slot.index = whole[0]
		}
		for _, bound := range bounds {
			for j, arg := range arguments(bound) {
				alone := mark.FindString(arg) == arg
				slot.Computed = slot.Computed || j == i && mark.MatchString(arg) && mark.FindString(arg) != withoutParentheses(arg)
				slot.exposed = slot.exposed || !alone && slices.Contains(marksIn(mark, enclosedMark.ReplaceAllString(arg, "$1")), slot.index)
			}
		}
	}
}

func marksIn(pattern *regexp.Regexp, code string) (indices []int) {
	for _, m := range pattern.FindAllStringSubmatch(code, -1) {
		n, _ := strconv.Atoi(m[1]) // it is digits
		indices = append(indices, n)
	}
	return indices
}

// Text gives text, which has an edit of Attribute, with the call in the attribute's place.
func (c *Call) Text(text string) string {
	code := Blank(text)
	at := attribute.FindStringIndex(code)
	if at == nil {
		return text
	}
	edited, args := argumentSpans(code[at[0]:]), slices.Clone(c.written)
	for i, slot := range c.Slots {
		lead, value := " ", "0"
		if i < len(edited) {
			whole := Span{at[0] + edited[i].Start, at[0] + edited[i].End}
			value = text[whole.End-len(strings.TrimLeft(code[whole.Start:whole.End], " \t\r\n")) : whole.End]
			lead = text[whole.Start : whole.End-len(value)]
		}
		if !slot.Set || slot.index == len(c.args) && value == "0" {
			continue
		}
		if bare := Squeeze(Blank(value)); slot.exposed && strings.Contains(bare, "?") && withoutParentheses(bare) == bare {
			value = "(" + value + ")"
		}
		if slot.index == len(c.args) {
			args = append(args, "")
		} else if own := Squeeze(Uncommented(c.written[slot.index])); Squeeze(Uncommented(value)) == withoutParentheses(own) {
			value = own
		}
		args[slot.index] = strings.TrimLeft(lead, " ") + value
	}
	call := strings.ReplaceAll(fmt.Sprintf("%s(%s)", c.name, strings.Join(args, ", ")), ", \n", ",\n")
	return text[:at[0]] + call + text[Closing(code, at[1]-1):]
}
