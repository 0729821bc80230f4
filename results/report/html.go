package report

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"lbtune/internal/fit"
	"lbtune/internal/order"
	"lbtune/results"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"clean": clean, "stretches": stretches}).Parse(pageSource))
	})
)

// stretch is a part of a sentence, which is code if it stood between backquotes.
type stretch struct {
	Text string
	Code bool
}

func stretches(text string) (list []stretch) {
	parts := strings.Split(clean(text), "`")
	if len(parts)%2 == 0 { // a compiler's message may quote `like this'
		return []stretch{{Text: clean(text)}}
	}
	for i, part := range parts {
		list = append(list, stretch{part, i%2 == 1})
	}
	return list
}

// page lays a report out as HTML, with a template of page.html for each block. It has no script, and loads nothing.
type page struct {
	out       io.Writer
	err       error
	inSection bool
}

func writeHTML(w io.Writer, studies []results.Study, o Options) error {
	p := &page{out: w}
	p.block("start", template.CSS(pageStyle))
	writeDocument(p, studies, o)
	p.block("end", p.inSection)
	return p.err
}

func (p *page) block(name string, data any) {
	p.err = cmp.Or(p.err, pageTemplate().ExecuteTemplate(p.out, name, data))
}

func (p *page) title(text string) { p.block("title", text) }

func (p *page) caption(text string) { p.block("caption", text) }

func (p *page) heading(text string, t tone, anchor string) {
	p.block("heading", map[string]any{"Text": text, "Tone": t, "Anchor": anchor, "InSection": p.inSection})
	p.inSection = true
}

func (p *page) paragraphs(t tone, texts ...string) {
	p.block("paragraphs", map[string]any{"Tone": t, "Texts": texts})
}

func (p *page) source(lines []string) { p.block("source", lines) }

func (p *page) table(g grid) {
	const longestName = 72
	class := "codes"
	if at := slices.IndexFunc(g.Columns, func(c heading) bool { return c.Name }); at >= 0 {
		class = "summary"
		g.setColumn(at, fit.Names(order.Map(g.Rows, func(row gridRow) string { return row.LongName }), longestName))
	}
	p.block("table", map[string]any{"Class": class, "Columns": g.Columns, "Rows": g.Rows})
}

func (p *page) draw(f figures) {
	p.block("figures", map[string]any{"Charts": f.charts(), "HeatMap": f.heatMap(), "Timed": f.timed, "Won": f.is(results.Improved)})
	p.caption("Each distinct code")
}
