// Package gpu is the vocabulary of launch bounds: what a bound, a launch and a kernel's resources are,
// and what each architecture makes of them. It does no I/O, and it holds every difference between
// vendors that is arithmetic, so that its callers need not ask which vendor they serve.
package gpu

import (
	"fmt"
	"strconv"
	"strings"
)

// Vendor is the maker of an architecture.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
)

// MaxBlockThreads is the largest block on every architecture.
const MaxBlockThreads = 1024

// Bound is the arguments of __launch_bounds__. The zero value is no bound at all.
type Bound struct {
	MaxThreads int
	// MinResident is the second argument: blocks a multiprocessor on NVIDIA, waves a SIMD on AMD.
	// Zero is the one-argument form, which compiles differently from 1.
	MinResident int
	// MinThreads is the smallest work-group size, which only AMDGPU IR can state. Zero leaves it alone.
	MinThreads int
}

// IsZero reports whether b is no bound at all.
func (b Bound) IsZero() bool { return b == Bound{} }

// String gives "none", "(256)" or "(256,2)", and "(64-256,2)" with MinThreads.
func (b Bound) String() string {
	if b.IsZero() {
		return "none"
	}
	s := strconv.Itoa(b.MaxThreads)
	if b.MinThreads > 0 {
		s = strconv.Itoa(b.MinThreads) + "-" + s
	}
	if b.MinResident > 0 {
		s += "," + strconv.Itoa(b.MinResident)
	}
	return "(" + s + ")"
}

// Arguments gives what stands between the parentheses of __launch_bounds__, such as "256, 2".
func (b Bound) Arguments() string {
	if b.MinResident > 0 {
		return fmt.Sprintf("%d, %d", b.MaxThreads, b.MinResident)
	}
	return strconv.Itoa(b.MaxThreads)
}

// ParseBound reads "T", "T,B", "MIN-T,B" or "none", with or without parentheses.
func ParseBound(s string) (Bound, error) {
	text := strings.Trim(s, "() ")
	if strings.EqualFold(text, "none") {
		return Bound{}, nil
	}
	if !strings.Contains(text, "-") {
		text = "0-" + text
	}
	least, rest, _ := strings.Cut(text, "-")
	n, ok := numbers(least + "," + rest)
	if !ok || len(n) > 3 || n[1] < 1 || strings.Contains(least, ",") {
		return Bound{}, fmt.Errorf("%q is not a bound: write max-threads, or max-threads and min-blocks, such as 256 or 256,2", s)
	}
	n = append(n, 0)
	return Bound{MinThreads: n[0], MaxThreads: n[1], MinResident: n[2]}, nil
}

// Dim is the size of a block or a grid. An axis left at zero counts as one.
type Dim [3]int

// ParseDim reads "X", "X,Y" or "X,Y,Z". The axes may also be joined by "x".
func ParseDim(s string) (Dim, error) {
	n, ok := numbers(strings.ReplaceAll(strings.ToLower(s), "x", ","))
	d := Dim{1, 1, 1}
	copy(d[:], n)
	if !ok || len(n) > 3 || min(d[0], d[1], d[2]) < 1 {
		return Dim{}, fmt.Errorf("%q is not a size: write one to three positive numbers, such as 256 or 16,16", s)
	}
	return d, nil
}

// Axes gives d with every unset axis at one.
func (d Dim) Axes() Dim { return Dim{max(d[0], 1), max(d[1], 1), max(d[2], 1)} }

// Count is the product of the axes.
func (d Dim) Count() int {
	d = d.Axes()
	return d[0] * d[1] * d[2]
}

// String gives "256", "16x16" or "8x8x4".
func (d Dim) String() string {
	d = d.Axes()
	switch {
	case d[2] > 1:
		return fmt.Sprintf("%dx%dx%d", d[0], d[1], d[2])
	case d[1] > 1:
		return fmt.Sprintf("%dx%d", d[0], d[1])
	}
	return strconv.Itoa(d[0])
}

// numbers reads a comma list of numbers from 0 to 2^20, which keeps their products from overflowing.
func numbers(s string) ([]int, bool) {
	var out []int
	for field := range strings.SplitSeq(s, ",") {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, 20)
		if err != nil {
			return nil, false
		}
		out = append(out, int(n))
	}
	return out, true
}

