package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// A chart is 400 wide, so that its text keeps its size on a phone.
const (
	plotLeft, plotRight = 52, 392
	plotTop, plotBottom = 24, 230
	// mostMarks keeps the page of a long search light.
	mostMarks = 400
)

// chart is the geometry of one SVG figure.
type chart struct {
	Name, Title, Caption string
	XLabel, YLabel       string
	Left                 float64
	XTicks, YTicks       []tick
	Bands                []band
	Paths                []path
	Marks                []mark
}

type band struct {
	X, Width, Middle float64
	Label            string
}

type path struct{ Class, D string }

type mark struct {
	X, Y       float64
	Class, Tip string
	Spills     bool
}

// figures are the charts and the heat map of the codes in a table.
type figures struct{ codeTable }

// fewestPoints make a chart say more than its table.
const fewestPoints = 3

func (v figures) charts() []*chart {
	return slices.DeleteFunc([]*chart{v.registerChart(), v.intervalChart(), v.progressChart()}, func(c *chart) bool { return c == nil || len(c.Marks) < fewestPoints })
}

// usable gives a candidate for each code that could win, best first, with the baseline however slow.
func (v figures) usable(most int) []*results.Candidate {
	var list []*results.Candidate
	for _, c := range v.codes {
		wanted := c.Status == results.OK && len(list) < most || c.Baseline || c.Candidate == v.winner
		if wanted && (c.TimeMS > 0 || !v.timed) {
			list = append(list, c.Candidate)
		}
	}
	return list
}

func (v figures) mark(c *results.Candidate, x, y float64) mark {
	m := mark{X: x, Y: y, Tip: v.tip(c), Spills: valueOf(c.Resources).Spill() > 0}
	if c.Baseline {
		m.Class = "baseline"
	} else if c == v.winner {
		m.Class = "winner"
	}
	return m
}

// addMark draws the baseline and the winner over the rest.
func (ch *chart) addMark(m mark) {
	at := len(ch.Marks)
	for m.Class == "" && at > 0 && ch.Marks[at-1].Class != "" {
		at--
	}
	ch.Marks = slices.Insert(ch.Marks, at, m)
}

// tip is all that a pointer's tooltip says of a candidate.
func (v figures) tip(c *results.Candidate) string {
	var facts []string
	if r := c.Resources; r != nil {
		facts = append(facts, phrase.Count(r.Registers, "register"))
		if r.Spill() > 0 {
			facts = append(facts, fmt.Sprintf("%d %s", r.Spill(), v.spillUnit()))
		}
	}
	if c.Occupancy != nil {
		facts = append(facts, phrase.Count(c.Occupancy.Blocks, "resident block"))
	}
	if c.TimeMS > 0 {
		facts = append(facts, duration(c.TimeMS))
	}
	return label(c) + ": " + join("; ", join(", ", facts...), v.notes(c), fit.Text(clean(c.Detail), 200))
}

func (v figures) spillUnit() string {
	if v.Vendor == gpu.AMD {
		return "spilled registers"
	}
	return "spill bytes"
}

func extent(list []*results.Candidate, value func(*results.Candidate) float64) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, c := range list {
		low, high = min(low, value(c)), max(high, value(c))
	}
	return low, high
}

func timeOf(c *results.Candidate) float64 { return c.TimeMS }

// timeAxis makes time the vertical axis, with the baseline's as a line across.
func (v figures) timeAxis(ch *chart, list []*results.Candidate) axis {
	low, high := extent(list, timeOf)
	y, u := newAxis(low, high, plotBottom, plotTop, true), unitFor(low)
	ch.YTicks, ch.YLabel = y.ticks(u.ms, 0), "time, "+u.name
	if y.log {
		ch.YLabel += " (log scale)"
	}
	if ms := valueOf(v.baseline).TimeMS; ms > 0 {
		ch.Paths = append(ch.Paths, path{"reference", fmt.Sprintf("M%d %gH%d", plotLeft, y.at(ms), plotRight)})
	}
	return y
}

// registerChart plots time against registers, or spills where nothing was timed.
func (v figures) registerChart() *chart {
	list := slices.DeleteFunc(v.usable(mostMarks), func(c *results.Candidate) bool { return c.Resources == nil })
	if len(list) < 2 {
		return nil
	}
	ch := &chart{Name: "registers", Title: "Time against registers", XLabel: "registers a thread", Left: plotLeft}
	low, high := extent(list, func(c *results.Candidate) float64 { return float64(c.Resources.Registers) })
	x := newAxis(low-2, high+2, plotLeft, plotRight, false)
	ch.XTicks, ch.Bands = x.ticks(1, 1), v.occupancySteps(list, x)
	var y axis
	height := timeOf
	if v.timed {
		y = v.timeAxis(ch, list)
	} else {
		height = func(c *results.Candidate) float64 { return float64(c.Resources.Spill()) }
		_, high := extent(list, height)
		y = newAxis(0, max(high, 1), plotBottom, plotTop, false)
		ch.Title, ch.YLabel, ch.YTicks = "Spills against registers", v.spillUnit(), y.ticks(1, 1)
	}
	for _, c := range list {
		ch.addMark(v.mark(c, x.at(float64(c.Resources.Registers)), y.at(height(c))))
	}
	ch.Caption = "One mark a distinct code."
	if len(list) >= mostMarks {
		ch.Caption = fmt.Sprintf("The best %d codes.", mostMarks)
	}
	if len(ch.Bands) > 0 {
		ch.Caption += " The bands are occupancy steps, numbered by resident blocks."
	}
	return ch
}

