package guard

import (
	"fmt"

	"lbtune/gpu"
	"lbtune/internal/code"
)

const warpgroup = 128

// MostWarpgroups gives the largest block of whole warpgroups that k launches with. It has the largest pool, so
// setmaxnreg that hangs there hangs in any block.
func MostWarpgroups(arch gpu.Arch, k *code.Kernel) gpu.Dim {
	threads := MostThreads(arch, gpu.Bound{MaxThreads: BlockLimit(arch, k).Most}, k.Resources)
	return gpu.Dim{max(threads/warpgroup*warpgroup, min(threads, warpgroup))}
}

// reallocation checks the pool of a kernel that uses setmaxnreg. A block owns the registers that it was
// launched with, and a warpgroup that claims more than the others release waits for ever. Which
// warpgroups claim is not known, so a candidate must have the reference's pool or room for the worst case.
func (c Case) reallocation() string {
	r, registers := c.Kernel.Reallocation, c.Kernel.Resources.Registers
	if r == nil {
		return ""
	}
	if r.Dropped {
		if c.Reference == nil || c.Reference.Reallocation == nil || c.Reference.Reallocation.Dropped {
			return "" // the kernel runs without it already
		}
		return "the compiler drops setmaxnreg under this bound, which changes how the kernel runs"
	}
	for _, l := range c.Launches {
		groups := max(l.Block.Count()/warpgroup, 1)
		need := r.Claim + (groups-1)*r.Release
		if ref := c.Reference; ref != nil && ref.Reallocation != nil {
			proven := ref.Resources.Registers
			// Where the reference has no pool that could work, only the largest is trusted.
			if ref.Reallocation.Dropped || groups*proven < need || proven < r.Release {
				proven = c.Arch.RegisterCap(gpu.Bound{MaxThreads: l.Block.Count()})
			}
			need = max(need, min(groups*proven, (groups-1)*r.Claim+r.Release))
		}
		if groups*registers < need {
			return fmt.Sprintf("setmaxnreg needs a pool of %d registers and %d threads of %d give %d, so the kernel would hang",
				need*warpgroup, groups*warpgroup, registers, groups*warpgroup*registers)
		}
	}
	if r.Release > registers {
		return fmt.Sprintf("setmaxnreg.dec lowers a thread's registers to %d and it starts with only %d, so the kernel may hang", r.Release, registers)
	}
	return ""
}
