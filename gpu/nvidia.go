package gpu

import (
	"fmt"
	"math"
	"strings"
)

// nvidia is one compute capability. The arithmetic follows the toolkit's cuda_occupancy.h, with the
// largest shared-memory carve-out and the opt-in limit for one block.
type nvidia struct {
	capability int    // 90 for sm_90
	suffix     string // "a" or "f" for an architecture- or family-specific target
	threads    int    // a multiprocessor holds this many threads,
	blocks     int    // blocks
	sharedKiB  int    // and shared memory
	barriers   int    // and named barriers; zero where they do not limit residency
}

var nvidiaArchs = []nvidia{
	{capability: 50, threads: 2048, blocks: 32, sharedKiB: 64},
	{capability: 52, threads: 2048, blocks: 32, sharedKiB: 96},
	{capability: 53, threads: 2048, blocks: 32, sharedKiB: 64},
	{capability: 60, threads: 2048, blocks: 32, sharedKiB: 64},
	{capability: 61, threads: 2048, blocks: 32, sharedKiB: 96},
	{capability: 62, threads: 2048, blocks: 32, sharedKiB: 64},
	{capability: 70, threads: 2048, blocks: 32, sharedKiB: 96},
	{capability: 72, threads: 2048, blocks: 32, sharedKiB: 96},
	{capability: 75, threads: 1024, blocks: 16, sharedKiB: 64},
	{capability: 80, threads: 2048, blocks: 32, sharedKiB: 164},
	{capability: 86, threads: 1536, blocks: 16, sharedKiB: 100},
	{capability: 87, threads: 1536, blocks: 16, sharedKiB: 164},
	{capability: 88, threads: 1536, blocks: 16, sharedKiB: 100},
	{capability: 89, threads: 1536, blocks: 24, sharedKiB: 100},
	{capability: 90, threads: 2048, blocks: 32, sharedKiB: 228, barriers: 64},
	{capability: 100, threads: 2048, blocks: 32, sharedKiB: 228, barriers: 64},
	{capability: 101, threads: 1536, blocks: 24, sharedKiB: 228, barriers: 24}, // CUDA 12's name for sm_110
	{capability: 103, threads: 2048, blocks: 32, sharedKiB: 228, barriers: 64},
	{capability: 110, threads: 1536, blocks: 24, sharedKiB: 228, barriers: 24},
	{capability: 120, threads: 1536, blocks: 24, sharedKiB: 100, barriers: 24},
	{capability: 121, threads: 1536, blocks: 24, sharedKiB: 100, barriers: 24},
}

const (
	nvidiaWarp          = 32
	nvidiaPartitions    = 4   // each has its own quarter of the register file
	nvidiaLaneRegisters = 512 // the registers of one partition, for each thread of a warp
	nvidiaRegisterStep  = 8
	nvidiaMinRegisters  = 24 // ptxas raises a lower limit
	nvidiaMaxRegisters  = 255
	nvidiaMaxDepth      = 64
)

func lookupNVIDIA(name string) (Arch, bool) {
	for _, a := range nvidiaArchs {
		suffix, ok := strings.CutPrefix(name, a.Name())
		if ok && (suffix == "" || suffix == "a" && a.capability >= 90 || suffix == "f" && a.capability >= 100) {
			a.suffix = suffix
			return a, true
		}
	}
	return nil, false
}

func (a nvidia) Name() string { return fmt.Sprintf("sm_%d%s", a.capability, a.suffix) }
func (nvidia) Vendor() Vendor { return NVIDIA }
func (nvidia) WarpSize() int  { return nvidiaWarp }
func (nvidia) sealed()        {}

func (nvidia) BoundForBlocks(maxThreads, blocks int) Bound {
	return Bound{MaxThreads: maxThreads, MinResident: blocks}
}

func (a nvidia) RegisterCap(b Bound) int {
	if b.MaxThreads == 0 {
		return nvidiaMaxRegisters
	}
	blocks := max(b.MinResident, 1)
	if a.Ignored(b) != "" {
		blocks = 1
	}
	registers := nvidiaMaxRegisters + 1
	for registers > nvidiaRegisterStep && a.blocksByRegisters(registers, ceilDiv(b.MaxThreads, nvidiaWarp)) < blocks {
		registers -= nvidiaRegisterStep
	}
	return min(nvidiaMaxRegisters, registers)
}

