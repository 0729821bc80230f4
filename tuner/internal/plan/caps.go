package plan

import (
	"slices"

	"lbtune/gpu"
	"lbtune/internal/guard"
)

const (
	// RegisterStep is the unit in which a GPU gives out registers. With fewestRegisters every thread is resident.
	RegisterStep, fewestRegisters = 8, 32
	// HopelessSpill is how many bytes more than the source a code must spill to be unlikely to win.
	HopelessSpill = 512
)

// UsefulRegisters gives the range of register limits that may suit a kernel, from its own code and those that bounds gave it.
func UsefulRegisters(own gpu.Resources, made []gpu.Resources) (least, most int) {
	least, most = max(own.Registers*3/5, fewestRegisters), own.Registers
	for _, r := range made {
		if most = max(most, r.Registers); r.Spill() > own.Spill()+HopelessSpill {
			least = max(least, r.Registers+1)
		}
	}
	if most > 2*fewestRegisters { // a large kernel may take more under a cap than under any bound
		most += RegisterStep
	}
	return least, most + RegisterStep - 1
}

// Caps gives the caps that no code has reached yet, and under which a block of that many threads still fits.
// Made is what the bounds gave.
func Caps(arch gpu.Arch, own gpu.Resources, bounds []gpu.Bound, made []gpu.Resources, block int) (caps []gpu.Variant) {
	least, most := UsefulRegisters(own, made)
	limit := arch.RegisterCap(gpu.Bound{MaxThreads: block})
	if !slices.ContainsFunc(bounds, func(b gpu.Bound) bool { return b.MinResident > 0 && arch.RegisterCap(b) == limit }) {
		most *= 2 // no bound has shown how many registers it wants
	}
	most = min(most, limit)
	for n := fewestRegisters + RegisterStep; n <= most; n += RegisterStep {
		reached := func(r gpu.Resources) bool { return r.Registers <= n && r.Registers > n-RegisterStep }
		if n >= least && !reached(own) && !slices.ContainsFunc(made, reached) {
			caps = append(caps, gpu.Variant{MaxRegisters: n})
		}
	}
	return caps
}

// RegisterLimit is the most registers with which every one of the launches fits.
func RegisterLimit(arch gpu.Arch, launches []gpu.Launch) int {
	return arch.RegisterCap(gpu.Bound{MaxThreads: guard.Largest(launches).Block.Count()})
}
