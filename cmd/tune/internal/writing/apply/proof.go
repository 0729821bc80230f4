package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/launches"
	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// try gives the files with the changes, if they are proved on a copy of every known unit that includes one, for each of
// its targets. Otherwise the error is a *refusal, or the machine's.
func (p *Plan) try(ctx context.Context, changes []*change) ([]editedFile, error) {
	edited, err := edit(changes, p.options.Style)
	if err != nil {
		return nil, err
	}
	proofs := p.proofs(ctx, changes, edited)
	step := progress.Count(ctx, "proving it on each unit", len(proofs))
	defer step.End()
	errs := make([]error, len(proofs))
	var group errgroup.Group
	group.SetLimit(p.project.Pool.Jobs())
	for i, proof := range proofs {
		group.Go(func() error {
			defer step.Advance()
			errs[i] = proof.run(ctx)
			return nil
		})
	}
	_ = group.Wait()
	for i, err := range errs {
		if errors.Is(err, errUnproved) {
			errs[i] = nil
			p.Warnings = order.Distinct(append(p.Warnings, fmt.Sprintf("%s does not compile here for %s even as it is, so the patch is not proved on it",
				proofs[i].spec.Source, proofs[i].spec.Arch.Name())))
		}
	}
	return edited, cmp.Or(errs...)
}

// errUnproved is given for a unit of the build that does not compile without the patch either, as for want of its compiler.
var errUnproved = errors.New("not proved")

// proof is the check of a patch on one unit for one target.
type proof struct {
	*Plan
	spec compile.Spec
	// host is set for the one target of each unit with which its host code is checked too.
	host bool
	// listed is set if the build's own description has the unit.
	listed  bool
	changes []*change
	edited  []editedFile
}

// proofs begins with the units that were tuned.
func (p *Plan) proofs(ctx context.Context, changes []*change, edited []editedFile) (proofs []proof) {
	var paths []string
	for _, f := range edited {
		paths = append(paths, f.path)
	}
	var units []*launches.Unit
	var tuned []gpu.Arch
	for _, c := range changes {
		units, tuned = append(units, p.project.Add(c.Unit.Spec, c.Study.Vendor)), append(tuned, c.Unit.Arch)
		p.project.Launchers(ctx, launches.Kernel{Unit: c.Unit, Kernel: c.Kernel, Root: project.RootOf(c.Study.Build)}) // it finds units that no build lists
	}
	units = append(units, p.project.Units(func(u *launches.Unit) bool { return len(paths) > 0 && p.project.MayInclude(u, paths...) })...)
	for _, u := range order.Distinct(units) {
		for i, spec := range p.project.Targets(ctx, u, tuned...) {
			proofs = append(proofs, proof{p, spec, i == 0, u.Listed, changes, edited})
		}
	}
	return proofs
}

func (p proof) run(ctx context.Context) error {
	before, err := p.project.Read(ctx, p.spec)
	var files []string
	if err == nil {
		files, err = before.Files(ctx, false)
	}
	if err != nil {
		return p.skip(ctx)
	}
	if p.host {
		more, err := before.Files(ctx, true)
		files, p.host = append(files, more...), err == nil
	}
	p.spec.Compiler = before.Compiler()
	err = withEdits(ctx, before, p.spec, files, p.edited, func(after *compile.Reading) error {
		var hostErr error
		var beside sync.WaitGroup
		if p.host && after != before {
			beside.Go(func() { hostErr = p.compareHost(ctx, before, after) })
		}
		err := p.compareDevice(ctx, before, after)
		beside.Wait()
		if err == nil || errors.Is(err, errUnproved) {
			return cmp.Or(hostErr, err)
		}
		return err
	})
	if refused, ok := errors.AsType[*compile.Error](err); ok && !refused.TimedOut {
		return &refusal{why: fmt.Sprintf("%s would not compile for %s with the edit (%s)", p.spec.Source, p.spec.Arch.Name(), refused.Summary)}
	}
	return err
}

// skip passes over a unit that cannot be compiled without the patch. One that no build lists may never have compiled.
func (p proof) skip(ctx context.Context) error {
	if p.listed && ctx.Err() == nil {
		return errUnproved
	}
	return context.Cause(ctx)
}

