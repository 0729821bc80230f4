package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/symbol"
)

// try gives the files with the changes, if a copy of the project with those files compiles to the recorded code and
// leaves every other kernel its bound. Otherwise the error is a *refusal, or the machine's.
func (p *Plan) try(ctx context.Context, changes []*change) ([]editedFile, error) {
	edited, err := edit(changes, p.options.Style)
	if err != nil {
		return nil, err
	}
	var units []*compile.Unit
	for _, c := range changes {
		if !slices.Contains(units, c.Unit) {
			units = append(units, c.Unit)
		}
	}
	errs := make([]error, len(units))
	var group errgroup.Group
	group.SetLimit(p.pool.Jobs())
	for i, u := range units {
		group.Go(func() error {
			errs[i] = p.tryUnit(ctx, u, changes, edited)
			return nil
		})
	}
	_ = group.Wait()
	return edited, cmp.Or(errs...)
}

func (p *Plan) tryUnit(ctx context.Context, u *compile.Unit, changes []*change, edited []editedFile) error {
	built, err := compileEdited(ctx, p.pool, u, edited)
	if refused, ok := errors.AsType[*compile.Error](err); ok && !refused.TimedOut {
		return &refusal{why: fmt.Sprintf("%s would not compile with the edit (%s)", u.Source, refused.Summary)}
	}
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.Unit == u {
			if err := c.confirm(ctx, built); err != nil {
				return err
			}
		}
	}
	for _, before := range u.Baseline.Kernels {
		tuned := slices.ContainsFunc(changes, func(c *change) bool {
			return c.Kernel.Signature == before.Signature && (p.options.Style == Plain || c.Unit.VirtualArch == u.VirtualArch)
		})
		switch after := built.Kernel(before.Signature); {
		case tuned || after == nil: // a macro may name a kernel after its line
		case !winners.SameMaxThreads(u, before.Bound, after.Bound) || before.Bound.MinResident != after.Bound.MinResident || before.MaxRegisters != after.MaxRegisters:
			return &refusal{why: fmt.Sprintf("the edit would change the bound of %s too, from %s to %s, as nothing in the source tells the two apart",
				before.Name, before.Bound, after.Bound)}
		}
	}
	return nil
}

// confirm refuses a build in which the change's kernel is not the recorded code, but for what the edits themselves change.
func (c *change) confirm(ctx context.Context, built *compile.Module) error {
	k := built.Kernel(c.Kernel.Signature)
	if c.macroAlters(k) {
		return c.refuse("its macro makes the bound %s of it", k.Bound)
	}
	alike := k != nil && winners.SameResources(k, c.Candidate)
	patchedBefore := symbol.HasWrapper(c.Kernel.Symbol) || !c.Capped() && winners.SameResources(c.Kernel, c.Candidate)
	if c.Confirm(built) == nil || alike && patchedBefore {
		return nil
	}
	// The bound alone moves no line, and so shows whether it is the source that has changed.
	alone, err := c.Build(ctx)
	if err == nil {
		err = c.Confirm(alone.Module)
	}
	if isTheSources(err) {
		return &refusal{change: c, why: err.Error(), outdated: true}
	}
	switch {
	case err != nil || alike:
		return err
	case k != nil && k.Bound != c.Candidate.Bound:
		return c.refuse("with the edit it has the bound %s, so something else in the source sets one", k.Bound)
	}
	return c.refuse("with the edit it is not the code that was recorded")
}
