package gpu

import (
	"fmt"
	"strings"
)

// Arch is a target architecture. Lookup is the only source of one, so that methods can be added.
type Arch interface {
	// Name is the compiler's spelling, such as sm_90a or gfx90a:xnack-.
	Name() string
	Vendor() Vendor
	// WarpSize is the threads of a warp or wave.
	WarpSize() int
	// RegisterCap is the most registers a thread that the compiler allows under b.
	RegisterCap(b Bound) int
	// RegisterCapFor is the most registers a thread under __maxnreg__(n) or amdgpu_num_vgpr(n).
	RegisterCapFor(n int) int
	// Occupancy is the residency of a kernel with resources r under launch l.
	Occupancy(r Resources, l Launch) Occupancy
	// Bounds lists every bound that the compiler honours with the given max-threads, loosest first.
	Bounds(maxThreads int) []Bound
	// BoundForBlocks is the bound that asks for that many resident blocks of maxThreads threads.
	BoundForBlocks(maxThreads, blocks int) Bound
	// Ignored says why the compiler drops b, or nothing if it honours b.
	Ignored(b Bound) string
	// Unreachable says what, other than registers, keeps the residency that b asks for out of reach,
	// and the most that fits. It says nothing if b can be reached.
	Unreachable(b Bound, r Resources, l Launch) string

	sealed()
}

// Lookup finds an architecture by name, in any letter case.
func Lookup(name string) (Arch, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if arch, ok := lookupNVIDIA(name); ok {
		return arch, nil
	}
	if arch, ok := lookupAMD(name); ok {
		return arch, nil
	}
	return nil, fmt.Errorf("unknown architecture %q: choose among %s", name, strings.Join(archNames(), ", "))
}

// Chip takes the variant off an architecture's name, as from sm_90a and gfx90a:xnack-.
func Chip(arch string) string {
	if strings.HasPrefix(arch, "sm_") {
		return strings.TrimRight(arch, "af")
	}
	name, _, _ := strings.Cut(arch, ":")
	return name
}

// archNames lists the known architectures, without their suffixed variants.
func archNames() []string {
	var names []string
	for _, a := range nvidiaArchs {
		names = append(names, a.Name())
	}
	for _, f := range amdFamilies {
		names = append(names, strings.Fields(f.processors)...)
	}
	return names
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, step int) int { return ceilDiv(a, step) * step }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
