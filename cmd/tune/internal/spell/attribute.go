package spell

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/compile"
	"lbtune/gpu"
)

// Attribute is a __launch_bounds__ whose first two arguments may depend on the instantiation.
type Attribute struct {
	// Cases are tried in order, for each argument apart.
	Cases []Case
	// Own are the arguments where no case gives one. There are at least two, and empty is the same as zero.
	Own []string
	// Note is the comment on an attribute without cases.
	Note string

	// lambda and tag are set where a lambda's own bound comes before Own: the template parameter that is the lambda's
	// type, and the name of the target, if the bound is for one.
	lambda, tag string
}

// Case is a tuned bound and the condition that it holds under.
type Case struct {
	// When are tests that must all hold: those of an instantiation, and then those on the source's own arguments.
	When []string
	// Values are max-threads and the second argument. Each is empty where the case leaves it as it is.
	Values [2]string
	Note   string
}

// Kernel is what the compiler says of one kernel that an attribute is on.
type Kernel struct {
	compile.Declaration
	// Tests are those of its instantiation.
	Tests []string
	// Now is the bound that it has.
	Now gpu.Bound
	// Constant is set for each of the source's own arguments that has the same value in every build.
	Constant [2]bool
}

func values(b gpu.Bound) [2]string {
	return [2]string{strconv.Itoa(b.MaxThreads), strconv.Itoa(b.MinResident)}
}

// Set gives the kernel the bound. The source's own arguments stay wherever they have the right value. Where they are
// expressions that another build could give other values, the bound holds only while they have those of this build.
func (a *Attribute) Set(k Kernel, bound gpu.Bound, note string) {
	now, want := values(k.Now), values(bound)
	add, rest := Case{When: slices.Clone(k.Tests), Note: note}, now
	if i := slices.IndexFunc(a.Cases, func(c Case) bool { return c.gives(k.Tests, now) }); i >= 0 {
		old := a.Cases[i]
		a.Cases = slices.Delete(a.Cases, i, i+1)
		for arg, value := range old.Values {
			if value != "" {
				rest[arg] = a.valueUnder(old, arg)
			}
		}
	}
	for arg := range want {
		if want[arg] != rest[arg] {
			add.Values[arg] = want[arg]
		}
		if stays := add.Values[arg] == ""; rest[arg] != "" && (!stays || !k.Constant[arg]) && mayDiffer(a.Own[arg], k.Declaration, stays) {
			add.When = append(add.When, OwnTest(a.Own[arg], rest[arg]))
		}
	}
	a.Cases = slices.DeleteFunc(a.Cases, func(c Case) bool { return slices.Equal(c.When, add.When) })
	switch {
	case add.Values == [2]string{}:
	case len(add.When) > 0:
		a.Cases = slices.Insert(a.Cases, a.placeFor(add, k.Tests), add)
	default:
		a.Own[0], a.Own[1], a.Note = cmp.Or(add.Values[0], a.Own[0]), cmp.Or(add.Values[1], a.Own[1]), note
	}
}

// placeFor keeps the cases in the order of their conditions, so that the text does not depend on the order of tuning.
// A case goes before any that could hide it.
func (a *Attribute) placeFor(add Case, tests []string) int {
	i := slices.IndexFunc(a.Cases, func(c Case) bool {
		return c.follows(add) || len(c.When) < len(tests) || slices.Equal(c.When[:len(tests)], tests)
	})
	if i < 0 {
		return len(a.Cases)
	}
	return i
}

// follows gives the order of conditions. Types by number come last, since an earlier patch may have numbered one that
// now goes by name.
func (c Case) follows(other Case) bool {
	if numbered := slices.ContainsFunc(c.When, numbersTypes); numbered != slices.ContainsFunc(other.When, numbersTypes) {
		return numbered
	}
	return slices.Compare(c.When, other.When) > 0
}

// gives reports whether the case is the one that gives an instantiation the bound that it has.
func (c Case) gives(tests []string, now [2]string) bool {
	return len(c.When) >= len(tests) && slices.Equal(c.When[:len(tests)], tests) && cmp.Or(c.Values[0], now[0]) == now[0] && cmp.Or(c.Values[1], now[1]) == now[1]
}

var integer = regexp.MustCompile(`^\d+$`)

// valueUnder gives the value of one of the source's own arguments where the case holds, or nothing if that is not known.
func (a *Attribute) valueUnder(c Case, arg int) string {
	own := cmp.Or(a.Own[arg], "0")
	if integer.MatchString(own) {
		return own
	}
	for _, test := range c.When {
		if value, ok := strings.CutPrefix(test, OwnTest(own, "")); ok {
			return value
		}
	}
	return ""
}

var name = regexp.MustCompile(`\b[A-Za-z_]\w*`)

// OtherNames gives the names in an expression that are not the template's parameters, and so could stand for something
// else in another build.
func OtherNames(expression string, params []compile.TemplateParam) []string {
	return slices.DeleteFunc(name.FindAllString(expression, -1), func(word string) bool {
		return slices.Contains([]string{"sizeof", "true", "false", "char", "short", "int", "long", "unsigned", "float", "double"}, word) ||
			slices.ContainsFunc(params, func(p compile.TemplateParam) bool { return p.Name == word })
	})
}

// mayDiffer reports whether an argument must be tested. One that stays, and that is worked out from the template's
// parameters with no macro, is taken to follow from them, which saves writing it twice.
func mayDiffer(own string, d compile.Declaration, stays bool) bool {
	others := OtherNames(own, d.TemplateParams)
	if len(others) == 0 {
		return false
	}
	expanded := name.FindAllString(strings.Join(d.Bound, " "), -1)
	hasMacro := slices.ContainsFunc(others, func(word string) bool { return !slices.Contains(expanded, word) })
	hasParam := slices.ContainsFunc(d.TemplateParams, func(p compile.TemplateParam) bool { return p.Name != "" && source.Word(p.Name).MatchString(own) })
	return !stays || hasMacro || !hasParam
}

// OwnTest is the test that one of the source's own arguments has a value.
func OwnTest(own, value string) string {
	if strings.ContainsAny(own, "?&|^=!") || strings.Contains(own, " < ") || strings.Contains(own, " > ") {
		own = "(" + own + ")"
	}
	return own + " == " + value
}

// WithoutNotes gives a copy that has no comments.
func (a *Attribute) WithoutNotes() *Attribute {
	bare := *a
	bare.Note, bare.Cases = "", slices.Clone(a.Cases)
	for i := range bare.Cases {
		bare.Cases[i].Note = ""
	}
	return &bare
}
