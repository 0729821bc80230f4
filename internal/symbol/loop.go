package symbol

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// The libraries whose kernels are templates that run the user's code. Kokkos and RAJA take a bound from the call's policy.
const (
	Kokkos       = "Kokkos"
	RAJA         = "RAJA"
	ThrustAndCUB = "Thrust and CUB"
	CUTLASS      = "CUTLASS"
)

// LibraryOf gives the one of those that a kernel belongs to, even where a project keeps a copy of it, or nothing.
func LibraryOf(symbol string) string {
	family := Family(symbol)
	switch namespace, _, scoped := strings.Cut(family, "::"); {
	case scoped && (namespace == Kokkos || namespace == RAJA):
		return namespace
	case scoped && slices.Contains([]string{"cub", "thrust", "hipcub", "rocprim"}, namespace):
		return ThrustAndCUB
	case slices.Contains([]string{"cutlass::device_kernel", "cutlass::Kernel", "cutlass::Kernel2"}, family):
		return CUTLASS
	}
	return ""
}

// Loop is what a kernel of Kokkos or RAJA runs.
type Loop struct {
	Library string
	// Call is the library's function that launches it, such as parallel_reduce or forall.
	Call string
	// Body is the functor's type, or reads "lambda #2 in step<float>". Class is the functor's bare name, and empty for a lambda.
	Body, Class string
	// Tag is the work tag, without the functor's scope, or empty.
	Tag string
	// Policy is the execution policy's type, where the symbol has it.
	Policy string
	// Async is "true" or "false" where a policy of RAJA's in the symbol says whether the call waits, and else empty.
	Async string
	// Internal is set where the body is the library's own, as when it fills a view.
	Internal bool

	// body tells apart what Body does not, and family is the same for all the instantiations of a template around the body.
	body, family string
}

// Name is the body, and after a slash any tag, as Kokkos's own tools write it.
func (l Loop) Name() string { return strings.TrimSuffix(l.Body+"/"+l.Tag, "/") }

// SameWork reports whether two kernels differ at most in their policy's parameters. A new bound is one of those.
func (l Loop) SameWork(other Loop) bool {
	return l.body == other.body && l.Tag == other.Tag && l.Call == other.Call
}

// SameSource reports whether two kernels may be instantiations of one call in a template.
func (l Loop) SameSource(other Loop) bool {
	tag := func(l Loop) string { name, _, _ := strings.Cut(l.Tag, "<"); return name }
	return l.family == other.family && tag(l) == tag(other) && l.Call == other.Call
}

var (
	librarysOwn  = regexp.MustCompile(`^(Kokkos|RAJA|camp|std)::`)
	kokkosDriver = regexp.MustCompile(`::Parallel(For|Reduce|Scan)\w*$`)
	rajaKernel   = regexp.MustCompile(`^(forall|launch)|Kernel(Launcher)`)
)

// LoopOf gives what a kernel runs, if it is one of Kokkos's or RAJA's.
func LoopOf(symbol string) (l Loop, ok bool) {
	if !strings.Contains(symbol, Kokkos) && !strings.Contains(symbol, RAJA) {
		return l, false
	}
	args := argumentsOf(parse(symbol).Name)
	var body demangle.AST
	switch l.Library = LibraryOf(symbol); {
	case len(args) == 0:
	case l.Library == Kokkos:
		body = l.readKokkos(args[0])
	case l.Library == RAJA:
		body = l.readRAJA(Identifier(symbol), args)
	}
	if body == nil {
		return Loop{}, false
	}
	l.body = spell(body)
	if lambda := innermostLambda(body); lambda != nil {
		function, path := closurePath(lambda)
		l.Body, l.family = fmt.Sprintf("lambda #%d in %s", path[len(path)-1].Number+1, spell(function)), fmt.Sprint(bare(function), path)
	} else {
		l.Body, l.family = l.body, bare(body)
		l.Class = l.family[strings.LastIndex(l.family, ":")+1:]
	}
	l.Internal = librarysOwn.MatchString(l.family)
	return l, true
}

// readKokkos gives the body in a driver such as ParallelFor<Body, RangePolicy<Tag>, Cuda>, or nil.
func (l *Loop) readKokkos(driver demangle.AST) demangle.AST {
	pattern, args := kokkosDriver.FindStringSubmatch(bare(driver)), argumentsOf(driver)
	if pattern == nil || len(args) < 2 {
		return nil
	}
	body := referent(args[0])
	for strings.HasPrefix(bare(body), "Kokkos::Impl::Combined") && len(argumentsOf(body)) > 0 { // with its reducers
		body = referent(argumentsOf(body)[0])
	}
	l.Call, l.Policy = "parallel_"+strings.ToLower(pattern[1]), spell(args[1])
	for _, trait := range argumentsOf(args[1]) {
		if tag, member := strings.CutPrefix(spell(trait), spell(body)+"::"); member || isClass(trait) && !strings.HasPrefix(tag, "Kokkos::") {
			l.Tag = tag
		}
	}
	return body
}

// readRAJA gives the body among a kernel's template arguments, or nil.
func (l *Loop) readRAJA(kernel string, args []demangle.AST) demangle.AST {
	m := rajaKernel.FindStringSubmatch(kernel)
	if m == nil {
		return nil
	}
	if l.Call = m[1]; m[2] != "" {
		l.Call = "kernel"
	}
	if traits := argumentsOf(args[0]); strings.HasPrefix(bare(args[0]), "RAJA::policy::") && len(traits) > 0 {
		l.Policy, l.Async = spell(args[0]), spell(traits[len(traits)-1])
	}
	for ; len(args) > 0; args = argumentsOf(args...) {
		if i := slices.IndexFunc(args, isLambda); i >= 0 {
			return referent(args[i])
		}
		if i := slices.IndexFunc(args, func(arg demangle.AST) bool { return isClass(arg) && !librarysOwn.MatchString(bare(arg)) }); i >= 0 {
			return referent(args[i])
		}
	}
	return nil
}

// innermostLambda follows a lambda to the one that its function was instantiated with, as in a project's own wrapper of
// a loop. It gives nil for a functor.
func innermostLambda(node demangle.AST) demangle.AST {
	function, path := closurePath(referent(node))
	if len(path) == 0 {
		return nil
	}
	args := argumentsOf(function)
	if i := slices.IndexFunc(args, isLambda); i >= 0 {
		return innermostLambda(args[i])
	}
	return referent(node)
}

func isLambda(node demangle.AST) bool {
	_, path := closurePath(referent(node))
	return len(path) > 0
}

func isClass(node demangle.AST) bool {
	switch referent(node).(type) {
	case *demangle.Name, *demangle.Qualified, *demangle.Template, *demangle.TaggedName:
		return true
	}
	return false
}

// argumentsOf gives the template arguments of those nodes that have any.
func argumentsOf(nodes ...demangle.AST) (args []demangle.AST) {
	for _, node := range nodes {
		if template, ok := referent(node).(*demangle.Template); ok {
			args = append(args, flattenPacks(template.Args)...)
		}
	}
	return args
}

// bare spells a name without template arguments.
func bare(node demangle.AST) string {
	name, _, _ := strings.Cut(fileScope.ReplaceAllString(demangle.ASTToString(node, demangle.NoTemplateParams), ""), "[abi:")
	return name
}