// Launch is how a kernel is launched.
type Launch struct {
	Block Dim
	// Grid is all zeros where it is not known.
	Grid Dim
	// SharedBytes is the dynamic shared memory of a block.
	SharedBytes int
	// Cooperative launches need their whole grid resident at once.
	Cooperative bool
}

// Validate says why no GPU can start l, if so. Arch.Occupancy holds a launch to one vendor's limits.
func (l Launch) Validate() error {
	block, grid := l.Block.Axes(), l.Grid.Axes()
	switch {
	case max(block[0], block[1], block[2]) > MaxBlockThreads || block.Count() > MaxBlockThreads:
		return fmt.Errorf("block %s has more than the %d threads that a block can hold: make it smaller", block, MaxBlockThreads)
	case grid[0] > MaxGrid[0] || grid[1] > MaxGrid[1] || grid[2] > MaxGrid[2]:
		return fmt.Errorf("grid %s is too large: x goes up to 2147483647, y and z to 65535", grid)
	case l.SharedBytes < 0:
		return fmt.Errorf("dynamic shared memory of %d bytes is negative", l.SharedBytes)
	}
	return nil
}

// Resources is what a compiled kernel uses, its callees included.
type Resources struct {
	// Registers is for one thread. On AMD it counts VGPRs, AGPRs included.
	Registers int
	// SharedBytes is the static shared memory (LDS) of a block, without what the system reserves.
	SharedBytes int
	// StackBytes is the stack (scratch) of one thread.
	StackBytes int

	// NVIDIA only.
	SpillStoreBytes, SpillLoadBytes, Barriers int

	// SharedSpillBytes is the part of SpillStoreBytes that goes to shared memory.
	SharedSpillBytes int

	// AMD only.
	AccumulatorRegisters, ScalarRegisters, SpilledRegisters, SpilledScalarRegisters int
	// ReservedRegisters is what each thread is given, where max-waves makes that more than it uses, and else zero.
	ReservedRegisters int
	// WaveSize is the threads of a wave as compiled; zero means the architecture's default.
	WaveSize int
	// CUMode is set for RDNA code that keeps each block on one compute unit.
	CUMode bool
}

// Spill is the amount spilled in the vendor's own unit. Compare it only within one architecture.
func (r Resources) Spill() int { return r.SpillStoreBytes + r.SpilledRegisters }

// Limit is a resource that caps the blocks resident on a multiprocessor.
type Limit string

// The limits.
const (
	LimitThreads   Limit = "threads"
	LimitDepth     Limit = "block depth"
	LimitBlocks    Limit = "blocks"
	LimitShared    Limit = "shared memory"
	LimitBarriers  Limit = "barriers"
	LimitMaxWaves  Limit = "max-waves"
	LimitRegisters Limit = "registers"
)

// Occupancy is how much of a multiprocessor a launch fills.
type Occupancy struct {
	// Blocks is the blocks resident at once. Zero means that the kernel cannot launch.
	Blocks int
	// Fraction is resident warps over the most that fit, from 0 to 1.
	Fraction float64
	// Limit is the resource that allows no further block. Registers are named only when nothing else
	// is as tight, so LimitRegisters means that fewer registers would help.
	Limit Limit
}

// tighten lowers o to what one resource allows. Among equals, the first resource keeps the blame.
func (o *Occupancy) tighten(blocks int, limit Limit) {
	if blocks < o.Blocks {
		o.Blocks, o.Limit = blocks, limit
	}
}

// Variant is one way to build and launch a kernel.
type Variant struct {
	Bound Bound
	// MaxRegisters, unless zero, is the argument of a __maxnreg__ that stands in the place of a bound.
	MaxRegisters int
	// Block, unless all zeros, takes the place of the launch's own, with a grid that keeps the same threads.
	Block Dim
}

// Varying is what stands for a variant: a Variant, or a Bound alone.
type Varying interface{ Variant() Variant }

// Variant gives v.
func (v Variant) Variant() Variant { return v }

// Variant gives the variant that has only the bound.
func (b Bound) Variant() Variant { return Variant{Bound: b} }

// Code gives the part of v that decides the machine code, which is all but the block.
func (v Variant) Code() Variant { return Variant{Bound: v.Bound, MaxRegisters: v.MaxRegisters} }
