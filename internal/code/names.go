package code

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"lbtune/internal/symbol"
)

// NameKernels fills in the names of kernels from their symbols, and sorts them. Those that would share a name get longer ones.
func NameKernels(kernels []*Kernel) {
	for _, k := range kernels {
		k.Signature, k.Name = symbol.Signature(k.Symbol), symbol.Name(k.Symbol)
	}
	for _, longer := range []func(string) string{symbol.LongName, symbol.Signature} {
		sharing := map[string]int{}
		for _, k := range kernels {
			sharing[k.Name]++
		}
		for _, k := range kernels {
			if sharing[k.Name] > 1 {
				k.Name = strings.TrimPrefix(longer(k.Symbol), "void ")
			}
		}
	}
	slices.SortFunc(kernels, func(a, b *Kernel) int { return cmp.Compare(a.Name, b.Name) })
}

// Match gives the kernels that name could stand for, as symbol.Pick does. The empty name matches all.
func (m *Module) Match(name string) []*Kernel {
	if name == "" {
		return m.Kernels
	}
	if found := symbol.Pick(m.Kernels, name, func(k *Kernel) (string, []string) { return k.Symbol, []string{k.Name, k.Enumerated} }); len(found) > 0 {
		return found
	}
	// An unscoped enumerator may be written with its type's name or without.
	return symbol.Pick(m.Kernels, scope.ReplaceAllString(name, ""), func(k *Kernel) (string, []string) { return "", []string{k.Enumerated} })
}

var scope = regexp.MustCompile(`\w+::`)
