package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

// leverWords name each lever: as the means of a gain, and as a topic.
var leverWords = map[results.Lever]struct{ means, topic string }{
	results.MaxBlock:  {"a lower max-threads", "Lower max-threads"},
	results.Registers: {"a register cap", "Register caps"},
	results.Block:     {"another block", "Block shape"},
}

// leverGain is a lever that beat the verdict's winner.
type leverGain struct {
	*results.Further
	study  *results.Study
	winner *results.Candidate
}

// leverGains gives the fastest first.
func leverGains(s *results.Study) (gains []leverGain) {
	for _, g := range s.Gains() {
		if g.Lever != "" {
			gains = append(gains, leverGain{answerOf(s, g.Lever), s, g.Candidate})
		}
	}
	return gains
}

// answerOf is nil for a lever that was not asked for.
func answerOf(s *results.Study, lever results.Lever) *results.Further {
	if i := slices.IndexFunc(s.Further, func(f results.Further) bool { return f.Lever == lever }); i >= 0 {
		return &s.Further[i]
	}
	return nil
}

// fruitless gives the levers that gained nothing.
func fruitless(s *results.Study) []results.Further {
	return filter(s.Further, func(f results.Further) bool { return f.Winner == 0 && s.Verdict != nil })
}

// gridFor gives the grid that holds the threads of one of FromGrids in the winner's blocks.
func (g leverGain) gridFor(from gpu.Dim) gpu.Dim {
	changed, _ := gpu.Launch{Block: g.FromBlock, Grid: from}.WithBlock(g.winner.Block)
	return changed.Grid
}

// change gives what the source has and what is to take its place.
func (g leverGain) change() string {
	own := valueOf(g.study.Baseline()).Bound
	if g.Lever != results.Block {
		return own.String() + " -> " + label(g.winner)
	}
	return fmt.Sprintf("block %s -> %s", g.FromBlock, g.winner.Block)
}

// sentences say what the lever gave, and how to have it.
func (g leverGain) sentences() string {
	means := leverWords[g.Lever].means
	text := strings.ToUpper(means[:1]) + means[1:] + " gives " + times(g.Speedup)
	if g.Runs > 0 {
		text += " in the program"
	} else if g.study.Application != nil {
		text += " in a replay, and was not tried in the program"
	}
	text += interval(g.SpeedupLow, g.SpeedupHigh) + "."
	if g.Lever == results.Block {
		text = join(" ", text, g.advice(), g.commands())
	}
	return join(" ", text, g.Text())
}

// BlockAdvice says how to give a kernel by hand the block that won.
func BlockAdvice(s *results.Study) string {
	f, c := s.Gain(results.Block)
	if c == nil {
		return ""
	}
	return join(" ", leverGain{f, s, c}.advice(), f.Text())
}

// commands names those that make the change, and says why a patch does not, where it does not.
func (g leverGain) commands() (text string) {
	s := g.study
	switch r, why := s.Relaunch(g.winner), WhyNotWritten(s, g.winner); {
	case compiledAtRunTime(s):
	case why != "":
		text = "No patch writes that, since " + why + "."
	case len(r.Left) > 0:
		text = "`tune apply --launches` writes that in part, since " + whyNotRelaunched(s, r) + "."
	default:
		text = "`tune apply --launches` writes that."
	}
	if g.Runs > 0 {
		text = join(" ", text, "`tune exec` gives the gain with no edit.")
	}
	return text
}

// advice says which launches to change, and how.
func (g leverGain) advice() string {
	s := g.study
	const mostListed = 3
	list := func(items []string) string {
		if len(items) > mostListed {
			return strings.Join(items[:mostListed], ", ") + " and others"
		}
		return strings.Join(items, ", ")
	}
	places := g.Sites
	if r := s.Relaunch(g.winner); r != nil && len(r.Left) == 0 { // it has passed over those with other blocks
		places = r.Edited
	}
	sites := order.Map(places, func(at results.Place) string { return site(s, at) })
	grids := order.Map(g.FromGrids, func(from gpu.Dim) string { return fmt.Sprintf("%s to %s", from, g.gridFor(from)) })
	where := "Where it is launched, which is not by name in " + filepath.Base(s.Build.Source)
	switch {
	case compiledAtRunTime(s):
		where = "Where it is launched"
	case len(sites) == 1:
		where = "At " + sites[0]
	case len(sites) > 1:
		where = fmt.Sprintf("In each launch that has block %s, among %s", g.FromBlock, list(sites))
	}
	text := fmt.Sprintf("%s, change the block from %s to %s, and the grid from %s.", where, g.FromBlock, g.winner.Block, list(grids))
	if s.Lambda.File != "" && s.Obstacle(g.winner) == results.NeedsBlock {
		text += fmt.Sprintf(" Other lambdas that are launched there were not checked, so change it for the one at %s alone.", site(s, s.Lambda))
	}
	return text
}
