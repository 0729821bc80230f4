package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// gain is a lever that beat the best bound.
type gain struct {
	*results.Further
	winner *results.Candidate
}

// gainsOf gives the fastest first.
func gainsOf(s *results.Study) (gains []gain) {
	for _, lever := range []results.Lever{results.Registers, results.Block} {
		if f, c := s.Gain(lever); c != nil {
			gains = append(gains, gain{f, c})
		}
	}
	slices.SortStableFunc(gains, func(a, b gain) int { return cmp.Compare(b.Speedup, a.Speedup) })
	return gains
}

// gridFor gives the grid that holds the threads of one of FromGrids in the winner's blocks.
func (g gain) gridFor(from gpu.Dim) gpu.Dim {
	changed, _ := gpu.Launch{Block: g.FromBlock, Grid: from}.WithBlock(g.winner.Block)
	return changed.Grid
}

// attribute names what stands on a further candidate's kernel.
func attribute(c *results.Candidate) string {
	if c.MaxRegisters > 0 {
		return join(" ", fmt.Sprintf("maxnreg %d", c.MaxRegisters), c.Params.String())
	}
	return label(c)
}

func (v *view) site(at results.Place) string {
	file := filepath.Base(at.File)
	if rel, err := filepath.Rel(v.Build.Root, at.File); err == nil && filepath.IsLocal(rel) {
		file = rel
	}
	return fmt.Sprintf("%s:%d", file, at.Line)
}

// addGains gives each gain a row of the summary, under its kernel's.
func (v *view) addGains(g *grid) {
	for _, gain := range gainsOf(v.Study) {
		place, kind, saves := "", "register cap", ""
		change := join(" -> ", valueOf(v.baseline).Bound.String(), attribute(gain.winner))
		if gain.Lever == results.Block {
			kind, change = "block advice", fmt.Sprintf("block %s -> %s", gain.FromBlock, gain.winner.Block)
			if gain.winner.MaxRegisters == 0 && gain.winner.Bound != valueOf(v.baseline).Bound {
				change += ", " + gain.winner.Bound.String()
			}
			if len(gain.Sites) > 0 {
				place = v.site(gain.Sites[0])
			}
		}
		if ms := v.savedBy(gain.Speedup); ms > 0 {
			saves = duration(ms)
		}
		g.add(good, "", "", place, "", kind, change, times(gain.Speedup), "", saves)
	}
}

// savedBy is a speed-up applied to the kernel's GPU time in its program.
func (v *view) savedBy(speedup float64) float64 {
	if v.Application == nil || speedup <= 1 || v.cannotLaunch() {
		return 0
	}
	return v.Application.TotalMS * (1 - 1/speedup)
}

// leverLines say what each lever gave, or why it gave nothing.
func (v *view) leverLines() (lines []string) {
	for _, g := range gainsOf(v.Study) {
		figure := times(g.Speedup)
		if g.Runs > 0 {
			figure += " in the program"
		} else if v.Application != nil {
			figure += " in a replay, and was not tried in the program"
		}
		figure += fmt.Sprintf(" (95%% interval %.2f to %.2f)", g.SpeedupLow, g.SpeedupHigh)
		if g.Lever == results.Registers {
			lines = append(lines, fmt.Sprintf("A register cap gives %s. %s", figure, g.Reason))
		} else {
			lines = append(lines, fmt.Sprintf("Another block gives %s. %s %s", figure, v.advice(g), g.Reason))
		}
	}
	for _, f := range v.Further {
		if f.Winner == 0 && v.Verdict != nil {
			lines = append(lines, map[results.Lever]string{results.Registers: "Register caps: ", results.Block: "Block shape: "}[f.Lever]+f.Reason)
		}
	}
	return lines
}

