package store

import (
	"reflect"
	"testing"

	"lbtune/gpu"
	"lbtune/results"
)

func TestLeversAreStoredInAnUpgradedFileAndMerged(t *testing.T) {
	s, study := openVersion1(t), newStudy("k")
	study.Build.Root, study.Build.Source = "/p", "/p/k.cu"
	check(t, s.SaveStudy(t.Context(), study))
	baseline, capped := &results.Candidate{Baseline: true, Status: results.OK}, &results.Candidate{MaxRegisters: 72, Status: results.OK}
	shaped := &results.Candidate{Block: gpu.Dim{32, 4, 1}, Status: results.OK, Timings: []results.Timing{{Workload: "w", MedianMS: 1, Samples: 6}}}
	check(t, s.SaveCandidates(t.Context(), study.ID, shaped, baseline, capped))
	study.Verdict = &results.Verdict{Kind: results.Keep, Winner: baseline.ID}
	study.Further = []results.Further{{Lever: results.Registers, Reason: "No cap is faster."}, {
		Lever: results.Block, Winner: shaped.ID, Speedup: 1.2, Runs: 4, Sites: []results.Place{{File: "/p/main.cu", Line: 7}},
		FromBlock: gpu.Dim{16, 16, 1}, FromGrids: []gpu.Dim{{8, 8, 1}},
	}}
	check(t, s.SaveStudy(t.Context(), study))

	got := all(t, s)[1]
	if !reflect.DeepEqual(got.Further, study.Further) || len(got.Candidates) != 1 || !reflect.DeepEqual(got.FurtherCandidates, []results.Candidate{*shaped, *capped}) {
		t.Errorf("got %+v", got)
	}
	if file := query(t, s, "SELECT json_extract(further, '$[1].sites[0].file') FROM studies WHERE id = 2"); file[0] != "main.cu" {
		t.Errorf("the launch is stored as in %s", file[0])
	}

	into := fresh(t)
	other := newStudy("other") // so that the IDs differ
	check(t, into.SaveStudy(t.Context(), other))
	grow(t, into, other, 2)
	merge(t, into, s, Merged{Added: 2})
	merged, err := into.FindStudy(t.Context(), study.Key)
	check(t, err)
	if _, c := merged.Gain(results.Block); c == nil || c.ID == shaped.ID || c.Block != shaped.Block || len(merged.FurtherCandidates) != 2 {
		t.Errorf("merged as %+v", merged)
	}
}
