package main

import (
	"encoding/json"
	"fmt"
	"testing"

	"lbtune/results"
)

// jsonStudy is the part of the documented JSON that the tests read.
type jsonStudy struct {
	Kernel, Arch string
	Timed        bool
	Verdict      struct {
		jsonBound
		Kind    results.Kind
		Speedup float64
		Reason  string
	}
	Candidates []jsonCandidate
}

type jsonBound struct {
	MaxThreads int `json:"max_threads"`
	MinBlocks  int `json:"min_blocks"`
}

type jsonCandidate struct {
	jsonBound
	ID        int64
	Baseline  bool
	Status    results.Status
	Notes     []results.Note
	Registers int
	Spills    int      `json:"spill_store_bytes"`
	Blocks    int      `json:"blocks_per_sm"`
	CodeHash  string   `json:"code_hash"`
	TimeMS    *float64 `json:"time_ms"`
}

func decodeReport(t *testing.T, text string) []jsonStudy {
	t.Helper()
	var report struct{ Studies []jsonStudy }
	if err := json.Unmarshal([]byte(text), &report); err != nil || len(report.Studies) == 0 {
		t.Fatalf("%v in %s", err, text)
	}
	return report.Studies
}

// row finds the candidate with a bound such as "256,0", or the "baseline".
func (s jsonStudy) row(t *testing.T, bound string) jsonCandidate {
	t.Helper()
	for _, c := range s.Candidates {
		if c.Baseline && bound == "baseline" || !c.Baseline && bound == fmt.Sprintf("%d,%d", c.MaxThreads, c.MinBlocks) {
			return c
		}
	}
	t.Fatalf("%s has no row %s: %+v", s.Kernel, bound, s.Candidates)
	return jsonCandidate{}
}
