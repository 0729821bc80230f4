package report

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/results"
)

var formats = []Format{Table, JSON, CSV, Markdown, HTML}

const markup = "=1+1 </title></td><img src=x onerror=alert(1)>\" | `a` [b](c) \x1b[2J\r\n\u202e核"

// hostileStudy has text wherever a user or a tool can put some.
func hostileStudy(text string) results.Study {
	s := improvedStudy()
	s.Kernel, s.Symbol, s.Arch, s.NotTimed, s.Verdict.Reason, s.Warnings = text, text, text, text, text, []string{text}
	s.Build.Source, s.Build.CompilerVersion, s.Device.Name, s.Workloads[0].Name = text, text, text, text
	s.Defined, s.Application = results.Place{File: text, Line: 1}, &results.Application{Command: []string{text}, Share: 0.5, TotalMS: 1,
		Program: &results.Program{Kernels: []results.HotKernel{{Kernel: text, Symbol: text + "2", Skipped: text}}}}
	for i := range s.Candidates {
		c := &s.Candidates[i]
		c.Detail, c.Log, c.Params, c.Notes = text, text, results.Params{text: int64(i)}, []results.Note{results.Note(text)}
	}
	return s
}

func FuzzAnyTextFitsAndStaysText(f *testing.F) {
	for _, seed := range []string{"", " ", markup, strings.Repeat("核函数", 70), strings.Repeat("ns::a<b, ", 90), strings.Repeat("x", 500), "\xff\u009b\t", "e\u0301👩‍🔬"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		studies := []results.Study{hostileStudy(text), amdStudy()}
		for line := range strings.Lines(render(t, Options{}, studies...)) {
			if twwidth.Width(line) > pageWidth {
				t.Fatalf("%d columns: %s", twwidth.Width(line), line)
			}
		}
		for _, format := range []Format{Table, CSV, Markdown, HTML} {
			out := render(t, Options{Format: format}, studies...)
			if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && (unicode.IsControl(r) || r == '\u202e') }) {
				t.Fatalf("%s lets a control character through", format)
			}
		}
		if !json.Valid([]byte(render(t, Options{Format: JSON}, studies...))) {
			t.Fatal("the JSON is not valid")
		}
	})
}

func TestCSVHoldsNoFormula(t *testing.T) {
	for _, text := range []string{markup, "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"} {
		rows, err := csv.NewReader(strings.NewReader(render(t, Options{Format: CSV}, hostileStudy(text)))).ReadAll()
		if err != nil || len(rows) != 1+len(improvedStudy().Candidates) {
			t.Fatalf("%d rows, %v", len(rows), err)
		}
		for _, cell := range slices.Concat(rows...) {
			if regexp.MustCompile(`^\s*[-+=@]`).MatchString(cell) {
				t.Errorf("a spreadsheet would run %q", cell)
			}
		}
	}
}

func TestMarkdownEscapesMarkup(t *testing.T) {
	for text, want := range map[string]string{
		"scan<T> | *p": `scan\<T\> \| \*p`, "- item": `\- item`, "1. item": `1\. item`, "1.5x faster": "1.5x faster", "# [a](b)": `\# \[a\](b)`,
	} {
		if got := render(t, Options{Format: Markdown}, hostileStudy(text)); !strings.Contains(got, "\n\n"+want+"\n") {
			t.Errorf("%q does not print as %s:\n%s", text, want, got)
		}
	}
}

func TestColorAddsOnlyColor(t *testing.T) {
	plain, colored := render(t, Options{}, applicationStudies()...), render(t, Options{Color: true}, applicationStudies()...)
	if colored == plain || regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(colored, "") != plain {
		t.Errorf("got\n%s", colored)
	}
}

func TestEveryStageOfAStudyPrints(t *testing.T) {
	for _, format := range formats {
		for n := range len(improvedStudy().Candidates) {
			early, late := improvedStudy(), improvedStudy() // late has lost its baseline, or its winner too
			early.Candidates, early.Verdict, late.Candidates = early.Candidates[:n], nil, late.Candidates[n:]
			out := render(t, Options{Format: format}, early, late, results.Study{}) + render(t, Options{Format: format})
			if bad := regexp.MustCompile(`NaN|\bInf|%!|ZgotmplZ`).FindString(out); bad != "" {
				t.Errorf("%s with %d candidates prints %s", format, n, bad)
			}
		}
	}
}

func TestNoiseIsNeverAGain(t *testing.T) {
	for _, test := range []struct {
		ms, high float64
		samples  int
		want     string
	}{
		{0.8, 0.81, 12, "1.25x"}, {0.8, 1.1, 12, "~"}, {0.995, 0.995, 12, "~"}, {0.97, 0.97, 12, "1.03x"}, {0.97, 0.97, 1, "~"},
	} {
		s := newStudy(1, "k")
		s.add(gpu.Bound{}, 32, 0, 1)
		c := s.add(bound(256, 1), 48, 0, test.ms)
		c.HighMS, c.Timings[0].Samples = test.high, test.samples
		if got := viewsOf([]results.Study{s.Study})[0].speedup(c); got != test.want {
			t.Errorf("%+v prints as %s", test, got)
		}
	}
}

