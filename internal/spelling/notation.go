package spelling

import (
	"fmt"
	"strings"

	"lbtune/gpu"
)

// Notation is how a source writes a kernel's limits. Its methods give them as they stand within a sentence.
type Notation int

// The notations.
const (
	InCXX Notation = iota
	InPTX
	InNVVMIR // whose attributes and older annotations have the same words
	InAMDGPUIR
)

// Bound spells b for a kernel that keeps its third argument, or the block that it requires.
func (n Notation) Bound(b gpu.Bound, clusterBlocks int, required gpu.Dim) string {
	switch n {
	case InCXX:
		return CXX(b, clusterBlocks)
	case InAMDGPUIR:
		return Kernel{Variant: b.Variant(), Vendor: gpu.AMD}.LLVM()
	}
	threads := number("maxntid %d", b.MaxThreads)
	if required != (gpu.Dim{}) {
		threads = "reqntid " + strings.ReplaceAll(required.String(), "x", ", ")
	}
	if n == InPTX {
		return "." + threads + number(" .minnctapersm %d", b.MinResident)
	}
	return threads + number(" with minctasm %d", b.MinResident)
}

// Cap spells a limit on registers.
func (n Notation) Cap(vendor gpu.Vendor, registers int) string {
	switch {
	case n == InPTX:
		return fmt.Sprintf(".maxnreg %d", registers)
	case n == InNVVMIR:
		return fmt.Sprintf("maxnreg %d", registers)
	case n == InAMDGPUIR:
		return fmt.Sprintf(`"amdgpu-num-vgpr"="%d"`, registers)
	case vendor == gpu.AMD:
		return fmt.Sprintf("amdgpu_num_vgpr(%d)", registers)
	}
	return Cap(registers)
}

// Waves spells AMD's request for waves on each SIMD. A most of zero is left out.
func (n Notation) Waves(least, most int) string {
	if n == InAMDGPUIR {
		return fmt.Sprintf(`"amdgpu-waves-per-eu"="%d%s"`, least, number(",%d", most))
	}
	return fmt.Sprintf("amdgpu_waves_per_eu(%d%s)", least, number(", %d", most))
}
