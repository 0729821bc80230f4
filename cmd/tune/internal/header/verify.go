package header

import (
	"context"
	"errors"
	"slices"

	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/results"
)

// verify compiles each unit once, with the set's definitions included and all its choices' macros in place. It refuses
// unless each kernel is the recorded code, and the instantiations that the set does not name keep their bounds.
func (set Macros) verify(ctx context.Context, choices []winners.Choice, singles []*Macro) error {
	return winners.Each(ctx, choices, func(ctx context.Context, i int, c winners.Choice) error {
		if c.Unit == nil || slices.IndexFunc(choices, func(other winners.Choice) bool { return other.Unit == c.Unit }) < i {
			return nil
		}
		var own []winners.Choice
		var macros []*Macro
		for j, other := range choices {
			if other.Unit == c.Unit {
				own, macros = append(own, other), append(macros, singles[j])
			}
		}
		return set.verifyUnit(ctx, own, macros)
	})
}

func (set Macros) verifyUnit(ctx context.Context, choices []winners.Choice, singles []*Macro) error {
	u := choices[0].Unit
	definitions, err := set.expandedFor(singles).header()
	if err != nil {
		return err
	}
	uses := make([]compile.Use, len(choices))
	for i, c := range choices {
		uses[i] = compile.Use{Kernel: c.Kernel, Text: singles[i].Use(), TemplateParams: singles[i].home.TemplateParams}
	}
	m, err := u.WithHeader(ctx, definitions, uses)
	if refusal, ok := errors.AsType[*compile.Error](err); ok && !refusal.TimedOut {
		return spell.Inexpressiblef("%s does not compile with the header's macros: %w", u.Source, err)
	}
	if err != nil {
		return err
	}
	for _, before := range u.Baseline.Kernels {
		named := set.names(choices[0].Study, before.Name)
		kept := slices.ContainsFunc(choices, func(c winners.Choice) bool { return c.Kernel == before && c.Candidate.Baseline })
		switch after := m.Kernel(before.Signature); {
		case after == nil:
		case before.MaxRegisters != after.MaxRegisters && (!named || kept):
			return spell.Inexpressiblef("the header would take __maxnreg__ off %s, since a template cannot have that beside a bound: write the bound by hand", before.Name)
		case !named && (!winners.SameMaxThreads(u, before.Bound, after.Bound) || before.Bound.MinResident != after.Bound.MinResident):
			return spell.Inexpressiblef("the header would change the bound of %s too, from %s to %s, since it cannot tell that from a tuned instantiation: "+
				"use `tune apply` for a lambda, and otherwise tune both, or write the bound by hand", before.Name, before.Bound, after.Bound)
		}
	}
	for _, c := range choices {
		if err := c.Confirm(m); err != nil {
			return err
		}
	}
	return nil
}

// names reports whether the set has a bound for the kernel on the study's target.
func (set Macros) names(s *results.Study, kernel string) bool {
	return slices.ContainsFunc(set, func(m *Macro) bool {
		return slices.ContainsFunc(m.Targets, func(t Target) bool {
			return t.Arch == spell.TargetOf(s) && slices.ContainsFunc(t.Bounds, func(e Entry) bool { return e.Kernel == kernel })
		})
	})
}