// blocksByRegisters is how many blocks of that many warps the register file holds.
func (a nvidia) blocksByRegisters(registers, warps int) int {
	registers = roundUp(registers, nvidiaRegisterStep)
	partitions, forOneBlock := nvidiaPartitions, nvidiaLaneRegisters
	switch a.capability {
	case 53, 62: // a block may have half of the file
		forOneBlock /= 2
	case 60: // it has two partitions, but launches only what would fit in four
		partitions = 2
	}
	if registers*ceilDiv(warps, nvidiaPartitions) > forOneBlock {
		return 0
	}
	return nvidiaLaneRegisters * nvidiaPartitions / partitions / registers * partitions / warps
}

func (nvidia) RegisterCapFor(n int) int { return min(max(n, nvidiaMinRegisters), nvidiaMaxRegisters) }

// mostBlocks is the largest min-blocks that ptxas accepts beside maxThreads.
func (a nvidia) mostBlocks(maxThreads int) int {
	return min(a.blocks, a.threads/roundUp(maxThreads, nvidiaWarp))
}

func (a nvidia) Bounds(maxThreads int) []Bound {
	var bounds []Bound
	for blocks := range a.mostBlocks(maxThreads) + 1 {
		bounds = append(bounds, Bound{MaxThreads: maxThreads, MinResident: blocks})
	}
	return bounds
}

func (a nvidia) Ignored(b Bound) string {
	switch {
	case b.MaxThreads > MaxBlockThreads:
		return fmt.Sprintf("max-threads %d is more than the %d that a block can have", b.MaxThreads, MaxBlockThreads)
	case b.MaxThreads == 0 || b.MinResident <= a.mostBlocks(b.MaxThreads):
		return ""
	case b.MinResident*roundUp(b.MaxThreads, nvidiaWarp) > a.threads:
		return fmt.Sprintf("%d blocks of %d threads are more than the %d threads that %s holds, so the compiler drops min-blocks; the most is %d",
			b.MinResident, roundUp(b.MaxThreads, nvidiaWarp), a.threads, a.Name(), a.mostBlocks(b.MaxThreads))
	}
	return fmt.Sprintf("%s holds %d blocks, not %d, so the compiler drops min-blocks; the most is %d",
		a.Name(), a.blocks, b.MinResident, a.mostBlocks(b.MaxThreads))
}

func (a nvidia) Unreachable(b Bound, r Resources, l Launch) string {
	r.Registers = 0
	fit := a.Occupancy(r, l)
	if b.MinResident <= fit.Blocks {
		return ""
	}
	cause := fmt.Sprintf("%d threads a block of %d", l.Block.Count(), a.threads)
	switch fit.Limit {
	case LimitShared:
		cause = fmt.Sprintf("%d bytes a block of %d KiB", a.blockShared(r, l), a.sharedKiB)
	case LimitBarriers:
		cause = fmt.Sprintf("%d a block of %d", r.Barriers, a.barriers)
	default:
	}
	return fmt.Sprintf("%s (%s) leaves room for %s on %s, not %d; the largest min-blocks that fits is %d",
		fit.Limit, cause, count(fit.Blocks, "block"), a.Name(), b.MinResident, fit.Blocks)
}

// blockShared is the shared memory that one block takes. From sm_80 on the system reserves a KiB of it.
func (a nvidia) blockShared(r Resources, l Launch) int {
	if a.capability < 80 {
		return roundUp(r.SharedBytes+l.SharedBytes, 256)
	}
	return roundUp(r.SharedBytes+l.SharedBytes+1024, 128)
}

func (a nvidia) Occupancy(r Resources, l Launch) Occupancy {
	warps := ceilDiv(l.Block.Count(), nvidiaWarp)
	o := Occupancy{Blocks: math.MaxInt}
	if l.Block.Count() > MaxBlockThreads {
		o.tighten(0, LimitThreads)
	}
	if l.Block[2] > nvidiaMaxDepth {
		o.tighten(0, LimitDepth)
	}
	o.tighten(a.threads/nvidiaWarp/warps, LimitThreads)
	o.tighten(a.blocks, LimitBlocks)
	if shared := a.blockShared(r, l); a.capability < 70 && shared > 48<<10 { // a block cannot opt in to more
		o.tighten(0, LimitShared)
	} else if shared > 0 {
		o.tighten(a.sharedKiB*1024/shared, LimitShared)
	}
	if a.barriers > 0 && r.Barriers > 0 {
		o.tighten(a.barriers/r.Barriers, LimitBarriers)
	}
	if r.Registers > 0 {
		o.tighten(a.blocksByRegisters(r.Registers, warps), LimitRegisters)
	}
	o.Fraction = float64(o.Blocks*warps*nvidiaWarp) / float64(a.threads)
	return o
}
