package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"sync"

	"lbtune/results"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"clean": clean}).Parse(pageSource))
	})
)

// page is what page.html shows. It has no script, and loads nothing.
type page struct {
	Style template.CSS
	document
	detail Detail
}

type section struct {
	Anchor, Headline, Context                 string
	Tone                                      tone
	Reasons, Paste, Warnings, Legend, Details []string
	Timed                                     bool
	Charts                                    []*chart
	HeatMap                                   *heatMap
	Grid, Levers                              grid
}

func writeHTML(w io.Writer, studies []results.Study, o Options) error {
	const longest = 72
	d := newDocument(studies, o)
	for _, part := range d.Parts {
		at := slices.IndexFunc(part.Grid.Columns, func(c heading) bool { return c.Name })
		part.Grid.setColumn(at, abbreviate(part.Grid.column(at), longest))
	}
	return pageTemplate().Execute(w, page{template.CSS(pageStyle), d, o.Detail})
}

// Sections draws one study at a time.
func (p page) Sections() func(yield func(section) bool) {
	return func(yield func(section) bool) {
		for _, v := range p.views {
			s := section{Anchor: v.anchor, Headline: v.headline(), Tone: v.tone(), Reasons: v.reasons(), Paste: v.paste(), Warnings: v.warnings}
			if p.detail == Full {
				s.Context, s.Timed, s.Charts, s.HeatMap, s.Grid = v.context(), v.timed, v.charts(), v.heatMap(), v.grid()
				s.Legend, s.Details, s.Levers = v.legend(s.Grid), v.details(), v.leverGrid()
			}
			if !yield(s) {
				return
			}
		}
	}
}
