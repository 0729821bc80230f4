package spell

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// Inexpressible is bad input of one kind: no C++ can give the kernel its bound and leave the others alone.
type Inexpressible struct{ error }

func (e Inexpressible) Unwrap() error { return e.error }

// Inexpressiblef makes an Inexpressible.
func Inexpressiblef(format string, args ...any) error {
	return Inexpressible{fault.Inputf(format, args...)}
}

// Instantiation is the condition on a template's parameters that holds for one kernel.
type Instantiation struct {
	// Tests must all hold.
	Tests []string
	// Untested are the parameters that no test could be written for.
	Untested []string

	// synonyms are the other ways of writing the tests, which an earlier patch may have chosen.
	synonyms []string
	// key asks unit for the number that the types go by. It is nil if they need none, or once Number has added its test.
	key  *compile.Use
	unit *compile.Unit
}

// Warnings say how far the condition reaches beyond the kernel with that name.
func (in Instantiation) Warnings(kernel string) []string {
	if len(in.Untested) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: no test can be written for its template's %s, so an instantiation in another file that differs only there gets its bound too",
		kernel, strings.Join(in.Untested, " and "))}
}

// unnamedType matches a type that is or holds a lambda or a local class.
var unnamedType = regexp.MustCompile(`\{|\)( const)?::`)

// Condition gives the tests for k, a kernel of the unit's baseline, on the parameters of its template. They name only
// what the template's declarations can see in every build. They are not complete until Number has been called.
func Condition(ctx context.Context, u *compile.Unit, k *compile.Kernel, params []compile.TemplateParam) (Instantiation, error) {
	in := Instantiation{unit: u}
	if len(params) == 0 {
		return in, nil
	}
	args, err := u.TemplateArgs(ctx, k)
	if err != nil {
		return in, err
	}
	mangled, amd := symbol.TemplateArgs(k.Symbol), u.Arch.Vendor() == gpu.AMD
	tests := make([]string, len(params))
	aligned := true // a pack hides which of the values belong to it and to later parameters
	for i, p := range params {
		switch {
		case p.Name == "" || !aligned:
		case p.Pack && p.IsType && i == len(params)-1:
			tests[i] = in.packTest(p.Name, args[min(i, len(args)):])
		case p.Pack || i >= len(args):
		case p.IsType:
			tests[i] = in.typeTest(p.Name, args[i], mangled[i])
		default:
			tests[i] = in.valueTest(p.Name, args[i], mangled[i], amd)
		}
		aligned = aligned && !p.Pack
	}
	// All the types go by one number if any must, so that one probe serves every instantiation of the template.
	// Clang spells a lambda by its file and line, which no number could follow.
	var types []string
	numbered := false
	for i, p := range params {
		if p.IsType && p.Name != "" {
			types, numbered = append(types, Passed(p)), numbered || tests[i] == ""
		}
	}
	if numbered && (!amd || !slices.ContainsFunc(mangled, func(arg symbol.TemplateArg) bool { return unnamedType.MatchString(arg.Text) })) {
		in.key = &compile.Use{Kernel: k, TemplateParams: params, Text: keyFor(u).test + strings.Join(types, ", ") + ">()"}
	}
	for i, p := range params {
		switch {
		case p.Name == "" || p.IsType && in.key != nil:
		case tests[i] == "":
			in.Untested = append(in.Untested, p.Name)
		default:
			in.Tests = append(in.Tests, tests[i])
		}
	}
	return in, nil
}

func keyFor(u *compile.Unit) Helper {
	if u.Arch.Vendor() == gpu.AMD {
		return nameKey
	}
	return typeKey
}

// Passed gives a template's parameter as its declaration passes it on, such as "T" or "Rest...".
func Passed(p compile.TemplateParam) string {
	if p.Pack {
		return p.Name + "..."
	}
	return p.Name
}

// longestName keeps a name on one line, and within the depth of calls that a compiler evaluates.
const longestName = 80

// choose gives the test in the source's words if every build can see those, or else the test of the compiler's name for
// the argument, or else nothing.
func (in *Instantiation) choose(arg compile.TemplateArg, written, of string) string {
	named := fmt.Sprintf("%s%s>(%q)", isNamed.test, of, arg.Name)
	switch in.synonyms = append(in.synonyms, written, named); {
	case arg.Visible:
		return written
	case arg.Name != "" && len(arg.Name) <= longestName:
		return named
	}
	return ""
}

func sameTypes(a, b string) string { return fmt.Sprintf("%s%s, %s>::value", isSame.test, a, b) }

func (in *Instantiation) typeTest(param string, arg compile.TemplateArg, mangled symbol.TemplateArg) string {
	in.synonyms = append(in.synonyms, sameTypes(param, mangled.Text))
	return in.choose(arg, sameTypes(param, arg.Text), param)
}

// notAParameter matches a type that a list of function parameters would change or refuse.
var notAParameter = regexp.MustCompile(`(^void|const|volatile|\])$`)

