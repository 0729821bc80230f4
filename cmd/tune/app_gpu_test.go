package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/cachedir"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// inPrograms works in a copy of testdata/programs.
func inPrograms(t *testing.T) workbench {
	w := newGPUWorkbench(t)
	w.must(os.CopyFS(w.dir, os.DirFS(filepath.Join(testenv.Root(t), "testdata", "programs"))))
	t.Chdir(w.dir)
	return w
}

// benchmarkInPrograms does the same for a benchmark, and gives the real command.
func benchmarkInPrograms(b *testing.B) (path string) {
	testenv.CUDA(b)
	dir, path := b.TempDir(), installed(b)
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(b), "testdata", "programs"))); err != nil {
		b.Fatal(err)
	}
	b.Chdir(dir)
	return path
}

// app builds and tunes one of the programs, and gives its studies by kernel, or by function for a lambda.
func (w workbench) app(program string, flags ...string) map[string]*results.Study {
	w.t.Helper()
	out, progress := w.tune(0, "app", append(flags, "--build", "make "+program, "--", "./"+program)...)
	w.t.Log("\n" + progress + out)
	list, err := winners.Stored(w.t.Context(), w.db, store.Filter{})
	w.must(err)
	studies := map[string]*results.Study{}
	for _, s := range list {
		studies[s.Kernel] = &s
	}
	return studies
}

func wantGainInProgram(t *testing.T, s *results.Study) {
	t.Helper()
	if s == nil || s.Verdict.Kind != results.Improved || s.Application.InProgram == nil || s.Verdict.Speedup < 1.3 || s.Winner().Output != results.Identical {
		t.Fatalf("want a gain that the program confirmed, with identical output; got %+v", s)
	}
}

type timedLine struct {
	ms       float64
	checksum string
}

// timedLines builds and runs a program, and reads what it prints of itself. Of three runs, each kernel's fastest counts.
func (w workbench) timedLines(program string, args ...string) map[string]timedLine {
	w.t.Helper()
	out, err := exec.Command("make", "-s", program).Output()
	w.must(err)
	alone(w.t, func() {
		out, err = exec.Command("sh", append([]string{"-c", `"./$0" "$@" && "./$0" "$@" && "./$0" "$@"`, program}, args...)...).Output()
	})
	w.must(err)
	lines := map[string]timedLine{}
	for text := range strings.Lines(string(out)) {
		var name string
		var line timedLine
		_, err := fmt.Sscanf(text, "%s %f ms, checksum %s no error", &name, &line.ms, &line.checksum)
		w.must(err)
		if fastest, ok := lines[name]; !ok || line.ms < fastest.ms {
			lines[name] = line
		}
	}
	return lines
}

func TestGPUAGainInAGraphIsThatOfThePatchedProgram(t *testing.T) {
	w := inPrograms(t)
	s := w.app("graph")["project"]
	wantGainInProgram(t, s)
	before := w.timedLines("graph")["project"]
	w.tune(0, "apply", "--write")
	after := w.timedLines("graph")["project"]
	t.Logf("reported %.3fx; the program went from %v to %v", s.Verdict.Speedup, before, after)
	if ratio := before.ms / after.ms / s.Verdict.Speedup; ratio < 0.95 || ratio > 1.05 || before.checksum != after.checksum {
		t.Fail()
	}
}

func TestGPUAGraphBuiltByHandWithFileLocalNames(t *testing.T) {
	wantGainInProgram(t, inPrograms(t).app("nodes")["project"])
}

func TestGPUTwoUnitsOfADeviceLink(t *testing.T) {
	studies := inPrograms(t).app("linked")
	wantGainInProgram(t, studies["first"])
	wantGainInProgram(t, studies["second"])
}

func TestGPUASharedLibraryInAProgramThatEndsWithAStatus(t *testing.T) {
	wantGainInProgram(t, inPrograms(t).app("host", "--allow-exit=3")["project"])
}

func TestGPUACandidateThatCrashesOrStallsTheProgramIsARow(t *testing.T) {
	studies := inPrograms(t).app("fragile", "--timeout=3s", "--min-blocks=1", "--max-block=128")
	wantGainInProgram(t, studies["sound"])
	wantStatuses(t, studies["crashes"], map[string]results.Status{"(128,1)": results.Crashed})
	wantStatuses(t, studies["stalls"], map[string]results.Status{"(128,1)": results.Timeout})
}

func TestGPULambdasArePatchedEachAtItsCall(t *testing.T) {
	w := inPrograms(t)
	w.app("lambdas", "--coverage=100")
	before := w.timedLines("lambdas")
	patch, said := w.tune(0, "apply", "--write")
	after := w.timedLines("lambdas")
	t.Logf("%s%sbefore: %v\nafter:  %v", patch, said, before, after)
	for name, least := range map[string]float64{"project": 1.5, "stir": 5} {
		if before[name].ms < least*after[name].ms {
			t.Errorf("%s gained less than %gx", name, least)
		}
	}
	for name := range before {
		if before[name].checksum != after[name].checksum {
			t.Errorf("the checksum of %s changed", name)
		}
	}
	// Two timings of one code differ by chance, so copy is judged by its text.
	wantAll(t, testenv.Read(t, "lambdas.cu"), "  forall(n, [=] __device__(int i) { y[i] = A[n - 1 - i]; });\n")
}

// It tunes twelve kernels of one slow unit with an empty cache, with all levers and with bounds alone. It gives the seconds
// of each, of the build and of one run.
func BenchmarkGPUDozen(b *testing.B) {
	path := benchmarkInPrograms(b)
	seconds := func(unit string, command ...string) {
		began := time.Now()
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		if b.ReportMetric(time.Since(began).Seconds(), unit); err != nil {
			b.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
	const flags = "-O3 -include thrust/transform.h" // real units spend much of their time in headers
	for b.Loop() {
		seconds("build-s", "make", "-B", "dozen", "NVCCFLAGS=-arch=native "+flags)
		seconds("run-s", "./dozen")
		for _, levers := range []string{"all", "bounds"} {
			b.Setenv(cachedir.Variable, b.TempDir())
			db := filepath.Join(b.TempDir(), "tune.db")
			seconds(levers+"-s", path, "app", "--db="+db, "--levers="+levers, "--coverage=100", "--source=dozen.cu", "--flags="+flags, "--", "./dozen")
			summary, _ := exec.Command(path, "report", "--db="+db, "--summary").CombinedOutput()
			b.Logf("%s%s", summary, testenv.Read(b, db+".log"))
		}
	}
}

func TestGPUAPatchKeepsABlockFromTheInputLaunchable(t *testing.T) {
	w := inPrograms(t)
	s := w.app("input")["project"]
	wantGainInProgram(t, s)
	small, large := w.timedLines("input")["project"], w.timedLines("input", "512")["project"]
	w.tune(0, "apply", "--write")
	smallAfter, largeAfter := w.timedLines("input")["project"], w.timedLines("input", "512")["project"]
	t.Logf("reported %.3fx with %s; blocks of 128 went from %v to %v, and of 512 from %v to %v", s.Verdict.Speedup, s.Winner().Bound, small, smallAfter, large, largeAfter)
	if small.ms < 1.3*smallAfter.ms || large.ms < 1.1*largeAfter.ms || smallAfter.checksum != small.checksum || largeAfter.checksum != small.checksum {
		t.Fail()
	}
}
