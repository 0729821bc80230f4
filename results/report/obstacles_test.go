package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/results"
)

// lowering gives the first of leverStudies a faster bound that lowers the largest block, in the place of its other levers.
func lowering(s *results.Study) {
	s.Blocks = results.Blocks{Doubt: results.AtRunTime, DoubtAt: results.Place{File: "/src/main.cu", Line: 9}}
	s.Further = []results.Further{{Lever: results.MaxBlock, Winner: s.Candidates[1].ID, Speedup: 1.5, SpeedupLow: 1.4, SpeedupHigh: 1.6, Runs: 6, Reason: "It has more registers."}}
}

func TestNothingIsPromisedThatApplyRefuses(t *testing.T) {
	lambda := results.Place{File: "/src/step.cu", Line: 3}
	for name, test := range map[string]struct {
		change      func(*results.Study)
		want, never []string
	}{
		"a cap on a lambda": {func(s *results.Study) { s.Lambda, s.NoCap = lambda, "a lambda cannot carry a cap" },
			[]string{"40.00 ms (40%) with the blocks.", "__maxnreg__(72) (1.50x) is not written, since a lambda cannot carry a cap."},
			[]string{"tune apply --study", "by a patch"}},
		"a lower max-threads": {lowering,
			[]string{"main.cu:9 is not known until the program runs", "add --max-block 256."}, []string{"__launch_bounds__", "GPU time saved", "`tune apply`"}},
		"a stated block": {func(s *results.Study) { lowering(s); s.Blocks.Stated = 256 },
			[]string{"20.00 ms (20%) by a patch."}, []string{"is not written"}},
		"a library's kernel": {func(s *results.Study) { s.NoPatch = "the kernel belongs to a library" },
			[]string{"20.00 ms (20%) with your edits", "Write it by hand. Or use `tune exec`"}, []string{"by a patch", "shows the patch"}},
	} {
		studies := leverStudies()
		test.change(&studies[0])
		for _, o := range []Options{{Format: Table}, {Format: Markdown}, {Format: HTML}, {Detail: Summary}} {
			out := prose(t, o, studies...)
			for _, words := range slices.Concat(test.want, test.never) {
				if strings.Contains(out, words) != slices.Contains(test.want, words) {
					t.Errorf("%s, %+v: wrong about %q in\n%.1500s", name, o, words, out)
				}
			}
		}
	}
}

func TestALibrarysLambdaGetsItsFrameworksLine(t *testing.T) {
	s := improvedStudy()
	s.Symbol = "_ZN6Kokkos6launchINS_11ParallelForI4FillNS_11RangePolicyIJNS_4CudaEEEEEEEEvv"
	s.Lambda, s.NoPatch = results.Place{File: "/src/step.cu", Line: 3}, "the kernel belongs to Kokkos"
	if advice := LibraryAdvice(&s, s.Winner()); !strings.HasPrefix(advice, "Give the call that runs the lambda at step.cu:3 a policy of its own") {
		t.Errorf("got %q", advice)
	}
	want := []string{"Kokkos::LaunchBounds<256, 1>"}
	if got := paste(&s); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestJSONSaysWhatALowerMaxThreadsNeeds(t *testing.T) {
	s := leverStudies()[0]
	lowering(&s)
	out := prose(t, Options{Format: JSON}, s)
	for _, words := range []string{`"lever": "max-block"`, `"max_block": 256`, `add --max-block 256"`, `"doubt": "run-time"`} {
		if !strings.Contains(out, words) {
			t.Errorf("no %s in\n%s", words, out)
		}
	}
}

func TestWarningsFollowFromTheStudy(t *testing.T) {
	for _, test := range []struct {
		change func(*results.Study)
		want   string
	}{
		{func(*results.Study) {}, ""},
		{func(s *results.Study) { s.Baseline().Bound = bound(512, 0) }, "The winner lowers the largest block from 512 threads to 256"},
		{func(s *results.Study) {
			s.Baseline().Bound, s.Warnings = bound(512, 0), []string{"The winner lowers max-threads."}
		}, "The winner lowers max-threads."},
		{func(s *results.Study) { s.Winner().Output = results.WithinTolerance }, "The winner's output is within tolerance"},
		{func(s *results.Study) {
			s.Winner().Output, s.Workloads[0].Launch.Grid = results.WithinTolerance, gpu.Dim{}
		}, ""},
		{func(s *results.Study) { s.Winner().Output = results.Unchecked }, "The winner's output was not compared in full"},
		{func(s *results.Study) {
			s.Winner().Output, s.Application.InProgram = results.Unchecked, &results.Trial{}
		}, "The winner's output was not compared in full: the kernel"},
		{func(s *results.Study) { s.Finished = time.Time{} }, "It has not been timed in the program yet."},
	} {
		s := programStudies()[1]
		if s.Warnings, s.Application.InProgram = nil, nil; test.want == "" {
			s.Application = nil
		}
		test.change(&s)
		if got := warningsOf(&s); len(got) != min(len(test.want), 1) || !strings.HasPrefix(strings.Join(got, ""), test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
