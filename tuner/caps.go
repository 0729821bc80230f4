package tuner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/results"
)

const (
	// A kernel gets at most mostCaps compiles for caps, or mostSlowCaps in a unit that is slow to compile.
	mostCaps, mostSlowCaps = 6, 2
	// registerStep is the unit in which a GPU gives out registers. With fewestRegisters every thread is resident.
	registerStep, fewestRegisters = 8, 32
	// hopelessSpill is how many bytes more than the source a code must spill for lower caps to be left out.
	hopelessSpill = 512
)

func capsAllowed(u *compile.Unit) int {
	if u.Baseline.CPU >= slowCompile {
		return mostSlowCaps
	}
	return mostCaps
}

// usefulRegisters gives the range of register limits that may suit a kernel, from its own code and those that bounds gave it.
func usefulRegisters(own gpu.Resources, made []gpu.Resources) (least, most int) {
	least, most = max(own.Registers*3/5, fewestRegisters), own.Registers
	for _, r := range made {
		if most = max(most, r.Registers); r.Spill() > own.Spill()+hopelessSpill {
			least = max(least, r.Registers+1)
		}
	}
	if most > 2*fewestRegisters { // a large kernel may take more under a cap than under any bound
		most += registerStep
	}
	return least, most + registerStep - 1
}

// chooseCaps gives the caps that no code has reached yet, and under which every launch still fits.
// Made is what the bounds gave.
func chooseCaps(arch gpu.Arch, own gpu.Resources, bounds []gpu.Bound, made []gpu.Resources, launches []gpu.Launch) (caps []int) {
	least, most := usefulRegisters(own, made)
	limit := registerLimit(arch, launches)
	if !slices.ContainsFunc(bounds, func(b gpu.Bound) bool { return b.MinResident > 0 && arch.RegisterCap(b) == limit }) {
		most *= 2 // no bound has shown how many registers it wants
	}
	most = min(most, limit)
	for n := fewestRegisters + registerStep; n <= most; n += registerStep {
		reached := func(r gpu.Resources) bool { return r.Registers <= n && r.Registers > n-registerStep }
		if n >= least && !reached(own) && !slices.ContainsFunc(made, reached) {
			caps = append(caps, n)
		}
	}
	return caps
}

func resourcesOf(rows []*results.Candidate) (made []gpu.Resources) {
	for _, c := range rows {
		made = append(made, *c.Resources)
	}
	return made
}

// buildCaps may run beside another lever's stage.
func (x *further) buildCaps() ([]built, error) {
	o, task := x.opened, x.source.task
	if o.unit.TakesNoCap(o.kernel) != "" {
		return nil, nil
	}
	var caps []int
	if task.Group == nil {
		var bounds []gpu.Bound
		for _, c := range x.bounds() {
			bounds = append(bounds, c.Bound)
		}
		caps = spread(chooseCaps(x.source.arch, o.kernel.Resources, bounds, resourcesOf(x.bounds()), x.variant.launches), capsAllowed(o.unit))
	} else {
		m := task.Group.find(task.Spec.Source, task.Kernel)
		if err := await(x.building, m.module.capsPlanned); err != nil {
			return nil, err
		}
		if caps = m.caps; len(caps) == 0 && m.usefulCaps > 0 && m.module.rationed {
			return nil, errRationed
		}
	}
	var points []point
	for _, n := range caps {
		points = append(points, point{registers: n})
	}
	return x.buildAll(points)
}

// tryCaps times each cap whose code no bound gave, so a tie goes to the bound.
func (x *further) tryCaps(ctx context.Context, build func() ([]built, error)) (f results.Further, err error) {
	if why := x.opened.unit.TakesNoCap(x.opened.kernel); why != "" {
		return results.Further{Reason: "no cap was tried: " + why}, nil
	}
	all, err := build()
	if errors.Is(err, errRationed) {
		return results.Further{Reason: "no cap was tried: " + err.Error()}, nil
	}
	if err != nil {
		return f, err
	}
	var fresh []built
	codes := map[string]bool{}
	bounds := x.bounds()
	for _, b := range all {
		c := b.candidate
		twin := slices.IndexFunc(bounds, func(old *results.Candidate) bool { return old.CodeHash == c.CodeHash })
		if twin >= 0 && c.Status == results.OK {
			old := bounds[twin]
			c.Output, c.Timings, c.TimeMS, c.LowMS, c.HighMS = old.Output, old.Timings, old.TimeMS, old.LowMS, old.HighMS
		} else if c.Status == results.OK {
			if fresh, codes[c.CodeHash] = append(fresh, b), true; x.bench != nil {
				continue
			}
		}
		if err := x.record.addFurther(ctx, c); err != nil {
			return f, err
		}
	}
	switch {
	case len(all) == 0 && x.opened.forBlocks != nil:
		return results.Further{Reason: "no cap was tried: by ptxas's estimates, the bounds reach each useful number of registers"}, nil
	case len(all) == 0:
		return results.Further{Reason: "no cap was tried: the bounds already gave a code at each useful number of registers"}, nil
	case len(fresh) == 0:
		return results.Further{Reason: "no cap gives usable code that a bound did not"}, nil
	case x.bench == nil:
		return results.Further{Reason: "caps gave " + phrase.Count(len(codes), "code") + " that no bound did, and nothing was timed"}, nil
	}
	st, err := x.newStage(ctx)
	defer st.close()
	for i := 0; i < len(fresh) && err == nil; i++ {
		err = st.admit(ctx, fresh[i])
	}
	if err != nil {
		return f, err
	}
	f, winner, err := st.conclude(ctx, "cap", len(fresh))
	if winner != nil {
		f.Reason = reasons{x.record.baseline()}.capped(x.source.arch, winner)
	}
	return f, err
}

func (r reasons) capped(arch gpu.Arch, winner *results.Candidate) string {
	text := fmt.Sprintf("Use __maxnreg__(%d) in the place of a launch bound: %s.", winner.MaxRegisters, r.change(winner))
	if was, now := guard.MostThreads(arch, r.baseline.Bound, *r.baseline.Resources), guard.MostThreads(arch, winner.Bound, *winner.Resources); now < was {
		text += fmt.Sprintf(" The largest block that can launch falls from %d threads to %d.", was, now)
	}
	switch winner.Output {
	case results.WithinTolerance:
		text += " Its output is within tolerance of the baseline's, not identical to it."
	case results.Unchecked:
		text += " Its output was not compared."
	}
	return text
}
