package report

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"lbtune/results"
)

// prose gives a report for people without its line breaks and escapes.
func prose(t *testing.T, o Options, studies ...results.Study) string {
	t.Helper()
	return strings.Join(strings.Fields(strings.ReplaceAll(html.UnescapeString(render(t, o, studies...)), `\`, "")), " ")
}

func TestEachWarningIsGivenOnce(t *testing.T) {
	studies := programStudies()
	studies[0].Warnings = append(studies[0].Warnings, "Managed memory.")
	studies[2].Warnings = append(studies[2].Warnings, "Managed memory.")
	for _, format := range []Format{Table, Markdown, HTML} {
		for _, detail := range []Detail{Full, Winners, Summary} {
			out := prose(t, Options{Format: format, Detail: detail}, studies...)
			throttled := map[bool]string{true: "Warning: The card throttled.", false: "1 warning about kernels that have no winner"}[detail == Full]
			for _, words := range []string{"Another input may need more", "could not be compared", "Managed memory", "Warning for studies 1, 3: Managed", throttled} {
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
	for _, words := range []string{"not started", "Total GPU time saved", "speed-up"} {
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
			"210.0 ms (21%), on this input. Measured in the program: GPU time 1000 ms -> 790.0 ms; whole run 2100 ms -> 1900 ms.", "from replays"},
		"a whole run that follows the GPU": {func(s []results.Study) []results.Study { return s }, "whole run 2100 ms -> 1900 ms.", "does not explain"},
		"a whole run that is slower": {func(s []results.Study) []results.Study { s[0].Application.Program.Wall.AfterMS = 2190; return s },
			"whole run 2100 ms -> 2190 ms. The GPU time does not explain the change in the whole run", "from replays"},
		"a whole run that gains too much": {func(s []results.Study) []results.Study { s[0].Application.Program.Wall.AfterMS = 1600; return s },
			"whole run 2100 ms -> 1600 ms. The GPU time does not explain the change in the whole run", "from replays"},
		"slower together": {func(s []results.Study) []results.Study { s[0].Application.Program.GPU.AfterMS = 1010; return s },
			"No GPU time saved in ./simulate input.dat. Measured", "Total"},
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
		"the hottest not reached": {func(s []results.Study) []results.Study { return s[2:3] }, "Still undecided: 6 kernels, with 81% of the GPU time.", "No GPU time saved"},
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
