package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

const (
	// The first pass tries between fewestShapes and mostShapes, as many as fit shapesTime. The first startingShapes
	// are chosen by rule, and the rest by the search.
	fewestShapes, mostShapes, startingShapes = 8, 48, 12
	shapesTime                               = 2 * time.Second
	// The bound is searched again for the bestShapes, among the fastest mostKnownCodes and at most mostNewBounds more.
	bestShapes, mostKnownCodes, mostNewBounds = 2, 4, 3
	// mostGrids is how many launches the advice spells out.
	mostGrids = 8
)

// errOutput ends the search for a block. One shape that changes the output shows that the analysis missed something.
var errOutput = errors.New("no block is advised")

// blockStage is the search for another block.
type blockStage struct {
	*stage
	space *shapeSpace
	// known has a row for each code that the bounds gave, the fastest first.
	known []*results.Candidate
	tried []*results.Candidate
	// unbuilt counts the blocks that no code could launch, where no more may be built.
	unbuilt int
}

func (x *further) tryBlocks(ctx context.Context) (f results.Further, err error) {
	dependence, err := x.opened.unit.BlockDependence(x.building, x.opened.kernel)
	if err != nil {
		return f, err
	}
	launches := slices.Concat(x.source.task.Seen, x.variant.launches)
	space := newShapeSpace(x.source.arch, x.variant.launches[0].Block, launches, dependence)
	if why := x.ineligible(space, dependence); why != "" {
		return results.Further{Reason: "no other block was tried: " + why}, nil
	}
	st, err := x.newStage(ctx)
	defer st.close()
	if err != nil {
		return f, err
	}
	b := &blockStage{stage: st, space: space, known: x.knownCodes()}
	if err = b.tryShapes(ctx); err == nil {
		err = b.tryBounds(ctx)
	}
	if errors.Is(err, errOutput) {
		return results.Further{Reason: err.Error()}, nil
	}
	if err != nil {
		return f, err
	}
	f, winner, err := st.conclude(ctx, "other block", len(b.shapes()))
	if winner != nil {
		b.advise(&f, winner)
	} else if b.unbuilt > 0 {
		f.Reason += fmt.Sprintf("; no code was built for %s, since %v", phrase.Count(b.unbuilt, "larger block"), errRationed)
	}
	return f, err
}

// ineligible says why the kernel may have no other block, or nothing if it may.
func (x *further) ineligible(space *shapeSpace, dependence [3]string) string {
	switch shapes := len(space.all()); {
	case shapes == 0 && cmp.Or(dependence[:]...) != "":
		return cmp.Or(dependence[:]...)
	case slices.ContainsFunc(space.launches, func(l gpu.Launch) bool { return l.Cooperative }):
		return "it is launched as a cooperative grid"
	case x.bench == nil:
		return "its code allows one, but no launch of it was replayed, so its output cannot be compared"
	case shapes == 0:
		return fmt.Sprintf("none holds exactly the threads that blocks of %s do in every launch, and threads are never added", space.from)
	case x.written.Output == results.Unchecked:
		return "its output cannot be compared in full, and so would prove nothing (see the warnings)"
	}
	return ""
}

func (x *further) knownCodes() []*results.Candidate {
	rows := slices.DeleteFunc(x.bounds(), func(c *results.Candidate) bool {
		return c.TimeMS == 0 || c.Output != results.Identical && c.Output != results.WithinTolerance
	})
	slices.SortStableFunc(rows, func(a, b *results.Candidate) int {
		isBest := func(c *results.Candidate) bool { return c.CodeHash == x.best.CodeHash }
		return cmp.Or(order.FalseFirst(!isBest(a), !isBest(b)), cmp.Compare(a.TimeMS, b.TimeMS), order.FalseFirst(a != x.best, b != x.best),
			x.source.preference().compare(a, b))
	})
	return rows
}

// knownPoints gives a block with each code of the bounds that can launch it, the fastest first. They cost no compile.
func (b *blockStage) knownPoints(block gpu.Dim) (points []point) {
	launches, arch, seen := reshape(b.variant.launches, block), b.source.arch, map[string]bool{}
	largest := guard.Largest(launches)
	for _, c := range b.known {
		if seen[c.CodeHash] || !c.Bound.IsZero() && c.Bound.MaxThreads < largest.Block.Count() ||
			arch.Occupancy(*c.Resources, largest).Blocks == 0 || guard.Unreachable(arch, c.Bound, *c.Resources, launches) != "" {
			continue
		}
		pt := point{bound: c.Bound, block: block}
		if c.Baseline && !b.opened.unit.KeepsRegisterLimit() {
			pt.registers = b.opened.kernel.MaxRegisters
		}
		points, seen[c.CodeHash] = append(points, pt), true
	}
	return points
}

