package spell

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/gpu"
)

// The functions that a patch wraps a lambda in. The symbol package knows the names of the types that they return.
const (
	WithBounds   = "with_launch_bounds"
	WithBoundsOf = "with_launch_bounds_of"
)

// LambdaHelper lets a lambda carry its bound to the kernel that it shares with others. It is plain C++11, so that a
// build without a GPU compiler takes it too. The wrapper is the same type on every target, as a kernel's arguments must be.
const LambdaHelper = `#ifndef WITH_LAUNCH_BOUNDS
#define WITH_LAUNCH_BOUNDS
// with_launch_bounds<Threads, Blocks, Target>(lambda) is the lambda, with launch bounds for the kernel that runs it.
// They hold on Target, or on all if it is left out, and while the kernel's own max-threads is Own or absent.
template <class F, int Threads, int Blocks, class Target, int Own>
struct BoundedLambda : F {
  BoundedLambda(const F& f) : F(f) {}
};
template <int Threads, int Blocks, class Target = void, int Own = Threads, class F>
BoundedLambda<F, Threads, Blocks, Target, Own> with_launch_bounds(const F& f) { return f; }

// The launch bounds that F carries for Target, or else the kernel's own.
template <class F, int Threads, int Blocks, class Target = void>
struct LambdaBounds {
  static constexpr int threads = Threads, blocks = Blocks;
};
template <class F, int T, int B, int Own, int Threads, int Blocks, class Target>
struct LambdaBounds<BoundedLambda<F, T, B, Target, Own>, Threads, Blocks, Target> {
  static constexpr bool holds = Threads == Own || Threads == 0;
  static constexpr int threads = holds ? T : Threads, blocks = holds ? B : Blocks;
};
template <class F, int T, int B, class Other, int Own, int Threads, int Blocks, class Target>
struct LambdaBounds<BoundedLambda<F, T, B, Other, Own>, Threads, Blocks, Target>
    : LambdaBounds<F, Threads, Blocks, Target> {};
template <class F, int Threads, int Blocks, class Target>
struct LambdaBounds<const F, Threads, Blocks, Target> : LambdaBounds<F, Threads, Blocks, Target> {};
#endif
`

// ForwardingHelper follows LambdaHelper where the kernel runs a lambda of the launcher's, which calls the user's.
const ForwardingHelper = `#ifndef WITH_LAUNCH_BOUNDS_OF
#define WITH_LAUNCH_BOUNDS_OF
// with_launch_bounds_of<Inner>(lambda) is the lambda, with the launch bounds that an Inner carries.
template <class F, class Inner>
struct ForwardingLambda : F {
  ForwardingLambda(const F& f) : F(f) {}
};
template <class Inner, class F>
ForwardingLambda<F, Inner> with_launch_bounds_of(const F& f) { return f; }
template <class F, class Inner, int Threads, int Blocks, class Target>
struct LambdaBounds<ForwardingLambda<F, Inner>, Threads, Blocks, Target>
    : LambdaBounds<Inner, Threads, Blocks, Target> {};
template <class F, int Threads, int Blocks, class Target>
struct LambdaBounds<F&, Threads, Blocks, Target> : LambdaBounds<F, Threads, Blocks, Target> {};
#endif
`

// Tag is the name of the type that stands for a target in a lambda's bound. The empty target, which is all, has none.
func (t Target) Tag() string {
	if t == "" {
		return ""
	}
	return "on_" + t.Identifier()
}

// ReadLambda makes the attribute take the bound that the template parameter's lambda carries for the target.
func (a *Attribute) ReadLambda(param string, t Target) {
	if a.tag == t.Tag() && strings.Contains(a.Own[0], "LambdaBounds<"+param+",") {
		return // it is read already, after the lambda of another parameter
	}
	if a.lambda != "" && (a.lambda != param || a.tag != t.Tag() && t != "") {
		a.Own = a.rest(LayoutFor(t))
	}
	a.lambda, a.tag = param, t.Tag()
}

// rest gives the arguments where no case holds.
func (a *Attribute) rest(l Layout) []string {
	own := slices.Clone(a.Own)
	if own[1] = cmp.Or(own[1], "0"); cmp.Or(own[0], "0") == "0" {
		own[0] = strconv.Itoa(l.Unbounded)
	}
	if a.lambda == "" {
		return own
	}
	args := []string{a.lambda, own[0], own[1], a.tag}
	for i, arg := range args {
		if strings.Contains(arg, ">") {
			args[i] = "(" + arg + ")"
		}
	}
	bounds := "LambdaBounds<" + strings.TrimSuffix(strings.Join(args, ", "), ", ") + ">::"
	own[0], own[1] = bounds+"threads", bounds+"blocks"
	return own
}

var lambdaBounds = regexp.MustCompile(`^LambdaBounds< ?(.*)>::threads$`)

// parseLambda undoes rest.
func (a *Attribute) parseLambda() {
	m := lambdaBounds.FindStringSubmatch(a.Own[0])
	if m == nil || a.Own[1] != strings.TrimSuffix(m[0], "threads")+"blocks" {
		return
	}
	p := parser{code: m[1]}
	if args := source.Split(p.code, source.Span{End: len(p.code)}, ","); len(args) >= 3 {
		a.lambda, a.Own[0], a.Own[1] = p.squeezed(args[0]), p.squeezed(p.bare(args[1])), p.squeezed(p.bare(args[2]))
		if len(args) > 3 {
			a.tag = p.squeezed(args[3])
		}
	}
}

// Wrapper gives the call, up to its parenthesis, that gives a lambda a bound where its kernel's own max-threads is own.
func Wrapper(b gpu.Bound, t Target, own int, l Layout) string {
	threads := cmp.Or(b.MaxThreads, l.Unbounded)
	args := fmt.Sprintf("%d, %d", threads, b.MinResident)
	if own = cmp.Or(own, l.Unbounded); own != 0 && own != threads {
		args += fmt.Sprintf(", %s, %d", cmp.Or(t.Tag(), "void"), own)
	} else if t != "" {
		args += ", " + t.Tag()
	}
	return WithBounds + "<" + args + ">("
}

// ReadWrapper gives the tag and the kernel's own max-threads from the template arguments of such a call.
func ReadWrapper(args []string) (tag string, own int) {
	if own, _ = strconv.Atoi(args[0]); len(args) > 3 {
		own, _ = strconv.Atoi(args[3])
	}
	if len(args) > 2 && args[2] != "void" {
		tag = args[2]
	}
	return tag, own
}

// OwnThreads gives the source's own max-threads where it is a number or absent, and otherwise value.
func (a *Attribute) OwnThreads(value int) int {
	if n, err := strconv.Atoi(cmp.Or(a.Own[0], "0")); err == nil {
		return n
	}
	return value
}
