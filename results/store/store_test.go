package store

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/results"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, status int, words string) {
	t.Helper()
	if err == nil || fault.ExitStatus(err) != status || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v (status %d), want status %d and %q", err, fault.ExitStatus(err), status, words)
	}
}

func openAt(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func fresh(t testing.TB) *Store { return openAt(t, filepath.Join(t.TempDir(), "tune.db")) }

func all(t testing.TB, s *Store) []results.Study {
	t.Helper()
	studies, err := s.Studies(t.Context(), Filter{All: true})
	check(t, err)
	return studies
}

func newStudy(kernel string) *results.Study {
	return &results.Study{
		Key: "key of " + kernel, Kernel: kernel, Symbol: "_Z" + kernel, Arch: "sm_90", Vendor: gpu.NVIDIA,
		Build: results.Build{Source: "/src/k.cu", SourceHash: "hash"}, Device: &results.Device{Name: "Test GPU"},
	}
}

// newCandidate makes up a timed candidate. The 0th is a baseline.
func newCandidate(i int) *results.Candidate {
	ms := 1 + float64(i*7919%1009)/1024
	return &results.Candidate{
		Bound: gpu.Bound{MaxThreads: 256 + i%25*32, MinResident: i / 25 % 4}, Baseline: i == 0, Status: results.OK,
		Params: results.Params{"TILE": int64(i / 100), "UNROLL": 4}, Notes: []results.Note{results.Spills},
		Resources: &gpu.Resources{Registers: 32 + i%25*8, SpillStoreBytes: 8 * (i % 25)},
		Occupancy: &gpu.Occupancy{Blocks: 2, Fraction: 0.25, Limit: gpu.LimitRegisters},
		CodeHash:  fmt.Sprintf("%032x", i/4), Output: results.Identical, TimeMS: ms, LowMS: ms - 0.01, HighMS: ms + 0.01,
		Timings: []results.Timing{{Workload: "large", MedianMS: ms, LowMS: ms - 0.01, HighMS: ms + 0.01, Samples: 12}},
	}
}

// grow adds n candidates to a study, each with a sample.
func grow(t testing.TB, s *Store, study *results.Study, n int) {
	t.Helper()
	check(t, s.SaveStudy(t.Context(), study))
	var candidates []*results.Candidate
	for i := range n {
		candidates = append(candidates, newCandidate(len(study.Candidates)+i))
	}
	check(t, s.SaveCandidates(t.Context(), study.ID, candidates...))
	var samples []results.Sample
	for _, c := range candidates {
		study.Candidates = append(study.Candidates, *c)
		samples = append(samples, results.Sample{Candidate: c.ID, Workload: "large", Phase: results.Race, MS: c.TimeMS})
	}
	check(t, s.AddSamples(t.Context(), study.ID, samples))
}

// populate gives every field under v a value of its own, so that a field without a column fails a test.
func populate(v reflect.Value, n *int) {
	*n++
	if p, ok := v.Addr().Interface().(*time.Time); ok {
		*p = time.Unix(1_800_000_000+int64(*n), int64(*n)).UTC()
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprintf("'); DROP TABLE studies; -- \"%d\" <核>\n", *n))
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(*n))
	case reflect.Float64:
		v.SetFloat(float64(*n) / 3)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem(), n)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		populate(key, n)
		populate(value, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			populate(v.Index(i), n)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			populate(v.Field(i), n)
		}
	default:
		panic("cannot populate " + v.Type().String())
	}
}

func populated[T any](n int) *T {
	p := new(T)
	populate(reflect.ValueOf(p).Elem(), &n)
	return p
}

