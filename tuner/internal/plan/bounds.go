package plan

import (
	"cmp"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/internal/order"
)

// Bounds says which bounds to try. The zero value takes one of each register cap in each form.
type Bounds struct {
	// Once any list is given, every pair of a max-threads and a minimum is tried, even one that cannot
	// work. MaxThreads defaults to the block size, and the minimum to each that fits; zero is the
	// one-argument form. MinBlocks is converted to the architecture's own unit, which MinResident is in.
	MaxThreads, MinBlocks, MinResident []int
	// MinThreads multiplies the set, for inputs that can state it.
	MinThreads []int
	// Exhaustive takes every max-threads in whole warps and every minimum that fits, where no list is given.
	Exhaustive bool
}

// Chosen reports whether the user said which bounds to try.
func (b Bounds) Chosen() bool {
	return b.MaxThreads != nil || b.MinBlocks != nil || b.MinResident != nil || b.Exhaustive
}

// List gives the bounds for a kernel, the most telling first. Stated is the largest block that a winner should
// allow beyond those of the launches, or zero.
func (b Bounds) List(arch gpu.Arch, stated int, launches []gpu.Launch, r gpu.Resources) []gpu.Bound {
	block := guard.Largest(launches).Block.Count()
	var bounds []gpu.Bound
	switch {
	case b.MaxThreads != nil || b.MinBlocks != nil || b.MinResident != nil:
		bounds = b.named(arch, block)
	case b.Exhaustive:
		bounds = append(Representatives(arch, launches, r), everyBound(arch, block)...)
	default:
		bounds = Representatives(arch, launches, r)
		if stated > block { // a winner should not have to lower the largest block
			for _, kept := range arch.Bounds(stated) {
				if guard.Unreachable(arch, kept, r, launches) == "" {
					bounds = append(bounds, kept)
				}
			}
		}
	}
	if b.MinThreads != nil {
		bounds = withMinThreads(bounds, b.MinThreads)
	}
	seen := map[gpu.Bound]bool{}
	return slices.DeleteFunc(bounds, func(b gpu.Bound) bool {
		defer func() { seen[b] = true }()
		return seen[b]
	})
}

func (b Bounds) named(arch gpu.Arch, block int) []gpu.Bound {
	threads := b.MaxThreads
	switch {
	case threads == nil && b.Exhaustive:
		threads = threadCounts(arch, block)
	case threads == nil:
		threads = []int{block}
	}
	var bounds []gpu.Bound
	for _, t := range threads {
		if b.MinBlocks == nil && b.MinResident == nil {
			bounds = append(append(bounds, gpu.Bound{MaxThreads: t}), arch.Bounds(t)...)
		}
		for _, blocks := range b.MinBlocks {
			bounds = append(bounds, arch.BoundForBlocks(t, blocks))
		}
		for _, resident := range b.MinResident {
			bounds = append(bounds, gpu.Bound{MaxThreads: t, MinResident: resident})
		}
	}
	return bounds
}

func withMinThreads(bounds []gpu.Bound, minThreads []int) []gpu.Bound {
	var out []gpu.Bound
	for _, b := range bounds {
		for _, least := range minThreads {
			if !b.IsZero() {
				b.MinThreads = least
			}
			out = append(out, b)
		}
	}
	return out
}

// threadCounts gives the block size and every larger whole number of warps. A larger max-threads is a
// real choice: it reaches register caps that no min-blocks gives at the block size.
func threadCounts(arch gpu.Arch, block int) []int {
	counts, warp := []int{block}, arch.WarpSize()
	for t := (block/warp + 1) * warp; t <= gpu.MaxBlockThreads; t += warp {
		counts = append(counts, t)
	}
	return counts
}

func everyBound(arch gpu.Arch, block int) []gpu.Bound {
	var bounds []gpu.Bound
	for _, t := range threadCounts(arch, block) {
		bounds = append(bounds, arch.Bounds(t)...)
	}
	return bounds
}

// Representatives gives no bound, and then the plainest reachable spelling of each register cap in each
// form. The forms differ at one cap: given one argument, the compiler still aims at an occupancy of its
// own choosing, and given two it takes every register that it may.
func Representatives(arch gpu.Arch, launches []gpu.Launch, r gpu.Resources) []gpu.Bound {
	block := guard.Largest(launches).Block.Count()
	all := everyBound(arch, block)
	slices.SortStableFunc(all, func(a, b gpu.Bound) int {
		return cmp.Or(order.FalseFirst(a.MaxThreads != block, b.MaxThreads != block), a.MinResident-b.MinResident, b.MaxThreads-a.MaxThreads)
	})
	type step struct {
		twoArguments bool
		registers    int
	}
	bounds, seen := []gpu.Bound{{}}, map[step]bool{}
	for _, b := range all {
		if s := (step{b.MinResident > 0, arch.RegisterCap(b)}); !seen[s] && guard.Unreachable(arch, b, r, launches) == "" {
			bounds, seen[s] = append(bounds, b), true
		}
	}
	// An index then means much the same at any block size, which a joint search relies on.
	larger := func(b gpu.Bound) bool { return b.MinResident == 0 && b.MaxThreads > block }
	slices.SortStableFunc(bounds[1:], func(a, b gpu.Bound) int {
		return cmp.Or(order.FalseFirst(larger(a), larger(b)), order.FalseFirst(a.MinResident > 0, b.MinResident > 0), arch.RegisterCap(b)-arch.RegisterCap(a))
	})
	return bounds
}

// ForKernel holds max-threads to a block that the kernel requires.
func (b Bounds) ForKernel(k *code.Kernel) Bounds {
	if k.RequiredBlock != (gpu.Dim{}) && k.Bound.MaxThreads > 0 && b.MaxThreads == nil {
		b.MaxThreads = []int{k.Bound.MaxThreads}
	}
	return b
}

// mostBounds keeps a slip such as "1-99999" from planning a year's work.
const mostBounds = 20000

// Validate refuses lists that name too many bounds.
func (b Bounds) Validate() error {
	if max(len(b.MaxThreads), 1)*max(len(b.MinBlocks)+len(b.MinResident), 1)*max(len(b.MinThreads), 1) > mostBounds {
		return fault.Inputf("the lists name more than %d bounds: give their ranges a step, as in 128-1024:32", mostBounds)
	}
	return nil
}
