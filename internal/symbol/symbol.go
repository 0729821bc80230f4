// Package symbol reads the names that GPU compilers give kernels and variables. nvcc marks file-local
// names with a hash of the source's path, so two builds of one source can only be matched without them.
package symbol

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

var (
	staticPrefix = regexp.MustCompile(`^__nv_static_(\d+)_`)
	// Under -fgpu-rdc, clang puts a hash of the unit after a file-local name.
	unitSuffix = regexp.MustCompile(`\.(intern|static|anon)\.[0-9a-f]+$`)
	// Thrust and CUB likewise name an inline namespace after all the architectures of the build.
	fileScope = regexp.MustCompile(`_INTERNAL_\w+::|\(anonymous namespace\)::|\b(CUB|THRUST)_\d+(_SM)?[_\d]*(NS)?::`)
)

// Signature gives the demangled name with its parameters. It is the same in every build.
func Signature(symbol string) string { return readable(symbol) }

// Name is what the kernel's author calls it. That is Instance, without what Numba or Halide added, but a kernel of Kokkos
// or RAJA goes by the functor or lambda that it runs.
func Name(symbol string) string {
	if l, ok := LoopOf(symbol); ok {
		return l.Name()
	}
	return authored(Instance(symbol))
}

// LongName is Name with the call and the policy, for a kernel of Kokkos or RAJA whose functor or lambda others run too.
func LongName(symbol string) string {
	if l, ok := LoopOf(symbol); ok {
		return l.Name() + " (" + strings.TrimSuffix(l.Call+", "+l.Policy, ", ") + ")"
	}
	return Name(symbol)
}

// Instance is Signature without the parameters and the return type.
func Instance(symbol string) string { return readable(symbol, demangle.NoParams) }

// Family is Instance without template arguments, and so is shared by overloads and instantiations.
func Family(symbol string) string {
	name, _, _ := strings.Cut(readable(symbol, demangle.NoParams, demangle.NoTemplateParams), "[abi:")
	return name
}

// IsInstantiation reports whether a function comes from a template.
func IsInstantiation(symbol string) bool { return strings.HasSuffix(Instance(symbol), ">") }

// Identifier is Family without namespaces.
func Identifier(symbol string) string {
	name := Family(symbol)
	return name[strings.LastIndex(name, ":")+1:]
}

// ParameterTypes gives the types of a function's parameters, or nil if its name is not mangled.
func ParameterTypes(symbol string) []string {
	function, ok := parse(symbol).Type.(*demangle.FunctionType)
	if !ok {
		return nil
	}
	var types []string
	for _, arg := range flattenPacks(function.Args) {
		types = append(types, spell(arg))
	}
	return types
}

// TemplateArg is an argument of an instantiation.
type TemplateArg struct {
	// Text is as the demangler prints it, such as "unsigned int" or "24u".
	Text string
	// Value is the number of an integer, a bool or an enumerator, and else empty.
	Value string
}

// TemplateArgs gives the arguments that a function was instantiated with, packs spread out.
func TemplateArgs(symbol string) []TemplateArg {
	template, ok := parse(symbol).Name.(*demangle.Template)
	if !ok {
		return nil
	}
	var args []TemplateArg
	for _, node := range flattenPacks(template.Args) {
		arg := TemplateArg{Text: spell(node)}
		if literal, ok := node.(*demangle.Literal); ok {
			arg.Value = literal.Val
			if literal.Neg {
				arg.Value = "-" + arg.Value
			}
		}
		args = append(args, arg)
	}
	return args
}

// readables remembers the names that were asked for, since each is asked for again whenever its unit is searched.
var readables sync.Map

func readable(symbol string, options ...demangle.Option) string {
	type question struct {
		symbol  string
		options [2]demangle.Option
		count   int
	}
	q := question{symbol: symbol}
	q.count = copy(q.options[:], options)
	if known, ok := readables.Load(q); ok {
		return known.(string)
	}
	name := withoutUnitMark(symbol)
	if node, err := demangled(symbol, options...); err == nil {
		name = demangle.ASTToString(node, options...)
	}
	name = fileScope.ReplaceAllString(name, "")
	q.symbol = strings.Clone(symbol) // it may be a piece of a whole listing
	readables.Store(q, name)
	return name
}

// parse gives an empty node for anything but a mangled function.
func parse(symbol string) *demangle.Typed {
	node, _ := demangled(symbol)
	if function, ok := node.(*demangle.Typed); ok {
		return function
	}
	return &demangle.Typed{}
}

func spell(node demangle.AST) string {
	return fileScope.ReplaceAllString(demangle.ASTToString(node), "")
}

func withoutUnitMark(symbol string) string {
	if m := staticPrefix.FindStringSubmatch(symbol); m != nil {
		// The number is the length of the file's mark, and an underscore follows the mark.
		if n, err := strconv.Atoi(m[1]); err == nil && n < len(symbol)-len(m[0]) {
			return symbol[len(m[0])+n+1:]
		}
	}
	return unitSuffix.ReplaceAllString(symbol, "")
}

func flattenPacks(nodes []demangle.AST) []demangle.AST {
	var flat []demangle.AST
	for _, node := range nodes {
		switch pack := node.(type) {
		case *demangle.ArgumentPack:
			flat = append(flat, flattenPacks(pack.Args)...)
		case *demangle.ExprList:
			flat = append(flat, flattenPacks(pack.Exprs)...)
		default:
			flat = append(flat, node)
		}
	}
	return flat
}