func TestEveryFieldSurvivesInsertAndUpdate(t *testing.T) {
	s, ctx := fresh(t), t.Context()
	var studyID int64
	var ids [2]int64
	empty := &results.Study{Candidates: make([]results.Candidate, 1), FurtherCandidates: []results.Candidate{{MaxRegisters: 1}}}
	for _, want := range []*results.Study{populated[results.Study](0), populated[results.Study](1000), empty} {
		want.Candidates, want.FurtherCandidates = want.Candidates[:1], want.FurtherCandidates[:1]
		bound, further := &want.Candidates[0], &want.FurtherCandidates[0]
		bound.MaxRegisters, bound.Block = 0, gpu.Dim{}
		want.ID, bound.ID, further.ID = studyID, ids[0], ids[1]
		check(t, s.SaveStudy(ctx, want))
		check(t, s.SaveCandidates(ctx, want.ID, bound, further))
		studyID, ids = want.ID, [2]int64{bound.ID, further.ID}

		got := all(t, s)
		if len(got) != 1 || time.Since(got[0].Updated).Abs() > time.Hour {
			t.Fatalf("got %+v, want one study, updated now", got)
		}
		if want.Updated = got[0].Updated; !reflect.DeepEqual(got[0], *want) {
			t.Fatalf("got\n%+v\nwant\n%+v", got[0], *want)
		}
	}
	want := *populated[[]results.Sample](0)
	want[0].Candidate, want[1].Candidate = ids[1], ids[0]
	check(t, s.AddSamples(ctx, studyID, want))
	if got, err := s.Samples(ctx, studyID); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestFailedWriteChangesNothing(t *testing.T) {
	s, a, b := fresh(t), newStudy("a"), newStudy("b")
	grow(t, s, a, 1)
	grow(t, s, b, 1)
	before, added := all(t, s), newCandidate(1)
	wantError(t, s.SaveCandidates(t.Context(), a.ID, added, &b.Candidates[0]), 3, "not there")
	wantError(t, s.SaveCandidates(t.Context(), 99, added), 3, "not there")
	wantError(t, s.AddSamples(t.Context(), a.ID, []results.Sample{{Candidate: 99}}), 3, "FOREIGN KEY")
	if added.ID != 0 || !reflect.DeepEqual(all(t, s), before) {
		t.Errorf("a failed write left ID %d or changed the database", added.ID)
	}
}

func TestVerdictIsSavedWithItsCandidatesOrNotAtAll(t *testing.T) {
	s, study := fresh(t), newStudy("k")
	grow(t, s, study, 2)
	before, winner, added := all(t, s), &study.Candidates[1], newCandidate(2)
	study.Verdict, winner.TimeMS = &results.Verdict{Kind: results.Improved, Winner: winner.ID}, 0.5
	wantError(t, s.SaveVerdict(t.Context(), study, winner, added, &results.Candidate{ID: 99}), 3, "not there")
	if added.ID != 0 || !reflect.DeepEqual(all(t, s), before) {
		t.Error("a failed write left a part behind")
	}
	check(t, s.SaveVerdict(t.Context(), study, winner, added))
	if got := all(t, s)[0]; got.Winner().TimeMS != 0.5 || got.Candidate(added.ID) == nil {
		t.Errorf("got %+v", got)
	}
}

func TestWriteOutlivesCancellation(t *testing.T) {
	s := fresh(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check(t, s.SaveStudy(ctx, newStudy("k")))
	if len(all(t, s)) != 1 {
		t.Error("the study is lost")
	}
}

func TestLookUps(t *testing.T) {
	s, ctx, first, second := fresh(t), t.Context(), newStudy("k"), newStudy("k")
	grow(t, s, first, 2)
	grow(t, s, second, 3)
	if got, err := s.FindStudy(ctx, first.Key); err != nil || got.ID != second.ID || len(got.Candidates) != 3 {
		t.Errorf("FindStudy gave %+v, %v; want the second study", got, err)
	}
	if got, err := s.FindStudy(ctx, "other"); got != nil || err != nil {
		t.Errorf("FindStudy of an unknown key gave %+v, %v", got, err)
	}
	if study, c, err := s.Candidate(ctx, first.Candidates[1].ID); err != nil || study.ID != first.ID || !reflect.DeepEqual(*c, first.Candidates[1]) {
		t.Errorf("Candidate gave %+v, %v", c, err)
	}
	_, _, err := s.Candidate(ctx, 99)
	wantError(t, err, 2, "no candidate 99")
	_, err = s.Studies(ctx, Filter{IDs: []int64{first.ID, 99}})
	wantError(t, err, 2, "no study 99")
}