// compareHost refuses a patch under which the host code launches other kernels, as when a launcher no longer takes a
// wrapped lambda for a lambda.
func (p proof) compareHost(ctx context.Context, before, after *compile.Reading) error {
	if same, err := before.SameText(ctx, after, true); same || err != nil {
		return err
	}
	was, err := before.Host(ctx)
	if err != nil {
		return p.skip(ctx)
	}
	now, err := after.Host(ctx)
	if err != nil || maps.Equal(was.Launched(), now.Launched()) {
		return err
	}
	for _, c := range p.changes {
		if was.Launched()[c.Kernel.Signature] && !now.Launched()[c.Kernel.Signature] {
			return c.refuse("with the edit %s would no longer launch its kernel", p.spec.Source)
		}
	}
	return &refusal{why: fmt.Sprintf("with the edit %s would launch other kernels", p.spec.Source)}
}

// compareDevice refuses a patch unless each winner of the unit gets its recorded code, and each other kernel keeps its own.
func (p proof) compareDevice(ctx context.Context, before, after *compile.Reading) error {
	own := slices.DeleteFunc(slices.Clone(p.changes), func(c *change) bool { return c.Unit.Read != before })
	same, err := before.SameText(ctx, after, false)
	if err != nil || same && len(own) == 0 {
		return err
	}
	var compiling sync.WaitGroup
	compiling.Go(func() { _, _ = before.Open(ctx) })
	built, builtErr := after.Open(ctx)
	compiling.Wait()
	u, err := before.Open(ctx)
	if err != nil {
		return p.skip(ctx)
	}
	if builtErr != nil {
		return builtErr
	}
	for _, c := range own {
		if err := c.confirm(ctx, built.Baseline); err != nil {
			return err
		}
	}
	for _, was := range u.Baseline.Kernels {
		if now := built.Baseline.Kernel(was.Signature); now != nil { // a macro may name a kernel after its line
			if err := p.compareKernel(ctx, u, was, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p proof) compareKernel(ctx context.Context, u *compile.Unit, was, now *compile.Kernel) error {
	where := fmt.Sprintf("in %s on %s", filepath.Base(u.Source), u.Arch.Name())
	for _, c := range p.changes { // a bound that another winner gets may be too small for this one's block
		r, allowed := c.Relaunch, guard.MostThreads(u.Arch, now.Bound, now.Resources)
		if r != nil && u.Arch.Vendor() == gpu.NVIDIA && allowed < r.To.Count() && (was.Signature == c.Kernel.Signature || slices.Contains(r.Shared, was.Name)) {
			return c.refuse("%s %s would allow blocks of only %d threads", where, was.Name, allowed)
		}
	}
	target := spell.TargetOf(&results.Study{Arch: u.Arch.Name(), VirtualArch: u.VirtualArch})
	if i := slices.IndexFunc(p.changes, func(c *change) bool {
		return c.Kernel.Signature == was.Signature && (p.options.Style == Plain || c.target == target)
	}); i >= 0 {
		// Another unit or target may allow larger blocks than the tuned one did.
		c, allowed := p.changes[i], guard.MostThreads(u.Arch, now.Bound, now.Resources)
		if had := guard.MostThreads(u.Arch, was.Bound, was.Resources); allowed < had && c.Unit != u {
			blocks, err := p.project.BlocksOf(ctx, c.Choice)
			least := blocks.Least(had)
			if u.Arch.Vendor() == gpu.NVIDIA {
				least = c.Relaunch.Least(blocks, had)
			}
			if err == nil && allowed < least {
				return c.refuse("%s it would allow blocks of only %d threads, where the source allows %d", where, allowed, had)
			}
			return err
		}
		return nil
	}
	switch {
	case !winners.SameMaxThreads(u, was.Bound, now.Bound) && was.CodeHash != now.CodeHash || was.Bound.MinResident != now.Bound.MinResident ||
		was.MaxRegisters != now.MaxRegisters || guard.BlockLimit(u.Arch, now).Most < guard.BlockLimit(u.Arch, was).Most:
		return &refusal{why: fmt.Sprintf("the edit would change the bound of %s %s too, from %s to %s, as nothing in the source tells the two apart",
			was.Name, where, was.Bound, now.Bound)}
	case was.CodeHash != now.CodeHash && was.Resources != now.Resources: // the line number in an assert may move
		return &refusal{why: fmt.Sprintf("the edit would change the code of %s %s too", was.Name, where)}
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
