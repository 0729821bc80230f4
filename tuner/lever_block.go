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

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/internal/spelling"
	"lbtune/results"
	"lbtune/tuner/internal/field"
	"lbtune/tuner/internal/plan"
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

// blockLever cuts the same threads into other blocks, and searches the bound again for the best of them.
var blockLever = lever{name: results.Block, noun: "other block", leastGain: results.LeastBlockGain,
	after: results.MaxBlock, propose: proposeBlocks, won: findRelaunch, reason: blockReason}

// blockStage is the search for another block.
type blockStage struct {
	*stage
	space *plan.Shapes
	// known has a row for each code that the bounds gave, the fastest first.
	known []*results.Candidate
	// unbuilt counts the blocks that no code could launch, where no more may be built.
	unbuilt int
}

func proposeBlocks(ctx context.Context, st *stage) (whyNone string, err error) {
	launches := st.config.launches
	if m := st.source.task.Member; m != nil {
		launches = slices.Concat(m.Seen, launches)
	}
	space, dependent, err := otherBlocks(st.building, st.opened.unit, st.opened.kernel, st.config.launches[0].Block, launches)
	if err != nil {
		return "", err
	}
	b := &blockStage{stage: st, space: space, known: st.knownCodes()}
	if why := st.ineligible(space, dependent); why != "" {
		return "no other block was tried: " + why, nil
	}
	if err = st.begin(ctx); err == nil {
		err = b.tryShapes(ctx)
	}
	if err == nil {
		err = b.tryBounds(ctx)
	}
	if errors.Is(err, errOutput) {
		return err.Error(), nil
	}
	b.preferWritable()
	if b.locate(); b.unbuilt > 0 {
		st.answer.Reason = fmt.Sprintf("; no code was built for %s, since %v", phrase.Count(b.unbuilt, "larger block"), errRationed)
	}
	return "", err
}

// otherBlocks gives the blocks that may take the place of one, and how the kernel's code rules out others, if it does.
func otherBlocks(ctx context.Context, u *compile.Unit, k *compile.Kernel, from gpu.Dim, launches []gpu.Launch) (_ *plan.Shapes, dependent string, err error) {
	dependence, err := u.BlockDependence(ctx, k, func(d compile.Dependence) bool {
		return d != compile.Dependence{} && len(plan.NewShapes(u.Arch, from, launches, d).All()) == 0
	})
	return plan.NewShapes(u.Arch, from, launches, dependence), cmp.Or(dependence[:]...), err
}

// otherBlockSizes gives the threads of the blocks that may take the place of the member's largest.
func (k *Member) otherBlockSizes(ctx context.Context) (sizes []int) {
	space, _, err := otherBlocks(ctx, k.Unit, k.Kernel, guard.Largest(k.Launches).Block, k.Launches)
	if err != nil || !takesBounds(k.Kernel) || slices.ContainsFunc(k.Launches, func(l gpu.Launch) bool { return l.Cooperative }) {
		return []int{} // its study says why
	}
	sizes = []int{}
	for _, at := range space.All() {
		sizes = append(sizes, space.BlockAt(at).Count())
	}
	return sizes
}

// ineligible says why the kernel may have no other block, or nothing if it may.
func (x *further) ineligible(space *plan.Shapes, dependent string) string {
	switch shapes := len(space.All()); {
	case shapes == 0 && dependent != "":
		return dependent
	case slices.ContainsFunc(space.Launches, func(l gpu.Launch) bool { return l.Cooperative }):
		return "it is launched as a cooperative grid"
	case x.bench == nil:
		return "its code allows one, but no launch of it was replayed, so its output cannot be compared"
	case shapes == 0:
		return fmt.Sprintf("none holds exactly the threads that blocks of %s do in every launch, and threads are never added", space.From)
	case x.written.Output == results.Unchecked:
		return "its output cannot be compared in full, and so would prove nothing (see the warnings)"
	}
	return ""
}

func (x *stage) knownCodes() []*results.Candidate {
	rows := slices.DeleteFunc(x.bounds(), func(c *results.Candidate) bool {
		return c.TimeMS == 0 || c.Output != results.Identical && c.Output != results.WithinTolerance
	})
	slices.SortStableFunc(rows, func(a, b *results.Candidate) int {
		isBest := func(c *results.Candidate) bool { return c.CodeHash == x.against.CodeHash }
		return cmp.Or(order.FalseFirst(!isBest(a), !isBest(b)), cmp.Compare(a.TimeMS, b.TimeMS), order.FalseFirst(a != x.against, b != x.against),
			x.source.preference().Compare(a, b))
	})
	return rows
}

