package execute

import (
	"path/filepath"
	"strings"
	"testing"

	"lbtune/results"
)

// The swap itself is tested in package app, which has the stand-in driver.
func TestAWinnerThatCannotBeSwappedInIsNamed(t *testing.T) {
	for want, application := range map[string]*results.Application{
		"left out k: it gained only in a replay": {},
		"does not say which image":               {InProgram: &results.Trial{Runs: 4}},
	} {
		var said string
		o := Options{DB: filepath.Join(t.TempDir(), "tune.db"), Say: func(sentence string) { said += sentence }}
		s := results.Study{Kernel: "k", Application: application, Candidates: []results.Candidate{{ID: 1}}, Verdict: &results.Verdict{Kind: results.Improved, Winner: 1}}
		if targets := o.targets([]results.Study{s}); len(targets) > 0 || !strings.Contains(said, want) {
			t.Errorf("got %d images and %q, want %q", len(targets), said, want)
		}
	}
}
