// Package guard judges a compiled bound against min-blocks over-constraint, from the compiler's output
// and the architecture's limits alone. The tuner asks it of every candidate, and `tune check` of a source.
package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/phrase"
)

// Case is a compiled kernel and what to hold it against.
type Case struct {
	Arch gpu.Arch
	// Launches are all the ways that the kernel is launched. There is at least one.
	Launches []gpu.Launch
	// Multiprocessors is the GPU's count, or zero without one.
	Multiprocessors int

	Kernel *code.Kernel
	// Reference is the kernel that spills, occupancy and safety are compared with: for a candidate, the
	// source as written. It may be nil.
	Reference *code.Kernel
	// Relaxed is the kernel bounded by its block size alone. It shows over-constraint where the source's
	// own bound spills just as much. It may be nil.
	Relaxed *code.Kernel
	// OneArgument is the kernel under (T) where Kernel has (T, B). It may be nil.
	OneArgument *code.Kernel
}

// Examine applies every rule.
func Examine(c Case) Report {
	r := Report{Occupancy: c.occupancy(c.Kernel)}
	// What must never be launched comes first, since an ignored or unreachable baseline still is.
	for _, p := range []Problem{
		{Unsafe, c.reallocation()},
		{LaunchError, c.cannotLaunch()},
		{Unsafe, c.cooperative()},
		{Ignored, c.ignored()},
		{OutOfReach, Unreachable(c.Arch, c.Kernel.Bound, c.Kernel.Resources, c.Launches)},
		{Spills, c.spills()},
		{OverConstrained, c.overConstrained()},
		{OccupancyLoss, c.occupancyLoss()},
		{CompilerRemark, strings.Join(c.Kernel.Remarks, "; ")},
	} {
		if p.Detail != "" && (!p.Kind.Fatal() || r.Fatal() == "") {
			r.Problems = append(r.Problems, p)
		}
	}
	return r
}

// MostThreads gives the largest block that a code's bound and registers allow.
func MostThreads(arch gpu.Arch, b gpu.Bound, r gpu.Resources) int {
	threads := cmp.Or(b.MaxThreads, gpu.MaxBlockThreads)
	for threads > arch.WarpSize() && arch.Occupancy(r, gpu.Launch{Block: gpu.Dim{threads}}).Blocks == 0 {
		threads -= arch.WarpSize()
	}
	return threads
}

// Largest gives the launch with the largest block, and among those the most shared memory.
func Largest(launches []gpu.Launch) gpu.Launch {
	return slices.MaxFunc(launches, func(a, b gpu.Launch) int {
		return cmp.Or(cmp.Compare(a.Block.Count(), b.Block.Count()), cmp.Compare(a.SharedBytes, b.SharedBytes))
	})
}

// Unreachable says why no launch can have the residency that b asks for, or nothing if one can.
func Unreachable(arch gpu.Arch, b gpu.Bound, r gpu.Resources, launches []gpu.Launch) string {
	for _, l := range launches {
		if arch.Unreachable(b, r, l) == "" {
			return ""
		}
	}
	return arch.Unreachable(b, r, Largest(launches))
}

func (c Case) occupancy(k *code.Kernel) gpu.Occupancy {
	return c.Arch.Occupancy(k.Resources, Largest(c.Launches))
}

func (c Case) ignored() string {
	k := c.Kernel
	if !k.Dropped.IsZero() {
		return fmt.Sprintf("clang drops CUDA's %s for %s, and builds the kernel for %d threads", DroppedAttribute(k), c.Arch.Name(), BlockLimit(c.Arch, k).Most)
	}
	if bounds := c.Arch.Bounds(1); k.MaxResident > bounds[len(bounds)-1].MinResident {
		return fmt.Sprintf("a SIMD of %s holds %d waves, so the compiler drops both ends of %s", c.Arch.Name(), bounds[len(bounds)-1].MinResident, WavesAttribute(k))
	}
	if least := c.Arch.BoundForBlocks(k.Bound.MaxThreads, 1).MinResident; k.WavesApart && k.Bound.MinResident < least && k.Bound.MaxThreads <= gpu.MaxBlockThreads {
		return fmt.Sprintf("%s already puts %d waves on a SIMD of %s, so the compiler drops %s", writtenBound(k), least, c.Arch.Name(), WavesAttribute(k))
	}
	return c.Arch.Ignored(k.Bound)
}

