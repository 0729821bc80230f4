package main

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
	"lbtune/results"
	"lbtune/results/store"
)

// nightVariable marks a tuner that a test started, and every process under it.
const nightVariable = "LBTUNE_TEST_NIGHT"

// night runs the real program, compilers and worker, on a driver whose kernels do nothing.
type night struct {
	workbench
	program string
}

func newNight(t *testing.T) night {
	n := night{newWorkbench(t, "nvcc"), testenv.Program(t)}
	driver := testenv.BuildOnce(t, "libcuda.so.1", "g++", "-std=c++17", "-shared", "-fPIC", "-I"+testenv.CUDAInclude(t),
		filepath.Join(testenv.Root(t), "measure", "testdata", "standin_cuda.cc"))
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(driver))
	return n
}

// job writes a job whose every value of STEP gives another code.
func (n night) job(kernel string, steps int) string {
	testenv.Write(n.t, n.dir, kernel+".cu", fmt.Sprintf("__global__ void %s(int* x) { x[threadIdx.x] += STEP; }\n", kernel))
	return testenv.Write(n.t, n.dir, kernel+".yaml", fmt.Sprintf("source: %s.cu\nparams: {STEP: 1-%d}\nmin_blocks: 0,1\n"+
		"workloads:\n  - {block: 128, grid: 1, args: [{name: x, type: int32, count: 128}]}\n", kernel, steps))
}

func (n night) start(output *strings.Builder, args ...string) *exec.Cmd {
	cmd := exec.Command(n.program, append([]string{"run", "--db", n.db}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), nightVariable+"="+n.dir, "TMPDIR="+n.dir), output, output
	n.must(cmd.Start())
	n.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd
}

// eventually waits for what must come soon, however loaded the machine is.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for", what)
		}
	}
}

// survivors gives the processes of the night's tuners that could still do something: a process that is
// exiting has no environment left.
func (n night) survivors() (names []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if environment, _ := os.ReadFile(path); strings.Contains(string(environment), nightVariable+"="+n.dir+"\x00") {
			status, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "stat"))
			names = append(names, string(status))
		}
	}
	return names
}

// committed checks the database, and gives what identifies each timed candidate, by its ID.
func (n night) committed() map[int64]string {
	rows := map[int64]string{}
	db, err := sql.Open("sqlite3", n.db)
	n.must(err)
	defer db.Close()
	var integrity string
	if n.must(db.QueryRow("PRAGMA integrity_check").Scan(&integrity)); integrity != "ok" {
		n.t.Fatal(integrity)
	}
	studies, err := winners.Stored(n.t.Context(), n.db, store.Filter{All: true})
	if len(studies) > 1 || err != nil && !fault.IsInput(err) { // which says that nothing is stored yet
		n.t.Fatalf("%d studies: %v", len(studies), err)
	}
	for _, s := range studies {
		for _, c := range s.Candidates {
			if c.TimeMS > 0 && !c.Baseline {
				rows[c.ID] = fmt.Sprint(c.Params, c.Bound, c.CodeHash)
			}
		}
	}
	return rows
}

var loggedCandidate = regexp.MustCompile(`msg=candidate .* id=(\d+)`)

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	const steps, mostKills = 12, 10
	n := newNight(t)
	job, random := n.job("k", steps), rand.New(rand.NewPCG(1, 2))
	before, finished := map[int64]string{}, false
	for kills := 0; kills < mostKills || !finished; {
		if finished { // a fast machine gets through the job more than once
			n.db, before = filepath.Join(t.TempDir(), "tune.db"), nil
			t.Setenv("LBTUNE_CACHE", t.TempDir())
		}
		n.must(os.RemoveAll(runner.LogPath(n.db)))
		var output strings.Builder
		cmd := n.start(&output, job)
		if kills < mostKills {
			defer time.AfterFunc(time.Duration(random.Int64N(int64(1500*time.Millisecond))), func() { _ = cmd.Process.Kill() }).Stop()
		}
		err := cmd.Wait()
		if finished = err == nil; cmd.ProcessState.ExitCode() > 0 {
			t.Fatalf("%v\n%s", err, &output)
		} else if !finished {
			kills++
		}
		eventually(t, "the tuner's children to end", func() bool { return n.survivors() == nil })

		after := n.committed()
		for id, row := range before {
			if after[id] != row {
				t.Fatalf("after %d kills, candidate %d went from %q to %q", kills, id, row, after[id])
			}
		}
		log, _ := os.ReadFile(runner.LogPath(n.db)) // an early kill leaves none
		for _, match := range loggedCandidate.FindAllSubmatch(log, -1) {
			var id int64
			if _, _ = fmt.Sscan(string(match[1]), &id); before[id] != "" {
				t.Fatalf("after %d kills, candidate %d was computed again", kills, id)
			}
		}
		if before = after; finished && len(after) != 2*steps {
			t.Fatalf("the finished study has %d timed candidates, want %d\n%s", len(after), 2*steps, &output)
		}
	}
}

func TestANightOfSeveralJobsEndsWithAReportAndAHeader(t *testing.T) {
	n := newNight(t)
	t.Setenv("STANDIN_DEVICES", "2")
	broken := n.job("broken", 1)
	testenv.Write(t, n.dir, "broken.cu", "not C++\n")
	var output strings.Builder
	cmd := n.start(&output, broken, n.job("small", 1), n.job("vast", 60000), "--budget=10h", "--devices=0,1")
	eventually(t, "both kernels to be under way", func() bool {
		log, _ := os.ReadFile(runner.LogPath(n.db))
		return strings.Contains(string(log), "msg=exported kernel=small") && strings.Count(string(log), "msg=candidate kernel=vast") > 2
	})
	status, _ := n.tune(0, "status")
	wantAll(t, status, "vast", "running")

	n.must(cmd.Process.Signal(syscall.SIGTERM))
	if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); !ok || exit.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Fatalf("%v\n%s", exit, &output)
	}
	wantAll(t, output.String(), "broken.cu does not compile", "small on sm_86", "vast on sm_86", "interrupted")
	wantAll(t, testenv.Read(t, n.db+".h"), "TUNED_BOUNDS_small", "TUNED_BOUNDS_vast")
	studies, err := winners.Stored(t.Context(), n.db, store.Filter{})
	if n.must(err); len(studies) != 2 || slices.ContainsFunc(studies, func(s results.Study) bool { return s.Winner() == nil }) {
		t.Errorf("the stored studies: %+v", studies)
	}
}
