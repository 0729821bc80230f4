package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// grid is a table before layout.
type grid struct {
	Columns []heading
	Rows    []gridRow
}

type heading struct {
	Title string
	// Numeric columns align right. On a terminal, one that Wraps gives way when the table is too wide,
	// down to Least columns or its longest word.
	Numeric, Wraps bool
	Least          int
	// Name marks the kernels' names, which may be abbreviated, and Place the column after them.
	Name, Place bool
	// Param marks a tunable parameter's column. These come first.
	Param bool
}

type gridRow struct {
	Cells []string
	Tone  tone
	// Anchor is the section that the row's name links to, if any.
	Anchor string
}

func (g *grid) add(t tone, cells ...string) { g.Rows = append(g.Rows, gridRow{Cells: cells, Tone: t}) }

func (g *grid) column(i int) (cells []string) {
	for _, row := range g.Rows {
		cells = append(cells, row.Cells[i])
	}
	return cells
}

func (g *grid) setColumn(i int, cells []string) {
	for j, row := range g.Rows {
		row.Cells[i] = cells[j]
	}
}

// trim drops the columns that no row fills.
func (g grid) trim() grid {
	for i := len(g.Columns) - 1; i >= 0; i-- {
		if slices.ContainsFunc(g.Rows, func(r gridRow) bool { return r.Cells[i] != "" }) {
			continue
		}
		g.Columns = slices.Delete(g.Columns, i, i+1)
		for j := range g.Rows {
			g.Rows[j].Cells = slices.Delete(g.Rows[j].Cells, i, i+1)
		}
	}
	return g
}

// sameCode stands in the registers column for "the code of the row above".
const sameCode = "="

// grid has a row for each code. Bounds of one code that the guard judged differently follow it, each
// set on a line of its own.
func (v *view) grid() grid {
	bounds, registers, spills := "bounds", "regs", "spills"
	if v.Vendor == gpu.AMD {
		bounds, registers, spills = "bounds (threads,waves)", "VGPRs", "spilled"
	}
	g := grid{Columns: []heading{
		{Title: bounds, Wraps: true}, {Title: registers, Numeric: true}, {Title: spills, Numeric: true},
		{Title: "blocks", Numeric: true}, {Title: "occupancy"}, {Title: "time", Numeric: true}, {Title: "±", Numeric: true},
		{Title: "speed-up", Numeric: true}, {Title: "notes", Wraps: true},
	}}
	params := v.paramNames()
	for _, name := range slices.Backward(params) {
		g.Columns = slices.Insert(g.Columns, 0, heading{Title: name, Numeric: true, Param: true})
	}
	var scale unit
	for _, c := range v.shown {
		if scale.name == "" && c.TimeMS > 0 {
			scale = unitFor(c.TimeMS)
		}
		for i, set := range v.judged(c) {
			all := make([]string, len(g.Columns))
			cells := all[len(params):]
			cells[0], cells[8] = v.spell(set.members), set.notes
			if i == 0 {
				copy(all, paramCells(c.Params, params))
				copy(cells[1:], resourceCells(c.Candidate))
				copy(cells[5:], v.timeCells(c.Candidate, scale))
			} else if c.Resources != nil {
				cells[1] = sameCode
			}
			g.add(v.toneOf(set.members[0]), all...)
		}
	}
	return g.trim()
}

func (v *view) paramNames() []string {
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

// judgement is the bounds of one code that have the same notes.
type judgement struct {
	notes   string
	members []*results.Candidate
}

func (v *view) judged(c *code) []judgement {
	sets := []judgement{{notes: v.notes(c.Candidate)}}
	for _, m := range c.members {
		if !m.Baseline && m != v.winner && slices.ContainsFunc(c.members, func(b *results.Candidate) bool { return b.Baseline && b.Bound == m.Bound }) {
			continue // the source's own bound, tried again by name
		}
		notes := v.notes(m)
		i := slices.IndexFunc(sets, func(j judgement) bool { return j.notes == notes })
		if i < 0 {
			i, sets = len(sets), append(sets, judgement{notes: notes})
		}
		sets[i].members = append(sets[i].members, m)
	}
	return sets
}

func (v *view) notes(c *results.Candidate) string {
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

func (v *view) toneOf(c *results.Candidate) tone {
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

func resourceCells(c *results.Candidate) []string {
	cells := make([]string, 4)
	if r := c.Resources; r != nil {
		cells[0], cells[1] = strconv.Itoa(r.Registers), strconv.Itoa(r.Spill())
		if r.SpillStoreBytes > 0 {
			cells[1] += " B"
		}
	}
	if o := c.Occupancy; o != nil {
		cells[2], cells[3] = strconv.Itoa(o.Blocks), fmt.Sprintf("%3.0f%% %s", 100*o.Fraction, cmp.Or(shortLimits[o.Limit], string(o.Limit)))
	}
	return cells
}

func (v *view) timeCells(c *results.Candidate, scale unit) []string {
	if c.TimeMS == 0 {
		return nil
	}
	// The wider side of the interval, and never "0.0%".
	spread := percent(max((c.HighMS-c.TimeMS)/c.TimeMS, (c.TimeMS-c.LowMS)/c.TimeMS, 0.001))
	if samplesOf(c) == 1 {
		spread = "once"
	}
	return []string{scale.format(c.TimeMS), spread, v.speedup(c)}
}

// legend explains the signs that g uses, and what it leaves out.
func (v *view) legend(g grid) []string {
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
func (v *view) details() []string {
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
		bounds := wrap(v.spell(members[sentence]), longestList)
		if len(bounds) > 1 {
			bounds[0] += " and others"
		}
		lines = append(lines, bounds[0]+": "+shorten(clean(sentence), longestDetail))
	}
	return lines
}
