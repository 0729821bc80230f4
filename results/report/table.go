package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// codeTable is the rows of a study's candidates, and what is said under them.
type codeTable struct {
	*view
	// shown are the codes that there is room for.
	shown []*code
	speller
}

func newCodeTable(v *view) codeTable {
	return codeTable{v, best(v.codes, v.baseline, v.winner), newSpeller(v.Study)}
}

// sameCode stands in the registers column for "the code of the row above".
const sameCode = "="

// newCandidateGrid has the columns of candidateCells after the given ones.
func newCandidateGrid(vendor gpu.Vendor, first ...heading) grid {
	registers, spills := "regs", "spills"
	if vendor == gpu.AMD {
		registers, spills = "VGPRs", "spilled"
	}
	return grid{Columns: append(first, []heading{
		{Title: registers, Numeric: true}, {Title: spills, Numeric: true}, {Title: "blocks", Numeric: true}, {Title: "occupancy"},
		{Title: "time", Numeric: true}, {Title: "±", Numeric: true}, {Title: "speed-up", Numeric: true}, {Title: "notes", Wraps: true},
	}...)}
}

// grid has a row for each code. Bounds of one code that the guard judged differently follow it, each
// set on a line of its own.
func (v codeTable) grid() grid {
	bounds := heading{Title: "bounds", Wraps: true}
	if v.Vendor == gpu.AMD {
		bounds.Title = "bounds (threads,waves)"
	}
	params := v.paramNames()
	columns := order.Map(params, func(name string) heading { return heading{Title: name, Numeric: true, Param: true} })
	g := newCandidateGrid(v.Vendor, append(columns, bounds)...)
	var scale unit
	for _, c := range v.shown {
		if scale.name == "" && c.TimeMS > 0 {
			scale = unitFor(c.TimeMS)
		}
		for i, set := range v.judged(c) {
			values, cells := paramCells(c.Params, params), candidateCells(c.Candidate, scale, v.speedup(c.Candidate), v.notes(set[0]))
			if i > 0 {
				clear(values)
				if clear(cells[:len(cells)-1]); c.Resources != nil {
					cells[0] = sameCode
				}
			}
			g.add(v.toneOf(set[0]), slices.Concat(values, []string{v.spell(set)}, cells)...)
		}
	}
	return g.trim()
}

// leverGrid has the fastest of the further candidates, and any that failed.
func (v codeTable) leverGrid() grid {
	const mostRows = 12
	g := newCandidateGrid(v.Vendor, heading{Title: "block"}, heading{Title: "bound or cap", Wraps: true})
	for _, f := range v.Further {
		rows := filter(slices.Concat(v.Candidates, v.FurtherCandidates), func(c results.Candidate) bool {
			return c.Lever() == f.Lever || f.Winner != 0 && c.ID == f.Winner
		})
		slices.SortStableFunc(rows, func(a, b results.Candidate) int {
			return cmp.Or(order.FalseFirst(a.ID != f.Winner, b.ID != f.Winner), order.FalseFirst(a.Status == results.OK, b.Status == results.OK),
				order.FalseFirst(a.TimeMS == 0, b.TimeMS == 0), cmp.Compare(a.TimeMS, b.TimeMS))
		})
		for _, c := range rows[:min(len(rows), mostRows)] {
			t, block, speedup, notes := v.toneOf(&c), "", v.speedup(&c), v.notes(&c)
			if c.Lever() == results.Block {
				block = c.Block.String()
			}
			if c.ID == f.Winner {
				t, speedup, notes = good, times(cmp.Or(f.ReplaySpeedup, f.Speedup)), join(", ", "winner", notes)
			}
			scale := unitFor(cmp.Or(valueOf(v.baseline).TimeMS, c.TimeMS))
			g.add(t, append([]string{block, label(&c)}, candidateCells(&c, scale, speedup, notes)...)...)
		}
		if more := len(rows) - mostRows; more > 0 {
			g.add(quiet, append(make([]string, len(g.Columns)-1), "and "+phrase.Count(more, "slower row"))...)
		}
	}
	return g.trim()
}

func (v codeTable) paramNames() []string {
	names := results.Params{}
	for _, c := range v.shown {
		maps.Copy(names, c.Params)
	}
	return slices.Sorted(maps.Keys(names))
}

func paramCells(params results.Params, names []string) []string {
	cells := make([]string, len(names))
	for i, name := range names {
		if value, ok := params[name]; ok {
			cells[i] = strconv.FormatInt(value, 10)
		}
	}
	return cells
}

// judged divides the bounds of one code by their notes. The set of the one that stands for the code comes first.
func (v codeTable) judged(c *code) [][]*results.Candidate {
	others := filter(c.members, func(m *results.Candidate) bool {
		// The source's own bound may have been tried again by name.
		again := slices.ContainsFunc(c.members, func(b *results.Candidate) bool { return b.Baseline && b.Bound == m.Bound })
		return m != c.Candidate && (m.Baseline || !again)
	})
	return order.Groups(slices.Insert(others, 0, c.Candidate), v.notes)
}

