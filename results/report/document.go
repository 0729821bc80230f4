package report

import (
	"fmt"

	"lbtune/internal/order"
	"lbtune/results"
)

// layout is a format for reading from top to bottom. Each call adds a block, or none if it has no text.
type layout interface {
	// title names a part of the summary, heading a study, and caption a table.
	title(text string)
	heading(text string, t tone, anchor string)
	caption(text string)
	paragraphs(t tone, texts ...string)
	source(lines []string)
	table(g grid)
}

// canvas is a layout that has figures too.
type canvas interface{ draw(figures) }

// tone is how a piece of a report should strike the eye.
type tone string

const (
	neutral tone = ""
	strong  tone = "strong"
	good    tone = "good"
	caution tone = "caution"
	bad     tone = "bad"
	quiet   tone = "quiet"
)

// mostTables is the most studies whose rows anyone will scroll through. A page has links instead.
const mostTables = 100

// writeDocument writes the summary, unless one study's verdict says it all, and then the studies.
func writeDocument(l layout, studies []results.Study, o Options) {
	if len(studies) == 0 {
		l.paragraphs(neutral, "No studies.")
	}
	all := studies
	if !o.Partial {
		all = withKernelsLeftOut(studies)
	}
	views := viewsOf(all)
	programs, winners := programsOf(all), len(filter(views, (*view).gained))
	var sections []*view
	for i, v := range views {
		v.standIn, v.library = i >= len(studies), libraryOf(v.Study, programs)
		if o.Detail == Full && !v.skipped() && !v.standIn || o.Detail == Winners && v.gained() && (winners == 1 || v.NoPatch != "" || v.Obstacle(v.Gains()[0].Candidate) != results.NoObstacle) {
			v.anchor, sections = fmt.Sprint("study-", len(sections)), append(sections, v)
		}
	}
	if len(views) != 1 || views[0].Application != nil || o.Detail != Full || o.Format == HTML {
		writeSummary(l, views, programs, o)
	}
	tables := len(sections) <= mostTables || o.Format == HTML
	if o.Detail == Full && !tables {
		l.paragraphs(quiet, fmt.Sprintf("With %d studies, each one's rows are left out. For them: tune report --kernel NAME, or --format csv", len(sections)))
	}
	for _, v := range sections {
		writeVerdict(l, verdict{v}, o.Detail == Full)
		if o.Detail == Full {
			writeCandidates(l, v, tables)
		}
	}
}

// writeVerdict gives, unless it is in full, only what won and how to have it.
func writeVerdict(l layout, v verdict, full bool) {
	l.heading(v.headline(), v.tone(), v.anchor)
	lines := v.reasons()
	if full {
		lines = append(lines, v.asides()...)
	}
	l.paragraphs(neutral, lines...)
	l.source(paste(v.Study))
	l.paragraphs(caution, order.Map(v.warnings, func(w string) string { return "Warning: " + w })...)
}

func writeCandidates(l layout, v *view, tables bool) {
	if context := (verdict{v}).context(); context != "" {
		l.paragraphs(quiet, context)
	}
	t := newCodeTable(v)
	if tables && len(v.Candidates) > 0 {
		if c, draws := l.(canvas); draws {
			c.draw(figures{t})
		}
		g := t.grid()
		l.table(g)
		l.paragraphs(quiet, t.legend(g)...)
	}
	l.paragraphs(neutral, t.details()...)
	if g := t.leverGrid(); tables && len(g.Rows) > 0 {
		l.caption("Beyond the bound")
		l.table(g)
	}
}
