package report

import (
	_ "embed"
	"html/template"
	"io"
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
	Style    template.CSS
	Summary  grid
	Overview []string
	views    []*view
}

type section struct {
	Number                                    int
	Headline, Context                         string
	Tone                                      tone
	Reasons, Paste, Warnings, Legend, Details []string
	Timed                                     bool
	Charts                                    []*chart
	HeatMap                                   *heatMap
	Grid                                      grid
}

func writeHTML(w io.Writer, studies []results.Study) error {
	views := viewsOf(studies)
	return pageTemplate().Execute(w, page{Style: template.CSS(pageStyle), Summary: summary(views), Overview: overview(views), views: views})
}

// Sections draws one study at a time.
func (p page) Sections() func(yield func(section) bool) {
	return func(yield func(section) bool) {
		for i, v := range p.views {
			g := v.grid()
			if !yield(section{
				Number: i, Headline: v.headline(), Context: v.context(), Tone: v.tone(),
				Reasons: v.reasons(), Paste: v.paste(), Warnings: v.Warnings, Legend: v.legend(g), Details: v.details(),
				Timed: v.timed, Charts: v.charts(), HeatMap: v.heatMap(), Grid: g,
			}) {
				return
			}
		}
	}
}
