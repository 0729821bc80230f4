package report

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/results"
)

// prose gives a report for people without its line breaks and escapes.
func prose(t *testing.T, o Options, studies ...results.Study) string {
	t.Helper()
	plain := strings.NewReplacer(`\`, "", "<code>", "`", "</code>", "`").Replace(render(t, o, studies...))
	return strings.Join(strings.Fields(html.UnescapeString(plain)), " ")
}

func TestTheSummaryOfAHIPProgramMissesNoReplay(t *testing.T) {
	for vendor, want := range map[gpu.Vendor]bool{gpu.NVIDIA: true, gpu.AMD: false} {
		studies := manyStudies(3)
		studies[2].Vendor, studies[2].Application.NoReplay = vendor, "it cannot be"
		if got := prose(t, Options{Detail: Summary}, studies...); strings.Contains(got, "Not replayed") != want {
			t.Errorf("%v: got %s", vendor, got)
		}
	}
}

func TestEachWarningIsGivenOnce(t *testing.T) {
	studies := programStudies()
	studies[0].Warnings = append(studies[0].Warnings, "Managed memory.")
	studies[2].Warnings = append(studies[2].Warnings, "Managed memory.")
	for _, format := range []Format{Table, Markdown, HTML} {
		for _, detail := range []Detail{Full, Winners, Summary} {
			out := prose(t, Options{Format: format, Detail: detail}, studies...)
			if n := strings.Count(out, "Another input may need more"); (n > 0) != (detail == Full) || strings.Contains(out, "Warning: Every") {
				t.Errorf("%s at detail %d gives a remark that asks for nothing %d times", format, detail, n)
			}
			throttled := map[bool]string{true: "Warning: The card throttled.", false: "1 more note"}[detail == Full]
			for _, words := range []string{"could not be compared", "Managed memory", "Warning for studies 1, 3: Managed", throttled} {
				if n := strings.Count(out, words); n != 1 {
					t.Errorf("%s at detail %d says %q %d times", format, detail, words, n)
				}
			}
		}
	}
	if len(studies[0].Warnings) != 2 || studies[0].Warnings[0] == "" {
		t.Errorf("printing changed the records: %q", studies[0].Warnings)
	}
}

func TestKernelsForVariantsOfOneChipAreOneProgram(t *testing.T) {
	mixed := programStudies()
	mixed[1].Arch += "a"
	out, want := prose(t, Options{Detail: Summary}, mixed...), prose(t, Options{Detail: Summary}, programStudies()...)
	for _, words := range []string{"Unfinished", "Total GPU time saved", "speed-up"} {
		if strings.Count(out, words) != strings.Count(want, words) {
			t.Errorf("it says %q more often than for one target:\n%s", words, out)
		}
	}
}

func TestTotalSaysHowItIsKnown(t *testing.T) {
	untried := func(studies []results.Study) { studies[0].Application.Program.GPU.AfterMS = 0 }
	for name, test := range map[string]struct {
		change      func([]results.Study) []results.Study
		want, never string
	}{
		"trial": {func(s []results.Study) []results.Study { return s },
			"210.0 ms (21%) by a patch. Measured in the program: GPU time 1000 ms -> 790.0 ms; whole run 2100 ms -> 1900 ms.", "from replays"},
		"a whole run that follows the GPU": {func(s []results.Study) []results.Study { return s }, "whole run 2100 ms -> 1900 ms.", "took longer"},
		"a whole run that is slower": {func(s []results.Study) []results.Study { s[0].Application.Program.Wall.AfterMS = 2190; return s },
			"whole run 2100 ms -> 2190 ms. The whole run took longer", "from replays"},
		"runs that ended early": {func(s []results.Study) []results.Study { s[0].Application.Program.Wall.AfterMS = 0; return s },
			"Scaled from runs that ended early: GPU time 1000 ms -> 790.0 ms.", "whole run"},
		"slower together": {func(s []results.Study) []results.Study { s[0].Application.Program.GPU.AfterMS = 1010; return s },
			"No GPU time saved by the winners together. Measured", "Total"},
		"never all at once": {func(s []results.Study) []results.Study { untried(s); return s }, "the sum of the kernels' gains", "Measured"},
		"one only replayed": {func(s []results.Study) []results.Study { untried(s); s[1].Application.InProgram = nil; return s },
			"a figure from replays of single kernels", "Measured"},
		"an earlier run's winner": {func(s []results.Study) []results.Study {
			s[1].Application.Program, s[0].Updated = &results.Program{}, time.Now()
			return s
		}, "That leaves out what earlier runs gained on rush_larsen (study 2).", "from replays"},
		"a replaced study": {func(s []results.Study) []results.Study {
			untried(s)
			again := s[1]
			again.ID = 9
			return []results.Study{s[1], again}
		}, "34.48 ms (3.4%)", "Measured"},
		"the hottest not reached": {func(s []results.Study) []results.Study { return s[2:3] }, "more, with 81% of the GPU time. If the run has ended", "No GPU time saved"},
	} {
		if out := prose(t, Options{Detail: Summary}, test.change(programStudies())...); !strings.Contains(out, test.want) || strings.Contains(out, test.never) {
			t.Errorf("%s: want %q and not %q in\n%s", name, test.want, test.never, out)
		}
	}
}

func TestSelectionCallsNoOtherKernelUntuned(t *testing.T) {
	out := prose(t, Options{Partial: true}, programStudies()[1])
	if strings.Contains(out, "not started") || strings.Contains(out, "GPU time saved") || !strings.Contains(out, "1.49x winner") ||
		!strings.Contains(out, "those of a replay") {
		t.Errorf("got %s", out)
	}
}

func TestKernelTimedOnlyInItsProgram(t *testing.T) {
	out := prose(t, Options{Partial: true}, programStudies()[3])
	if strings.Contains(out, "replay") || !strings.Contains(out, "1.06x winner") || !strings.Contains(out, "mean of a launch in the program") {
		t.Errorf("got %s", out)
	}
}

func TestSourceThatCannotLaunchHasNoSpeedup(t *testing.T) {
	s := programStudies()[0]
	s.Application.InProgram, s.Application.Program = nil, nil
	own := s.Baseline()
	own.Status, own.TimeMS, own.LowMS, own.HighMS, own.Timings = results.LaunchError, 0, 0, 0, nil
	for _, format := range []Format{Table, Markdown, HTML} {
		out := prose(t, Options{Format: format}, s)
		if bad := regexp.MustCompile(`NaN|\bInf|\d\.\d\dx|Total GPU`).FindString(out); bad != "" || !strings.Contains(out, "improved, and the source as written cannot launch") {
			t.Errorf("%s prints %q in\n%s", format, bad, out)
		}
	}
}

func TestJSONOfAProgram(t *testing.T) {
	var got struct {
		Studies  []struct{ Application map[string]any }
		Programs []map[string]any
	}
	studies := append(programStudies(), applicationStudies()[0], amdStudy())
	studies[6].Application.Command = []string{"./old"}
	if err := json.Unmarshal([]byte(render(t, Options{Format: JSON}, studies...)), &got); err != nil || len(got.Studies) != 8 || len(got.Programs) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	trial, present := got.Studies[6].Application["in_program"]
	for want, value := range map[string]any{
		"map[runs:6 speedup:1.16 speedup_high:1.175625 speedup_low:1.144375]":             got.Studies[1].Application["in_program"],
		"[[./simulate input.dat] map[after:790 before:1000] map[after:1900 before:2100]]": []any{got.Programs[0]["command"], got.Programs[0]["gpu_ms"], got.Programs[0]["wall_ms"]},
		"[<nil> true map[after:<nil> before:<nil>]]":                                      []any{trial, present, got.Programs[1]["gpu_ms"]},
	} {
		if fmt.Sprint(value) != want {
			t.Errorf("got %v, want %s", value, want)
		}
	}
}

func TestTheSummaryNamesTheCommandThatCanUseEachWinner(t *testing.T) {
	for name, c := range map[string]struct {
		edit        func(*results.Study)
		apply, exec bool
	}{
		"a bound":                 {func(*results.Study) {}, true, false},
		"no gain":                 {func(s *results.Study) { s.Verdict.Kind = results.Keep }, false, false},
		"another project's file":  {func(s *results.Study) { s.NoPatch = "it is fetched" }, false, true},
		"the same, only replayed": {func(s *results.Study) { s.NoPatch, s.Application.InProgram = "it is fetched", nil }, false, false},
		"a faster bound that lowers the largest block": {func(s *results.Study) {
			s.Further = []results.Further{{Lever: results.MaxBlock, Winner: 3, Speedup: 3, Runs: 4}}
		}, true, true},
	} {
		s := results.Study{
			Candidates: []results.Candidate{{ID: 1, Baseline: true}, {ID: 2, Bound: gpu.Bound{MaxThreads: 1024}}, {ID: 3, Bound: gpu.Bound{MaxThreads: 128}}},
			Verdict:    &results.Verdict{Kind: results.Improved, Winner: 2, Speedup: 2}, Application: &results.Application{Command: []string{"./main"}, InProgram: &results.Trial{Runs: 4}},
			Blocks: results.Blocks{Stated: 1024},
		}
		c.edit(&s)
		said := prose(t, Options{Detail: Summary}, s)
		if strings.Contains(said, "`tune apply`") != c.apply || strings.Contains(said, "`tune exec -- ./main`") != c.exec {
			t.Errorf("%s: it said %q", name, said)
		}
	}
}

// manyStudies are a program's, with winners, blocks, lambdas, libraries' kernels and open verdicts among them.
func manyStudies(kernels int) (studies []results.Study) {
	program := &results.Program{GPU: results.Change{BeforeMS: 1000, AfterMS: 790}, AdvisedGPUMS: 700}
	for i := range kernels {
		kinds := slices.Concat(programStudies()[:5], []results.Study{leverStudies()[0], sweptStudy(), programStudies()[2]})
		s, share := kinds[i%len(kinds)], 0.9/float64(kernels)
		a := valueOf(s.Application)
		a.Command, a.Share, a.TotalMS, a.Program = []string{"./simulate", "input.dat"}, share, 1000*share, program
		s.ID, s.Symbol, s.Application = int64(i+1), fmt.Sprint("_Z", i), &a
		if s.Lambda.Line += i; s.Lambda.File == "" {
			s.Kernel, s.Lambda = fmt.Sprint("physics::advance_cell_centred_values_", i, "<double, 3>"), results.Place{}
		}
		if i == 2 {
			a.Share, a.Limit = max(share, 0.1), results.Limit{Block: gpu.Dim{16, 2}, Grid: gpu.Dim{240, 1920}, KernelMS: 0.28, EmptyMS: 0.279, Larger: gpu.Dim{64, 4}, LargerMS: 0.036}
			s.Blocks.Sites = []results.Place{{File: "/src/main.cu", Line: 12}}
		}
		hot := results.HotKernel{Kernel: s.Kernel, Symbol: s.Symbol, Share: share}
		if i%len(kinds) == len(kinds)-1 {
			hot.Library, hot.Skipped = []string{"cuBLAS", "PyTorch"}[i/len(kinds)%2], "it is a library's own"
		} else {
			studies = append(studies, s)
		}
		program.Kernels = append(program.Kernels, hot)
	}
	return studies
}

func TestTheSummaryIsOneScreen(t *testing.T) {
	for kernels := 1; kernels <= 100; kernels += 1 + kernels/16*6 {
		studies := manyStudies(kernels)
		for i := range studies { // each has a warning of its own, and a long reason
			studies[i].Warnings = []string{fmt.Sprint("Rebuild unit ", i, strings.Repeat(", which is stale", 9), ".")}
		}
		for _, list := range [][]results.Study{manyStudies(kernels), studies} {
			lines := strings.Split(strings.TrimSpace(render(t, Options{Detail: Summary}, list...)), "\n")
			if len(lines) > 40 || kernels <= 15 && len(lines) > 30 || slices.ContainsFunc(lines, func(line string) bool { return fit.Width(line) > 100 }) {
				t.Fatalf("%d kernels take %d lines:\n%s", kernels, len(lines), strings.Join(lines, "\n"))
			}
		}
	}
}

func TestALimitOfTheLaunchComesFirst(t *testing.T) {
	studies := manyStudies(3)
	s := &studies[2]
	if out := prose(t, Options{Detail: Summary}, studies...); !strings.Contains(out, "or 0.03600 ms in blocks of 64x4. Launch larger blocks at main.cu:12") ||
		strings.Index(out, "too small") > strings.Index(out, "speed-up") {
		t.Errorf("got %s", out)
	}
	s.Symbol = "_ZN6Kokkos4Impl33cuda_parallel_launch_local_memoryINS0_11ParallelForI4StepNS_13MDRangePolicyIJNS_4RankILj2ELNS_7IterateE0ELS6_0EEEEEENS_4CudaEEEEEvT_"
	if out := prose(t, Options{Detail: Summary, Partial: true}, studies...); !strings.Contains(out, "Give the MDRangePolicy at main.cu:12 a larger tile, as the argument after its bounds, such as {64, 4}") {
		t.Errorf("got %s", out)
	}
	s.Application.Limit = results.Limit{Block: gpu.Dim{256}, Grid: gpu.Dim{4}, Multiprocessors: 132, KernelMS: 3, EmptyMS: 0.003}
	if out := prose(t, Options{}, studies...); strings.Count(out, "That fills 4 of 132 multiprocessors") != 1 {
		t.Errorf("got %s", out)
	}
}