func (v codeTable) notes(c *results.Candidate) string {
	var words []string
	if c.Baseline {
		words = append(words, "baseline")
	} else if c == v.winner {
		words = append(words, "winner")
	}
	if c.Status != results.OK {
		words = append(words, string(c.Status))
	}
	for _, note := range c.Notes {
		words = append(words, string(note))
	}
	if c.Status == results.OK && c.Output != "" && c.Output != results.Identical {
		words = append(words, "output "+string(c.Output))
	}
	return strings.Join(words, ", ")
}

func (v codeTable) toneOf(c *results.Candidate) tone {
	switch {
	case c == v.winner:
		return good
	case c.Status == results.Ignored || c.Status == results.Unreachable:
		return quiet
	case c.Status != results.OK:
		return bad
	}
	return neutral
}

var shortLimits = map[gpu.Limit]string{gpu.LimitRegisters: "regs", gpu.LimitShared: "shared"}

func candidateCells(c *results.Candidate, scale unit, speedup, notes string) []string {
	var registers, spills, blocks, occupancy, time, spread string
	if r := c.Resources; r != nil {
		if registers, spills = strconv.Itoa(r.Registers), strconv.Itoa(r.Spill()); r.SpillStoreBytes > 0 {
			spills += " B"
		}
	}
	if o := c.Occupancy; o != nil {
		blocks, occupancy = strconv.Itoa(o.Blocks), fmt.Sprintf("%3.0f%% %s", 100*o.Fraction, cmp.Or(shortLimits[o.Limit], string(o.Limit)))
	}
	if c.TimeMS > 0 {
		// The wider side of the interval, and never "0.0%".
		time, spread = scale.format(c.TimeMS), percent(max((c.HighMS-c.TimeMS)/c.TimeMS, (c.TimeMS-c.LowMS)/c.TimeMS, 0.001))
		if samplesOf(c) == 1 {
			spread = "once"
		}
	}
	return []string{registers, spills, blocks, occupancy, time, spread, speedup, notes}
}

// legend explains the signs that g uses, and what it leaves out.
func (v codeTable) legend(g grid) []string {
	var lines, signs []string
	if v.replayedAndTried() {
		lines = append(lines, "These times and speed-ups are those of a replay of the kernel alone.")
	} else if v.trial() != nil {
		lines = append(lines, "Each time is the mean of a launch in the program.")
	}
	if len(v.shown) < len(v.codes) {
		lines = append(lines, fmt.Sprintf("The best %d of %d rows. For all of them: tune report --format csv", len(v.shown), len(v.codes)))
	}
	for _, sign := range [][2]string{{sameCode, "the same code as above"}, {"~", "within noise of the baseline"}, {"once", "a single sample"}} {
		if slices.ContainsFunc(g.Rows, func(r gridRow) bool { return slices.Contains(r.Cells, sign[0]) }) {
			signs = append(signs, fmt.Sprintf("%q is %s", sign[0], sign[1]))
		}
	}
	if len(signs) > 0 {
		lines = append(lines, strings.Join(signs, "; ")+".")
	}
	return lines
}

// details gives the guard's and the tools' sentences: the baseline's and the winner's, then the first
// of each kind of finding, then others while there is room.
func (v codeTable) details() []string {
	const mostDetails, longestDetail, longestList = 6, 400, 60
	var sentences []string
	members := map[string][]*results.Candidate{}
	kinds, urgency := map[string]bool{}, map[string]int{}
	for _, code := range v.shown {
		for _, c := range code.members {
			if c.Detail == "" {
				continue
			}
			if members[c.Detail] == nil {
				sentences = append(sentences, c.Detail)
			}
			members[c.Detail] = append(members[c.Detail], c)
			if kind := v.notes(c); c.Baseline || c == v.winner {
				urgency[c.Detail] = 2
			} else if !kinds[kind] {
				kinds[kind], urgency[c.Detail] = true, max(urgency[c.Detail], 1)
			}
		}
	}
	slices.SortStableFunc(sentences, func(a, b string) int { return cmp.Compare(urgency[b], urgency[a]) })
	var lines []string
	for i, sentence := range sentences {
		if i >= mostDetails && urgency[sentence] == 0 {
			return append(lines, phrase.Count(len(sentences)-i, "more finding")+": tune report --format csv")
		}
		bounds := fit.Wrap(v.spell(members[sentence]), longestList)
		if len(bounds) > 1 {
			bounds[0] += " and others"
		}
		lines = append(lines, bounds[0]+": "+fit.Text(clean(sentence), longestDetail))
	}
	return lines
}