// knownVariants gives a block with each code of the bounds that can launch it, the fastest first. They cost no compile.
func (b *blockStage) knownVariants(block gpu.Dim) (variants []gpu.Variant) {
	launches, arch, seen := plan.Reshape(b.config.launches, block), b.source.arch, map[string]bool{}
	largest := guard.Largest(launches)
	for _, c := range b.known {
		if seen[c.CodeHash] && c.Bound != b.best.Bound || !c.Bound.IsZero() && c.Bound.MaxThreads < largest.Block.Count() ||
			arch.Occupancy(*c.Resources, largest).Blocks == 0 || guard.Unreachable(arch, c.Bound, *c.Resources, launches) != "" {
			continue
		}
		pt := gpu.Variant{Bound: c.Bound, Block: block}
		if c.Baseline && !b.opened.unit.KeepsRegisterLimit() {
			pt.MaxRegisters = b.opened.kernel.MaxRegisters
		}
		variants, seen[c.CodeHash] = append(variants, pt), true
	}
	return variants
}

// plannedVariants gives a block with each bound that a slow unit has built for other blocks, and that can launch it.
func (b *blockStage) plannedVariants(block gpu.Dim) (variants []gpu.Variant) {
	for _, bound := range b.opened.forBlocks {
		if bound.MaxThreads >= b.threads(block) {
			variants = append(variants, gpu.Variant{Bound: bound, Block: block})
		}
	}
	return variants
}

// threads is the size of the largest block that the kernel is launched with, once it has that one.
func (b *blockStage) threads(block gpu.Dim) int {
	return guard.Largest(plan.Reshape(b.config.launches, block)).Block.Count()
}

