package check

import (
	"context"
	"fmt"
	"math"
	"slices"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/units"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// renewed gives the entry that accepts a kernel as it is now. The old entry may be nil.
func renewed(old *lock.Kernel, now *Kernel, launch gpu.Launch) *lock.Kernel {
	k := &lock.Kernel{Kernel: now.Name, Bound: now.Bound, MaxRegisters: now.MaxRegisters, SharedBytes: launch.SharedBytes, Registers: now.Registers,
		Spilled: now.Spilled, Blocks: now.Blocks, Occupancy: math.Round(1000*now.Occupancy) / 1000, Code: now.CodeHash}
	if launch.Block != (gpu.Dim{}) {
		k.Block = launch.Block.String()
	}
	if old != nil {
		k.Job = old.Job
	}
	for _, f := range now.Findings {
		k.Accepted = append(k.Accepted, f.Kind)
	}
	return k
}

// record puts the target's entries in the lock. Unless they are the whole unit, its other entries are kept.
func (t *target) record(whole bool) {
	l := t.lock
	u := &lock.Unit{Input: l.Portable(t.spec.Input), Arch: t.spec.Arch.Name(), Compiler: t.compiler}
	if t.followsBuild() {
		extra := t.spec.Input
		extra.Flags = t.extra
		u.Input = l.Portable(extra)
		if u.Dir = ""; t.watched != "" {
			u.Watched = l.Relative(t.watched)
		} else {
			u.CompileCommands = l.Relative(t.database)
		}
		for _, source := range t.link {
			u.Link = append(u.Link, lock.Input{Source: l.Relative(lock.Absolute(source))})
		}
	} else {
		for _, in := range t.spec.Link {
			u.Link = append(u.Link, l.Portable(in))
		}
	}
	if t.locked != nil && !whole {
		u.Kernels = slices.Clone(t.locked.Kernels)
	}
	for _, e := range t.entries {
		u.Kernels = append(slices.DeleteFunc(u.Kernels, func(k *lock.Kernel) bool { return k == e.old }), e.renewed)
	}
	l.Replace(t.locked, u)
}

// Record puts in the lock at path the code of each choice, whose source has been opened again, with its real launch.
// The other kernels of those sources go in as they are, launched as in their studies, unless the lock has them already.
// The warnings say what was accepted unmeasured, and what is left to do before a check passes.
func Record(ctx context.Context, pool *compile.Pool, path string, force bool, studies []results.Study, choices []winners.Choice) (warnings []string, err error) {
	l, err := lock.Open(path, force)
	if err != nil {
		return nil, err
	}
	r := Request{Lock: path, Update: true, Studies: slices.Clone(studies)}
	plan := &planner{Request: r, lock: l}
	chosen := map[*target][]winners.Choice{}
	for _, c := range choices {
		if c.Unit == nil || c.Candidate.Resources == nil {
			warnings = append(warnings, fmt.Sprintf("%s is not in the lock, since it was tuned without its source", c.Study.Kernel))
			continue
		}
		t := plan.targetOf(c.Unit)
		c.Study = &winners.AsLaunched([]results.Study{*c.Study})[0]
		chosen[t], r.Studies = append(chosen[t], c), append(r.Studies, *c.Study)
	}
	if err := checkAll(ctx, pool, r, plan.planned); err != nil {
		return nil, err
	}
	for _, t := range plan.planned {
		if t.err != nil {
			return nil, t.err
		}
		warnings = append(warnings, t.choose(chosen[t])...)
		t.record(false)
	}
	return warnings, l.Save(ctx)
}

// targetOf plans a unit once. If it was tuned with the flags of a build, the lock is to follow that build. Otherwise it
// takes the place of the lock's unit with the same flags, or of one that follows its build.
func (p *planner) targetOf(unit *compile.Unit) *target {
	spec := unit.Spec
	spec.Source = lock.Absolute(spec.Source)
	sibling := func(t *target) bool { return t.spec.Source == spec.Source && sameGPU(t.spec.Arch, spec.Arch) }
	if !slices.ContainsFunc(p.planned, sibling) {
		p.addFromBuild(spec)
	}
	for _, t := range p.planned {
		if sibling(t) && units.SameFlags(t.spec.Input, spec.Input) {
			t.spec = spec
			return t
		}
	}
	p.add(target{spec: spec}, spec.Arch)
	t := p.planned[len(p.planned)-1]
	if u := t.locked; u != nil && u.FollowsBuild() {
		t.database, t.extra, t.link = p.lock.Resolve(u.CompileCommands), p.lock.Input(u.Input).Flags, p.linkedSources(u)
		if u.Watched != "" {
			t.watched = p.lock.Resolve(u.Watched)
		}
	}
	return t
}

// addFromBuild plans the source as the build behind its flags compiles it, if there is one. That may be for several
// targets, which the lock tells apart by their order.
func (p *planner) addFromBuild(spec compile.Spec) {
	db, extra := units.Behind(spec.Input)
	if db == nil {
		return
	}
	for _, u := range entriesOf(inLockOrder(db), spec.Source, spec.Arch) {
		var link []string
		for _, in := range spec.Link {
			if !slices.ContainsFunc(db.Link(u), func(other units.Entry) bool { return other.Source == in.Source }) {
				link = append(link, in.Source)
			}
		}
		_ = p.addUnit(db, u, extra, link, []gpu.Arch{spec.Arch}) // it refuses only what is no source, and these were compiled
	}
}

// choose cuts the target's entries down to those of the choices and those that the lock lacks.
func (t *target) choose(choices []winners.Choice) (warnings []string) {
	var entries []entry
	var unmeasured int
	for _, e := range t.entries {
		k := t.kernels[slices.IndexFunc(t.kernels, func(k *Kernel) bool { return k.Name == e.renewed.Kernel })]
		i := slices.IndexFunc(choices, func(c winners.Choice) bool { return symbol.Unversioned(c.Kernel.Name) == k.Name })
		switch {
		case i >= 0:
			c := choices[i]
			if e.renewed = t.entryFor(c, e.renewed); !inSource(c) {
				warnings = append(warnings, fmt.Sprintf("the lock holds %s to the bound %s, which %s does not have yet: `tune check --lock` fails until "+
					"the source uses what was exported. To accept the source as it is, add --update there", k.title, c.Label(), display(t.spec.Source)))
			}
		case e.old == nil:
			unmeasured += len(k.open())
		default:
			if k.Drift.Verdict == Retune || len(k.open()) > 0 {
				warnings = append(warnings, fmt.Sprintf("%s was not tuned now, and fails the lock: `tune check --lock` says why, and --update accepts it", k.title))
			}
			continue
		}
		entries = append(entries, e)
	}
	if t.entries = entries; unmeasured > 0 {
		warnings = append(warnings, fmt.Sprintf("the lock also accepts %s in kernels of %s that were not tuned: `tune check` without the lock lists them",
			phrase.Count(unmeasured, "finding"), display(t.spec.Source)))
	}
	return warnings
}

func inSource(c winners.Choice) bool {
	return c.Kernel.CodeHash == c.Candidate.CodeHash || len(c.Candidate.Params) == 0 && c.Kernel.MaxRegisters == c.Candidate.MaxRegisters && winners.SameResources(c.Kernel, c.Candidate)
}

// entryFor gives a choice's entry, given that of the source as it is. It accepts the risks that the choice takes,
// since it was measured or picked by hand with them in view.
func (t *target) entryFor(c winners.Choice, present *lock.Kernel) *lock.Kernel {
	arch, bound, resources, launch := c.Unit.Arch, c.Candidate.Bound, *c.Candidate.Resources, guard.Largest(c.Study.Launches())
	code := c.Candidate.CodeHash
	if inSource(c) { // perhaps by another spelling
		bound, code = c.Kernel.Bound, c.Kernel.CodeHash
	}
	fit := arch.Occupancy(resources, launch)
	entry := renewed(present, &Kernel{Name: present.Kernel, State: newState(bound, resources, fit, "", code)}, launch)
	entry.MaxRegisters = c.Candidate.MaxRegisters
	if entry.Code == present.Code {
		entry.MaxRegisters, entry.Accepted = present.MaxRegisters, slices.Clone(present.Accepted)
	}
	if c.Study.Job != "" {
		entry.Job = t.lock.Relative(lock.Absolute(c.Study.Job))
	}
	accept := func(kind Kind, applies bool) {
		if applies && !slices.Contains(entry.Accepted, kind) {
			entry.Accepted = append(entry.Accepted, kind)
		}
	}
	// The tuner judges against the source as it was, and a check against a looser bound, so any spill may show.
	// A check without the database knows only the largest launch.
	accept(guard.OutOfReach, c.Candidate.Status == results.OK && arch.Unreachable(bound, resources, launch) != "")
	accept(guard.Spills, resources.Spill() > 0)
	accept(guard.OverConstrained, resources.Spill() > 0)
	accept(guard.OccupancyLoss, entry.Code != present.Code && bound.MinResident > 0 && fit.Limit == gpu.LimitRegisters)
	return entry
}
