package tuner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
)

// slowCompile is the processor time of a unit's device code from which its bounds are rationed. The whole compile,
// with its preprocessing and its host code, takes two to three times as long.
var slowCompile = 1200 * time.Millisecond

const (
	// A slow unit gets mostBatches compiles for its candidates. With the baseline, the estimates and the modules
	// for the trial, the whole comes to about ten.
	mostBatches = 7
	// estimateCompiles is what its estimates may cost, in compiles.
	estimateCompiles = 1.0
	// leverAllowance is what batches for the levers alone may cost. No build of ours compiles host code, and ten
	// compiles of any unit spend at least that on it.
	leverAllowance = 7500 * time.Millisecond
	// capAssemblies is how many more modules a trial needs where the program must time the caps.
	capAssemblies = 4
)

// ration is what a slow unit can afford.
type ration struct {
	// bounds is its batches for bounds, and withLevers those and the ones for levers alone.
	bounds, withLevers int
	// programTimesCaps tells whether a kernel that cannot be replayed gets caps.
	programTimesCaps bool
}

// rationFor takes the cost of a whole compile, and that of ptxas alone. A batch costs about one compile, and each module for
// the trial one assembly.
func rationFor(whole, assembly time.Duration, unreplayedCaps bool) ration {
	r := ration{bounds: mostBatches - int(2*assemblyPart(whole, assembly))}
	allowance := leverAllowance
	if unreplayedCaps {
		allowance -= capAssemblies * assembly
		r.programTimesCaps = allowance >= 0
	}
	r.withLevers = r.bounds + min(int(max(allowance, 0)/max(whole, 1)), mostSlowCaps)
	return r
}

func assemblyPart(whole, assembly time.Duration) float64 {
	return min(max(assembly.Seconds(), 1e-3)/whole.Seconds(), 1)
}

// plan chooses each member's bounds, and packs them into batches. A module that is rationed gets its levers there too.
func (m *module) plan(ctx context.Context, bounds Bounds, levers Levers, launched func(*compile.Kernel) bool) (err error) {
	var cost time.Duration
	for _, u := range m.units {
		cost += u.Baseline.CPU
	}
	if cost < slowCompile {
		launched = nil
	}
	if m.mixer, err = compile.NewMixer(ctx, m.units, launched); err != nil {
		return err
	}
	for _, k := range m.members {
		if takesBounds(k.Kernel) {
			k.bounds = bounds.forKernel(k.Kernel).list(k.Unit.Arch, k.Kernel.Bound.MaxThreads, k.Launches, k.Kernel.Resources)
		}
	}
	ranked := map[*member][]gpu.Bound{}
	for _, k := range m.members {
		ranked[k] = slices.DeleteFunc(slices.Clone(k.bounds), k.isOwn)
	}
	if m.rationed = cost >= slowCompile && !bounds.chosen(); !m.rationed {
		m.pack(ranked, func(*member) int { return math.MaxInt })
		return nil
	}
	guesses := map[*member]*guess{}
	for _, k := range m.members {
		guesses[k] = &guess{member: k, estimates: map[gpu.Bound]*compile.Kernel{}}
	}
	var examining sync.WaitGroup
	for k, g := range guesses {
		if levers.Block && !k.NoReplay {
			examining.Go(func() { g.blockSizes = k.otherBlockSizes(ctx) })
		}
	}
	assembly, err := m.rank(ctx, ranked, guesses, cost)
	if examining.Wait(); err != nil {
		return err
	}
	r := rationFor(cost, assembly, levers.Registers && slices.ContainsFunc(m.members, func(k *member) bool { return k.NoReplay }))
	// More registers in a smaller block promise more than the last of the bounds, which allow fewer.
	m.pack(ranked, func(k *member) int { return min(r.bounds, r.withLevers-len(guesses[k].forSmallerBlocks())) })
	m.packLevers(guesses, levers.Registers, r)
	return nil
}

// pack gives each set of kernels that must take one bound at a time those that its members rank highest, but no
// more than any of them has room for.
func (m *module) pack(ranked map[*member][]gpu.Bound, room func(*member) int) {
	for rest := slices.Clone(m.members); len(rest) > 0; {
		first := rest[0]
		together := func(k *member) bool { return k.Unit == first.Unit && m.mixer.Together(k.Kernel, first.Kernel) }
		var order []gpu.Bound
		votes := map[gpu.Bound]float64{}
		for _, k := range rest {
			for rank, b := range ranked[k] {
				if together(k) && !slices.Contains(order, b) {
					order = append(order, b)
				}
				if together(k) {
					votes[b] += k.Share / float64(rank+2)
				}
			}
		}
		slices.SortStableFunc(order, func(a, b gpu.Bound) int { return cmp.Compare(votes[b], votes[a]) })
		for _, k := range rest {
			if together(k) {
				order = order[:min(len(order), room(k))]
			}
		}
		m.batches = withBatches(m.batches, len(order))
		for _, k := range rest {
			if together(k) {
				k.take(order)
			}
		}
		rest = slices.DeleteFunc(rest, together)
	}
}

// take puts the member into the batch of each bound that it has a use for, and leaves it with those, in that order.
func (k *member) take(order []gpu.Bound) {
	taken := slices.DeleteFunc(slices.Clone(k.bounds), func(b gpu.Bound) bool { return !k.isOwn(b) })
	for i, b := range order {
		if slices.Contains(k.bounds, b) && !k.isOwn(b) {
			k.module.batches[i].choices[k], taken = choice{bound: b}, append(taken, b)
		}
	}
	k.bounds = taken
}

