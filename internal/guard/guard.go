// Package guard judges a compiled bound against min-blocks over-constraint, from the compiler's output
// and the architecture's limits alone. The tuner asks it of every candidate, and `tune check` of a source.
package guard

import (
	"fmt"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/results"
)

// Case is a compiled kernel and what to hold it against.
type Case struct {
	Arch gpu.Arch
	// Launches are all the ways that the kernel is launched. There is at least one.
	Launches []gpu.Launch
	// Multiprocessors is the GPU's count, or zero without one.
	Multiprocessors int

	Kernel *compile.Kernel
	// Reference is the kernel that spills, occupancy and safety are compared with: for a candidate, the
	// source as written. It may be nil.
	Reference *compile.Kernel
	// Relaxed is the kernel bounded by its block size alone. It shows over-constraint where the source's
	// own bound spills just as much. It may be nil.
	Relaxed *compile.Kernel
	// OneArgument is the kernel under (T) where Kernel has (T, B). It may be nil.
	OneArgument *compile.Kernel
}

// Finding is a status other than OK, or a note, with its arithmetic.
type Finding struct {
	Status results.Status
	Note   results.Note
	Detail string
}

// Judgement is what the guard makes of a case.
type Judgement struct {
	// Status is that of the first finding that has one, or OK.
	Status results.Status
	// Occupancy is for the largest block.
	Occupancy gpu.Occupancy
	Findings  []Finding
}

// Notes lists the notes among the findings.
func (j Judgement) Notes() []results.Note {
	var notes []results.Note
	for _, f := range j.Findings {
		if f.Note != "" {
			notes = append(notes, f.Note)
		}
	}
	return notes
}

// Detail joins the findings' details.
func (j Judgement) Detail() string {
	var details []string
	for _, f := range j.Findings {
		details = append(details, f.Detail)
	}
	return strings.Join(details, "; ")
}

// Judge applies every rule.
func Judge(c Case) Judgement {
	j := Judgement{Status: results.OK, Occupancy: c.occupancy(c.Kernel)}
	// What must never be launched comes first, since an ignored or unreachable baseline still is.
	for _, rule := range []struct {
		status results.Status
		note   results.Note
		detail string
	}{
		{results.Unsafe, "", c.reallocation()},
		{results.LaunchError, "", c.cannotLaunch()},
		{results.Unsafe, "", c.cooperative()},
		{results.Ignored, "", c.Arch.Ignored(c.Kernel.Bound)},
		{results.Unreachable, "", c.unreachable()},
		{"", results.Spills, c.spills()},
		{"", results.OverConstrained, c.overConstrained()},
		{"", results.OccupancyLoss, c.occupancyLoss()},
	} {
		if rule.detail == "" || rule.status != "" && j.Status != results.OK {
			continue
		}
		if rule.status != "" {
			j.Status = rule.status
		}
		j.Findings = append(j.Findings, Finding{rule.status, rule.note, rule.detail})
	}
	return j
}

// Largest gives the launch with the largest block, and among those the most shared memory.
func Largest(launches []gpu.Launch) gpu.Launch {
	largest := launches[0]
	for _, l := range launches {
		if more := l.Block.Count() - largest.Block.Count(); more > 0 || more == 0 && l.SharedBytes > largest.SharedBytes {
			largest = l
		}
	}
	return largest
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

func (c Case) occupancy(k *compile.Kernel) gpu.Occupancy {
	return c.Arch.Occupancy(k.Resources, Largest(c.Launches))
}

func (c Case) unreachable() string {
	return Unreachable(c.Arch, c.Kernel.Bound, c.Kernel.Resources, c.Launches)
}

func (c Case) cannotLaunch() string {
	k := c.Kernel
	for _, l := range c.Launches {
		threads, fit := l.Block.Count(), c.Arch.Occupancy(k.Resources, l)
		switch {
		case k.Bound.MaxThreads > 0 && threads > k.Bound.MaxThreads:
			return fmt.Sprintf("a block of %d threads is more than max-threads %d", threads, k.Bound.MaxThreads)
		case threads < k.Bound.MinThreads && k.Bound.MinThreads <= k.Bound.MaxThreads: // else the compiler drops it
			return fmt.Sprintf("a block of %d threads is less than min-threads %d", threads, k.Bound.MinThreads)
		case k.RequiredBlock != gpu.Dim{} && l.Block.Axes() != k.RequiredBlock:
			return fmt.Sprintf("the kernel requires a block of %s, not %s", k.RequiredBlock, l.Block)
		case fit.Blocks == 0 && fit.Limit == gpu.LimitRegisters:
			return fmt.Sprintf("%d threads of %d registers do not fit a multiprocessor; __launch_bounds__(%d) would hold them to %d",
				threads, k.Resources.Registers, threads, c.Arch.RegisterCap(gpu.Bound{MaxThreads: threads}))
		case fit.Blocks == 0 && fit.Limit == gpu.LimitShared:
			return fmt.Sprintf("%d static and %d dynamic bytes of shared memory are more than a block can have on %s",
				k.Resources.SharedBytes, l.SharedBytes, c.Arch.Name())
		case fit.Blocks == 0:
			return fmt.Sprintf("a block of %d threads is past the limit on %s", threads, fit.Limit)
		}
	}
	return ""
}

// reallocation checks the pool of a kernel that uses setmaxnreg. A block owns the registers that it was
// launched with, and a warpgroup that claims more than the others release waits for ever. Which
// warpgroups claim is not known, so a candidate must have the reference's pool or room for the worst case.
func (c Case) reallocation() string {
	const warpgroup = 128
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
		if ref := c.Reference; ref != nil && ref.Reallocation != nil && !ref.Reallocation.Dropped {
			need = max(need, min(groups*ref.Resources.Registers, (groups-1)*r.Claim+r.Release))
		}
		if groups*registers < need {
			return fmt.Sprintf("setmaxnreg needs a pool of %d registers and %d threads of %d give %d, so the kernel would hang",
				need*warpgroup, groups*warpgroup, registers, groups*warpgroup*registers)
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

func (c Case) spillsMoreThan(other *compile.Kernel) bool {
	return other != nil && c.Kernel.Resources.Spill() > other.Resources.Spill()
}

func (c Case) spills() string {
	if !c.spillsMoreThan(c.Reference) {
		return ""
	}
	return fmt.Sprintf("at %d registers it spills %s, against %s at %d", c.Kernel.Resources.Registers,
		SpillText(c.Kernel.Resources), SpillText(c.Reference.Resources), c.Reference.Resources.Registers)
}

// SpillText gives "nothing", "484 bytes" or "82 registers".
func SpillText(r gpu.Resources) string {
	switch {
	case r.Spill() == 0:
		return "nothing"
	case r.SpilledRegisters > 0:
		return fmt.Sprintf("%d registers", r.SpilledRegisters)
	}
	return fmt.Sprintf("%d bytes", r.SpillStoreBytes)
}

func (c Case) overConstrained() string {
	for _, other := range []*compile.Kernel{c.Reference, c.Relaxed} {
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
