package plan

import (
	"cmp"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/guard"
)

// Kernel is one of the kernels that a program loads together.
type Kernel struct {
	*code.Kernel
	Arch gpu.Arch
	// Name is shared by the kernels of one unit that one declaration may give.
	Name string
	// Launches are all the ways that the program launches it, and Least the largest block that a patch must allow.
	Launches []gpu.Launch
	Least    int
	// Share is its part of the program's GPU time.
	Share float64
	// NoReplay is set where no launch of it can be replayed, and Caps where it is to get register caps.
	NoReplay, Caps bool
	// BlockSizes has the threads of each other block that is to be tried.
	BlockSizes []int

	// Bounds are those that it gets, and Capped its caps, of the UsefulCaps that it could have used.
	Bounds     []gpu.Bound
	Capped     []gpu.Variant
	UsefulCaps int
	// ForBlocks are the bounds that are built for other blocks. Where it is nil, any may be.
	ForBlocks []gpu.Bound

	estimates map[gpu.Bound]*code.Kernel
}

// Preference orders the kernel's candidates.
func (k *Kernel) Preference() Preference { return Prefer(k.Arch, k.Kernel, k.Least, k.Launches, nil) }

func (k *Kernel) isOwn(b gpu.Bound) bool { return b.Variant() == k.Variant() }

// Batch is one compile, with at most one variant of each kernel.
type Batch map[*Kernel]gpu.Variant

// Module is the compiles of kernels that are loaded together.
type Module struct {
	// Kernels are in falling order of GPU time.
	Kernels []*Kernel
	Cost    Cost
	// Rationed is set where it is too slow to compile for more than its batches.
	Rationed bool
	// Chosen is set where the user said which bounds to try.
	Chosen bool
}

// Estimator builds batches by ptxas alone, and gives the code of each kernel in each, or nothing for one that was refused.
type Estimator func([]Batch) ([]map[*Kernel]*code.Kernel, error)

// Plan chooses each kernel's bounds, and gives the batches that build them. A module that is rationed gets its levers there too.
func (m *Module) Plan(bounds Bounds, estimate Estimator) ([]Batch, error) {
	ranked := map[*Kernel][]gpu.Bound{}
	for _, k := range m.Kernels {
		if guard.TakesNoBound(k.Kernel) == "" {
			k.Bounds = bounds.ForKernel(k.Kernel).List(k.Arch, max(k.Bound.MaxThreads, k.Least), k.Launches, k.Resources)
		}
		ranked[k] = slices.DeleteFunc(slices.Clone(k.Bounds), k.isOwn)
	}
	m.Chosen = bounds.Chosen()
	if m.Rationed = m.Cost.Slow() && !m.Chosen; !m.Rationed {
		return m.packBounds(ranked, func(*Kernel) int { return mostBounds }), nil
	}
	if err := m.rank(ranked, estimate); err != nil {
		return nil, err
	}
	r := m.Cost.ration(slices.ContainsFunc(m.Kernels, func(k *Kernel) bool { return k.Caps && k.NoReplay }))
	// More registers in a smaller block promise more than the last of the bounds, which allow fewer.
	batches := m.packBounds(ranked, func(k *Kernel) int { return min(r.bounds, r.withLevers-len(k.forSmallerBlocks())) })
	return m.packLevers(batches, r), nil
}

// together reports whether one run of the front end gives two kernels the same variant. It does for a cap, and for a
// bound unless the source gives them different max-threads.
func together(a, b *Kernel, caps bool) bool {
	return a.Name == b.Name && (caps || a.Bound.MaxThreads == b.Bound.MaxThreads)
}

// place is the one packer. It puts at most that many of a kernel's variants, which are all caps or all bounds, into
// batches that have nothing for it yet, and gives those that it placed.
func (k *Kernel) place(room []Batch, useful []gpu.Variant, most int) (placed []gpu.Variant) {
	caps := slices.ContainsFunc(useful, func(v gpu.Variant) bool { return v.MaxRegisters > 0 })
	var free []Batch
	for _, b := range room {
		theirs := map[gpu.Variant]bool{}
		for other, v := range b {
			if together(k, other, caps || v.MaxRegisters > 0) {
				theirs[v] = true
			}
		}
		_, has := b[k]
		switch i := slices.IndexFunc(useful, func(v gpu.Variant) bool { return theirs[v] }); {
		case len(theirs) == 0:
			free = append(free, b)
		case !has && len(theirs) == 1 && i >= 0 && len(placed) < most:
			b[k], placed = useful[i], append(placed, useful[i])
			useful = slices.Concat(useful[:i], useful[i+1:])
		}
	}
	for i, v := range Spread(useful, min(len(free), most-len(placed))) {
		free[i][k], placed = v, append(placed, v)
	}
	return placed
}

