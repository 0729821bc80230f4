// Package spelling writes a variant down: as a label in a sentence, as C++, or as another language or framework has it.
// Patches, headers, reports and cures all take their words from here, so they agree.
package spelling

import (
	"fmt"

	"lbtune/gpu"
)

// Label names a variant in a sentence: "(256,2)", "no bound", "__maxnreg__(72)" or "block 64 and (128,1)".
func Label(v gpu.Variant) string {
	switch {
	case v.Block != gpu.Dim{}:
		return fmt.Sprintf("block %s and %s", v.Block, Label(v.Code()))
	case v.MaxRegisters > 0:
		return Cap(v.MaxRegisters)
	case v.Bound.IsZero():
		return "no bound"
	}
	return v.Bound.String()
}

// CXX gives the attribute of CUDA and HIP, which is empty for no bound. clusterBlocks is the third argument of the kernel's
// own bound, or zero; a new bound must keep it.
func CXX(with gpu.Varying, clusterBlocks int) string {
	switch v := with.Variant(); {
	case v.MaxRegisters > 0:
		return Cap(v.MaxRegisters)
	case v.Bound.IsZero() && clusterBlocks == 0:
		return ""
	default:
		return "__launch_bounds__(" + arguments(v.Bound, clusterBlocks) + ")"
	}
}

// Cap gives the attribute that caps a kernel's registers.
func Cap(registers int) string { return fmt.Sprintf("__maxnreg__(%d)", registers) }

// arguments fills the places before the third argument with zeros, which to nvcc are the same as none.
func arguments(b gpu.Bound, clusterBlocks int) string {
	if clusterBlocks > 0 {
		return fmt.Sprintf("%d, %d, %d", b.MaxThreads, b.MinResident, clusterBlocks)
	}
	return b.Arguments()
}
