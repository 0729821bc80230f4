package report

import (
	"slices"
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
	// LongName takes the place of its name where there is room.
	LongName string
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
