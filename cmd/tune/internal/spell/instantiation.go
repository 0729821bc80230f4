package spell

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
	// Forward are declarations that the tests need before the template, as in "struct Tile;".
	Forward []string
	// Untested are the parameters that no test could be written for.
	Untested []string
}

// Warnings say how far the condition reaches beyond the kernel with that name.
func (in Instantiation) Warnings(kernel string) []string {
	if len(in.Untested) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: no test can be written for its template's %s, so an instantiation in another file that differs only there gets its bound too",
		kernel, strings.Join(in.Untested, " and "))}
}

// The tests that need something at the top of the file.
const (
	IsSame  = "std::is_same<"
	KeyTest = "::lbtune::type_key<"
)

// Naming says which arguments a condition gives by name. The others go by number.
type Naming int

// The namings.
const (
	// Declared names the enumerators and types that are declared before the template.
	Declared Naming = iota
	// Declarable also names a class that is declared later, for a caller who can put a declaration first.
	Declarable
)

// unnamedType matches a type that is or holds a lambda or a local class.
var unnamedType = regexp.MustCompile(`\{|\)( const)?::`)

// Condition gives the tests for k, a kernel of the unit's baseline, on the parameters of its template.
func Condition(ctx context.Context, u *compile.Unit, k *compile.Kernel, params []compile.TemplateParam, naming Naming) (Instantiation, error) {
	var in Instantiation
	if len(params) == 0 {
		return in, nil
	}
	args, err := u.TemplateArgs(ctx, k)
	if err != nil {
		return in, err
	}
	mangled := symbol.TemplateArgs(k.Symbol)
	var keyed []string
	aligned := true // a pack hides which of the values belong to it and to later parameters
	for i, p := range params {
		types, namedPack := packTypes(args[min(i, len(args)):])
		namedPack = namedPack && aligned && p.Pack && i == len(params)-1
		aligned = aligned && !p.Pack && i < len(args)
		switch {
		case p.Name == "":
		case aligned && args[i].Text == "true":
			in.Tests = append(in.Tests, p.Name)
		case aligned && args[i].Text == "false":
			in.Tests = append(in.Tests, "!"+p.Name)
		case aligned && mangled[i].Value != "" && args[i].Text != "":
			in.Tests = append(in.Tests, p.Name+" == "+args[i].Text)
		case aligned && mangled[i].Value != "":
			in.Tests = append(in.Tests, fmt.Sprintf("static_cast<long long>(%s) == %s", p.Name, mangled[i].Value))
		case aligned && isFunction(mangled[i]) && args[i].Text != "":
			in.Tests = append(in.Tests, p.Name+" == "+args[i].Text)
		case !p.IsType:
			in.Untested = append(in.Untested, p.Name)
		case namedPack:
			in.Tests = append(in.Tests, fmt.Sprintf("%svoid(%s...), void(%s)>::value", IsSame, p.Name, types))
		case aligned && args[i].Text != "" && (args[i].Forward == "" || naming == Declarable):
			in.Tests = append(in.Tests, fmt.Sprintf("%s%s, %s>::value", IsSame, p.Name, args[i].Text))
			if args[i].Forward != "" {
				in.Forward = append(in.Forward, args[i].Forward)
			}
		case u.Arch.Vendor() == gpu.NVIDIA && p.Pack:
			keyed = append(keyed, p.Name+"...")
		case u.Arch.Vendor() == gpu.NVIDIA:
			keyed = append(keyed, p.Name)
		case aligned && !unnamedType.MatchString(mangled[i].Text):
			in.Tests = append(in.Tests, fmt.Sprintf("%s%s, %s>::value", IsSame, p.Name, mangled[i].Text))
		default:
			in.Untested = append(in.Untested, p.Name)
		}
	}
	if len(keyed) > 0 {
		call := KeyTest + strings.Join(keyed, ", ") + ">()"
		key, err := probeKey(ctx, u, k, params, call)
		if err != nil {
			return in, err
		}
		in.Tests = append(in.Tests, fmt.Sprintf("%s == %d", call, key))
	}
	return in, nil
}

func isFunction(arg symbol.TemplateArg) bool { return strings.HasPrefix(arg.Text, "&") }

// notAParameter matches a type that a list of function parameters would change or refuse.
var notAParameter = regexp.MustCompile(`(^void|const|volatile|\])$`)

// packTypes gives a pack's types as a list of function parameters, and whether that names each as it is.
func packTypes(args []compile.TemplateArg) (list string, named bool) {
	var types []string
	for _, arg := range args {
		if arg.Text == "" || arg.Forward != "" || notAParameter.MatchString(arg.Text) {
			return "", false
		}
		types = append(types, arg.Text)
	}
	return strings.Join(types, ", "), true
}

// probeKey asks the compiler for type_key of the kernel's types, by passing it as max-threads. The key
// stands for types that cannot be named where the template is declared.
func probeKey(ctx context.Context, u *compile.Unit, k *compile.Kernel, params []compile.TemplateParam, call string) (int, error) {
	m, err := u.WithHeader(ctx, []byte(TypeKey), []compile.Use{{Kernel: k, TemplateParams: params, Text: "__launch_bounds__((" + call + "))"}})
	if refusal, ok := errors.AsType[*compile.Error](err); ok && !refusal.TimedOut {
		return 0, Inexpressiblef("telling %s from the template's other instantiations takes C++14 or later, and does not compile: %w", k.Name, err)
	}
	if err != nil {
		return 0, err
	}
	return m.Kernel(k.Signature).Bound.MaxThreads, nil
}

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

// TypeKey hashes the compiler's own spelling of the types, which follows the first "=", and their sizes,
// since lambdas of one signature are spelled alike. It skips the inline namespaces of CUB and Thrust, which
// are named after all the architectures of a build, where tuning compiles for one.
const TypeKey = `#if defined(__CUDA_ARCH__) && !defined(LBTUNE_TYPE_KEY_1)
#define LBTUNE_TYPE_KEY_1
namespace lbtune {
template <class T, class = void> struct size_of { static constexpr unsigned value = 0; };
template <class T> struct size_of<T, decltype(void(sizeof(T)))> { static constexpr unsigned value = sizeof(T); };
// A number for a list of types, which need not be declared yet, or have names at all.
template <class... T> __host__ __device__ constexpr unsigned type_key() {
  const char* text = __PRETTY_FUNCTION__;
  while (*text && *text != '=') text++;
  unsigned key = 2166136261u;
  for (; *text; text++) {
    const char* at = text;
    for (const char* mark = *at == 'C' ? "CUB_" : "THRUST_"; *mark && *at == *mark; mark++) at++;
    if (at > text && at[-1] == '_' && *at >= '0' && *at <= '9') while (text[1] && *text != ':') text++;
    key = (key ^ (unsigned char)*text) * 16777619u;
  }
  const unsigned sizes[] = {0u, size_of<T>::value...};
  for (unsigned size : sizes) key = (key ^ size) * 16777619u;
  return key % 1000000000u + 1;
}
}  // namespace lbtune
#endif
`

// HasNumberedTest reports whether an expression picks an enumerator or a type by number.
func HasNumberedTest(expression string) bool {
	return strings.Contains(expression, "static_cast<long long>(") || strings.Contains(expression, KeyTest)
}
