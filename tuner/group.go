package tuner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner/internal/plan"
)

// Member is a kernel of a program.
type Member struct {
	// Kernel is one of the baseline of Unit.
	Unit   *compile.Unit
	Kernel *compile.Kernel
	// Launches are all the ways that the program launches it, the largest block first. Seen is every block and grid, the
	// heaviest first, all of which another block must fit.
	Launches, Seen []gpu.Launch
	// Blocks is how far a patch may lower its largest block.
	Blocks results.Blocks
	// Share is its part of the program's GPU time.
	Share float64
	// NoReplay is set where no launch of it can be replayed. No bound is then built for another block, which only a replay can check.
	NoReplay bool
	// Study is what Tune last gave for it, to which Try gives its verdict.
	Study *results.Study

	module  *module
	planned *plan.Kernel
}

// Group is the kernels of one program that are tuned together. A compile of a unit carries a candidate for each of
// its kernels, and a run of the program tries one of each.
type Group struct {
	members []*Member
	modules []*module
	stop    context.CancelFunc
	working sync.WaitGroup
}

// module is what the program loads as one: a unit, or those of one device link.
type module struct {
	plan.Module
	number  int
	units   []*compile.Unit
	members []*Member
	// planned is closed once mixer, batches and err are set, and capsPlanned once capBatches and the members' caps are.
	planned, capsPlanned chan struct{}
	mixer                *compile.Mixer
	batches, capBatches  []*batch
	err                  error
}

// batch is a planned compile, and its outcome once built is closed.
type batch struct {
	plan.Batch
	built  chan struct{}
	module *compile.Module
	err    error
}

func newBatches(planned []plan.Batch) (batches []*batch) {
	for _, b := range planned {
		batches = append(batches, &batch{Batch: b, built: make(chan struct{})})
	}
	return batches
}

func variantsOf(b plan.Batch) compile.Variants {
	variants := compile.Variants{}
	for k, v := range b {
		variants[k.Kernel] = v
	}
	return variants
}

func (b *batch) run(ctx context.Context, m *module) {
	b.module, b.err = m.mixer.Build(ctx, variantsOf(b.Batch))
	close(b.built)
}

// costOf is a variable for the tests, which have no time for a unit that is really slow.
var costOf = func(units ...*compile.Unit) plan.Cost {
	var text, code int
	for _, u := range units {
		ownText, ownCode := u.Size()
		text, code = text+ownText, code+ownCode
	}
	return plan.CostOf(text, code)
}

// NewGroup starts to build the members' candidates, in the order given. Bounds and levers are those of their tasks.
// Launched, which may be nil, tells the kernels that the program launches from those that it never does, whose code a
// slow unit need not build again. The group must be closed.
func NewGroup(ctx context.Context, pool *compile.Pool, members []*Member, bounds Bounds, levers Levers, launched func(*compile.Kernel) bool) *Group {
	g := &Group{members: members}
	ctx, g.stop = context.WithCancel(ctx)
	for _, m := range members {
		g.add(m, levers)
	}
	for _, m := range g.modules {
		g.working.Go(func() {
			m.err = m.plan(ctx, bounds, levers, launched)
			close(m.planned)
			if m.err == nil && !m.Rationed && slices.Contains(levers, results.Registers) {
				m.capBatches = newBatches(m.PlanCaps(m.made))
			}
			close(m.capsPlanned)
			for _, b := range m.capBatches {
				g.working.Go(func() { b.run(ctx, m) })
			}
		})
	}
	g.working.Go(func() {
		// No more are begun than can run, so that a hot unit's ptxas does not wait behind a cold one's front end.
		var building errgroup.Group
		building.SetLimit(pool.Jobs())
		for _, m := range g.modules {
			<-m.planned
			for _, b := range m.batches {
				building.Go(func() error { b.run(ctx, m); return nil })
			}
		}
		_ = building.Wait() // each batch has its own error
	})
	return g
}

// Await returns once the hottest member has a candidate built, ctx has ended, or a deadline other than zero is near.
func (g *Group) Await(ctx context.Context, deadline time.Time) {
	if !deadline.IsZero() {
		var cancel func()
		ctx, cancel = context.WithDeadline(ctx, plan.Deadline(deadline, plan.ForFirstBuild))
		defer cancel()
	}
	if len(g.modules) == 0 {
		return
	}
	if m := g.modules[0]; await(ctx, m.planned) == nil && len(m.batches) > 0 {
		_ = await(ctx, m.batches[0].built) // the study meets the same end
	}
}

// Close ends the builds that are under way, and waits for them.
func (g *Group) Close() {
	g.stop()
	g.working.Wait()
}