// occupancySteps divides the register axis by resident blocks. It gives nothing unless the steps hold
// for every candidate plotted, as they may not where parameters change the block or its shared memory.
func (v figures) occupancySteps(list []*results.Candidate, x axis) []band {
	arch, err := gpu.Lookup(v.Arch)
	if err != nil || len(v.Workloads) == 0 {
		return nil
	}
	launch := guard.Largest(v.Launches())
	blocks := func(registers int) int {
		r := *list[0].Resources
		r.Registers = registers
		return arch.Occupancy(r, launch).Blocks
	}
	if slices.ContainsFunc(list, func(c *results.Candidate) bool { return valueOf(c.Occupancy).Blocks != blocks(c.Resources.Registers) }) {
		return nil
	}
	const mostRegisters, roomForLabel = 512, 12
	var bands []band
	left, last := float64(plotLeft), min(int(math.Ceil(x.high)), mostRegisters)
	for r := max(int(x.low), 1); r <= last; r++ {
		if r < last && blocks(r+1) == blocks(r) {
			continue
		}
		right := x.at(float64(r) + 0.5)
		b := band{X: left, Width: tenths(right - left), Middle: tenths((left + right) / 2)}
		if b.Width >= roomForLabel {
			b.Label = strconv.Itoa(blocks(r))
		}
		bands, left = append(bands, b), right
	}
	return bands
}

// intervalChart shows whether the contenders' intervals overlap.
func (v figures) intervalChart() *chart {
	const mostRows, contention, left, longestLabel = 11, 1.5, 104, 14
	list := v.usable(mostRows)
	if !v.timed || len(list) < 2 {
		return nil
	}
	// A far slower code would squeeze the others into one point. The baseline stays among a few.
	limit := max(list[0].TimeMS*contention, list[1].TimeMS, valueOf(v.winner).TimeMS)
	if len(list) < 4 || list[3].TimeMS > limit {
		limit = max(limit, valueOf(v.baseline).TimeMS)
	}
	list = slices.DeleteFunc(list, func(c *results.Candidate) bool { return c.TimeMS > limit })
	low, _ := extent(list, func(c *results.Candidate) float64 { return min(c.LowMS, c.TimeMS) })
	_, high := extent(list, func(c *results.Candidate) float64 { return max(c.HighMS, c.TimeMS) })
	x, u := newAxis(low, high, left, plotRight, false), unitFor(list[0].TimeMS)
	ch := &chart{Name: "intervals", Title: "The closest contenders", XLabel: "time, " + u.name, Left: left, XTicks: x.ticks(u.ms, 0),
		Caption: "Medians with their 95% intervals. Where intervals overlap, the order may be noise."}
	if ms := valueOf(v.baseline).TimeMS; ms > limit {
		ch.Caption += " The baseline is off the scale, at " + u.format(ms) + "."
	} else if ms > 0 {
		ch.Paths = append(ch.Paths, path{"reference", fmt.Sprintf("M%g %dV%d", x.at(ms), plotTop, plotBottom)})
	}
	for i, c := range list {
		y, name := tenths(plotTop+(plotBottom-plotTop)*(float64(i)+0.5)/float64(len(list))), c.Bound.String()
		if len(c.Params) > 0 {
			name = fmt.Sprintf("%d. %s", i+1, name) // the parameters are in the tooltip and the table
		}
		ch.YTicks = append(ch.YTicks, tick{y, fit.Text(name, longestLabel)})
		ch.Paths = append(ch.Paths, path{"interval", fmt.Sprintf("M%g %gv14m0 -7H%gm0 -7v14", x.at(c.LowMS), tenths(y-7), x.at(c.HighMS))})
		ch.addMark(v.mark(c, x.at(c.TimeMS), y))
	}
	return ch
}

// progressChart shows how soon the search found its best.
func (v figures) progressChart() *chart {
	var list []*results.Candidate
	var places []float64
	for i := range v.Candidates {
		if c := &v.Candidates[i]; c.TimeMS > 0 && (c.Status == results.OK || c.Baseline) {
			list, places = append(list, c), append(places, float64(i+1))
		}
	}
	if len(list) < 2 {
		return nil
	}
	ch := &chart{Name: "progress", Title: "The search's progress", XLabel: "candidates, in the order tried", Left: plotLeft,
		Caption: "The solid line is the best time so far."}
	x, y := newAxis(1, float64(len(v.Candidates)), plotLeft, plotRight, false), v.timeAxis(ch, list)
	ch.XTicks = x.ticks(1, 1)
	every := 1 + len(list)/mostMarks
	if every > 1 {
		ch.Caption += fmt.Sprintf(" Each new best is marked, and one in %d of the others.", every)
	}
	fastest, line := list[0].TimeMS, fmt.Appendf(nil, "M%g %g", x.at(places[0]), y.at(list[0].TimeMS))
	for i, c := range list {
		if c.TimeMS < fastest || i%every == 0 || c.Baseline || c == v.winner {
			ch.addMark(v.mark(c, x.at(places[i]), y.at(c.TimeMS)))
		}
		if c.TimeMS < fastest {
			fastest, line = c.TimeMS, fmt.Appendf(line, "H%gV%g", x.at(places[i]), y.at(c.TimeMS))
		}
	}
	ch.Paths = append(ch.Paths, path{"best", fmt.Sprintf("%sH%g", line, x.at(float64(len(v.Candidates))))})
	return ch
}
