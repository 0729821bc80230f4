package main

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results/report"
)

func TestReportReplacesOnlyAnEarlierReport(t *testing.T) {
	w := releasedWorkbench(t, "database.sql")
	for extension, format := range map[string]string{".txt": "table", ".MD": "markdown", ".html": "html", ".json": "json", ".csv": "csv"} {
		path := filepath.Join(w.dir, "report"+extension)
		for _, selection := range []string{"--study=2", "--study=2,3", "--study=1", "--study=1,3", "--all"} { // each starts in another way
			w.tune(0, "report", selection, "-o", path)
			if want, _ := w.tune(0, "report", selection, "--format", format); testenv.Read(t, path) != want {
				t.Errorf("%s is not the %s report of %s", path, format, selection)
			}
		}
		notes := "# My notes\n\nLast night gave this:\n\n" + testenv.Read(t, path)
		testenv.Write(t, w.dir, filepath.Base(path), notes)
		if _, errs := w.tune(2, "report", "-o", path); testenv.Read(t, path) != notes || !strings.Contains(errs, "--force") {
			t.Errorf("%s was replaced, or the refusal names no way out: %s", path, errs)
		}
		w.tune(0, "report", "-o", path, "--force")
		w.tune(2, "report", "--format", format, "-o", w.db)
	}
}

func TestEachGoldenReportIsKnownForOne(t *testing.T) {
	for extension, format := range map[string]report.Format{"txt": report.Table, "md": report.Markdown} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(t), "results", "report", "testdata", "*."+extension))
		for _, path := range paths {
			if text, known := testenv.Read(t, path), reportKinds[format].Pattern; !known.MatchString(text) || known.MatchString("Notes on sm_90\n\nIt gave:\n\n"+text) {
				t.Errorf("%s is not taken for a report, or a page that quotes it is", path)
			}
		}
	}
}

func TestReportSummary(t *testing.T) {
	w := releasedWorkbench(t, "database.sql")
	summary, _ := w.tune(0, "report", "--summary")
	if !strings.Contains(summary, "none -> (256,1)") || !strings.Contains(summary, "from replays") || strings.Contains(summary, "regs") {
		t.Errorf("got\n%s", summary)
	}
	w.tune(2, "report", "--summary", "--format=json")
}
