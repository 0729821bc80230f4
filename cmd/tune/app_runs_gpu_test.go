package main

import (
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

func TestGPUABoundThatChangesWhatAKernelWritesIsWrong(t *testing.T) {
	for _, program := range []string{"graph_copy", "copy2d"} {
		t.Run(program, func(t *testing.T) {
			s := inPrograms(t).app(program)["project"]
			if wantStatuses(t, s, map[string]results.Status{"(128,1)": results.WrongOutput}); len(s.Gains()) > 0 {
				t.Errorf("it has the gain %+v, with %+v", s.Gains()[0], s.Gains()[0].Candidate)
			}
		})
	}
}

func TestGPUAResultThatDoesNotRepeatIsNeverIdentical(t *testing.T) {
	s := inPrograms(t).app("mapped_result")["relax"]
	for _, c := range append(s.Candidates, s.FurtherCandidates...) {
		if c.Output == results.Identical || c.Status == results.WrongOutput {
			t.Errorf("%v is %s, with %s output", c.Variant(), c.Status, c.Output)
		}
	}
}

func TestGPULaunchesThatGoUnseenAreNamed(t *testing.T) {
	for program, want := range map[string]string{"own_profiler": "profiler of its own", "device_graph": "graphs from the GPU"} {
		t.Run(program, func(t *testing.T) {
			summary, said := inPrograms(t).tune(0, "app", "--levers=bounds", "--min-blocks=1", "--build", "make "+program, "--", "./"+program)
			t.Log("\n" + said + summary)
			wantAll(t, strings.Join(strings.Fields(summary), " "), want)
		})
	}
}

func TestGPUTooManyBlocksAreNamedAsTheLimit(t *testing.T) {
	w := inPrograms(t)
	for tile, limited := range map[[2]string]bool{{"16", "2"}: true, {"64", "4"}: false} {
		summary, said := w.tune(0, "app", "--build", "make tiles", "--", "./tiles", tile[0], tile[1])
		t.Log("\n" + said + summary)
		if text := strings.Join(strings.Fields(summary), " "); strings.Contains(text, "in blocks of 64x4. Launch larger blocks at tiles.cu:12") != limited || strings.Contains(text, "speed-up") {
			t.Errorf("tiles of %v gave the summary above", tile)
		}
	}
}

// It tunes a program with 20 s of host work after its kernels, and one that would launch steadily for ten minutes. It gives the
// seconds of each, and by how many points the gain differs from that of whole runs, which are shorter for the second.
func BenchmarkGPULongRuns(b *testing.B) {
	path := benchmarkInPrograms(b)
	run := func(command ...string) string {
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		if err != nil {
			b.Fatalf("%s: %v\n%s", command, err, out)
		}
		return string(out)
	}
	kernelMS := func(steps string) (ms float64) {
		if _, err := fmt.Sscanf(run("./steady", steps, "0"), "project %f", &ms); err != nil {
			b.Fatal(err)
		}
		return ms
	}
	source := testenv.Read(b, "steady.cu")
	for b.Loop() {
		for name, args := range map[string][3]string{"host": {"4", "20", "4"}, "steady": {"36000", "0", "300"}} {
			testenv.Write(b, ".", "steady.cu", source)
			run("make", "-B", "steady")
			db, began := filepath.Join(b.TempDir(), "tune.db"), time.Now()
			b.Log(run(path, "app", "--db="+db, "--source=steady.cu", "--flags=-O3", "--", "./steady", args[0], args[1]))
			b.ReportMetric(time.Since(began).Seconds(), name+"-s")
			studies, err := winners.Stored(b.Context(), db, store.Filter{})
			if err != nil || studies[0].Written() == nil {
				b.Fatalf("got %+v, %v", studies, err)
			}
			before := kernelMS(args[2])
			run(path, "apply", "--db="+db, "--write")
			run("make", "-B", "steady")
			b.ReportMetric(100*math.Abs(1/studies[0].Written().Speedup-kernelMS(args[2])/before), name+"-points")
		}
	}
}
