package report

import (
	"fmt"

	"lbtune/results"
)

// layout is a format for reading from top to bottom. Each call adds a block, or none if it has no text.
type layout interface {
	// title names a part of the summary, and heading a study.
	title(text string)
	heading(text string, t tone)
	paragraphs(t tone, texts ...string)
	source(lines []string)
	table(g grid) error
}

// mostTables is the most studies whose rows anyone will scroll through.
const mostTables = 100

// document is a report for people, before layout.
type document struct {
	// summary has no parts if one study's verdict says it all.
	summary
	// views are the studies that follow the summary.
	views []*view
}

func newDocument(studies []results.Study, o Options) document {
	all := studies
	if !o.Partial {
		all = withKernelsLeftOut(studies)
	}
	views := viewsOf(all)
	for _, v := range views[len(studies):] {
		v.standIn = true
	}
	if len(views) == 1 && views[0].Application == nil && o.Detail == Full && o.Format != HTML {
		return document{views: views}
	}
	d := document{views: filter(views, func(v *view) bool { return v.printed(o.Detail) })}
	for i, v := range d.views {
		v.anchor = fmt.Sprint("study-", i)
	}
	d.summary = summarize(views, programsOf(all), o)
	return d
}

// printed reports whether the study gets a section after the summary.
func (v *view) printed(detail Detail) bool {
	return detail == Full && !v.skipped() && !v.standIn || detail == Winners && (v.is(results.Improved) || len(gainsOf(v.Study)) > 0)
}

func writeDocument(l layout, studies []results.Study, o Options) error {
	d := newDocument(studies, o)
	if len(studies) == 0 {
		l.paragraphs(neutral, "No studies.")
	}
	for _, part := range d.Parts {
		if part.Title != "" {
			l.title(part.Title)
		}
		if err := l.table(part.Grid); err != nil {
			return err
		}
		l.paragraphs(strong, part.Total...)
		l.paragraphs(neutral, part.Notes...)
	}
	l.paragraphs(caution, d.Warnings...)
	tables := o.Detail == Full && len(d.views) <= mostTables
	if o.Detail == Full && !tables {
		l.paragraphs(quiet, fmt.Sprintf("With %d studies, each one's rows are left out. For them: tune report --kernel NAME, or --format csv", len(d.views)))
	}
	for _, v := range d.views {
		writeVerdict(l, v)
		if o.Detail != Full {
			continue
		}
		if err := writeCandidates(l, v, tables); err != nil {
			return err
		}
	}
	return nil
}

// skipped reports whether the summary says all there is to say, as of a library's kernel without source.
func (v *view) skipped() bool {
	return v.Application != nil && v.Verdict != nil && v.NotTimed != "" && len(v.Candidates)+len(v.Warnings) == 0
}

func writeVerdict(l layout, v *view) {
	l.heading(v.headline(), v.tone())
	l.paragraphs(neutral, v.reasons()...)
	l.source(v.paste())
	var warnings []string
	for _, w := range v.warnings {
		warnings = append(warnings, "Warning: "+w)
	}
	l.paragraphs(caution, warnings...)
}

func writeCandidates(l layout, v *view, table bool) error {
	if context := v.context(); context != "" {
		l.paragraphs(quiet, context)
	}
	if table && len(v.Candidates) > 0 {
		g := v.grid()
		if err := l.table(g); err != nil {
			return err
		}
		l.paragraphs(quiet, v.legend(g)...)
	}
	l.paragraphs(neutral, v.details()...)
	if g := v.leverGrid(); table && len(g.Rows) > 0 {
		l.paragraphs(quiet, "Beyond the bound:")
		return l.table(g)
	}
	return nil
}