// packTest compares a pack's types as a list of function parameters, if that names each as it is.
func (in *Instantiation) packTest(param string, args []compile.TemplateArg) string {
	var types []string
	visible := true
	for _, arg := range args {
		types, visible = append(types, arg.Text), visible && arg.Visible && !notAParameter.MatchString(arg.Text)
	}
	return in.choose(compile.TemplateArg{Visible: visible}, sameTypes("void("+param+"...)", "void("+strings.Join(types, ", ")+")"), param)
}

func (in *Instantiation) valueTest(param string, arg compile.TemplateArg, mangled symbol.TemplateArg, clang bool) string {
	written, of := param+" == "+arg.Text, fmt.Sprintf("decltype(%s), %[1]s", param)
	switch {
	case arg.Text == "true":
		return param
	case arg.Text == "false":
		return "!" + param
	case strings.HasPrefix(mangled.Text, "&"):
		if clang && arg.Name != "" {
			arg.Name = "&" + arg.Name
		}
		return in.choose(arg, written, of)
	case mangled.Value == "":
		return ""
	}
	number := fmt.Sprintf("static_cast<long long>(%s) == %s", param, mangled.Value)
	ifDeclared := isEnumerator(arg.Text[strings.LastIndex(arg.Text, ":")+1:]).test + of + ">::value"
	switch in.synonyms = append(in.synonyms, written, ifDeclared, number); {
	case arg.Visible:
		return written
	case arg.Text != "":
		return ifDeclared
	}
	return number
}

// Number completes the conditions whose types go by number, and gives an error or nil for each. It runs the compiler's
// front end once for each unit that has any, with the number as max-threads.
func Number(ctx context.Context, all []*Instantiation) []error {
	errs, byUnit := make([]error, len(all)), map[*compile.Unit][]int{}
	for i, in := range all {
		if in.key != nil {
			byUnit[in.unit] = append(byUnit[in.unit], i)
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for u, indices := range byUnit {
		group.Go(func() error {
			var uses []compile.Use
			for _, i := range indices {
				use := *all[i].key
				use.Text = "__launch_bounds__((" + use.Text + "))"
				uses = append(uses, use)
			}
			m, err := u.BoundsWithHeader(ctx, []byte(keyFor(u).Definition(AnyGPU)), uses)
			for _, i := range indices {
				errs[i] = all[i].addKey(m, err)
			}
			return nil
		})
	}
	_ = group.Wait()
	return errs
}

func (in *Instantiation) addKey(probe *compile.Module, err error) error {
	k := in.key.Kernel
	if refusal, ok := errors.AsType[*compile.Error](err); ok && !refusal.TimedOut {
		return Inexpressiblef("telling %s from the template's other instantiations takes C++14 or later, and does not compile: %w", k.Name, err)
	}
	if err != nil {
		return err
	}
	probed := probe.Kernel(k.Signature)
	if probed == nil {
		return Inexpressiblef("the compiler gave no number for the types of %s", k.Name)
	}
	in.Tests, in.key = append(in.Tests, fmt.Sprintf("%s == %d", in.key.Text, probed.Bound.MaxThreads)), nil
	return nil
}

// Respell gives the instantiation's tests to the cases that an earlier patch wrote for it in other words.
func (a *Attribute) Respell(in Instantiation, params []compile.TemplateParam) {
	for i, c := range a.Cases {
		rest := slices.DeleteFunc(slices.Clone(c.When), func(test string) bool {
			return slices.Contains(in.Tests, test) || slices.Contains(in.synonyms, WithoutStd(test))
		})
		ofAnother := slices.ContainsFunc(rest, func(test string) bool {
			return parameterOf(test, params) < len(params) || strings.Contains(test, "::is_same<") || numbersTypes(test)
		})
		if len(rest) < len(c.When) && !ofAnother {
			a.Cases[i].When = slices.Concat(in.Tests, rest)
		}
	}
}

// WithoutStd gives a condition that was written with std::is_same in today's words.
func WithoutStd(condition string) string { return stdIsSame.ReplaceAllString(condition, isSame.test) }

var stdIsSame = regexp.MustCompile(`(::)?\bstd::is_same<`)

// Primary gives the declarations that take a bound: those of the primary template, if there is one.
func Primary(declarations []compile.Declaration) []compile.Declaration {
	templates := slices.DeleteFunc(slices.Clone(declarations), func(d compile.Declaration) bool { return len(d.TemplateParams) == 0 })
	if len(templates) > 0 {
		return templates
	}
	return declarations
}

// Home gives the declaration that a kernel's bound belongs on: the last that has one, or else the definition.
func Home(declarations []compile.Declaration) compile.Declaration {
	declarations = Primary(declarations)
	for _, d := range slices.Backward(declarations) {
		if d.BoundLine > 0 {
			return d
		}
	}
	return declarations[max(slices.IndexFunc(declarations, func(d compile.Declaration) bool { return d.Defines }), 0)]
}

// HasNumberedTest reports whether an expression picks an enumerator or a type by number.
func HasNumberedTest(expression string) bool {
	return strings.Contains(expression, "static_cast<long long>(") || numbersTypes(expression)
}
