package tuner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
)

// sentence gives text a capital and a full stop.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}

// label names a candidate in a sentence.
func label(c *results.Candidate) string {
	name := c.Bound.String()
	if c.Bound.IsZero() {
		name = "no bound"
	}
	if len(c.Params) > 0 {
		name += " with " + c.Params.String()
	}
	return name
}

// reason opens with what the guard has against the source's own bound, since that matters most.
func (r *run) reason(format string, args ...any) string {
	text := sentence(fmt.Sprintf(format, args...))
	switch c := r.candidates[0]; {
	case c.Status != results.OK:
		return fmt.Sprintf("The source's own %s is %s: %s. %s", c.Bound, c.Status, c.Detail, text)
	case c.Has(results.OverConstrained):
		return fmt.Sprintf("The source's own %s is over-constrained: %s. %s", c.Bound, c.Detail, text)
	case c.Has(results.OccupancyLoss):
		return fmt.Sprintf("The source's own %s loses occupancy: %s. %s", c.Bound, c.Detail, text)
	}
	return text
}

// change says what c does to the baseline's resources.
func (r *run) change(c *results.Candidate) string {
	from := r.candidates[0]
	if c.Resources == nil {
		return "its code was not examined"
	}
	var parts []string
	if a, b := from.Resources.Registers, c.Resources.Registers; a != b {
		parts = append(parts, fmt.Sprintf("registers go from %d to %d", a, b))
	}
	if from.Resources.Spill() != c.Resources.Spill() {
		parts = append(parts, fmt.Sprintf("spills go from %s to %s", guard.SpillText(*from.Resources), guard.SpillText(*c.Resources)))
	}
	if a, b := from.Occupancy.Blocks, c.Occupancy.Blocks; a != b {
		parts = append(parts, fmt.Sprintf("resident blocks go from %d to %d", a, b))
	}
	switch len(parts) {
	case 0:
		return fmt.Sprintf("the compiler makes other code with the same %d registers", c.Resources.Registers)
	case 1:
		return parts[0]
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}

func (r *run) reasonImproved(winner *results.Candidate) string {
	lesson := ""
	switch {
	case winner.Has(results.Spills):
		lesson = ". It beats every candidate that spills less, so freeing registers in the source may gain more"
	case winner.Has(results.OccupancyLoss) && winner.Resources.Registers > r.candidates[0].Resources.Registers:
		lesson = ". Here registers are worth more than occupancy"
	}
	return r.reason("use %s: %s%s", label(winner), r.change(winner), lesson)
}

func (r *run) warnOfWinner(winner *results.Candidate) {
	was, now := r.candidates[0].Bound.MaxThreads, winner.Bound.MaxThreads
	if was == 0 && r.task.Application != nil { // its blocks come from one input, not from its author
		was = gpu.MaxBlockThreads
	}
	if now > 0 && now < was {
		r.warnf("The winner lowers max-threads from %d to %d: a launch with a larger block will fail.", was, now)
	}
	if winner.Output == results.WithinTolerance && r.task.Dress == nil { // a check command tells no more than "passed"
		r.warnf("The winner's output is within tolerance of the baseline's, not identical to it.")
	}
}

// warnOfSlowReplay notices a program whose launches find their data and code in the cache, as a replay does not.
func (r *run) warnOfSlowReplay(baseline *results.Candidate) {
	const ratio, eventsMS = 1.15, 0.005 // timing a lone launch by events adds a few microseconds
	if a := r.task.Application; a != nil && a.Launches > 0 {
		if ms := a.TotalMS / float64(a.Launches); baseline.TimeMS > ratio*ms+eventsMS {
			r.warnf("A launch took %.3g ms in the program and %.3g ms alone, so the program's gain may differ. "+
				"If it works on the same data again and again, tune with --warm-cache.", ms, baseline.TimeMS)
		}
	}
}

// warnOfIdleParams names the parameters whose values changed neither the code nor the launch, as after a misspelling.
func (r *run) warnOfIdleParams() {
	if !r.guarded() || r.task.Dress != nil { // a command's host code is out of sight
		return
	}
	for _, param := range r.plan.params {
		type result struct {
			value int64
			key   string
		}
		first, compared, differs := map[string]result{}, false, false
		for _, c := range r.candidates {
			if differs {
				break
			}
			launches, err := r.plan.launches(c.Params)
			if err != nil || c.CodeHash == "" {
				continue
			}
			others := maps.Clone(c.Params)
			delete(others, param.Name)
			rest, own := fmt.Sprint(others, c.Bound), result{c.Params[param.Name], r.codeKey(c, launches)}
			if other, seen := first[rest]; !seen {
				first[rest] = own
			} else if other.value != own.value {
				compared, differs = true, other.key != own.key
			}
		}
		if compared && !differs {
			r.warnf("The parameter %s changes nothing: check its spelling, and that the source defines it only under #ifndef.", param.Name)
		}
	}
}

func (r *run) reasonKeep(challenger *results.Candidate, c confirmation) string {
	const keep = "keep the source as it is"
	switch {
	case r.kernel != nil && r.kernel.RequiredBlock != gpu.Dim{} && len(r.candidates) == 1:
		return r.reason("%s: it requires a block of %s, and no bound can stand beside that", keep, r.kernel.RequiredBlock)
	case challenger != nil && c.slowed >= 0:
		return r.reason("%s: %s led the race, but slows workload %s by over %.0f%%", keep, label(challenger), r.study.Workloads[c.slowed].Name, 100*workloadTolerance)
	case challenger != nil:
		return r.reason("%s: %s led the race, but on fresh samples its speed-up of %.3f to %.3f is no sure gain", keep, label(challenger), c.speedup.low, c.speedup.high)
	}
	f := r.field
	others := slices.DeleteFunc(slices.Clone(r.candidates), func(c *results.Candidate) bool { return c.TimeMS == 0 || f.entryOf[c] == f.baseline })
	if len(others) == 0 {
		return r.reason("%s: no other code ran; the rows say why", keep)
	}
	best := slices.MinFunc(others, func(a, b *results.Candidate) int { return cmp.Compare(a.TimeMS, b.TimeMS) })
	if e := f.entryOf[best]; e != nil && len(e.raced) > 0 && best.TimeMS*f.margin(minGain) < r.candidates[0].TimeMS {
		if w := f.slowed(e.raced, f.baseline.raced); w >= 0 {
			return r.reason("%s: %s is faster overall, but slows workload %s by over %.0f%%", keep, label(best), r.study.Workloads[w].Name, 100*workloadTolerance)
		}
	}
	return r.reason("%s: no other bound is clearly faster, by %.0f%% or more. The nearest is %s, where %s", keep, 100*(f.margin(minGain)-1), label(best), r.change(best))
}

func (r *run) reasonNoEffect() string {
	return r.reason("every bound tried gives the same machine code, with %d registers: any gain must come from the source", r.candidates[0].Resources.Registers)
}

func (r *run) reasonShortlist(list []*results.Candidate) string {
	if len(list) == 0 {
		return r.reason("no usable bound gives other code than the source as written")
	}
	return r.reason("time %s first: %s. Only a GPU can tell which is fastest", label(list[0]), r.change(list[0]))
}
