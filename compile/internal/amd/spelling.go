package amd

import (
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// NoteSpelling tells each kernel whether its waves come from an attribute of their own. HIP's macro puts both arguments
// of a bound in one list of attributes. Where namesakes differ in this, the macro is assumed.
func NoteSpelling(kernels []*code.Kernel, sites []*cxx.Site) {
	for _, k := range kernels {
		if k.Bound.MinResident == 0 {
			continue
		}
		name := symbol.Identifier(k.Symbol)
		var threads, waves, together bool
		for _, s := range sites {
			if s.Mentions(name) {
				t, w := listsWith(s, "amdgpu_flat_work_group_size"), listsWith(s, "amdgpu_waves_per_eu")
				threads, waves = threads || t != nil, waves || w != nil
				together = together || slices.ContainsFunc(w, func(list int) bool { return slices.Contains(t, list) })
			}
		}
		k.WavesApart, k.WavesAlone = waves && !together, waves && !threads
	}
}

func listsWith(s *cxx.Site, attribute string) (lists []int) {
	for _, a := range s.Attributes {
		if strings.Trim(a.Name, "_") == attribute {
			lists = append(lists, a.List)
		}
	}
	return lists
}