// plannedPoints gives a block with each bound that a slow unit has built for other blocks, and that can launch it.
func (b *blockStage) plannedPoints(block gpu.Dim) (points []point) {
	for _, bound := range b.opened.forBlocks {
		if bound.MaxThreads >= b.threads(block) {
			points = append(points, point{bound: bound, block: block})
		}
	}
	return points
}

// threads is the size of the largest block that the kernel is launched with, once it has that one.
func (b *blockStage) threads(block gpu.Dim) int {
	return guard.Largest(reshape(b.variant.launches, block)).Block.Count()
}

// tryShapes times blocks, each with the fastest code that can launch it.
func (b *blockStage) tryShapes(ctx context.Context) error {
	const launchesEach = 3 // to check it, time it and look at the baseline
	most := min(max(int(shapesTime/max(launchesEach*b.clock.sampleCost, 1)), fewestShapes), mostShapes)
	all, search := b.space.all(), b.space.newSearch()
	for i := range min(len(all), most) {
		at := all[i]
		if len(all) <= most || i < startingShapes {
			search.Take(at)
		} else {
			at = search.Propose()
		}
		block := b.space.blockAt(at)
		points := append(b.knownPoints(block), b.plannedPoints(block)...)
		if b.opened.forBlocks == nil {
			points = append(points, point{bound: gpu.Bound{MaxThreads: b.threads(block)}, block: block})
		}
		if len(points) == 0 {
			b.unbuilt++
			search.Tell(at, math.Inf(1))
			continue
		}
		if err := b.try(ctx, points[:1]); err != nil {
			return err
		}
		score, ok := b.score(b.tried[len(b.tried)-1])
		if !ok {
			score = math.Inf(1)
		}
		search.Tell(at, score)
	}
	return nil
}

// shapes gives the blocks that were timed, the fastest first, each with its best candidate.
func (b *blockStage) shapes() []*results.Candidate {
	timed := slices.DeleteFunc(slices.Clone(b.tried), func(c *results.Candidate) bool { _, ok := b.score(c); return !ok })
	slices.SortStableFunc(timed, func(c, d *results.Candidate) int {
		first, _ := b.score(c)
		second, _ := b.score(d)
		return cmp.Compare(first, second)
	})
	seen := map[gpu.Dim]bool{}
	return slices.DeleteFunc(timed, func(c *results.Candidate) bool {
		defer func() { seen[c.Block] = true }()
		return seen[c.Block]
	})
}

// tryBounds searches the bound again for the best blocks. Only one gets new compiles: the best, or where the present
// block holds the kernel's registers down, the best that would not. A slow unit's bounds are built already, and each gets the best
// block that it can launch.
func (b *blockStage) tryBounds(ctx context.Context) error {
	shapes, arch := b.shapes(), b.source.arch
	if len(shapes) == 0 {
		return nil
	}
	var points []point
	for _, c := range shapes[:min(len(shapes), bestShapes)] {
		known := b.knownPoints(c.Block)
		points = append(points, known[:min(len(known), mostKnownCodes)]...)
		if i := slices.IndexFunc(known, func(pt point) bool { return pt.bound == b.opened.kernel.Bound }); i >= 0 {
			points = append(points, known[i]) // advice that leaves the kernel as it is wins a tie
		}
	}
	if b.opened.forBlocks != nil {
		for _, bound := range b.opened.forBlocks {
			if i := slices.IndexFunc(shapes, func(c *results.Candidate) bool { return b.threads(c.Block) <= bound.MaxThreads }); i >= 0 {
				points = append(points, point{bound: bound, block: shapes[i].Block})
			}
		}
		return b.try(ctx, points)
	}
	now := registerLimit(arch, b.variant.launches)
	starved := slices.ContainsFunc(b.known, func(c *results.Candidate) bool { return c.Resources.Registers > now-registerStep })
	roomier := slices.IndexFunc(shapes, func(c *results.Candidate) bool {
		return registerLimit(arch, reshape(b.variant.launches, c.Block)) > now
	})
	if score, _ := b.score(shapes[0]); starved && roomier >= 0 {
		points = append(points, b.newPoints(shapes[roomier].Block, true)...)
	} else if score < 1-race.MinGain && b.opened.unit.Baseline.CPU < slowCompile {
		points = append(points, b.newPoints(shapes[0].Block, false)...)
	}
	return b.try(ctx, points)
}

