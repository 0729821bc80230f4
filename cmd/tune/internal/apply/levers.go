package apply

import (
	"context"
	"fmt"
	"slices"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/results"
)

// settleLevers gives the best bound to each kernel that cannot take the cap which won, and names that cap. It counts as
// left out where no bound gains. settleLevers also tells of block advice, which no patch follows.
func (p *Plan) settleLevers(ctx context.Context, choices []winners.Choice) []winners.Choice {
	choices = slices.Clone(choices)
	capped := slices.DeleteFunc(slices.Clone(choices), func(c winners.Choice) bool { return !c.Capped() })
	winners.ReopenEach(ctx, p.pool, capped, p.options.Compiler) // examine meets the same errors
	for i, c := range choices {
		if c.Capped() {
			choices[i], capped = capped[0], capped[1:]
		}
		switch why := choices[i].CapLeftOut; {
		case why == "" || 100*(c.Speedup()-1) < p.options.MinGain:
		case choices[i].Candidate.Baseline:
			p.LeftOut = append(p.LeftOut, why+".")
		default:
			p.Warnings = append(p.Warnings, why+".")
		}
		choices[i].CapLeftOut = ""
		if f, advised := c.Study.Gain(results.Block); f != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%s on %s is %.2fx faster with a block of %s, but launches are left alone: `tune report --study %d` says what to change.",
				nameOf(c.Study), c.Study.Arch, f.Speedup, advised.Block, c.Study.ID))
		}
	}
	return choices
}
