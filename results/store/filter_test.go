package store

import (
	"slices"
	"strings"
	"testing"

	"lbtune/results"
)

func picked(t *testing.T, s *Store, f Filter) (ids []int64) {
	t.Helper()
	studies, err := s.Studies(t.Context(), f)
	check(t, err)
	for _, study := range studies {
		ids = append(ids, study.ID)
	}
	return ids
}

func TestWhichStudyIsCurrent(t *testing.T) {
	untimed := func(s *results.Study) { s.Device, s.Verdict.Kind = nil, results.Shortlist }
	for name, test := range map[string]struct {
		later func(*results.Study)
		want  []int64
	}{
		"timed again":           {func(*results.Study) {}, []int64{2}},
		"being timed again":     {func(s *results.Study) { s.Verdict = nil }, []int64{1}},
		"open":                  {func(s *results.Study) { s.Verdict.Kind = results.Open }, []int64{1}},
		"untimed":               {untimed, []int64{1}},
		"failed":                {func(s *results.Study) { s.Verdict.Kind = results.Failed }, []int64{1}},
		"untimed, edited":       {func(s *results.Study) { untimed(s); s.Build.SourceHash = "other" }, []int64{2}},
		"untimed, other flags":  {func(s *results.Study) { untimed(s); s.Build.Flags = []string{"-DX"} }, []int64{2}},
		"another architecture":  {func(s *results.Study) { s.Arch = "sm_80" }, []int64{1, 2}},
		"another instantiation": {func(s *results.Study) { s.Symbol += "2" }, []int64{1, 2}},
		"another file":          {func(s *results.Study) { s.Build.Source = "/src/other.cu" }, []int64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			s, earlier, later := fresh(t), newStudy("k"), newStudy("k")
			earlier.Verdict, later.Verdict = &results.Verdict{Kind: results.Keep}, &results.Verdict{Kind: results.Keep}
			test.later(later)
			check(t, s.SaveStudy(t.Context(), earlier))
			check(t, s.SaveStudy(t.Context(), later))
			if got := picked(t, s, Filter{}); !slices.Equal(got, test.want) {
				t.Errorf("got %v, want %v", got, test.want)
			}
			if got := picked(t, s, Filter{Latest: true}); got[len(got)-1] != 2 {
				t.Errorf("the latest are %v", got)
			}
			check(t, s.SaveStudy(t.Context(), earlier))
			if got := picked(t, s, Filter{}); got[0] != 1 {
				t.Errorf("after resuming the first, got %v", got)
			}
		})
	}
}

func TestFilter(t *testing.T) {
	s := fresh(t)
	for _, kernel := range []string{"gemm", "gemm", "gemm_fast", "ns::scan<ns::gemm, 4>", "ns::scan<float, 4>", "(anonymous namespace)::f(int)"} {
		check(t, s.SaveStudy(t.Context(), newStudy(kernel)))
	}
	for _, test := range []struct {
		filter Filter
		want   []int64
	}{
		{Filter{Kernel: "gemm"}, []int64{2}},
		{Filter{Kernel: "gemm", All: true}, []int64{1, 2}},
		{Filter{Kernel: "_Zgemm_fast"}, []int64{3}},
		{Filter{Kernel: "scan"}, []int64{4, 5}},
		{Filter{Kernel: "ns::scan<float,4>"}, []int64{5}},
		{Filter{Kernel: "f"}, []int64{6}},
		{Filter{Kernel: "ns"}, nil},
		{Filter{IDs: []int64{3, 1}}, []int64{1, 3}},
		{Filter{Kernel: "gemm", Arch: []string{"gfx942", "SM_90"}}, []int64{2}},
		{Filter{Arch: []string{"sm_80"}}, nil},
	} {
		if got := picked(t, s, test.filter); !slices.Equal(got, test.want) {
			t.Errorf("%+v picked %v, want %v", test.filter, got, test.want)
		}
	}
}

func TestALambdaGoesByItsFunction(t *testing.T) {
	s, study := fresh(t), newStudy("each<react()::{lambda(int)#1}>")
	study.Symbol = "_Z4eachIZ5reactvEUliE_EvT_"
	check(t, s.SaveStudy(t.Context(), study))
	for name, want := range map[string]int{"react": 1, "lambda in react": 1, "each": 1, "diffuse": 0} {
		if got := picked(t, s, Filter{Kernel: name}); len(got) != want {
			t.Errorf("%s picked %v", name, got)
		}
	}
}

func TestArchFindsItsVariants(t *testing.T) {
	s := fresh(t)
	for _, of := range [][2]string{{"a", "sm_90a"}, {"b", "sm_90a"}, {"b", "sm_90"}, {"a", "sm_100f"}, {"a", "gfx90a:xnack+"}} {
		study := newStudy(of[0])
		study.Arch = of[1]
		check(t, s.SaveStudy(t.Context(), study))
	}
	for archs, want := range map[string][]int64{
		"sm_90": {1, 3}, "sm_90a": {1, 2}, "sm_90 sm_90a": {1, 2, 3}, "sm_100": {4}, "sm_100a": nil, "gfx90a": {5}, "gfx90": nil,
	} {
		if got := picked(t, s, Filter{Arch: strings.Fields(archs)}); !slices.Equal(got, want) {
			t.Errorf("%s picked %v, want %v", archs, got, want)
		}
	}
}

func TestFileLocalKernelIsOneKernelInEveryBuild(t *testing.T) {
	s := fresh(t)
	for _, symbol := range []string{"_ZN12_GLOBAL__N_11kEPf", "_ZN36_GLOBAL__N__0a1b2c3d_4_k_cu_0a1b2c3d1kEPf"} {
		study := newStudy("k")
		study.Symbol = symbol
		check(t, s.SaveStudy(t.Context(), study))
	}
	if got := picked(t, s, Filter{}); !slices.Equal(got, []int64{2}) {
		t.Errorf("got %v", got)
	}
}

func TestRelocatedStudiesAreAboutOneFile(t *testing.T) {
	s := fresh(t)
	for _, source := range []string{"/node/k.cu", "/laptop/k.cu"} {
		study := newStudy("k")
		study.Build.Source = source
		check(t, s.SaveStudy(t.Context(), study))
	}
	if got := picked(t, s, Filter{Relocate: func(s *results.Study) { s.Build.Source = "/laptop/k.cu" }}); !slices.Equal(got, []int64{2}) {
		t.Errorf("got %v", got)
	}
}

func TestJobsWithoutASourceDoNotHideEachOther(t *testing.T) {
	s := fresh(t)
	for _, job := range []string{"a/job.yaml", "b/job.yaml", "a/job.yaml"} {
		study := newStudy("job")
		study.Build.Source, study.Job = "", job
		check(t, s.SaveStudy(t.Context(), study))
	}
	if got := picked(t, s, Filter{}); !slices.Equal(got, []int64{2, 3}) {
		t.Errorf("got %v", got)
	}
}