// newPoints gives a block with the bounds that reach a useful limit on registers which no bound has yet.
func (b *blockStage) newPoints(block gpu.Dim, starved bool) (points []point) {
	arch, launches, own, threads := b.source.arch, reshape(b.variant.launches, block), b.opened.kernel.Resources, b.threads(block)
	least, most := usefulRegisters(own, resourcesOf(b.bounds()))
	for _, bound := range representatives(arch, launches, own) {
		limit := arch.RegisterCap(bound)
		reached := func(c *results.Candidate) bool { return c.Bound.MinResident > 0 && arch.RegisterCap(c.Bound) == limit }
		if bound.MaxThreads == threads && bound.MinResident > 1 && limit >= least && (limit <= most || starved) && !slices.ContainsFunc(b.bounds(), reached) {
			points = append(points, point{bound: bound, block: block})
		}
	}
	allowed := min(mostNewBounds, capsAllowed(b.opened.unit))
	if !starved {
		return spread(points, allowed)
	}
	return append(spread(points, allowed-1), point{bound: gpu.Bound{MaxThreads: threads, MinResident: 1}, block: block})
}

// try builds, checks and screens the points that have not been yet.
func (b *blockStage) try(ctx context.Context, points []point) error {
	var fresh []point
	for _, pt := range points {
		same := func(other point) bool {
			return other.bound == pt.bound && other.registers == pt.registers && other.block == pt.block
		}
		if !slices.ContainsFunc(fresh, same) && !slices.ContainsFunc(b.tried, func(c *results.Candidate) bool { return same(pointOf(c)) }) {
			fresh = append(fresh, pt)
		}
	}
	all, err := b.buildAll(fresh)
	for i := 0; i < len(all) && err == nil; i++ {
		b.tried = append(b.tried, all[i].candidate)
		if err = b.admit(ctx, all[i]); err == nil {
			err = b.checkOutput(all[i].candidate)
		}
	}
	return err
}

// checkOutput requires that another block leave the output as close to the baseline's as the same code's is without it.
func (b *blockStage) checkOutput(c *results.Candidate) error {
	inexact := b.written.Output == results.WithinTolerance ||
		slices.ContainsFunc(b.known, func(old *results.Candidate) bool {
			return old.CodeHash == c.CodeHash && old.Output == results.WithinTolerance
		})
	switch {
	case c.Status == results.WrongOutput, c.Status == results.Crashed, c.Status == results.Timeout && c.Resources != nil:
		return fmt.Errorf("%w, since with %s it failed (%s): %s", errOutput, label(c), c.Status, c.Detail)
	case c.Status != results.OK, c.Output == results.Identical, c.Output == results.WithinTolerance && inexact:
		return nil
	case c.Output == results.WithinTolerance:
		return fmt.Errorf("%w, since with %s its output is close to the baseline's and no longer identical", errOutput, label(c))
	}
	return fmt.Errorf("%w, since with %s its output could not be compared in full", errOutput, label(c))
}

// advise says which launches are to change, where they are written, and what was checked.
func (b *blockStage) advise(f *results.Further, winner *results.Candidate) {
	task, k := b.source.task, b.opened.kernel
	f.FromBlock = b.space.from
	for _, l := range b.space.launches {
		if grid := l.Grid.Axes(); l.Grid != (gpu.Dim{}) && len(f.FromGrids) < mostGrids && !slices.Contains(f.FromGrids, grid) {
			f.FromGrids = append(f.FromGrids, grid)
		}
	}
	f.Sites = b.record.study.Blocks.Sites
	where := task.Workloads[0].Where
	if line, err := strconv.Atoi(where[strings.LastIndex(where, ":")+1:]); err == nil && len(f.Sites) == 0 && task.Job != "" {
		f.Sites = []results.Place{{File: task.Job, Line: line}}
	}

	switch {
	case winner.MaxRegisters > 0 || winner.Bound == k.Bound && k.MaxRegisters == 0:
		f.Reason = "The kernel stays as it is written."
	case winner.Bound.IsZero():
		f.Reason = "With it, the kernel is to have no launch bound."
	default:
		f.Reason = fmt.Sprintf("With it, the kernel is to have %s.", guard.Spell(k, winner.Bound))
	}
	agreement, launches := "identical", phrase.Count(len(task.Workloads), "workload")
	if winner.Output == results.WithinTolerance {
		agreement = "within tolerance"
	}
	if n := len(task.Workloads); task.Workloads[0].Capture != "" {
		launches = map[bool]string{true: "the captured launch", false: fmt.Sprintf("all %d captured launches", n)}[n == 1]
	}
	f.Reason += fmt.Sprintf(" The same threads run, and the output was %s on %s. That was checked on this input only", agreement, launches)
	if _, divides := (gpu.Launch{Block: f.FromBlock}).WithBlock(winner.Block); !divides {
		f.Reason += ": where another does not fill the new blocks exactly, the kernel must guard against the extra threads"
	}
}

func pointOf(c *results.Candidate) point {
	return point{params: c.Params, bound: c.Bound, registers: c.MaxRegisters, block: c.Block}
}
