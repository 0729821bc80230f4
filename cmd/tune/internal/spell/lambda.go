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

// The functions that a patch wraps a lambda in.
const (
	WithBounds   = "with_launch_bounds"
	WithBoundsOf = "with_launch_bounds_of"
)

// LambdaHelper lets a lambda give its bound to the kernel that it shares with others. The lambda keeps its own type,
// so that a launcher which asks nvcc's traits or anything else about it gets the same answers, and the kernel keeps its
// symbol. So the bound is not in the type: the wrapper's return type defines a friend function that holds it, which is
// before any kernel can be instantiated for that lambda. The friends are templates, since nvcc 12.4 mishandles others
// and GCC warns of them. It is plain C++11, for a build without a GPU compiler too. NVRTC refuses host functions.
const LambdaHelper = `#ifndef WITH_LAUNCH_BOUNDS
#define WITH_LAUNCH_BOUNDS
// with_launch_bounds<Threads, Blocks, Target, Own>(lambda) returns the lambda, and notes launch bounds for its type.
// They hold on Target, or on all if it is left out, and while the kernel's own max-threads is Own or absent.
// LambdaBounds gives a kernel those that were noted for F, or else its own.
template <class F, int Threads, int Blocks, class Target = void, class = void>
struct LambdaBounds { static constexpr int threads = Threads, blocks = Blocks; };
#ifndef __CUDACC_RTC__
template <class F, class Target> struct LambdaKey {
  template <class Int> friend constexpr Int noted_bound(LambdaKey, Int argument, Int value, Int threads);
};
template <class F, class Target, int Threads, int Blocks, int Own> struct LambdaNote {
  typedef F type;
  template <class Int> friend constexpr Int noted_bound(LambdaKey<F, Target>, Int argument, Int value, Int threads) {
    return threads != Own && threads != 0 ? value : argument == 0 ? Threads : Blocks;
  }
};
template <int Threads, int Blocks, class Target = void, int Own = Threads, class F>
constexpr typename LambdaNote<F, Target, Threads, Blocks, Own>::type with_launch_bounds(F f) { return f; }
template <int> struct IfNoted { typedef void type; };
template <class F, int T, int B, class Target>
struct LambdaBounds<F, T, B, Target, typename IfNoted<noted_bound(LambdaKey<F, Target>(), 0, 0, 0)>::type> {
  static constexpr int threads = noted_bound(LambdaKey<F, Target>(), 0, T, T);
  static constexpr int blocks = noted_bound(LambdaKey<F, Target>(), 1, B, T);
};
template <class F, int T, int B, class Target>
struct LambdaBounds<const F, T, B, Target> : LambdaBounds<F, T, B, Target> {};
#endif
#endif
`

// ForwardingHelper follows LambdaHelper where the kernel runs a lambda of the launcher's, which calls the user's.
const ForwardingHelper = `#if !defined(WITH_LAUNCH_BOUNDS_OF) && !defined(__CUDACC_RTC__)
#define WITH_LAUNCH_BOUNDS_OF
// with_launch_bounds_of<Inner>(lambda) returns the lambda, and notes that it has the launch bounds of an Inner.
template <int T, int B, class Target> struct OwnBounds { template <class F> using of = LambdaBounds<F, T, B, Target>; };
template <class F> struct ForwardingKey {
  template <class Own> friend constexpr int inner_bound(ForwardingKey, Own, int argument);
};
template <class F, class Inner> struct ForwardingNote {
  typedef F type;
  template <class Own> friend constexpr int inner_bound(ForwardingKey<F>, Own, int argument) {
    return argument == 0 ? +Own::template of<Inner>::threads : +Own::template of<Inner>::blocks;
  }
};
template <class Inner, class F>
constexpr typename ForwardingNote<F, Inner>::type with_launch_bounds_of(F f) { return f; }
template <class F, int T, int B, class On>
struct LambdaBounds<F, T, B, On, typename IfNoted<inner_bound(ForwardingKey<F>(), OwnBounds<T, B, On>(), 0)>::type> {
  static constexpr int threads = inner_bound(ForwardingKey<F>(), OwnBounds<T, B, On>(), 0);
  static constexpr int blocks = inner_bound(ForwardingKey<F>(), OwnBounds<T, B, On>(), 1);
};
template <class F, int T, int B, class Target>
struct LambdaBounds<F&, T, B, Target> : LambdaBounds<F, T, B, Target> {};
#endif
`

// EarlierHelper matches either of those as it was while the wrapper was a class derived from the lambda. The group
// is "_OF" for ForwardingHelper. Their uses are written as today.
var EarlierHelper = regexp.MustCompile(`#ifndef WITH_LAUNCH_BOUNDS(_OF)?\s[^#]*#define[^#]*struct (?:Bounded|Forwarding)Lambda[^#]*#endif\r?\n`)

// Tag is the name of the type that stands for a target in a lambda's bound. The empty target, which is all, has none.
func (t Target) Tag() string {
	if t == "" {
		return ""
	}
	return "on_" + t.Identifier()
}

// ReadLambda makes the attribute take the bound that the template parameter's lambda carries for the target.
func (a *Attribute) ReadLambda(param string, t Target, l Layout) {
	if a.tag == t.Tag() && strings.Contains(a.Own[0], "LambdaBounds<"+param+",") {
		return // it is read already, after the lambda of another parameter
	}
	if a.lambda != "" && (a.lambda != param || a.tag != t.Tag() && t != "") {
		a.Own = a.rest(l)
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
	p := newParser(m[1], nil)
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
