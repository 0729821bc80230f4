package report

import (
	"bufio"
	"slices"
	"strings"

	"lbtune/internal/fit"
	"lbtune/internal/order"
)

const (
	pageWidth = 100
	gutter    = "  "
)

// terminal lays a report out in pageWidth columns.
type terminal struct {
	out     *bufio.Writer
	color   bool
	started bool
	// attached is whether the next block follows without a blank line.
	attached bool
}

var colors = map[tone]string{strong: bold, good: "\x1b[32m", caution: "\x1b[33m", bad: "\x1b[31m", quiet: "\x1b[2m"}

const bold, reset = "\x1b[1m", "\x1b[0m"

func (t *terminal) line(style, text string) {
	if t.color && style != "" {
		text = style + text + reset
	}
	t.out.WriteString(text + "\n") //nolint:errcheck // Flush reports it
}

func (t *terminal) block() {
	if t.started && !t.attached {
		t.line("", "")
	}
	t.started, t.attached = true, false
}

// wrapped indents the lines after the first.
func (t *terminal) wrapped(style, text string) {
	for i, line := range fit.Wrap(clean(text), pageWidth-len(gutter)) {
		if i > 0 {
			line = gutter + line
		}
		t.line(style, line)
	}
}

func (t *terminal) title(text string) { t.paragraphs(strong, text) }

func (t *terminal) caption(text string) { t.paragraphs(quiet, text+":") }

func (t *terminal) heading(text string, tn tone, _ string) {
	if t.started {
		t.attached = false
		t.block()
		t.line(colors[quiet], strings.Repeat("-", pageWidth))
	}
	t.wrapped(bold+colors[tn], text)
	t.started, t.attached = true, true
}

func (t *terminal) paragraphs(tn tone, texts ...string) {
	if len(texts) > 0 {
		t.block()
	}
	for _, text := range texts {
		t.wrapped(colors[tn], text)
	}
}

func (t *terminal) source(lines []string) {
	if len(lines) > 0 {
		t.block()
	}
	for _, line := range lines {
		if line = clean(line); fit.Width(line) > 2*pageWidth {
			t.wrapped(bold, "    "+line)
		} else { // it is there to be copied
			t.line(bold, "    "+line)
		}
	}
}

func (t *terminal) table(g grid) {
	g = fitNames(g)
	widths, fits := columnWidths(g)
	if !fits && g.Columns[0].Param {
		g = fold(g)
		widths, _ = columnWidths(g)
	}
	lines := grid{Columns: g.Columns}
	for _, row := range append([]gridRow{{Cells: titles(g), Tone: strong}}, g.Rows...) {
		for _, cells := range breakRow(widths, row.Cells) {
			lines.add(row.Tone, cells...)
		}
	}
	for i := range lines.Columns {
		lines.align(i)
	}
	t.block()
	for _, line := range lines.Rows {
		t.line(colors[line.Tone], strings.TrimRight(strings.Join(line.Cells, gutter), " "))
	}
}

func titles(g grid) []string {
	var cells []string
	for _, c := range g.Columns {
		cells = append(cells, c.Title)
	}
	return cells
}

// fitNames keeps each row on one line. The kernels' names get the room that the other columns leave, and where that is too
// little to read them, the places give way.
func fitNames(g grid) grid {
	const readable, narrowest, roomToWrap = 26, 16, 30
	at := slices.IndexFunc(g.Columns, func(c heading) bool { return c.Name })
	if at < 0 {
		return g
	}
	room := pageWidth
	for i, c := range g.Columns {
		if w := g.width(i); i != at && c.Wraps {
			room -= len(gutter) + min(w, roomToWrap)
		} else if i != at {
			room -= len(gutter) + w
		}
	}
	names := g.column(at)
	needed := slices.Max(order.Map(names, func(name string) int { return fit.Width(fit.WithoutArguments(name)) }))
	if lack := min(readable, needed) - room; lack > 0 && at+1 < len(g.Columns) && g.Columns[at+1].Place {
		was := g.width(at + 1)
		g.setColumn(at+1, order.Map(g.column(at+1), func(place string) string { return fit.Text(clean(place), max(was-lack, narrowest)) }))
		room += was - g.width(at+1)
	}
	room = max(room, narrowest)
	g.setColumn(at, order.Map(fit.Names(names, room), func(name string) string { return fit.Text(name, room) })) // a row has its study's number too
	g.Columns[at].Least = room
	return g
}

// fold writes the parameters in front of the bounds, where there is no room for a column each.
func fold(g grid) grid {
	n := slices.IndexFunc(g.Columns, func(c heading) bool { return !c.Param })
	folded := grid{Columns: append([]heading{{Title: "params, " + g.Columns[n].Title, Wraps: true}}, g.Columns[n+1:]...)}
	for _, row := range g.Rows {
		var words []string
		for i, value := range row.Cells[:n] {
			if value != "" {
				words = append(words, g.Columns[i].Title+"="+value)
			}
		}
		folded.add(row.Tone, append([]string{strings.Join(append(words, row.Cells[n]), " ")}, row.Cells[n+1:]...)...)
	}
	return folded
}

// width is what a column takes if nothing in it wraps.
func (g *grid) width(i int) int {
	w := fit.Width(clean(g.Columns[i].Title))
	for _, row := range g.Rows {
		w = max(w, fit.Width(clean(row.Cells[i])))
	}
	return min(w, pageWidth)
}

// columnWidths gives the columns' widths. It narrows the widest that can give way until the table fits, and
// breaks a word or a number only when nothing else will do, in which case whole is false.
func columnWidths(g grid) (widths []int, whole bool) {
	const longestWord = 18
	widths, floors := make([]int, len(g.Columns)), make([]int, len(g.Columns))
	total := len(gutter) * (len(g.Columns) - 1)
	for i, c := range g.Columns {
		widths[i] = g.width(i)
		for _, row := range g.Rows {
			for word := range strings.FieldsSeq(clean(row.Cells[i])) {
				floors[i] = min(max(floors[i], fit.Width(word)), longestWord)
			}
		}
		if floors[i] = max(floors[i], c.Least); !c.Wraps && !c.Name {
			floors[i] = widths[i]
		}
		total += widths[i]
	}
	for whole = true; total > pageWidth; total-- {
		i := widest(widths, floors)
		if i < 0 {
			i, whole = widest(widths, make([]int, len(widths))), false
		}
		if i < 0 {
			break
		}
		widths[i]--
	}
	return widths, whole
}

// widest finds the widest column that is above its floor, or gives -1.
func widest(widths, floors []int) int {
	found := -1
	for i, w := range widths {
		if w > floors[i] && (found < 0 || w >= widths[found]) {
			found = i
		}
	}
	return found
}

// breakRow turns a row into lines whose cells fit their columns.
func breakRow(widths []int, cells []string) [][]string {
	var lines [][]string
	for i, cell := range cells {
		for j, part := range fit.Wrap(clean(cell), widths[i]) {
			if j == len(lines) {
				lines = append(lines, make([]string, len(cells)))
			}
			lines[j][i] = part
		}
	}
	return lines
}

// align pads the cells of a column to the widest of them.
func (g *grid) align(i int) {
	most := 0
	for _, cell := range g.column(i) {
		most = max(most, fit.Width(cell))
	}
	for _, row := range g.Rows {
		if padding := strings.Repeat(" ", most-fit.Width(row.Cells[i])); g.Columns[i].Numeric {
			row.Cells[i] = padding + row.Cells[i]
		} else {
			row.Cells[i] += padding
		}
	}
}
