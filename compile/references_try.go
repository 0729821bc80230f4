package compile

import (
	"context"
	"errors"
	"slices"

	"lbtune/compile/internal/cxx"
	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/internal/symbol"
)

// Attempt is a bound to build for a kernel of the baseline, in the place of all its limits, and then the outcome.
type Attempt struct {
	Kernel *Kernel
	Bound  gpu.Bound
	// Built is nil if the compiler refused the bound, or if the bound did not take effect.
	Built *Kernel

	module *Module
}

// Try builds each attempt's bound, many to a compile. It takes as many compiles as the most bounds that are tried on
// kernels of one name and one max-threads, and more only where the compiler refuses one.
func (s *References) Try(ctx context.Context, attempts []*Attempt) error {
	// A kernel is told from its namesakes by its max-threads alone, so such kernels take one bound in a compile.
	type kind struct {
		name       string
		maxThreads int
	}
	var batches [][]*Attempt
	for _, alike := range order.Groups(attempts, func(t *Attempt) kind { return kind{s.sharedName(t), t.ownThreads()} }) {
		for i, same := range order.Groups(alike, func(t *Attempt) gpu.Bound { return t.Bound }) {
			if i == len(batches) {
				batches = append(batches, nil)
			}
			batches[i] = append(batches[i], same...)
		}
	}
	for _, batch := range batches {
		if err := s.try(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// ownThreads is the max-threads that the source gives the kernel.
func (t *Attempt) ownThreads() int { return t.Kernel.Bound.MaxThreads }

// sharedName is equal for kernels that may have one declaration.
func (s *References) sharedName(t *Attempt) string {
	if s.unit.isCXX() {
		return symbol.Identifier(t.Kernel.Symbol)
	}
	return t.Kernel.Symbol
}

// try builds a batch in one compile. One that the compiler refuses is halved: by name, and then by max-threads.
func (s *References) try(ctx context.Context, batch []*Attempt) error {
	slices.SortStableFunc(batch, func(a, b *Attempt) int { return a.ownThreads() - b.ownThreads() })
	groups := order.Groups(batch, s.sharedName)
	m, err := s.compileBatch(ctx, groups)
	if _, refused := errors.AsType[*Error](err); err != nil && !refused {
		return err
	}
	if len(groups) == 1 {
		groups = order.Groups(batch, (*Attempt).ownThreads)
	}
	if half := (len(groups) + 1) / 2; err != nil && len(groups) > 1 {
		return errors.Join(s.try(ctx, slices.Concat(groups[:half]...)), s.try(ctx, slices.Concat(groups[half:]...)))
	}
	for _, t := range batch {
		if err == nil {
			if built := m.Kernel(t.Kernel.Signature); built != nil && arrived(t.Bound, built.Bound) {
				t.Built, t.module = built, m
				continue
			}
		} else if len(s.namesakes[s.sharedName(t)]) == 1 {
			continue
		}
		// The refusal may be a namesake's, or the declaration may not spell the kernel's name.
		alone, err := s.unit.Build(ctx, t.Kernel, t.Bound)
		if _, refused := errors.AsType[*Error](err); err != nil && !refused {
			return err
		}
		t.Built, t.module = alone.Kernel, alone.Module
	}
	return nil
}

// compileBatch puts each bound on every declaration of its name, which spares asking the compiler whose each one is.
func (s *References) compileBatch(ctx context.Context, byName [][]*Attempt) (*Module, error) {
	c := s.unit.source
	if c == nil {
		bounds := Variants{}
		for _, attempts := range byName {
			bounds[attempts[0].Kernel] = attempts[0].Bound.Variant()
		}
		return s.compileWith(ctx, bounds, true)
	}
	d, bound := c.Text.With(), map[*cxx.Site]bool{}
	for _, attempts := range byName {
		bounds := map[int]gpu.Bound{}
		for _, t := range attempts {
			bounds[t.ownThreads()] = t.Bound
		}
		for _, at := range s.namesakes[s.sharedName(attempts[0])] {
			if !bound[at] {
				bound[at], d.Edits = true, append(d.Edits, c.BindEach(at, bounds)...)
			}
		}
	}
	return c.Compile(ctx, d)
}
