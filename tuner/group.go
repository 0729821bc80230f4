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
)

// Member is a kernel of a CUDA program.
type Member struct {
	// Kernel is one of the baseline of Unit.
	Unit   *compile.Unit
	Kernel *compile.Kernel
	// Launches are all the ways that the program launches it.
	Launches []gpu.Launch
	// Share is its part of the program's GPU time.
	Share float64
	// NoReplay is set where no launch of it can be replayed. No bound is then built for another block, which only a replay can check.
	NoReplay bool
}

// Group is the kernels of one program that are tuned together. A compile of a unit carries a candidate for each of
// its kernels, and a run of the program tries one of each.
type Group struct {
	members []*member
	modules []*module
	stop    context.CancelFunc
	working sync.WaitGroup
}

// member is a kernel and its part in the group's builds.
type member struct {
	Member
	module *module
	// bounds are those that it gets, once its module is planned.
	bounds []gpu.Bound
	// forBlocks are the bounds that are built for other blocks. Where it is nil, any may be.
	forBlocks []gpu.Bound
	// caps are its register caps, once those are planned, and usefulCaps how many it could have used.
	caps       []int
	usefulCaps int
}

// module is what the program loads as one: a unit, or those of one device link.
type module struct {
	units   []*compile.Unit
	members []*member
	// planned is closed once the rest is set.
	planned chan struct{}
	mixer   *compile.Mixer
	batches []*batch
	err     error
	// rationed is set where it is too slow to compile for more than its batches.
	rationed bool
	// capsPlanned is closed once the members' caps are set. Unless it is rationed, they are in capBatches.
	capsPlanned chan struct{}
	capBatches  []*batch
}

// choice is a bound for one kernel, or unless registers is zero a cap in its place.
type choice struct {
	bound     gpu.Bound
	registers int
}

// batch is one compile, with at most one choice for each member.
type batch struct {
	choices map[*member]choice
	built   chan struct{}
	module  *compile.Module
	err     error
}

func newBatch() *batch { return &batch{choices: map[*member]choice{}, built: make(chan struct{})} }

func (b *batch) run(ctx context.Context, m *module) {
	b.module, b.err = m.build(ctx, b.choices)
	close(b.built)
}

// NewGroup starts to build the members' candidates, in the order given. Bounds and levers are those of their tasks.
// Launched, which may be nil, tells the kernels that the program launches from those that it never does, whose code a
// slow unit need not build again. The group must be closed.
func NewGroup(ctx context.Context, pool *compile.Pool, members []Member, bounds Bounds, levers Levers, launched func(*compile.Kernel) bool) *Group {
	g := &Group{}
	ctx, g.stop = context.WithCancel(ctx)
	for _, m := range members {
		g.add(&member{Member: m})
	}
	for _, m := range g.modules {
		g.working.Go(func() {
			m.err = m.plan(ctx, bounds, levers, launched)
			close(m.planned)
			if m.err == nil && levers.Registers && !m.rationed {
				m.planCapsAfterBounds()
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
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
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

func (g *Group) add(m *member) {
	linked := func(in compile.Input) bool { return in.Source == m.Unit.Source }
	i := slices.IndexFunc(g.modules, func(to *module) bool {
		return slices.Contains(to.units, m.Unit) || slices.ContainsFunc(to.units[0].Link, linked)
	})
	if i < 0 {
		i, g.modules = len(g.modules), append(g.modules, &module{planned: make(chan struct{}), capsPlanned: make(chan struct{})})
	}
	m.module = g.modules[i]
	if !slices.Contains(m.module.units, m.Unit) {
		m.module.units = append(m.module.units, m.Unit)
	}
	g.members, m.module.members = append(g.members, m), append(m.module.members, m)
}

func (g *Group) find(source, symbol string) *member {
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m.Unit.Source == source && m.Kernel.Symbol == symbol }); i >= 0 {
		return g.members[i]
	}
	return nil
}

// open waits until a member's bounds are known.
func (g *Group) open(ctx context.Context, source, symbol string) (opened, error) {
	m := g.find(source, symbol)
	if m == nil {
		return opened{}, fmt.Errorf("the group has no kernel %s in %s", symbol, source)
	}
	if err := await(ctx, m.module.planned); err != nil {
		return opened{}, err
	}
	return opened{unit: m.Unit, kernel: m.Kernel, build: m.build, only: append([]gpu.Bound{}, m.bounds...), forBlocks: m.forBlocks}, m.module.err
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// build gives the module with those choices in it.
func (m *module) build(ctx context.Context, choices map[*member]choice) (*compile.Module, error) {
	variants := compile.Variants{}
	for k, c := range choices {
		variants[k.Kernel] = gpu.Variant{Bound: c.bound, MaxRegisters: c.registers}
	}
	return m.mixer.Build(ctx, variants)
}

// build gives the member's part of the batch that has a choice. If the compiler refused that, the cause may be
// another kernel's, so the choice is then built alone.
func (m *member) build(ctx context.Context, c choice) (compile.Build, error) {
	if m.writes(c) {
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
	i := slices.IndexFunc(batches, func(b *batch) bool { has, ok := b.choices[m]; return ok && has == c })
	if i >= 0 {
		if err := await(ctx, batches[i].built); err != nil {
			return compile.Build{}, err
		}
		module, err = batches[i].module, batches[i].err
	}
	if i < 0 || errors.As(err, new(*compile.Error)) && len(batches[i].choices) > 1 {
		module, err = m.module.build(ctx, map[*member]choice{m: c})
	}
	if err != nil {
		return compile.Build{}, err
	}
	return compile.Build{Module: module, Kernel: m.module.mixer.Find(module, m.Kernel)}, nil
}

// writes reports whether a choice is what the source has.
func (m *member) writes(c choice) bool { return c == choice{m.Kernel.Bound, m.Kernel.MaxRegisters} }

// isOwn reports whether a bound gives the source as written.
func (m *member) isOwn(b gpu.Bound) bool { return m.writes(choice{bound: b}) }
