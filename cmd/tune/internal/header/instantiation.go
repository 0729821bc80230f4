package header

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// builtinType matches the types that can be named anywhere, as the demangler spells them.
var builtinType = regexp.MustCompile(`^((void|bool|char|short|int|long|float|double|signed|unsigned|const|volatile)[ *]*)+$`)

// plainLiteral matches the values that the demangler spells as C++ does.
var plainLiteral = regexp.MustCompile(`^(true|false|-?\d+[ul]*)$`)

// instantiation gives the arguments that a template's declaration passes to its macro, and the C++
// condition on them that holds for the choice's kernel.
func instantiation(ctx context.Context, c winners.Choice, params []compile.TemplateParam) (args []string, when string, err error) {
	values := symbol.TemplateArgs(c.Kernel.Symbol)
	var tests, keyed, keyedInMacro []string
	aligned := true // a pack hides which of the values belong to it and to later parameters
	for i, p := range params {
		aligned = aligned && !p.Pack && i < len(values)
		arg := p.Name
		if p.Pack {
			arg += "..."
		}
		switch {
		case p.Name == "":
			continue
		case aligned && plainLiteral.MatchString(values[i].Text):
			tests = append(tests, fmt.Sprintf("(%s) == %s", arg, values[i].Text))
		case aligned && values[i].Value != "":
			tests = append(tests, fmt.Sprintf("(long long)(%s) == (long long)%sULL", arg, values[i].Value))
		case aligned && (builtinType.MatchString(values[i].Text) || p.IsType && c.Unit.Arch.Vendor() == gpu.AMD):
			tests = append(tests, fmt.Sprintf("::std::is_same<%s, %s>::value", arg, values[i].Text))
		case p.IsType && c.Unit.Arch.Vendor() == gpu.NVIDIA:
			keyed, keyedInMacro = append(keyed, arg), append(keyedInMacro, macroParameter(arg))
		}
		args = append(args, arg)
	}
	if len(keyed) > 0 {
		key, err := probeKey(ctx, c, params, keyed)
		if err != nil {
			return nil, "", err
		}
		tests = append(tests, fmt.Sprintf("::lbtune::type_key<%s>() == %d", strings.Join(keyedInMacro, ", "), key))
	}
	if len(tests) == 0 {
		tests = []string{"true"}
	}
	return args, strings.Join(tests, " && "), nil
}

// macroParameter renames a pack, whose argument brings its own dots, so that the source's own bound can
// still say sizeof...(Rest).
func macroParameter(arg string) string { return strings.Replace(arg, "...", "_pack", 1) }

// probeKey asks the compiler for type_key of the kernel's types, by passing it as max-threads. The key
// stands for types that a header cannot name: lambdas, and those declared after the kernel.
func probeKey(ctx context.Context, c winners.Choice, params []compile.TemplateParam, types []string) (int, error) {
	use := compile.Use{Kernel: c.Kernel, TemplateParams: params, Text: fmt.Sprintf("__launch_bounds__((::lbtune::type_key<%s>()))", strings.Join(types, ", "))}
	m, err := c.Unit.WithHeader(ctx, []byte(typeKey), []compile.Use{use})
	if refusal, ok := errors.AsType[*compile.Error](err); ok && !refusal.TimedOut {
		return 0, inexpressiblef("telling %s from the template's other instantiations takes C++14 or later, and does not compile: %w", c.Kernel.Name, err)
	}
	if err != nil {
		return 0, err
	}
	return m.Kernel(c.Kernel.Signature).Bound.MaxThreads, nil
}

// typeKey hashes the compiler's own spelling of the types, which follows the first "=", and their sizes,
// since lambdas of one signature are spelled alike. It skips the inline namespaces of CUB and Thrust, which
// are named after all the architectures of a build, where tuning compiles for one.
const typeKey = `#if defined(__CUDA_ARCH__) && !defined(LBTUNE_TYPE_KEY_1)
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
