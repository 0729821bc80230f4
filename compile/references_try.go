package compile

import (
	"context"
	"errors"
	"maps"
	"slices"

	"lbtune/compile/internal/cxx"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Attempt is a bound to build for a kernel of the baseline, and then the outcome.
type Attempt struct {
	Kernel *Kernel
	Bound  gpu.Bound
	// Built is nil if the compiler refused the bound, or if the bound did not take effect.
	Built *Kernel
}

// Try builds each attempt's bound, many to a compile. It takes as many compiles as the most bounds that are tried on
// kernels of one name and one max-threads, and more only where the compiler refuses one.
func (s *References) Try(ctx context.Context, attempts []*Attempt) error {
	var batches []batch
	for _, t := range attempts {
		name := s.sharedName(t.Kernel)
		clashes := func(other *Attempt) bool {
			return other.Kernel.Bound.MaxThreads == t.Kernel.Bound.MaxThreads && other.Bound != t.Bound
		}
		i := slices.IndexFunc(batches, func(b batch) bool { return !slices.ContainsFunc(b[name], clashes) })
		if i < 0 {
			i, batches = len(batches), append(batches, batch{})
		}
		batches[i][name] = append(batches[i][name], t)
	}
	for _, b := range batches {
		if err := s.try(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// batch holds the attempts of one compile by their kernels' shared names. Those of one name and one max-threads have one bound.
type batch map[string][]*Attempt

// byMaxThreads gives the bounds to try on a name, by the max-threads that the source gives its kernels.
func (b batch) byMaxThreads(name string) map[int]gpu.Bound {
	bounds := map[int]gpu.Bound{}
	for _, t := range b[name] {
		bounds[t.Kernel.Bound.MaxThreads] = t.Bound
	}
	return bounds
}

// halve splits a batch that the compiler refused: by name, and then by max-threads. It gives nil if there is one bound.
func (b batch) halve(names []string) []batch {
	halves := []batch{{}, {}}
	if len(names) > 1 {
		for i, name := range names {
			halves[2*i/len(names)][name] = b[name]
		}
		return halves
	}
	name := names[0]
	own := slices.Sorted(maps.Keys(b.byMaxThreads(name)))
	if len(own) == 1 {
		return nil
	}
	for _, t := range b[name] {
		half := halves[2*slices.Index(own, t.Kernel.Bound.MaxThreads)/len(own)]
		half[name] = append(half[name], t)
	}
	return halves
}

// sharedName is equal for kernels that may have one declaration.
func (s *References) sharedName(k *Kernel) string {
	if s.unit.isCXX() {
		return symbol.Identifier(k.Symbol)
	}
	return k.Symbol
}

func (s *References) try(ctx context.Context, b batch) error {
	names := slices.Sorted(maps.Keys(b))
	m, err := s.compileBatch(ctx, b, names)
	if _, refused := errors.AsType[*Error](err); err != nil && !refused {
		return err
	}
	if halves := b.halve(names); err != nil && halves != nil {
		return errors.Join(s.try(ctx, halves[0]), s.try(ctx, halves[1]))
	}
	for _, name := range names {
		for _, t := range b[name] {
			if err == nil {
				if built := m.Kernel(t.Kernel.Signature); built != nil && arrived(t.Bound, built.Bound) {
					t.Built = built
					continue
				}
			}
			if err != nil && len(s.namesakes[name]) == 1 {
				continue
			}
			// The refusal may be a namesake's, or the declaration may not spell the kernel's name.
			alone, err := s.unit.Build(ctx, t.Kernel, t.Bound)
			if _, refused := errors.AsType[*Error](err); err != nil && !refused {
				return err
			}
			t.Built = alone.Kernel
		}
	}
	return nil
}

// compileBatch puts each bound on every declaration of its name, which spares asking the compiler whose each one is.
func (s *References) compileBatch(ctx context.Context, b batch, names []string) (*Module, error) {
	c := s.unit.source
	if c == nil {
		bounds := Variants{}
		for _, attempts := range b {
			bounds[attempts[0].Kernel] = attempts[0].Bound.Variant()
		}
		_, m, err := s.unit.Rewrite(ctx, bounds)
		return m, err
	}
	d, bound := c.Text.With(), map[*cxx.Site]bool{}
	for _, name := range names {
		bounds := b.byMaxThreads(name)
		for _, at := range s.namesakes[name] {
			if !bound[at] {
				bound[at], d.Edits = true, append(d.Edits, c.BindEach(at, bounds)...)
			}
		}
	}
	return c.Compile(ctx, d)
}