// advice says which launches to change, and how.
func (v *view) advice(g gain) string {
	const mostListed = 3
	list := func(items []string) string {
		if len(items) > mostListed {
			return strings.Join(items[:mostListed], ", ") + " and others"
		}
		return strings.Join(items, ", ")
	}
	var sites, grids []string
	for _, at := range g.Sites {
		sites = append(sites, v.site(at))
	}
	for _, from := range g.FromGrids {
		grids = append(grids, fmt.Sprintf("%s to %s", from, g.gridFor(from)))
	}
	where := "Where it is launched, which is not by name in " + filepath.Base(v.Build.Source)
	switch {
	case v.compiledAtRunTime():
		where = "Where it is launched"
	case len(sites) == 1:
		where = "At " + sites[0]
	case len(sites) > 1:
		where = fmt.Sprintf("In each launch that has block %s, among %s", g.FromBlock, list(sites))
	}
	text := fmt.Sprintf("%s, change the block from %s to %s, and the grid from %s.", where, g.FromBlock, g.winner.Block, list(grids))
	if v.Lambda.File != "" {
		text += fmt.Sprintf(" Other lambdas that are launched there were not checked, so change it for the one at %s alone.", v.site(v.Lambda))
	} else if strings.Contains(v.Kernel, "<") {
		text += " Other instantiations were not checked, so change it for this one alone."
	}
	if v.compiledAtRunTime() {
		return text + " `tune exec` leaves launches alone."
	}
	return text + " `tune apply` leaves launches alone."
}

// advisedTotal says what a program gains if its advice is followed too. views are the program's.
func (p *program) advisedTotal(views []*view) []string {
	advised := filter(latestOfEachKernel(views), func(v *view) bool { _, c := v.Gain(results.Block); return c != nil })
	switch {
	case len(advised) == 0:
		return nil
	case p.AdvisedGPUMS > 0:
		return []string{"With the block advice followed too, measured in the program: " +
			beforeAndAfter("GPU time", results.Change{BeforeMS: p.GPU.BeforeMS, AfterMS: p.AdvisedGPUMS}) + "."}
	}
	return []string{"That leaves out the block advice for " + nameList(advised) + "."}
}

// leverGrid has the fastest of the further candidates, and any that failed.
func (v *view) leverGrid() grid {
	const mostRows = 12
	g := grid{Columns: []heading{
		{Title: "block"}, {Title: "bound or cap", Wraps: true}, {Title: "regs", Numeric: true}, {Title: "spills", Numeric: true},
		{Title: "blocks", Numeric: true}, {Title: "occupancy"}, {Title: "time", Numeric: true}, {Title: "±", Numeric: true},
		{Title: "speed-up", Numeric: true}, {Title: "notes", Wraps: true},
	}}
	for _, f := range v.Further {
		var rows []*results.Candidate
		for i := range v.FurtherCandidates {
			if c := &v.FurtherCandidates[i]; c.Lever() == f.Lever {
				rows = append(rows, c)
			}
		}
		slices.SortStableFunc(rows, func(a, b *results.Candidate) int {
			return cmp.Or(order.FalseFirst(a.ID != f.Winner, b.ID != f.Winner), order.FalseFirst(a.Status == results.OK, b.Status == results.OK),
				order.FalseFirst(a.TimeMS == 0, b.TimeMS == 0), cmp.Compare(a.TimeMS, b.TimeMS))
		})
		for _, c := range rows[:min(len(rows), mostRows)] {
			cells, t := make([]string, len(g.Columns)), v.toneOf(c)
			if cells[1], cells[9] = attribute(c), v.notes(c); c.Lever() == results.Block {
				cells[0] = c.Block.String()
			}
			copy(cells[2:], resourceCells(c))
			copy(cells[6:], v.timeCells(c, unitFor(cmp.Or(valueOf(v.baseline).TimeMS, c.TimeMS))))
			if c.ID == f.Winner {
				t, cells[8], cells[9] = good, times(cmp.Or(f.ReplaySpeedup, f.Speedup)), join(", ", "winner", cells[9])
			}
			g.add(t, cells...)
		}
		if more := len(rows) - mostRows; more > 0 {
			g.add(quiet, append(make([]string, len(g.Columns)-1), "and "+phrase.Count(more, "slower row"))...)
		}
	}
	return g.trim()
}
