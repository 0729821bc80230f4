package report

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/results"
)

// heatMap has a column for each max-threads tried, and a row for each second argument.
type heatMap struct {
	Second  string
	Caption string
	Threads []int
	Rows    []heatRow
	// Refusals explains the abbreviations in the cells.
	Refusals []string
}

type heatRow struct {
	Label string
	Cells []heatCell
}

type heatCell struct{ Text, Class, Tip string }

var refusals = map[results.Status]string{
	results.Ignored: "ign", results.Unreachable: "unr", results.Unsafe: "uns", results.CompileError: "cmp",
	results.LaunchError: "lau", results.WrongOutput: "out", results.Crashed: "cra", results.Timeout: "tmo",
}

func (v figures) heatMap() *heatMap {
	cells := map[[2]int]*results.Candidate{}
	threads, seconds := map[int]bool{}, map[int]bool{}
	for _, code := range v.codes { // best first
		for _, c := range code.members {
			if at := [2]int{c.Bound.MaxThreads, c.Bound.MinResident}; at[0] > 0 && (cells[at] == nil || c == v.winner) {
				cells[at], threads[at[0]], seconds[at[1]] = c, true, true
			}
		}
	}
	if len(cells) < 2 {
		return nil
	}
	h := &heatMap{Second: "min-blocks", Caption: v.heatCaption(), Threads: slices.Sorted(maps.Keys(threads))}
	if v.Vendor == gpu.AMD {
		h.Second = "min-waves"
	}
	for _, second := range slices.Sorted(maps.Keys(seconds)) {
		row := heatRow{Label: strconv.Itoa(second), Cells: make([]heatCell, len(h.Threads))}
		if second == 0 {
			row.Label = "unset"
		}
		for i, t := range h.Threads {
			if c := cells[[2]int{t, second}]; c != nil {
				row.Cells[i] = v.heatCell(c)
				if short := refusals[c.Status]; short != "" {
					h.Refusals = append(h.Refusals, short+": "+string(c.Status))
				}
			}
		}
		h.Rows = append(h.Rows, row)
	}
	slices.Sort(h.Refusals)
	h.Refusals = slices.Compact(h.Refusals)
	return h
}

func (v figures) heatCaption() string {
	caption := "Registers, in orange where the code spills."
	if v.timed && !v.cannotLaunch() {
		caption = "Speed-up over the baseline: blue is faster, orange slower, ~ within noise."
	}
	if len(v.paramNames()) > 0 {
		caption += " Each cell has the best parameters for its bound."
	}
	return caption + " An empty cell was not tried."
}

func (v figures) heatCell(c *results.Candidate) heatCell {
	cell := heatCell{Text: strings.TrimSuffix(v.speedup(c), "x"), Class: "level", Tip: v.tip(c)}
	switch {
	case c.Status != results.OK:
		cell.Text, cell.Class = refusals[c.Status], "refused"
	case (!v.timed || v.cannotLaunch()) && c.Resources != nil:
		if cell.Text = strconv.Itoa(c.Resources.Registers); c.Resources.Spill() > 0 {
			cell.Class = "slower2"
		}
	case cell.Text == "":
		cell.Text = "?" // not timed yet
	case cell.Text != "~" && !c.Baseline && c.TimeMS > 0 && valueOf(v.baseline).TimeMS > 0:
		cell.Class = shade(v.baseline.TimeMS / c.TimeMS)
	}
	if c == v.winner {
		cell.Class += " winner"
	}
	return cell
}

// shade names one of three depths of colour on either side of no change.
func shade(speedup float64) string {
	side := "faster"
	if speedup < 1 {
		side, speedup = "slower", 1/speedup
	}
	depth, _ := slices.BinarySearch([]float64{1.15, 2}, speedup)
	return side + strconv.Itoa(depth+1)
}
