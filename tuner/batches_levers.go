package tuner

import (
	"context"
	"errors"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/symbol"
)

// errRationed says why a lever's code was not built.
var errRationed = errors.New("the source is slow to compile, and its compiles were spent; --exhaustive lifts that limit")

// planCapsAfterBounds waits for the bounds' codes, and gives the caps batches of their own.
func (m *module) planCapsAfterBounds() {
	most := mostCaps
	for _, u := range m.units {
		most = min(most, capsAllowed(u))
	}
	for _, b := range m.batches {
		<-b.built
	}
	room := withBatches(nil, most)
	for _, k := range m.members {
		var made []gpu.Resources
		for _, b := range m.batches {
			if _, ok := b.choices[k]; ok && b.module != nil {
				made = append(made, m.mixer.Find(b.module, k.Kernel).Resources)
			}
		}
		k.placeCaps(room, made, most)
	}
	m.capBatches = inUse(room)
}

// packLevers fills what the bounds have left of the ration, so that the levers cost no wait and no compile for
// each kernel. The hottest member is served first.
func (m *module) packLevers(guesses map[*member]*guess, caps bool, r ration) {
	// A batch with a lever in it must be assembled again before a program can screen its bounds, so few get one.
	last := min(len(m.batches)+mostSlowCaps, r.withLevers)
	m.batches = withBatches(m.batches, r.withLevers)
	room := slices.Clone(m.batches)
	slices.Reverse(room[:last])
	for _, k := range m.members {
		k.forBlocks = []gpu.Bound{}
		k.placeForBlocks(room, guesses[k].forSmallerBlocks())
	}
	for _, k := range m.members {
		most := mostSlowCaps
		if k.NoReplay && !r.programTimesCaps {
			most = 0
		}
		if caps {
			k.placeCaps(room, guesses[k].made(), most)
		}
		k.placeForBlocks(room, guesses[k].forLargerBlocks())
	}
	m.batches = inUse(m.batches)
}

func (k *member) placeForBlocks(room []*batch, bounds []choice) {
	for _, c := range k.place(room, bounds, len(bounds)) {
		k.forBlocks = append(k.forBlocks, c.bound)
	}
}

// otherBlockSizes gives the threads of the blocks that may take the place of the member's largest.
func (k *member) otherBlockSizes(ctx context.Context) (sizes []int) {
	dependence, err := k.Unit.BlockDependence(ctx, k.Kernel)
	if err != nil || !takesBounds(k.Kernel) || slices.ContainsFunc(k.Launches, func(l gpu.Launch) bool { return l.Cooperative }) {
		return nil // its study says why
	}
	space := newShapeSpace(k.Unit.Arch, guard.Largest(k.Launches).Block, k.Launches, dependence)
	for _, at := range space.all() {
		sizes = append(sizes, space.blockAt(at).Count())
	}
	return sizes
}

// forSmallerBlocks gives a kernel whose block holds its registers down the bound that lifts that limit, and one in between.
func (g *guess) forSmallerBlocks() []choice {
	arch := g.Unit.Arch
	now := registerLimit(arch, g.Launches)
	if len(g.blockSizes) == 0 || g.wanted() <= now-registerStep {
		return nil
	}
	var roomier []choice
	for _, threads := range []int{256, 384, 512} {
		if b := (gpu.Bound{MaxThreads: threads, MinResident: 1}); arch.RegisterCap(b) > now && slices.Min(g.blockSizes) <= threads {
			roomier = append(roomier, choice{bound: b})
		}
	}
	if len(roomier) == 0 {
		return nil
	}
	return append(roomier[:1], spread(roomier[1:], 1)...)
}

// forLargerBlocks gives the bound for the largest block that leaves a kernel its registers, unless it has one as wide.
func (g *guess) forLargerBlocks() []choice {
	roomy := func(b gpu.Bound) bool { return g.Unit.Arch.RegisterCap(b) >= g.Kernel.Resources.Registers }
	var widest gpu.Bound
	for _, threads := range g.blockSizes {
		if b := (gpu.Bound{MaxThreads: threads}); threads > widest.MaxThreads && roomy(b) {
			widest = b
		}
	}
	serves := func(b gpu.Bound) bool { return b.IsZero() || b.MaxThreads >= widest.MaxThreads && roomy(b) }
	if widest.IsZero() || serves(g.Kernel.Bound) || slices.ContainsFunc(g.bounds, serves) {
		return nil
	}
	return []choice{{bound: widest}}
}

// registerLimit is the most registers with which every one of the launches fits.
func registerLimit(arch gpu.Arch, launches []gpu.Launch) int {
	return arch.RegisterCap(gpu.Bound{MaxThreads: guard.Largest(launches).Block.Count()})
}

// placeCaps gives the member at most that many caps. Made is what its bounds give.
func (k *member) placeCaps(room []*batch, made []gpu.Resources, most int) {
	if k.Unit.TakesNoCap(k.Kernel) != "" {
		return
	}
	var useful []choice
	for _, n := range chooseCaps(k.Unit.Arch, k.Kernel.Resources, k.bounds, made, k.Launches) {
		useful = append(useful, choice{registers: n})
	}
	k.usefulCaps = len(useful)
	for _, c := range k.place(room, useful, most) {
		k.caps = append(k.caps, c.registers)
	}
	slices.Sort(k.caps)
}

// place puts at most that many of the useful choices into batches that have nothing for the member yet, and gives those.
// They are all caps or all bounds. One run of the front end gives the kernels of one name the same cap, and most the same bound.
func (k *member) place(room []*batch, useful []choice, most int) (placed []choice) {
	caps := slices.ContainsFunc(useful, func(c choice) bool { return c.registers > 0 })
	var free []*batch
	for _, b := range room {
		theirs := map[choice]bool{}
		for other, c := range b.choices {
			namesake := other.Unit == k.Unit && symbol.Identifier(other.Kernel.Symbol) == symbol.Identifier(k.Kernel.Symbol)
			if namesake && (caps || c.registers > 0 || k.module.mixer.Together(k.Kernel, other.Kernel)) {
				theirs[c] = true
			}
		}
		_, has := b.choices[k]
		switch i := slices.IndexFunc(useful, func(c choice) bool { return theirs[c] }); {
		case len(theirs) == 0:
			free = append(free, b)
		case !has && len(theirs) == 1 && i >= 0 && len(placed) < most:
			b.choices[k], placed = useful[i], append(placed, useful[i])
			useful = slices.Concat(useful[:i], useful[i+1:])
		}
	}
	for i, c := range spread(useful, min(len(free), most-len(placed))) {
		free[i].choices[k], placed = c, append(placed, c)
	}
	return placed
}

// withBatches adds empty batches until there are that many.
func withBatches(batches []*batch, count int) []*batch {
	for len(batches) < count {
		batches = append(batches, newBatch())
	}
	return batches
}

func inUse(batches []*batch) []*batch {
	return slices.DeleteFunc(batches, func(b *batch) bool { return len(b.choices) == 0 })
}
