package tuner

import (
	"fmt"
	"maps"
	"strings"

	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// label names a candidate in a sentence.
func label(c *results.Candidate) string {
	name := spelling.Label(c.Variant())
	if len(c.Params) > 0 {
		name += " with " + c.Params.String()
	}
	return name
}

// reasons words the verdicts of a study.
type reasons struct{ baseline *results.Candidate }

// reason opens with what the guard has against the source's own bound, since that matters most.
func (r reasons) reason(format string, args ...any) string {
	text := phrase.Sentence(fmt.Sprintf(format, args...))
	switch c := r.baseline; {
	case c.Status == results.LaunchError:
		return fmt.Sprintf("The source as written cannot be launched: %s. %s", c.Detail, text)
	case c.Status != results.OK && c.Bound.IsZero():
		return fmt.Sprintf("The source's own bound is %s: %s. %s", c.Status, c.Detail, text)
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
func (r reasons) change(c *results.Candidate) string {
	from := r.baseline
	if c.Resources == nil {
		return "its registers and spills are not known, since the job names no `source`"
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

func (r reasons) improved(winner *results.Candidate) string {
	lesson := ""
	switch {
	case winner.Has(results.Spills):
		lesson = ". It beats every candidate that spills less, so freeing registers in the source may gain more"
	case winner.Has(results.OccupancyLoss) && winner.Resources.Registers > r.baseline.Resources.Registers:
		lesson = ". Here registers are worth more than occupancy"
	}
	return r.reason("use %s: %s%s", label(winner), r.change(winner), lesson)
}

func (r reasons) keep(format string, args ...any) string {
	return r.reason("keep the source as it is: "+format, args...)
}

func (r reasons) noneFaster(nearest *results.Candidate, margin float64) string {
	return r.keep("no other bound is clearly faster, by %.0f%% or more. The nearest is %s, where %s", 100*(margin-1), label(nearest), r.change(nearest))
}

func (r reasons) open(challenger *results.Candidate, most float64, cure string) string {
	return r.reason("the verdict is open: the samples ran out before %s was shown to gain or not to, and it may be up to %.1f%% faster. %s",
		label(challenger), 100*max(most-1, 0), cure)
}

func (r reasons) noEffect() string {
	return r.reason("every bound tried gives the same machine code, with %d registers: any gain must come from the source", r.baseline.Resources.Registers)
}

func (r reasons) shortlist(list []*results.Candidate) string {
	if len(list) == 0 {
		return r.reason("no usable bound gives other code than the source as written")
	}
	return r.reason("time %s first: %s. Only a GPU can tell which is fastest", label(list[0]), r.change(list[0]))
}

func finalistFailed(c *results.Candidate) string {
	return fmt.Sprintf("The finalist %s failed (%s): %s.", label(c), c.Status, c.Detail)
}

// warnOfIdleParams names the parameters whose values changed neither the code nor the launch, as after a misspelling.
func (s *source) warnOfIdleParams(r *record) {
	if !s.visible() || s.task.PassBound != nil { // a command's host code is out of sight
		return
	}
	for _, param := range s.grid.Params {
		type result struct {
			value int64
			key   string
		}
		first, compared, differs := map[string]result{}, false, false
		for _, c := range r.rows {
			if differs {
				break
			}
			launches, err := s.grid.Launches(c.Params)
			if err != nil || c.CodeHash == "" {
				continue
			}
			others := maps.Clone(c.Params)
			delete(others, param.Name)
			rest, own := fmt.Sprint(others, c.Bound), result{c.Params[param.Name], s.codeKey(c, launches)}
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