func TestRangesStandForExactlyTheirBounds(t *testing.T) {
	study, random := sweptStudy(), rand.New(rand.NewPCG(1, 2))
	sp, pattern := newSpeller(&study), regexp.MustCompile(`\((\d+)(?:\.\.(\d+))?(?:,(\d+)(?:\.\.(\d+))?)?\)`)
	for range 200 {
		var chosen []*results.Candidate
		var got, want []gpu.Bound
		density := random.Float64()
		for i := 1; i < len(study.Candidates); i++ {
			if c := &study.Candidates[i]; random.Float64() < density {
				chosen, want = append(chosen, c), append(want, c.Bound)
			}
		}
		for _, match := range pattern.FindAllStringSubmatch(sp.spell(chosen), -1) {
			n := func(i int) int { value, _ := strconv.Atoi(match[i]); return value }
			for threads := n(1); threads <= max(n(1), n(2)); threads += 32 {
				for blocks := n(3); blocks <= max(n(3), n(4)); blocks++ {
					got = append(got, bound(threads, blocks))
				}
			}
		}
		if slices.SortFunc(got, compareBounds); !slices.Equal(got, want) {
			t.Fatalf("%s stands for %v, not %v", sp.spell(chosen), got, want)
		}
	}
}

func TestSmallSweepNamesEveryBound(t *testing.T) {
	study := sweptStudy()
	study.Candidates = study.Candidates[:smallSweep]
	out := render(t, Options{}, study)
	for _, c := range study.Candidates {
		if !strings.Contains(out, c.Bound.String()) {
			t.Errorf("%s is missing from\n%s", c.Bound, out)
		}
	}
}

func TestUnguardedCandidatesKeepTheirOwnTimes(t *testing.T) {
	s := improvedStudy()
	for i := range s.Candidates {
		s.Candidates[i].CodeHash, s.Candidates[i].Resources, s.Candidates[i].Occupancy = "", nil, nil
	}
	out := render(t, Options{}, s)
	if !strings.Contains(out, "0.5000 ms") || !strings.Contains(out, "0.4980 ms") || strings.Contains(out, "regs") {
		t.Errorf("got\n%s", out)
	}
}

func TestManyStudiesKeepTheirVerdictsAndLoseTheirRows(t *testing.T) {
	out := render(t, Options{}, slices.Repeat([]results.Study{improvedStudy()}, mostTables+1)...)
	if strings.Count(out, "__launch_bounds__") != mostTables+1 || strings.Contains(out, "occupancy") || !strings.Contains(out, "--kernel NAME") {
		t.Errorf("got\n%.2000s", out)
	}
}

func TestLineToPasteIsInTheSourcesLanguage(t *testing.T) {
	for source, want := range map[string]string{
		"k.cu": "[#define TILE 8 __launch_bounds__(256, 1) //]", "k.PTX": "[.maxntid 256 .minnctapersm 1 //]", "k.ll": "[tune export --format llvm #]",
	} {
		s := improvedStudy()
		s.Build.Source, s.Winner().Params = source, results.Params{"TILE": 8}
		if got := fmt.Sprint(paste(&s)); got != strings.Replace(want, "]", " It allows blocks of up to 256 threads.]", 1) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestPTXToPasteHoldsOnlyWhatChanges(t *testing.T) {
	for want, bounds := range map[string][2]gpu.Bound{
		".maxntid 32":                     {{}, {MaxThreads: 32}},
		".minnctapersm 4":                 {{MaxThreads: 128}, {MaxThreads: 128, MinResident: 4}},
		"// no .minnctapersm":             {{MaxThreads: 128, MinResident: 4}, {MaxThreads: 128}},
		".maxntid 32 // no .minnctapersm": {{MaxThreads: 128, MinResident: 4}, {MaxThreads: 32}},
	} {
		s := improvedStudy()
		s.Build.Source, s.Baseline().Bound, s.Winner().Bound = "k.ptx", bounds[0], bounds[1]
		if got := paste(&s)[0]; got != want {
			t.Errorf("from %s to %s: got %q, want %q", bounds[0], bounds[1], got, want)
		}
	}
}

func TestParseFormat(t *testing.T) {
	for _, format := range formats {
		if got, err := ParseFormat(strings.ToUpper(string(format))); got != format || err != nil {
			t.Errorf("%s: got %q, %v", format, got, err)
		}
	}
	if _, err := ParseFormat("xml"); !fault.IsInput(err) {
		t.Errorf("got %v, want bad input", err)
	}
}

func TestWriteReportsAFailingWriter(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	for _, format := range formats {
		if err := Write(writer, []results.Study{improvedStudy()}, Options{Format: format}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}

func TestLineToPasteKeepsTheClusterLimit(t *testing.T) {
	s := improvedStudy()
	s.ClusterBlocks = 4
	if out := render(t, Options{}, s); !strings.Contains(out, "__launch_bounds__(256, 1, 4)") {
		t.Errorf("got\n%s", out)
	}
}
