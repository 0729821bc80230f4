package spell

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile"
)

// parameterTest matches a test of one template parameter, whose name is in one of the groups.
var parameterTest = regexp.MustCompile(`^(?:!?(\w+)|(\w+) == [-\w:]+|static_cast<long long>\((\w+)\) == -?\d+|` +
	`(?:std|lbtune)::is_same<(\w+), .*>::value|lbtune::is_\w+<(?:decltype\(\w+\), )?(\w+)>(?:\(".*"\)|::value))$`)

// sharedTests gives the tests that all the cases have, where that is enough to be worth a line of its own before them.
// That line repeats the source's own argument, so it must be a number, and the only one that the cases change.
func (a *Attribute) sharedTests() (shared []string, arg int) {
	if len(a.Cases) < 2 || a.lambda != "" {
		return nil, 0
	}
	if a.Cases[0].Values[0] == "" {
		arg = 1
	}
	shared = slices.DeleteFunc(slices.Clone(a.Cases[0].When), func(test string) bool {
		return !parameterTest.MatchString(test) || a.testsOwn(test) ||
			slices.ContainsFunc(a.Cases, func(c Case) bool { return !slices.Contains(c.When, test) })
	})
	if len(shared) < 2 || !integer.MatchString(cmp.Or(a.Own[arg], "0")) ||
		slices.ContainsFunc(a.Cases, func(c Case) bool { return c.Values[1-arg] != "" || len(c.When) == len(shared) }) {
		return nil, 0
	}
	return shared, arg
}

// negate gives the opposite of each test.
func negate(tests []string) (opposites []string) {
	for _, test := range tests {
		switch {
		case strings.HasPrefix(test, "!"):
			test = test[1:]
		case !strings.Contains(test, "= "):
			test = "!" + test
		default:
			test = strings.NewReplacer(" == ", " != ", " != ", " == ").Replace(test)
		}
		opposites = append(opposites, test)
	}
	return opposites
}

// parameterOf gives the index of the parameter that a test is of, or their number for any other test.
func parameterOf(test string, params []compile.TemplateParam) int {
	if m := parameterTest.FindStringSubmatch(test); m != nil {
		if i := slices.IndexFunc(params, func(p compile.TemplateParam) bool { return p.Name == cmp.Or(m[1:]...) }); i >= 0 {
			return i
		}
	}
	return len(params)
}
