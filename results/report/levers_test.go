package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/results"
)

// leverStudies are a program's: one kernel that gains by every lever, and one that gains by none.
func leverStudies() []results.Study {
	program := &results.Program{GPU: results.Change{BeforeMS: 100, AfterMS: 80}, AdvisedGPUMS: 60}
	var studies []results.Study
	for id, name := range []string{"advect", "grouped"} {
		s := newStudy(int64(id+1), name)
		s.Build.Root, s.Defined = "/src", results.Place{File: "/src/kernels.cu", Line: 10 + id}
		s.Workloads[0].Launch.Grid = gpu.Dim{2, 2}
		s.Application = &results.Application{Command: []string{"./simulate"}, Share: 0.6 - 0.2*float64(id), TotalMS: 60, Launches: 10, Program: program}
		own := s.add(gpu.Bound{}, 64, 0, 0.5).ID
		s.add(bound(256, 1), 80, 0, 0.502)
		s.Verdict = &results.Verdict{Kind: results.Keep, Winner: own, Speedup: 1, Reason: "No bound was faster."}
		s.Finished = s.Started
		s.Further = []results.Further{{Lever: results.Registers, Reason: "No cap was tried."}, {Lever: results.Block, Reason: "No other block was tried: it uses shared memory."}}
		if id == 0 {
			s.add(gpu.Bound{}, 72, 0, 0.4).MaxRegisters = 72
			s.add(bound(64, 1), 80, 0, 0.2).Block = gpu.Dim{32, 2, 1}
			s.Candidates, s.FurtherCandidates = s.Candidates[:2], s.Candidates[2:]
			s.Further = []results.Further{
				{Lever: results.Registers, Winner: own + 2, Speedup: 1.5, SpeedupLow: 1.4, SpeedupHigh: 1.6, Runs: 6, ReplaySpeedup: 1.25, Reason: "Use __maxnreg__(72)."},
				{Lever: results.Block, Winner: own + 3, Speedup: 3, SpeedupLow: 2.9, SpeedupHigh: 3.1, Runs: 4, ReplaySpeedup: 2.5, Reason: "That was checked on this input only.",
					FromBlock: gpu.Dim{16, 16, 1}, FromGrids: []gpu.Dim{{2, 2, 1}}, Sites: []results.Place{{File: "/src/host/<main>.cu", Line: 26}},
					Relaunch: &results.Relaunch{From: gpu.Dim{16, 16, 1}, To: gpu.Dim{32, 2, 1}, Edited: []results.Place{{File: "/src/host/<main>.cu", Line: 26}}}},
			}
		}
		studies = append(studies, s.Study)
	}
	return studies
}

func TestLeversInJSONAndHTML(t *testing.T) {
	var out struct {
		Studies []struct {
			Verdict struct {
				Further []struct {
					Lever        string
					MaxRegisters int `json:"max_registers"`
					MaxThreads   int `json:"max_threads"`
					Block, Grid  []int
					Speedup      float64
				}
				WhyNoGain string `json:"why_no_gain"`
			}
		}
	}
	if err := json.Unmarshal([]byte(render(t, Options{Format: JSON}, leverStudies()...)), &out); err != nil {
		t.Fatal(err)
	}
	want := "[{{[{block 0 64 [32 2 1] [1 16 1] 3} {registers 72 0 [] [] 1.5}] }} {{[] the grid fills 4 of 132 multiprocessors; the 2 codes timed run within 1%}}]"
	if got := fmt.Sprint(out.Studies); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	page := render(t, Options{Format: HTML}, leverStudies()...)
	for _, words := range []string{"<h3>Beyond the bound</h3>", "block 16x16 -&gt; 32x2", "host/&lt;main&gt;.cu:26", "maxnreg 72", "it uses shared memory"} {
		if !strings.Contains(page, words) {
			t.Errorf("the page lacks %q", words)
		}
	}
}

func TestABlocksAdviceNamesOnlyTheCommandsThatGiveIt(t *testing.T) {
	left := []results.LeftLaunch{{Place: results.Place{File: "/src/a.cu", Line: 3}, Why: "a macro writes it"}}
	for want, edit := range map[string]func(*results.Study, *results.Further){
		"`tune apply --launches` writes that. `tune exec` gives the gain with no edit.":   func(*results.Study, *results.Further) {},
		"`tune apply --launches` writes that in part, since at a.cu:3 a macro writes it.": func(_ *results.Study, f *results.Further) { f.Relaunch.Left, f.Runs = left, 0 },
		"No patch writes that, since at a.cu:3 a macro writes it.": func(_ *results.Study, f *results.Further) {
			f.Relaunch.Left, f.Relaunch.Edited, f.Runs = left, nil, 0
		},
		"No patch writes that, since it allows blocks of only 64 threads, and the kernel's blocks have up to 256.": func(s *results.Study, f *results.Further) {
			s.Blocks.Largest, f.Runs = 256, 0
		},
		"`tune apply --launches` writes that.": func(s *results.Study, f *results.Further) { s.Blocks.Largest, f.Relaunch.Largest, f.Runs = 256, 64, 0 },
	} {
		s := leverStudies()[0]
		edit(&s, &s.Further[1])
		if got := leverGains(&s)[0].commands(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	s := leverStudies()[0]
	if s.Further[1].Speedup = 1.029; len(leverGains(&s)) != 1 {
		t.Error("a block that gains under 3% is offered")
	}
}

func TestTheReasonForNoGainClaimsOnlyWhatWasMeasured(t *testing.T) {
	for want, edit := range map[string]func(*results.Study){
		"every other code timed is slower, by 20% or more":               func(s *results.Study) { s.Device, s.Candidates[1].TimeMS = nil, 0.604 },
		"every bound gives one code":                                     func(s *results.Study) { s.Workloads[0].Launch.Grid, s.Verdict.Kind = gpu.Dim{132}, results.NoEffect },
		"the grid fills 4 of 132 multiprocessors":                        func(s *results.Study) { s.Candidates[1].TimeMS = 0 },
		"every other code that was run failed, as (256,1) did (timeout)": func(s *results.Study) { s.Candidates[1].Status = results.Timeout },
		"": func(s *results.Study) { s.Verdict.Kind = results.Open },
	} {
		s := leverStudies()[1]
		if edit(&s); whyNoGain(&s) != want {
			t.Errorf("got %q, want %q", whyNoGain(&s), want)
		}
	}
}

func TestAKernelCompiledAtRunTimeIsGivenNoLineOfCUDA(t *testing.T) {
	s := leverStudies()[0]
	s.Build.Source, s.Further[0].Reason, s.Further[1].Sites = "/src/tune.db.kernels/0a/nvvm.jit", "", nil
	if text := render(t, Options{}, s); strings.Contains(text, "__maxnreg__") || !strings.Contains(strings.Join(strings.Fields(text), " "), "Where it is launched, change") {
		t.Errorf("got\n%s", text)
	}
}
