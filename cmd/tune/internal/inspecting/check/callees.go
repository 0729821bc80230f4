package check

import (
	"debug/elf"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/internal/elfimage"
)

// spillsMayBeShared reports whether several kernels may have their spills from one callee. On AMD and under -rdc a
// function that is not inlined is compiled once, within the limits of all its callers, so one kernel's bound changes another's code.
func spillsMayBeShared(m *compile.Module) bool {
	spilling := slices.DeleteFunc(slices.Clone(m.Kernels), func(k *compile.Kernel) bool { return k.Resources.Spill() == 0 })
	f, err := elfimage.Open(m.Image)
	if err != nil || len(spilling) < 2 {
		return false
	}
	symbols, _ := f.Symbols()
	return slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		ownCopy := strings.HasPrefix(s.Name, "$") // ptxas otherwise compiles one for each kernel
		return elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section != elf.SHN_UNDEF && !ownCopy &&
			!slices.ContainsFunc(m.Kernels, func(k *compile.Kernel) bool { return k.Symbol == s.Name })
	})
}
