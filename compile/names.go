package compile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// nvcc marks file-local names with a hash of the source's path, in these ways.
var (
	staticPrefix = regexp.MustCompile(`^__nv_static_(\d+)_`)
	fileScope    = regexp.MustCompile(`_INTERNAL_\w+::|\(anonymous namespace\)::`)
)

// Signature gives a symbol's demangled name with its parameters, less the marks of file scope, which
// change with the path of the source. It is how a kernel or variable is matched between two builds.
func Signature(symbol string) string { return readable(symbol) }

func readable(symbol string, options ...demangle.Option) string {
	return fileScope.ReplaceAllString(demangle.Filter(withoutStaticPrefix(symbol), options...), "")
}

// parseSymbol gives nil for a symbol that is not mangled.
func parseSymbol(symbol string) demangle.AST {
	node, _ := demangle.ToAST(withoutStaticPrefix(symbol))
	return node
}

func spellNode(node demangle.AST) string {
	return fileScope.ReplaceAllString(demangle.ASTToString(node), "")
}

func withoutStaticPrefix(symbol string) string {
	if m := staticPrefix.FindStringSubmatch(symbol); m != nil {
		// The number is the length of the file's mark, and an underscore follows the mark.
		if n, err := strconv.Atoi(m[1]); err == nil && n < len(symbol)-len(m[0]) {
			return symbol[len(m[0])+n+1:]
		}
	}
	return symbol
}

// BaseName is the kernel's own identifier, without namespaces, template arguments or parameters.
func (k *Kernel) BaseName() string {
	name := k.Family()
	return name[strings.LastIndex(name, ":")+1:]
}

// Family is the kernel's name with its namespaces, which overloads and instantiations share.
func (k *Kernel) Family() string {
	name, _, _ := strings.Cut(readable(k.Symbol, demangle.NoParams, demangle.NoTemplateParams), "[abi:")
	return name
}

// nameKernels fills in the names of kernels from their symbols, and sorts them.
func nameKernels(kernels []*Kernel) {
	sharing := map[string]int{}
	for _, k := range kernels {
		k.Signature, k.Name = Signature(k.Symbol), readable(k.Symbol, demangle.NoParams)
		sharing[k.Name]++
	}
	for _, k := range kernels {
		if sharing[k.Name] > 1 {
			k.Name = strings.TrimPrefix(k.Signature, "void ")
		}
	}
	slices.SortFunc(kernels, func(a, b *Kernel) int { return cmp.Compare(a.Name, b.Name) })
}

// Match gives the kernels that name could stand for: those that it names in full, or else those that
// it names with something left out. The empty name matches all.
func (m *Module) Match(name string) []*Kernel {
	if name == "" {
		return m.Kernels
	}
	var exact, partial []*Kernel
	want := loosen(name)
	for _, k := range m.Kernels {
		spellings := []string{loosen(k.Name), loosen(k.Signature), loosen(readable(k.Symbol, demangle.NoParams)), k.Family()}
		switch {
		case k.Symbol == name || k.Signature == Signature(name) || k.Name == name:
			exact = append(exact, k)
		case slices.ContainsFunc(spellings, func(s string) bool { return s == want || strings.HasSuffix(s, "::"+want) }):
			partial = append(partial, k)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return partial
}

// People and the demangler differ in spacing, in where const goes and in suffixes of numbers.
var (
	spellingNoise = regexp.MustCompile(`^void\s|\b(const|__restrict__)\b|\s`)
	numberSuffix  = regexp.MustCompile(`(?i)\b(\d+)[ul]+\b`)
)

func loosen(name string) string {
	return spellingNoise.ReplaceAllString(numberSuffix.ReplaceAllString(name, "$1"), "")
}

func listKernels(kernels []*Kernel) string {
	const most = 40
	var b strings.Builder
	for _, k := range kernels[:min(len(kernels), most)] {
		b.WriteString("\n  " + k.Name)
	}
	if len(kernels) > most {
		fmt.Fprintf(&b, "\n  and %d more", len(kernels)-most)
	}
	return b.String()
}
