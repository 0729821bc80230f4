package tuner

import (
	"context"
	"errors"
	"fmt"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/plan"
)

// registersLever puts __maxnreg__ in the place of the bound.
var registersLever = lever{name: results.Registers, noun: "cap", propose: proposeCaps, reason: capReason}

// errRationed says why a lever's code was not built.
var errRationed = errors.New("the source is slow to compile, and its compiles were spent; --exhaustive lifts that limit")

func proposeCaps(ctx context.Context, st *stage) (whyNone string, err error) {
	const none = "no cap was tried: "
	o, m := st.opened, st.source.task.Member
	if why := o.unit.TakesNoCap(o.kernel); why != "" {
		return none + why, nil
	}
	var caps []gpu.Variant
	if m == nil {
		var bounds []gpu.Bound
		for _, c := range st.bounds() {
			bounds = append(bounds, c.Bound)
		}
		block := max(guard.Largest(st.config.launches).Block.Count(), st.source.least)
		caps = plan.Spread(plan.Caps(st.source.arch, o.kernel.Resources, bounds, resourcesOf(st.bounds()), block), costOf(o.unit).MostCaps())
	} else if err := await(st.building, m.module.capsPlanned); err != nil {
		return "", err
	} else {
		caps = m.planned.Capped
	}
	switch {
	case len(caps) > 0:
		return "", st.try(ctx, caps, nil)
	case m == nil || !m.module.Rationed:
		return none + "the bounds already gave a code at each useful number of registers", nil
	case m.planned.UsefulCaps > 0:
		return none + errRationed.Error(), nil
	}
	return none + "by ptxas's estimates, the bounds reach each useful number of registers", nil
}

func resourcesOf(rows []*results.Candidate) (made []gpu.Resources) {
	for _, c := range rows {
		made = append(made, *c.Resources)
	}
	return made
}

func capReason(s *results.Study, winner *results.Candidate) string {
	text := fmt.Sprintf("Use %s in the place of a launch bound: %s.", label(winner), reasons{s.Baseline()}.change(winner))
	if was, now := s.MostThreads(s.Baseline()), s.MostThreads(winner); now < was {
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
