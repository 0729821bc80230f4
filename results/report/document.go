package report

import (
	"fmt"
	"slices"

	"lbtune/results"
)

// layout is a format for reading from top to bottom. Each call adds a block, or none if it has no text.
type layout interface {
	heading(text string, t tone)
	paragraphs(t tone, texts ...string)
	source(lines []string)
	table(g grid) error
}

// mostTables is the most studies whose rows anyone will scroll through.
const mostTables = 100

func writeDocument(l layout, studies []results.Study) error {
	views := viewsOf(studies)
	if len(views) == 0 {
		l.paragraphs(neutral, "No studies.")
	}
	if len(views) > 1 {
		if err := l.table(summary(views)); err != nil {
			return err
		}
	}
	l.paragraphs(neutral, overview(views)...)
	brief := len(views) > mostTables
	if brief {
		l.paragraphs(quiet, fmt.Sprintf("With %d studies, each one's rows are left out. For them: tune report --kernel NAME, or --format csv", len(views)))
	}
	for _, v := range views {
		if len(views) > 1 && v.skipped() {
			continue
		}
		if err := writeStudy(l, v, brief); err != nil {
			return err
		}
	}
	return nil
}

// overview is the sentences that follow a summary.
func overview(views []*view) []string {
	if len(views) < 2 {
		return nil
	}
	return slices.Concat(savings(views), omissions(views))
}

// skipped reports whether the summary says all there is to say, as of a library's kernel without source.
func (v *view) skipped() bool {
	return v.Application != nil && v.Verdict != nil && v.NotTimed != "" && len(v.Candidates)+len(v.Warnings) == 0
}

func writeStudy(l layout, v *view, brief bool) error {
	l.heading(v.headline(), v.tone())
	l.paragraphs(neutral, v.reasons()...)
	l.source(v.paste())
	var warnings []string
	for _, w := range v.Warnings {
		warnings = append(warnings, "Warning: "+w)
	}
	l.paragraphs(caution, warnings...)
	if context := v.context(); context != "" {
		l.paragraphs(quiet, context)
	}
	if !brief && len(v.Candidates) > 0 {
		g := v.grid()
		if err := l.table(g); err != nil {
			return err
		}
		l.paragraphs(quiet, v.legend(g)...)
	}
	l.paragraphs(neutral, v.details()...)
	return nil
}
