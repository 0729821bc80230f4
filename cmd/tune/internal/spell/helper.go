package spell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
)

// Helper is C++ that a kind of test needs above the kernel. It includes no header, since NVRTC has none, and only the
// targets that use it see it. A unit may have several copies, of which the first counts, so a macro's text never changes.
type Helper struct {
	// test is how each use begins, and macro is defined along with the text.
	test, macro, text string
}

var isSame = Helper{"lbtune::is_same<", "LBTUNE_IS_SAME", `template <class, class> struct is_same { static constexpr bool value = false; };
template <class T> struct is_same<T, T> { static constexpr bool value = true; };
`}

var isNamed = Helper{"lbtune::is_named<", "LBTUNE_IS_NAMED", `// is_named compares the compiler's name for a type or a function, so that it need not be declared in every build.
__host__ __device__ constexpr const char* next_argument(const char* text) {
  return !*text ? text : *text == '=' ? text + 2 : next_argument(text + 1);
}
__host__ __device__ constexpr bool spells(const char* text, const char* name) {
  return *name ? *text == *name && spells(text + 1, name + 1) : *text == ']';
}
template <class T> __host__ __device__ constexpr bool is_named(const char* name) {
  return spells(next_argument(__PRETTY_FUNCTION__), name);
}
template <class T, T Value> __host__ __device__ constexpr bool is_named(const char* name) {
  return spells(next_argument(next_argument(__PRETTY_FUNCTION__)), name);
}
`}

// typeKey hashes the compiler's own spelling of the types, which follows the first "=", and their sizes,
// since lambdas of one signature are spelled alike. It skips the inline namespaces of CUB and Thrust, which
// are named after all the architectures of a build, where tuning compiles for one.
var typeKey = Helper{"::lbtune::type_key<", "LBTUNE_TYPE_KEY_1", `template <class T, class = void> struct size_of { static constexpr unsigned value = 0; };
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
`}

// nameKey takes the place of typeKey for clang. It is C++11, which hipcc may default to, and needs neither the sizes nor
// the skipping, since it is given no lambda and clang prints no inline namespace.
var nameKey = Helper{"::lbtune::name_key<", "LBTUNE_NAME_KEY_1", `constexpr unsigned hashed(unsigned key, const char* text, unsigned n) {
  return n == 1 ? (key ^ (unsigned char)*text) * 16777619u : hashed(hashed(key, text, n / 2), text + n / 2, n - n / 2);
}
// A number for the names of a list of types, which need not be declared.
template <class... T> constexpr unsigned name_key() {
  return hashed(2166136261u, __PRETTY_FUNCTION__, sizeof(__PRETTY_FUNCTION__)) % 1000000000u + 1;
}
`}

// numbersTypes reports whether some C++ tests types by their number.
func numbersTypes(text string) bool { return typeKey.isUsedIn(text) || nameKey.isUsedIn(text) }

// isEnumerator tests for an enumerator that some builds lack. Its number may be another's there, and isNamed will not
// do, since nvcc prints an enumerator by name or by number depending on how it was passed on.
func isEnumerator(name string) Helper {
	return Helper{"lbtune::is_enum_" + name + "<", "LBTUNE_IS_ENUM_" + name, fmt.Sprintf(`template <class E, E V, class = void> struct is_enum_%s { static constexpr bool value = false; };
template <class E, E V> struct is_enum_%[1]s<E, V, decltype(void(E::%[1]s))> {
  static constexpr bool value = V == E::%[1]s;
};
`, name)}
}

var enumeratorTest = regexp.MustCompile(`lbtune::is_enum_(\w+)<`)

// HelpersIn gives those that some C++ needs, and may repeat them.
func HelpersIn(text string) []Helper {
	used := slices.DeleteFunc([]Helper{isSame, isNamed, typeKey, nameKey}, func(h Helper) bool { return !h.isUsedIn(text) })
	for _, m := range enumeratorTest.FindAllStringSubmatch(text, -1) {
		used = append(used, isEnumerator(m[1]))
	}
	return used
}

// Compare gives the order that helpers are written in.
func (h Helper) Compare(other Helper) int { return strings.Compare(h.macro, other.macro) }

// AnyGPU are the preprocessor's tests for the compilers of GPU code, in all their passes.
var AnyGPU = []string{"defined(__CUDACC__)", "defined(__HIP__)"}

func (h Helper) isUsedIn(text string) bool { return strings.Contains(text, h.test) }

// Definition gives the helper for the builds that meet any of the preprocessor's tests.
func (h Helper) Definition(tests []string) string {
	return fmt.Sprintf("%s#define %s\nnamespace lbtune {\n%s}  // namespace lbtune\n#endif\n", h.Guard(tests), h.macro, h.text)
}

// Guard gives the #if that begins such a definition.
func (h Helper) Guard(tests []string) string {
	tests = slices.Compact(slices.Sorted(slices.Values(tests)))
	format := "#if !defined(%s) && (%s)\n"
	if line := fmt.Sprintf(format, h.macro, strings.Join(tests, " || ")); source.Fits(line) {
		return line
	}
	return fmt.Sprintf(format, h.macro, " \\\n    "+strings.Join(tests, " || \\\n    "))
}

// FindGuard gives the first such #if in blanked code, and its tests. There are none if the code lacks the helper.
func (h Helper) FindGuard(code string) (line source.Span, tests []string) {
	absent := `!\s*defined\s*\(` + h.macro + `\)`
	at := regexp.MustCompile(`(?m)^[ \t]*#[ \t]*if (?: *` + absent + ` *&&(.*)|(.*)&& *` + absent + `.*)\n`).FindStringSubmatchIndex(code)
	if at == nil {
		return line, nil
	}
	p := newParser(code, nil)
	for _, s := range source.Split(code, p.bare(source.Span{Start: max(at[2], at[4]), End: max(at[3], at[5])}), "||") {
		tests = append(tests, p.squeezed(s))
	}
	return source.Span{Start: at[0], End: at[1]}, tests
}