// tryShapes times blocks, each with the fastest code that can launch it.
func (b *blockStage) tryShapes(ctx context.Context) error {
	const launchesEach = 3 // to check it, time it and look at the baseline
	most := min(max(int(shapesTime/max(launchesEach*b.clock.SampleCost, 1)), fewestShapes), mostShapes)
	all, search := b.space.All(), b.space.NewSearch()
	for i := range min(len(all), most) {
		at := all[i]
		if len(all) <= most || i < startingShapes {
			search.Take(at)
		} else {
			at = search.Propose()
		}
		block := b.space.BlockAt(at)
		variants := append(b.knownVariants(block), b.plannedVariants(block)...)
		if b.opened.forBlocks == nil {
			variants = append(variants, gpu.Variant{Bound: gpu.Bound{MaxThreads: b.threads(block)}, Block: block})
		}
		if len(variants) == 0 {
			b.unbuilt++
			search.Tell(at, math.Inf(1))
			continue
		}
		if err := b.try(ctx, variants[:1], b.checkOutput); err != nil {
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
	var variants []gpu.Variant
	for _, c := range shapes[:min(len(shapes), bestShapes)] {
		known := b.knownVariants(c.Block)
		variants = append(variants, known[:min(len(known), mostKnownCodes)]...)
		if i := slices.IndexFunc(known, func(pt gpu.Variant) bool { return pt.Bound == b.best.Bound }); i >= 0 {
			variants = append(variants, known[i]) // a patch can have it
		}
		if i := slices.IndexFunc(known, func(pt gpu.Variant) bool { return pt.Bound == b.opened.kernel.Bound }); i >= 0 {
			variants = append(variants, known[i]) // advice that leaves the kernel as it is wins a tie
		}
	}
	if b.opened.forBlocks != nil {
		for _, bound := range b.opened.forBlocks {
			if i := slices.IndexFunc(shapes, func(c *results.Candidate) bool { return b.threads(c.Block) <= bound.MaxThreads }); i >= 0 {
				variants = append(variants, gpu.Variant{Bound: bound, Block: shapes[i].Block})
			}
		}
		return b.try(ctx, variants, b.checkOutput)
	}
	now := plan.RegisterLimit(arch, b.config.launches)
	starved := slices.ContainsFunc(b.known, func(c *results.Candidate) bool { return c.Resources.Registers > now-plan.RegisterStep })
	roomier := slices.IndexFunc(shapes, func(c *results.Candidate) bool {
		return plan.RegisterLimit(arch, plan.Reshape(b.config.launches, c.Block)) > now
	})
	if score, _ := b.score(shapes[0]); starved && roomier >= 0 {
		variants = append(variants, b.newVariants(shapes[roomier].Block, true)...)
	} else if score < 1-race.MinGain && !costOf(b.opened.unit).Slow() {
		variants = append(variants, b.newVariants(shapes[0].Block, false)...)
	}
	return b.try(ctx, variants, b.checkOutput)
}

// preferWritable takes out of the contest the codes that no patch could have, since the kernel may be launched with a larger
// block than they allow, if another is nearly as fast.
func (b *blockStage) preferWritable() {
	const nearly = 1.1
	if b.field == nil || b.record.study.Blocks.Doubt == "" || len(b.shapes()) == 0 {
		return
	}
	best, _ := b.score(b.shapes()[0])
	if slices.ContainsFunc(b.tried, func(c *results.Candidate) bool {
		score, timed := b.score(c)
		return timed && b.writable(c) && score <= nearly*best && score*(1+2*results.LeastBlockGain) < 1
	}) {
		b.field.Contenders = slices.DeleteFunc(b.field.Contenders, func(e *field.Entry) bool { return !slices.ContainsFunc(e.Candidates, b.writable) })
	}
}

func (b *blockStage) writable(c *results.Candidate) bool { return !b.source.lowers(c) }

// newVariants gives a block with the bounds that reach a useful limit on registers which no bound has yet.
func (b *blockStage) newVariants(block gpu.Dim, starved bool) (variants []gpu.Variant) {
	arch, launches, own, threads := b.source.arch, plan.Reshape(b.config.launches, block), b.opened.kernel.Resources, b.threads(block)
	least, most := plan.UsefulRegisters(own, resourcesOf(b.bounds()))
	for _, bound := range plan.Representatives(arch, launches, own) {
		limit := arch.RegisterCap(bound)
		reached := func(c *results.Candidate) bool { return c.Bound.MinResident > 0 && arch.RegisterCap(c.Bound) == limit }
		if bound.MaxThreads == threads && bound.MinResident > 1 && limit >= least && (limit <= most || starved) && !slices.ContainsFunc(b.bounds(), reached) {
			variants = append(variants, gpu.Variant{Bound: bound, Block: block})
		}
	}
	allowed := min(mostNewBounds, costOf(b.opened.unit).MostCaps())
	if !starved {
		return plan.Spread(variants, allowed)
	}
	return append(plan.Spread(variants, allowed-1), gpu.Variant{Bound: gpu.Bound{MaxThreads: threads, MinResident: 1}, Block: block})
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

// locate says which launches would change, and where they are written.
func (b *blockStage) locate() {
	task, f := b.source.task, &b.answer
	f.FromBlock = b.space.From
	for _, l := range b.space.Launches {
		if grid := l.Grid.Axes(); l.Grid != (gpu.Dim{}) && len(f.FromGrids) < mostGrids && !slices.Contains(f.FromGrids, grid) {
			f.FromGrids = append(f.FromGrids, grid)
		}
	}
	f.Sites = b.record.study.Blocks.Sites
	where := task.Workloads[0].Where
	if line, err := strconv.Atoi(where[strings.LastIndex(where, ":")+1:]); err == nil && len(f.Sites) == 0 && task.Job != "" {
		f.Sites = []results.Place{{File: task.Job, Line: line}}
	}
}

func findRelaunch(ctx context.Context, st *stage, winner *results.Candidate) (err error) {
	if find := st.source.task.Relaunch; find != nil {
		st.answer.Relaunch, err = find(ctx, st.record.soFar(), st.opened.unit, st.opened.kernel, st.answer.FromBlock, winner.Block)
	}
	return err
}

// blockReason says what goes with a block, and what was checked.
func blockReason(s *results.Study, winner *results.Candidate) string {
	text := fmt.Sprintf("With it, the kernel is to have %s.", spelling.CXX(winner.Bound, s.ClusterBlocks))
	switch {
	case winner.MaxRegisters > 0 || winner.Bound == s.Baseline().Bound && winner.CodeHash == s.Baseline().CodeHash:
		text = "The kernel stays as it is written."
	case winner.Bound.IsZero():
		text = "With it, the kernel is to have no launch bound."
	}
	agreement, launches := "identical", phrase.Count(len(s.Workloads), "workload")
	if winner.Output == results.WithinTolerance {
		agreement = "within tolerance"
	}
	if n := len(s.Workloads); s.Application != nil {
		launches = map[bool]string{true: "the captured launch", false: fmt.Sprintf("all %d captured launches", n)}[n == 1]
	}
	text += fmt.Sprintf(" The same threads run, and the output was %s on %s. That was checked on this input only", agreement, launches)
	if _, divides := (gpu.Launch{Block: s.Workloads[0].Launch.Block}).WithBlock(winner.Block); !divides {
		text += ": a launch that does not fill the new blocks exactly must keep the old"
	}
	return text
}
