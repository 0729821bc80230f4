package code

import (
	"cmp"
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
	return symbol.Pick(m.Kernels, name, func(k *Kernel) (string, []string) { return k.Symbol, []string{k.Name, k.Enumerated} })
}
