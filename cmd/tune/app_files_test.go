package main

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/inject/injecttest"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/testenv"
	"lbtune/results/store"
)

// fasterWithRegisters is a stand-in's model, under which oneBound wins.
const fasterWithRegisters = `ms = registers > 32 ? 1 : 2;`

var oneBound = []string{"--max-threads=128", "--min-blocks=1", "--levers=bounds"}

func (w workbench) wantFiles(want map[string]string) {
	w.t.Helper()
	for name, text := range want {
		if got, _ := os.ReadFile(filepath.Join(w.dir, name)); string(got) != text {
			w.t.Fatalf("%s holds %q, want %q", name, got, text)
		}
	}
}

// The script spends most of each run with its checkpoint empty, and fails if it meets what an earlier run wrote.
func TestKillsLeaveTheProgramsFiles(t *testing.T) {
	a, random := newStandInApp(t, dotProgram, fasterWithRegisters), rand.New(rand.NewPCG(2, 1))
	script := testenv.Script(t, a.dir, "simulate", `set -e; grep -q saved checkpoint; test "$(grep -c step log)" = 0; mkdir frames
echo step >> log; : > checkpoint; `+a.program+`; sleep 0.1; echo later > checkpoint; echo frame > frames/1`)
	files := map[string]string{"log": "begun\n", "checkpoint": "saved\n", "frames/1": ""}
	testenv.Write(t, a.dir, "log", files["log"])
	testenv.Write(t, a.dir, "checkpoint", files["checkpoint"])
	args := append(append([]string{"app", "--db", a.db, "--fresh", "--kernel=dot", "--source", a.source, "--flags=-arch=sm_90"}, oneBound...), "--", script)

	// tune lets the user edit the log at a moment of the run, and then kills it unless that moment is zero.
	tune := func(moment time.Duration) (took time.Duration, killed bool) {
		var output strings.Builder
		cmd, began := exec.CommandContext(t.Context(), testenv.Program(t), args...), time.Now()
		cmd.Stdout, cmd.Stderr = &output, &output
		a.must(cmd.Start())
		time.Sleep(moment / 2)
		files["log"] += "edited\n"
		a.must(os.Rename(testenv.Write(t, a.dir, "draft", files["log"]), "log"))
		if time.Sleep(moment / 2); moment > 0 {
			_ = cmd.Process.Kill() // it may have ended
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			wantAll(t, output.String(), "what it writes is not kept", "2.00x")
			a.must(err)
		}
		a.wantFiles(files)
		return time.Since(began), !cmd.ProcessState.Exited()
	}
	tune(0) // fills the cache, so that the program's runs are most of the next
	whole, _ := tune(0)
	for count := 0; count < *kills; {
		if _, killed := tune(1 + time.Duration(random.Float64()*float64(whole))); killed {
			count++
		}
	}
	tune(0)
}

func TestOnlyKeepFilesLetsARunWrite(t *testing.T) {
	a := newStandInApp(t, dotProgram, "")
	for _, c := range []struct{ flag, said, log string }{{"--keep-files=false", "is not kept", ""}, {"--keep-files", "will really change the files", "ran\n"}} {
		_, said := a.tune(0, "app", c.flag, "--dry-run", "--", "sh", "-c", "echo ran >> log; "+a.program)
		wantAll(t, said, c.said)
		a.wantFiles(map[string]string{"log": c.log})
	}
}

// allowMPI lets Open MPI run as root, and with more ranks than cores. Other MPIs need no leave.
func allowMPI(t *testing.T) {
	for _, name := range []string{"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"} {
		t.Setenv(name, "1")
	}
}

// tuneRanks tunes testdata/programs/ranks.cu under mpirun. One rank's file is there beforehand, and the other's is not.
func (w workbench) tuneRanks(buildFlags, flags []string, args ...string) {
	w.t.Helper()
	allowMPI(w.t)
	build := append([]string{"nvcc", "-O3", "-ccbin", testenv.Tool(w.t, "mpicxx"), "ranks.cu", "-o", "ranks"}, buildFlags...)
	testenv.Write(w.t, w.dir, "rank0.log", "begun\n")
	flags = append(flags, "--build", strings.Join(build, " "), "--", testenv.Tool(w.t, "mpirun"), "-n", "2", "./ranks")
	stdout, stderr := w.tune(0, "app", append(flags, args...)...)
	w.t.Log("\n" + stderr + stdout)
	studies, err := winners.Stored(w.t.Context(), w.db, store.Filter{})
	if w.must(err); len(studies) != 1 || studies[0].Written() == nil || !studies[0].Written().InProgram || studies[0].Written().Speedup < 1.3 {
		w.t.Errorf("want a gain that the program confirmed; got %+v", studies)
	}
	w.wantFiles(map[string]string{"rank0.log": "begun\n", "rank1.log": ""})
}

func TestTwoRanksUnderMpirun(t *testing.T) {
	w, gpu := newWorkbench(t, "nvcc"), injecttest.NewGPU(t, fasterWithRegisters)
	w.must(os.CopyFS(w.dir, os.DirFS(filepath.Join(testenv.Root(t), "testdata", "programs"))))
	t.Chdir(w.dir)
	w.tuneRanks(gpu.Flags, oneBound, "128")
}

func TestGPUTwoRanksUnderMpirun(t *testing.T) {
	inPrograms(t).tuneRanks([]string{"-arch=native"}, nil)
}
