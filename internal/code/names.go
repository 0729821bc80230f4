package code

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/symbol"
)

// NameKernels fills in the names of kernels from their symbols, and sorts them.
func NameKernels(kernels []*Kernel) {
	sharing := map[string]int{}
	for _, k := range kernels {
		k.Signature, k.Name = symbol.Signature(k.Symbol), symbol.Name(k.Symbol)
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
	var exact, partial, unqualified []*Kernel
	want := loosen(name)
	for _, k := range m.Kernels {
		spellings := []string{loosen(k.Name), loosen(k.Signature), loosen(symbol.Name(k.Symbol)), symbol.Family(k.Symbol), loosen(k.Enumerated)}
		switch {
		case k.Symbol == name || k.Signature == symbol.Signature(name) || k.Name == name:
			exact = append(exact, k)
		case slices.ContainsFunc(spellings, func(s string) bool { return s == want || strings.HasSuffix(s, "::"+want) }):
			partial = append(partial, k)
		case k.Enumerated != "" && scope.ReplaceAllString(loosen(k.Enumerated), "") == scope.ReplaceAllString(want, ""):
			unqualified = append(unqualified, k)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	if len(partial) > 0 {
		return partial
	}
	return unqualified
}

// People and the demangler differ in spacing, in where const goes and in suffixes of numbers.
var (
	spellingNoise = regexp.MustCompile(`^void\s|\b(const|__restrict__)\b|\s`)
	scope         = regexp.MustCompile(`\w+::`)
	numberSuffix  = regexp.MustCompile(`(?i)\b(\d+)[ul]+\b`)
)

func loosen(name string) string {
	return spellingNoise.ReplaceAllString(numberSuffix.ReplaceAllString(name, "$1"), "")
}
