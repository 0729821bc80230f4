package symbol

import (
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Lambda is a lambda among the template arguments of a kernel.
type Lambda struct {
	// Function is the Family of the function that it is written in, and Instance that with its template arguments.
	Function, Instance string
	// Path leads from that function's body, through any lambdas around it, to the lambda itself.
	Path []Closure
	// Depth is 0 for a lambda in the kernel's own template arguments, 1 for one in those of the function
	// that such a lambda is written in, and so on.
	Depth int
	// Argument is the index of the template argument that is or refers to the lambda, or -1 if it is only part of one.
	Argument int
	// Generic is set where the function is a template, or a member of one.
	Generic bool
}

// Closure is how the linker tells apart the lambdas of one body.
type Closure struct {
	// Params is how many parameters the lambda has, and Number how many with the same types come before it.
	Params, Number int
}

// Lambdas gives the lambdas that a kernel was instantiated with. Each is followed by those that its own
// function was instantiated with.
func Lambdas(symbol string) []Lambda { return lambdasIn(parse(symbol).Name, 0) }

func lambdasIn(function demangle.AST, depth int) (found []Lambda) {
	direct := argumentsOf(function)
	visit := func(root demangle.AST, argument int) {
		root.Traverse(func(node demangle.AST) bool {
			scope, path := closurePath(node)
			if len(path) == 0 {
				return true
			}
			l := Lambda{Function: bare(scope), Instance: spell(scope), Path: path, Depth: depth, Argument: -1, Generic: strings.Contains(demangle.ASTToString(scope), "<")}
			if node == referent(root) {
				l.Argument = argument
			}
			found = append(append(found, l), lambdasIn(scope, depth+1)...)
			return false
		})
	}
	for i, arg := range direct {
		visit(arg, i)
	}
	if direct == nil && function != nil {
		visit(function, -1) // a member of a class template
	}
	return found
}

// referent gives a type without its reference and its const.
func referent(node demangle.AST) demangle.AST {
	if reference, ok := node.(*demangle.ReferenceType); ok {
		node = reference.Base
	}
	if qualified, ok := node.(*demangle.TypeWithQualifiers); ok {
		node = qualified.Base
	}
	return node
}

// closurePath gives the name of the function around a lambda's type, and the lambdas from there to it. The path is
// empty for any other node.
func closurePath(node demangle.AST) (function demangle.AST, path []Closure) {
	local, ok := node.(*demangle.Qualified)
	if !ok {
		return nil, nil
	}
	name := local.Name
	if call, ok := name.(*demangle.Qualified); ok { // {lambda}::operator(), around a nested lambda
		name = call.Scope
	}
	closure, ok := name.(*demangle.Closure)
	if !ok {
		return nil, nil
	}
	function = local.Scope
	if typed, ok := function.(*demangle.Typed); ok {
		function = typed.Name
	}
	around := function
	if generic, ok := around.(*demangle.Template); ok {
		around = generic.Name
	}
	if outer, outerPath := closurePath(around); len(outerPath) > 0 {
		function, path = outer, outerPath
	}
	return function, append(path, Closure{len(closure.Types), closure.Num})
}

// lambdaWrappers are the class templates that earlier patches put around a lambda, which is their first argument.
// Today's wrapper keeps the lambda's type.
var lambdaWrappers = []string{"BoundedLambda", "ForwardingLambda"}

// HasWrapper reports whether a kernel's lambda is wrapped by a patch.
func HasWrapper(symbol string) bool {
	return slices.ContainsFunc(lambdaWrappers, func(name string) bool { return strings.Contains(symbol, name) })
}

// demangled parses a symbol and leaves out the lambdas' wrappers, so that a kernel keeps its name after a patch.
func demangled(symbol string, options ...demangle.Option) (demangle.AST, error) {
	node, err := demangle.ToAST(withoutUnitMark(symbol), options...)
	if err != nil || !HasWrapper(symbol) {
		return node, err
	}
	unwrapped := node.Copy(func(node demangle.AST) demangle.AST {
		if t, ok := node.(*demangle.Template); ok && len(t.Args) > 1 {
			if name, ok := t.Name.(*demangle.Name); ok && slices.Contains(lambdaWrappers, name.Name) {
				return t.Args[0]
			}
		}
		return nil
	}, func(demangle.AST) bool { return false })
	if unwrapped == nil {
		return node, nil
	}
	return unwrapped, nil
}
