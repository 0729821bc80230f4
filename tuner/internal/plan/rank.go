package plan

import (
	"cmp"
	"math"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/guard"
)

// rank puts each kernel's bounds in the order of their promise. Estimates by ptxas alone show how many registers a kernel
// wants, which bounds repeat a code and which spill. They only choose what to build.
func (m *Module) rank(ranked map[*Kernel][]gpu.Bound, estimate Estimator) error {
	// The first round is the loosest bound, and the others follow the order that it gives.
	ask := func(rounds int, bound func(k *Kernel, round int) []gpu.Bound) error {
		batches := withBatches(nil, rounds)
		for round, b := range batches {
			for _, k := range m.Kernels {
				if next := bound(k, round); len(next) > 0 {
					b[k] = next[0].Variant()
				}
			}
		}
		made, err := estimate(batches)
		for round, codes := range made {
			for k, built := range codes {
				k.estimates[batches[round][k].Bound] = built
			}
		}
		for _, k := range m.Kernels {
			ranked[k] = k.order(ranked[k])
		}
		return err
	}
	for _, k := range m.Kernels {
		k.estimates = map[gpu.Bound]*code.Kernel{}
	}
	if err := ask(1, func(k *Kernel, _ int) []gpu.Bound { return []gpu.Bound{k.loosest()}[:min(len(ranked[k]), 1)] }); err != nil {
		return err
	}
	rounds := 0
	for _, bounds := range ranked {
		rounds = max(rounds, len(bounds)-1)
	}
	rounds = min(rounds, max(int(estimateCompiles/m.Cost.assemblyPart())-1, 0))
	return ask(rounds, func(k *Kernel, round int) []gpu.Bound { return ranked[k][min(round+1, len(ranked[k])):] })
}

// loosest is the bound that lets a kernel take every register that it wants.
func (k *Kernel) loosest() gpu.Bound {
	return gpu.Bound{MaxThreads: max(guard.Largest(k.Launches).Block.Count(), k.RequiredBlock.Count()), MinResident: 1}
}

// order sorts bounds by their promise, and leaves out those whose estimate repeats a code.
func (k *Kernel) order(bounds []gpu.Bound) []gpu.Bound {
	bounds = slices.Clone(bounds)
	slices.SortStableFunc(bounds, func(a, b gpu.Bound) int { return cmp.Compare(k.doubt(a), k.doubt(b)) })
	seen := map[string]bool{k.CodeHash: true}
	return slices.DeleteFunc(bounds, func(b gpu.Bound) bool {
		e := k.estimates[b]
		if e == nil {
			return false
		}
		repeats := seen[e.CodeHash] && b != k.loosest() // the front end changes most under that one
		seen[e.CodeHash] = seen[e.CodeHash] || b.IsZero() || b.MaxThreads >= k.Least
		return repeats
	})
}

// wanted is how many registers the kernel takes when it may have all that its block allows.
func (k *Kernel) wanted() int {
	wanted := max(k.Resources.Registers, 1)
	if e := k.estimates[k.loosest()]; e != nil {
		wanted = max(wanted, e.Resources.Registers)
	}
	return wanted
}

// likelyMade gives the resources that the kernel's bounds are likely to give.
func (k *Kernel) likelyMade() (made []gpu.Resources) {
	for _, b := range k.Bounds {
		if e := k.estimates[b]; e != nil {
			made = append(made, e.Resources)
		} else if b.MinResident > 0 {
			made = append(made, gpu.Resources{Registers: min(k.Arch.RegisterCap(b), k.wanted())})
		}
	}
	return made
}

// doubt is low for a bound that is likely to win. Winners have about as many registers as the source as written, or
// more, and spill little more.
func (k *Kernel) doubt(b gpu.Bound) float64 {
	if b == k.loosest() {
		return 0
	}
	own, limit := k.Resources, k.Arch.RegisterCap(b)
	wanted := k.wanted()
	doubt := 0.1 + max(math.Log2(float64(own.Registers)/float64(limit)), 0)
	e := k.estimates[b]
	switch {
	case e != nil:
		doubt += 0.1 * math.Log2(1+float64(max(e.Resources.Spill()-own.Spill(), 0))/32)
	case limit >= wanted && b.MinResident > 0: // probably the code of the loosest
		doubt += 0.8
	case limit >= wanted && b.MaxThreads != k.loosest().MaxThreads: // probably that of the block size alone
		doubt += 0.5
	}
	if b.MinResident == 0 {
		doubt += 0.1
	}
	if k.loosest().MaxThreads < k.Least && b.MaxThreads >= k.Least { // a patch can have it, so it is the one to keep of bounds with one code
		doubt = min(doubt/2, 0.1*doubt+0.25)
	}
	return doubt
}

// forSmallerBlocks gives a kernel whose block holds its registers down the bound that lifts that limit, and one in between.
func (k *Kernel) forSmallerBlocks() []gpu.Variant {
	arch := k.Arch
	now := RegisterLimit(arch, k.Launches)
	if len(k.BlockSizes) == 0 || k.wanted() <= now-RegisterStep {
		return nil
	}
	var roomier []gpu.Variant
	for _, threads := range []int{256, 384, 512} {
		if b := (gpu.Bound{MaxThreads: threads, MinResident: 1}); arch.RegisterCap(b) > now && slices.Min(k.BlockSizes) <= threads {
			roomier = append(roomier, b.Variant())
		}
	}
	if len(roomier) == 0 {
		return nil
	}
	return append(roomier[:1], Spread(roomier[1:], 1)...)
}

// forLargerBlocks gives the bound for the largest block that leaves a kernel its registers, unless it has one as wide.
func (k *Kernel) forLargerBlocks() []gpu.Variant {
	roomy := func(b gpu.Bound) bool { return k.Arch.RegisterCap(b) >= k.Resources.Registers }
	var widest gpu.Bound
	for _, threads := range k.BlockSizes {
		if b := (gpu.Bound{MaxThreads: threads}); threads > widest.MaxThreads && roomy(b) {
			widest = b
		}
	}
	serves := func(b gpu.Bound) bool { return b.IsZero() || b.MaxThreads >= widest.MaxThreads && roomy(b) }
	if widest.IsZero() || serves(k.Bound) || slices.ContainsFunc(k.Bounds, serves) {
		return nil
	}
	return []gpu.Variant{widest.Variant()}
}