func (c Case) cannotLaunch() string {
	k, block := c.Kernel, BlockLimit(c.Arch, c.Kernel)
	for _, l := range c.Launches {
		threads, fit := l.Block.Count(), c.Arch.Occupancy(k.Resources, l)
		switch {
		case block.Cause == ByMaxThreads && threads > block.Most:
			return fmt.Sprintf("a block of %d threads is more than max-threads %d", threads, block.Most)
		case block.Cause == ByFlag && threads > block.Most:
			return fmt.Sprintf("a block of %d threads is more than the %d that %s allows a kernel with no bound", threads, block.Most, block.Text)
		case fit.Limit == gpu.LimitDepth:
			return fmt.Sprintf("block %s is deeper than the 64 threads that %s allows in z", l.Block, c.Arch.Name())
		case fit.Blocks == 0 && fit.Limit == gpu.LimitMaxWaves:
			return fmt.Sprintf("%s reserves %d registers a thread, so %d threads do not fit a multiprocessor", WavesAttribute(k), k.Resources.ReservedRegisters, threads)
		case threads < k.Bound.MinThreads && k.Bound.MinThreads <= k.Bound.MaxThreads: // else the compiler drops it
			return fmt.Sprintf("a block of %d threads is less than min-threads %d", threads, k.Bound.MinThreads)
		case k.RequiredBlock != gpu.Dim{} && l.Block.Axes() != k.RequiredBlock:
			return fmt.Sprintf("the kernel requires a block of %s, not %s", k.RequiredBlock, l.Block)
		case fit.Blocks == 0 && fit.Limit == gpu.LimitRegisters:
			return fmt.Sprintf("%d threads of %d registers do not fit a multiprocessor; %s would hold them to %d",
				threads, k.Resources.Registers, Spell(k, gpu.Bound{MaxThreads: threads}), c.Arch.RegisterCap(gpu.Bound{MaxThreads: threads}))
		case fit.Blocks == 0 && fit.Limit == gpu.LimitShared:
			return fmt.Sprintf("%d static and %d dynamic bytes of shared memory are more than a block can have on %s",
				k.Resources.SharedBytes, l.SharedBytes, c.Arch.Name())
		case fit.Blocks == 0:
			return fmt.Sprintf("a block of %d threads is past the limit on %s", threads, fit.Limit)
		}
	}
	return ""
}

func (c Case) cooperative() string {
	for _, l := range c.Launches {
		if !l.Cooperative {
			continue
		}
		blocks := c.Arch.Occupancy(c.Kernel.Resources, l).Blocks
		if c.Multiprocessors > 0 && l.Grid.Count() > blocks*c.Multiprocessors {
			return fmt.Sprintf("a cooperative grid of %d blocks must be resident at once, and only %d fit", l.Grid.Count(), blocks*c.Multiprocessors)
		}
		if c.Multiprocessors == 0 && c.Reference != nil && blocks < c.Arch.Occupancy(c.Reference.Resources, l).Blocks {
			return fmt.Sprintf("resident blocks fall to %d, so a cooperative grid may no longer fit", blocks)
		}
	}
	return ""
}

func (c Case) spillsMoreThan(other *code.Kernel) bool {
	return other != nil && c.Kernel.Resources.Spill() > other.Resources.Spill()
}

// MoreScratch reports whether AMD code keeps more in scratch memory than other code of its kernel. There, a local array that is
// indexed at run time has registers or LDS only if the bound leaves room, and is otherwise in memory though nothing counts as spilled.
func MoreScratch(arch gpu.Arch, r, other gpu.Resources) bool {
	const alignment = 12 // bytes that come and go with the frame's layout
	return arch.Vendor() == gpu.AMD && r.StackBytes > other.StackBytes+alignment
}

func (c Case) spills() string {
	var detail string
	switch r := c.Kernel.Resources; {
	case c.spillsMoreThan(c.Reference):
		detail = fmt.Sprintf("at %d registers it spills %s, against %s at %d", r.Registers, SpillText(r), SpillText(c.Reference.Resources), c.Reference.Resources.Registers)
	case c.Reference != nil && MoreScratch(c.Arch, r, c.Reference.Resources):
		detail = fmt.Sprintf("at %d registers it keeps %d bytes a thread in scratch memory, against %d at %d",
			r.Registers, r.StackBytes, c.Reference.Resources.StackBytes, c.Reference.Resources.Registers)
	default:
		return ""
	}
	// A finding is about the bound unless it says otherwise.
	if l := RegisterLimit(c.Arch, c.Kernel); l.Cause != ByHardware && l.Cause != ByMinResident && (l.Cause != ByMaxThreads || c.Kernel.WavesAlone) {
		detail += fmt.Sprintf(", since %s holds it to %d", l.Text, l.Most)
	}
	return detail
}

// SpillText gives "nothing", "484 bytes" or "82 registers".
func SpillText(r gpu.Resources) string {
	switch {
	case r.Spill() == 0:
		return "nothing"
	case r.SpilledRegisters > 0:
		return phrase.Count(r.SpilledRegisters, "register")
	case r.SharedSpillBytes == r.SpillStoreBytes:
		return fmt.Sprintf("%d bytes to shared memory", r.SpillStoreBytes)
	case r.SharedSpillBytes > 0:
		return fmt.Sprintf("%d bytes (%d of them to shared memory)", r.SpillStoreBytes, r.SharedSpillBytes)
	}
	return fmt.Sprintf("%d bytes", r.SpillStoreBytes)
}

func (c Case) overConstrained() string {
	for _, other := range []*code.Kernel{c.Reference, c.Relaxed} {
		gains := func(l gpu.Launch) bool {
			return c.Arch.Occupancy(c.Kernel.Resources, l).Blocks > c.Arch.Occupancy(other.Resources, l).Blocks
		}
		if c.spillsMoreThan(other) && !slices.ContainsFunc(c.Launches, gains) {
			fit := c.occupancy(other)
			return fmt.Sprintf("spilling %s buys no resident block: %d fit at %d registers too",
				SpillText(c.Kernel.Resources), fit.Blocks, other.Resources.Registers)
		}
	}
	return ""
}

func (c Case) occupancyLoss() string {
	if c.OneArgument == nil {
		return ""
	}
	got, alone := c.occupancy(c.Kernel), c.occupancy(c.OneArgument)
	if got.Blocks >= alone.Blocks {
		return ""
	}
	return fmt.Sprintf("registers grow from %d under %s to %d, so resident blocks fall from %d to %d",
		c.OneArgument.Resources.Registers, c.OneArgument.Bound, c.Kernel.Resources.Registers, alone.Blocks, got.Blocks)
}
