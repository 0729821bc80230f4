package compile

import (
	"context"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/internal/fspath"
	"lbtune/internal/includes"
	"lbtune/internal/symbol"
)

// Lambda is where one of a kernel's lambdas is written.
type Lambda struct {
	// File is an absolute path. All that is in a macro's arguments is on the line of the macro's name.
	File string
	Line int
	// Text is the expression after the preprocessor. Twins counts the lambdas like it that come before on its line.
	Text  string
	Twins int
	// Param is the template parameter that the lambda is passed as: for the first of a list that of the kernel's
	// definition, and for the others that of the function around the lambda before.
	// It is empty if the lambda is only part of an argument.
	Param string
}

// Definition gives the declaration of k, a kernel of the baseline, that has its body, or the zero Declaration if the
// unit has none. To tell namesakes with bodies apart it compiles once for the unit.
func (x *Syntax) Definition(ctx context.Context, k *Kernel) (Declaration, error) {
	c, err := x.cxx()
	if err != nil {
		return Declaration{}, err
	}
	s, err := c.Definition(ctx, x.kernels, k)
	if s == nil {
		return Declaration{}, err
	}
	return x.declaration(c, s), nil
}

// libraries are the namespaces whose lambdas are not the user's.
var libraries = []string{"Kokkos", "RAJA", "camp", "thrust", "cub", "hipcub", "rocprim", "cuda", "std"}

// ownLambdas gives the lambdas of k's symbol, from the first that no other instantiation of its template has.
func (x *Syntax) ownLambdas(k *Kernel) []symbol.Lambda {
	named := symbol.Lambdas(k.Symbol)
	if len(named) < 2 {
		return named
	}
	var others []symbol.Lambda
	for _, other := range x.kernels {
		if other.Signature != k.Signature && symbol.Family(other.Symbol) == symbol.Family(k.Symbol) {
			others = append(others, symbol.Lambdas(other.Symbol)...)
		}
	}
	argument := 0 // where the lambdas of one of the kernel's own arguments begin
	for i, l := range named {
		if l.Depth == 0 {
			argument = i
		}
		if !slices.ContainsFunc(others, func(o symbol.Lambda) bool { return o.Function == l.Function && slices.Equal(o.Path, l.Path) }) {
			return named[argument:]
		}
	}
	return named
}

// Lambdas gives the lambda that k, a kernel of the baseline, was instantiated with, or of several one that is k's alone.
// If that is written in a function which was itself instantiated with a lambda, that one follows, so the last is the
// one that is particular to k.
// A library's own lambdas are left out. Where the text leaves several to choose from, it compiles once for the unit.
func (x *Syntax) Lambdas(ctx context.Context, k *Kernel) ([]Lambda, error) {
	named := x.ownLambdas(k)
	c := x.source
	if c == nil || len(named) == 0 {
		return nil, nil
	}
	var params []string
	if _, isLoop := symbol.LoopOf(k.Symbol); !isLoop { // whose kernel is never edited
		definition, err := c.Definition(ctx, x.kernels, k)
		if err != nil {
			return nil, err
		}
		if definition != nil {
			params = namesBeforePacks(templateParams(definition))
		}
	}
	var found []Lambda
	depth := -1
	for _, want := range named {
		if want.Depth <= depth {
			break
		}
		if namespace, _, ok := strings.Cut(want.Function, "::"); ok && slices.Contains(libraries, namespace) {
			params = nil
			continue
		}
		at, err := c.FindLambda(ctx, x.kernels, k, want)
		if at == nil {
			return found, err
		}
		l := Lambda{File: fspath.Resolve(x.input.Dir, at.File), Line: at.Line, Text: string(at.Text), Twins: at.Twins}
		if want.Argument >= 0 && want.Argument < len(params) {
			l.Param = params[want.Argument]
		}
		found, params, depth = append(found, l), at.TemplateParams, want.Depth
	}
	return found, nil
}

// namesBeforePacks stops at a pack, which hides which arguments belong to it and to later parameters.
func namesBeforePacks(params []TemplateParam) (names []string) {
	for _, p := range params {
		if p.Pack {
			break
		}
		names = append(names, p.Name)
	}
	return names
}

// TemplateArg is an argument of an instantiation, in the ways that a condition where the template is declared can give it.
type TemplateArg struct {
	// Text is as the source would write it, with an enumerator by name. It is empty for what has no name, such as a lambda.
	Text string
	// Visible is set where Text can be written there in every build, whatever its options and whichever unit it is.
	Visible bool
	// Name is as the compiler prints it in __PRETTY_FUNCTION__, or empty if that is not certain.
	Name string
}

// TemplateArgs gives the arguments of k, a kernel of the baseline, with packs spread out.
func (x *Syntax) TemplateArgs(ctx context.Context, k *Kernel) ([]TemplateArg, error) {
	c, err := x.cxx()
	if err != nil {
		return nil, err
	}
	sites, err := c.Locate(ctx, k)
	if err != nil {
		return nil, err
	}
	sees := func(file string, line int, identifier string) bool {
		return !slices.ContainsFunc(sites, func(s *cxx.Site) bool {
			at := s.Place(x.input.Dir)
			return !x.sight().Sees(includes.Place{File: at.File, Line: at.Line}, includes.Place{File: fspath.Resolve(x.input.Dir, file), Line: line}, identifier)
		})
	}
	namespace := strings.TrimSuffix(symbol.Family(k.Symbol), symbol.Identifier(k.Symbol))
	var args []TemplateArg
	for _, arg := range symbol.TemplateArgs(k.Symbol) {
		args = append(args, TemplateArg(c.Outline().Spell(arg, sites[0], namespace, sees)))
	}
	return args, nil
}

// Files gives the absolute paths of a C++ source and of all that it includes.
func (x *Syntax) Files() []string {
	if !x.isCXX() {
		return []string{x.input.Source}
	}
	files := cxx.Files(x.source.Text.Bytes)
	for i := range files {
		files[i] = fspath.Resolve(x.input.Dir, files[i])
	}
	return files
}