// packBounds gives each set of kernels that must take one bound at a time those that its members rank highest, but no
// more than any of them has room for.
func (m *Module) packBounds(ranked map[*Kernel][]gpu.Bound, room func(*Kernel) int) (batches []Batch) {
	for _, k := range m.Kernels {
		var order []gpu.Bound
		votes, most := map[gpu.Bound]float64{}, mostBounds
		for _, other := range m.Kernels {
			if !together(k, other, false) {
				continue
			}
			most = min(most, room(other))
			for rank, b := range ranked[other] {
				if votes[b] += other.Share / float64(rank+2); !slices.Contains(order, b) {
					order = append(order, b)
				}
			}
		}
		slices.SortStableFunc(order, func(a, b gpu.Bound) int { return cmp.Compare(votes[b], votes[a]) })
		order = order[:min(len(order), most)]
		batches = withBatches(batches, len(order))
		taken := slices.DeleteFunc(slices.Clone(k.Bounds), func(b gpu.Bound) bool { return !k.isOwn(b) })
		for i, b := range order {
			if slices.Contains(k.Bounds, b) && !k.isOwn(b) && len(k.place(batches[i:i+1], []gpu.Variant{b.Variant()}, 1)) > 0 {
				taken = append(taken, b)
			}
		}
		k.Bounds = taken
	}
	return batches
}

// packLevers fills what the bounds have left of the ration, so that the levers cost no wait and no compile for
// each kernel. The hottest is served first.
func (m *Module) packLevers(batches []Batch, r ration) []Batch {
	// A batch with a lever in it must be assembled again before a program can screen its bounds, so few get one.
	last := min(len(batches)+mostSlowCaps, r.withLevers)
	batches = withBatches(batches, r.withLevers)
	room := slices.Clone(batches)
	slices.Reverse(room[:last])
	forBlocks := func(k *Kernel, bounds []gpu.Variant) {
		for _, v := range k.place(room, bounds, len(bounds)) {
			k.ForBlocks = append(k.ForBlocks, v.Bound)
		}
	}
	for _, k := range m.Kernels {
		k.ForBlocks = []gpu.Bound{}
		forBlocks(k, k.forSmallerBlocks())
	}
	for _, k := range m.Kernels {
		most := mostSlowCaps
		if k.NoReplay && !r.programTimesCaps {
			most = 0
		}
		k.placeCaps(room, k.likelyMade(), most)
		forBlocks(k, k.forLargerBlocks())
	}
	return inUse(batches)
}

// PlanCaps gives the caps of a module that is not rationed batches of their own, once it is known what the bounds made.
func (m *Module) PlanCaps(made func(*Kernel) []gpu.Resources) []Batch {
	room := withBatches(nil, m.Cost.MostCaps())
	for _, k := range m.Kernels {
		k.placeCaps(room, made(k), len(room))
	}
	return inUse(room)
}

func (k *Kernel) placeCaps(room []Batch, made []gpu.Resources, most int) {
	if !k.Caps {
		return
	}
	useful := Caps(k.Arch, k.Resources, k.Bounds, made, max(guard.Largest(k.Launches).Block.Count(), k.Least))
	k.UsefulCaps = len(useful)
	k.Capped = k.place(room, useful, most)
	slices.SortFunc(k.Capped, func(a, b gpu.Variant) int { return a.MaxRegisters - b.MaxRegisters })
}

// withBatches adds empty batches until there are that many.
func withBatches(batches []Batch, count int) []Batch {
	for len(batches) < count {
		batches = append(batches, Batch{})
	}
	return batches
}

func inUse(batches []Batch) []Batch {
	return slices.DeleteFunc(batches, func(b Batch) bool { return len(b) == 0 })
}

// Spread keeps at most that many of a list, evenly spaced.
func Spread[T any](list []T, most int) []T {
	if len(list) <= most {
		return list
	}
	kept := make([]T, most)
	for i := range kept {
		kept[i] = list[(2*i+1)*len(list)/(2*most)]
	}
	return kept
}