func (g *Group) add(m *Member, levers Levers) {
	linked := func(in compile.Input) bool { return in.Source == m.Unit.Source }
	i := slices.IndexFunc(g.modules, func(to *module) bool {
		return slices.Contains(to.units, m.Unit) || slices.ContainsFunc(to.units[0].Link, linked)
	})
	if i < 0 {
		i, g.modules = len(g.modules), append(g.modules, &module{number: len(g.modules), planned: make(chan struct{}), capsPlanned: make(chan struct{})})
	}
	m.module = g.modules[i]
	if !slices.Contains(m.module.units, m.Unit) {
		m.module.units = append(m.module.units, m.Unit)
	}
	m.planned = &plan.Kernel{Kernel: m.Kernel, Arch: m.Unit.Arch, Name: fmt.Sprint(slices.Index(m.module.units, m.Unit), symbol.Identifier(m.Kernel.Symbol)),
		Launches: m.Launches, Least: leastBlock(m.Unit.Arch, m.Kernel, m.Blocks), Share: m.Share, NoReplay: m.NoReplay,
		Caps: slices.Contains(levers, results.Registers) && m.Unit.TakesNoCap(m.Kernel) == ""}
	m.module.members, m.module.Kernels = append(m.module.members, m), append(m.module.Kernels, m.planned)
}

// plan has the module's batches planned, which for a slow one takes estimates by ptxas.
func (m *module) plan(ctx context.Context, bounds Bounds, levers Levers, launched func(*compile.Kernel) bool) (err error) {
	if m.Cost = costOf(m.units...); !m.Cost.Slow() {
		launched = nil
	}
	if m.mixer, err = compile.NewMixer(ctx, m.units, launched); err != nil {
		return err
	}
	planned, err := m.Plan(bounds, func(batches []plan.Batch) ([]map[*plan.Kernel]*compile.Kernel, error) {
		var work errgroup.Group
		for _, k := range m.members {
			if slices.Contains(levers, results.Block) && !k.NoReplay && k.planned.BlockSizes == nil {
				work.Go(func() error { k.planned.BlockSizes = k.otherBlockSizes(ctx); return nil })
			}
		}
		made := make([]map[*plan.Kernel]*compile.Kernel, len(batches))
		for i, b := range batches {
			work.Go(func() error {
				estimate, err := m.mixer.Estimate(ctx, variantsOf(b))
				if made[i] = map[*plan.Kernel]*compile.Kernel{}; err == nil {
					for k := range b {
						made[i][k] = m.mixer.Find(estimate, k.Kernel)
					}
				} else if !errors.As(err, new(*compile.Error)) { // or else those bounds are ranked without
					return err
				}
				return nil
			})
		}
		return made, work.Wait()
	})
	m.batches = newBatches(planned)
	return err
}

// made waits for what a kernel's bounds give.
func (m *module) made(k *plan.Kernel) (made []gpu.Resources) {
	for _, b := range m.batches {
		<-b.built
		if _, ok := b.Batch[k]; ok && b.module != nil {
			made = append(made, m.mixer.Find(b.module, k.Kernel).Resources)
		}
	}
	return made
}

// open waits until the member's bounds are known.
func (m *Member) open(ctx context.Context) (opened, error) {
	if err := await(ctx, m.module.planned); err != nil {
		return opened{}, err
	}
	return opened{unit: m.Unit, kernel: m.Kernel, build: m.build, only: append([]gpu.Bound{}, m.planned.Bounds...), forBlocks: m.planned.ForBlocks}, m.module.err
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// batchOf gives the index of the batch that has a variant of the member, or -1.
func (m *Member) batchOf(batches []*batch, v gpu.Variant) int {
	return slices.IndexFunc(batches, func(b *batch) bool { has, ok := b.Batch[m.planned]; return ok && has == v })
}

// build gives the member's part of the batch that has a variant. If the compiler refused that, the cause may be
// another kernel's, so the variant is then built alone.
func (m *Member) build(ctx context.Context, v gpu.Variant) (compile.Build, error) {
	if v == m.Kernel.Variant() {
		return compile.Build{Module: m.Unit.Baseline, Kernel: m.Kernel}, nil
	}
	batches := m.module.batches
	select {
	case <-m.module.capsPlanned:
		batches = slices.Concat(batches, m.module.capBatches)
	default:
	}
	var module *compile.Module
	var err error
	i := m.batchOf(batches, v)
	if i >= 0 {
		if err := await(ctx, batches[i].built); err != nil {
			return compile.Build{}, err
		}
		module, err = batches[i].module, batches[i].err
	}
	if i < 0 || errors.As(err, new(*compile.Error)) && len(batches[i].Batch) > 1 {
		module, err = m.module.mixer.Build(ctx, compile.Variants{m.Kernel: v})
	}
	if err != nil {
		return compile.Build{}, err
	}
	return compile.Build{Module: module, Kernel: m.module.mixer.Find(module, m.Kernel)}, nil
}

// ReplayDeadline keeps back from a deadline, which may be zero, the time for a trial of at most that many runs. Screening is
// set where some kernel has no replay.
func ReplayDeadline(deadline time.Time, runTime time.Duration, runs int, screening bool) time.Time {
	return plan.Deadline(deadline, func(left time.Duration) time.Duration { return plan.ForReplays(left, runTime, runs, screening) })
}