// rank puts each member's bounds in the order of their promise, and gives what one run of ptxas costs.
// Estimates by ptxas alone show how many registers a kernel wants, which bounds repeat a code and which spill.
// They only choose what to build.
func (m *module) rank(ctx context.Context, ranked map[*member][]gpu.Bound, guesses map[*member]*guess, compileCost time.Duration) (time.Duration, error) {
	estimate := func(rounds int, bound func(k *member, round int) (gpu.Bound, bool)) (cost time.Duration, err error) {
		modules, asked := make([]*compile.Module, rounds), make([]compile.Variants, rounds)
		var estimating errgroup.Group
		for round := range rounds {
			asked[round] = compile.Variants{}
			for _, k := range m.members {
				if b, ok := bound(k, round); ok {
					asked[round][k.Kernel] = b.Variant()
				}
			}
			estimating.Go(func() (err error) {
				if modules[round], err = m.mixer.Estimate(ctx, asked[round]); errors.As(err, new(*compile.Error)) {
					return nil // those bounds are ranked without
				}
				return err
			})
		}
		err = estimating.Wait()
		for round, module := range modules {
			for _, k := range m.members {
				if b, ok := asked[round][k.Kernel]; ok && module != nil {
					guesses[k].estimates[b.Bound], cost = m.mixer.Find(module, k.Kernel), max(cost, module.CPU)
				}
			}
		}
		return cost, err
	}
	assembly, err := estimate(1, func(k *member, _ int) (gpu.Bound, bool) { return k.loosest(), len(ranked[k]) > 0 })
	if err != nil {
		return 0, err
	}
	rounds := 0
	for k, g := range guesses {
		ranked[k] = g.order(ranked[k])
		rounds = max(rounds, len(ranked[k])-1)
	}
	rounds = min(rounds, max(int(estimateCompiles/assemblyPart(compileCost, assembly))-1, 0))
	_, err = estimate(rounds, func(k *member, round int) (gpu.Bound, bool) {
		if round+1 < len(ranked[k]) {
			return ranked[k][round+1], true
		}
		return gpu.Bound{}, false
	})
	for k := range maps.Keys(guesses) {
		ranked[k] = guesses[k].order(ranked[k])
	}
	return assembly, err
}

// loosest is the bound that lets a kernel take every register that it wants.
func (k *member) loosest() gpu.Bound {
	return gpu.Bound{MaxThreads: max(guard.Largest(k.Launches).Block.Count(), k.Kernel.RequiredBlock.Count()), MinResident: 1}
}

// guess is what the estimates tell of a member's bounds.
type guess struct {
	*member
	estimates map[gpu.Bound]*compile.Kernel
	// blockSizes has the threads of each other block that is to be tried.
	blockSizes []int
}

// order sorts bounds by their promise, and leaves out those whose estimate repeats a code.
func (g *guess) order(bounds []gpu.Bound) []gpu.Bound {
	bounds = slices.Clone(bounds)
	slices.SortStableFunc(bounds, func(a, b gpu.Bound) int { return cmp.Compare(g.doubt(a), g.doubt(b)) })
	seen := map[string]bool{g.Kernel.CodeHash: true}
	return slices.DeleteFunc(bounds, func(b gpu.Bound) bool {
		e := g.estimates[b]
		if e == nil {
			return false
		}
		repeats := seen[e.CodeHash] && b != g.loosest() // the front end changes most under that one
		seen[e.CodeHash] = true
		return repeats
	})
}

// wanted is how many registers the kernel takes when it may have all that its block allows.
func (g *guess) wanted() int {
	wanted := max(g.Kernel.Resources.Registers, 1)
	if e := g.estimates[g.loosest()]; e != nil {
		wanted = max(wanted, e.Resources.Registers)
	}
	return wanted
}

// made gives the resources that the member's bounds are likely to give.
func (g *guess) made() (made []gpu.Resources) {
	for _, b := range g.bounds {
		if e := g.estimates[b]; e != nil {
			made = append(made, e.Resources)
		} else if b.MinResident > 0 {
			made = append(made, gpu.Resources{Registers: min(g.Unit.Arch.RegisterCap(b), g.wanted())})
		}
	}
	return made
}

// doubt is low for a bound that is likely to win. Winners have about as many registers as the source as written, or
// more, and spill little more.
func (g *guess) doubt(b gpu.Bound) float64 {
	if b == g.loosest() {
		return 0
	}
	own, limit := g.Kernel.Resources, g.Unit.Arch.RegisterCap(b)
	wanted := g.wanted()
	doubt := 0.1 + max(math.Log2(float64(own.Registers)/float64(limit)), 0)
	e := g.estimates[b]
	switch {
	case e != nil:
		doubt += 0.1 * math.Log2(1+float64(max(e.Resources.Spill()-own.Spill(), 0))/32)
	case limit >= wanted && b.MinResident > 0: // probably the code of the loosest
		doubt += 0.8
	case limit >= wanted && b.MaxThreads != g.loosest().MaxThreads: // probably that of the block size alone
		doubt += 0.5
	}
	if b.MinResident == 0 {
		doubt += 0.1
	}
	return doubt
}
