package report

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func render(t testing.TB, o Options, studies ...results.Study) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, studies, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGolden(t *testing.T) {
	both := []results.Study{improvedStudy(), amdStudy()}
	for name, test := range map[string]struct {
		format  Format
		detail  Detail
		studies []results.Study
	}{
		"improved.txt":    {Table, Full, []results.Study{improvedStudy()}},
		"exhaustive.txt":  {Table, Full, []results.Study{sweptStudy()}},
		"amd.txt":         {Table, Full, []results.Study{amdStudy()}},
		"unfinished.txt":  {Table, Full, []results.Study{searchStudy(4, 2000)}},
		"application.txt": {Table, Full, applicationStudies()},
		"program.txt":     {Table, Winners, programStudies()},
		"program.md":      {Markdown, Summary, programStudies()},
		"summary_1.txt":   {Table, Summary, manyStudies(1)},
		"summary_15.txt":  {Table, Summary, manyStudies(15)},
		"summary_100.txt": {Table, Summary, manyStudies(100)},
		"levers.txt":      {Table, Full, leverStudies()},
		"both.md":         {Markdown, Full, both},
		"both.json":       {JSON, Full, both},
		"both.csv":        {CSV, Full, both},
	} {
		t.Run(name, func(t *testing.T) {
			got, path := render(t, Options{Format: test.format, Detail: test.detail}, test.studies...), filepath.Join("testdata", name)
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("differs from %s (%v); -update rewrites it. Got:\n%s", path, err, got)
			}
		})
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	manual := testenv.Read(t, filepath.Join(testenv.Root(t), "docs", "reference.md"))
	keys := slices.Clone(csvColumns)
	for _, match := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(render(t, Options{Format: JSON}, programStudies()[0], amdStudy(), leverStudies()[0], leverStudies()[1], manyStudies(3)[2]), -1) {
		keys = append(keys, match[1])
	}
	for _, key := range keys {
		if !regexp.MustCompile("[`\"]" + key + "[`\"]").MatchString(manual) {
			t.Errorf("docs/reference.md does not mention %s", key)
		}
	}
}
