package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/testenv"
)

func TestBadOptionsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Setenv("PATH", "")
	dir := t.TempDir()
	for options, status := range map[string]int{"--array=1-3": 2, "-p gpu -a1": 2, "--wrap true": 2, "--comment='open": 2, "--account=a": 3} {
		_, err := Submit(t.Context(), Plan{Database: filepath.Join(dir, "tune.db"), Options: options})
		if files, _ := os.ReadDir(dir); fault.ExitStatus(err) != status || len(files) > 0 {
			t.Errorf("%s: got %v and %v, want status %d and no file", options, err, files, status)
		}
	}
}

func TestTasksKeepApartAndInTheirFolder(t *testing.T) {
	var files []string
	for _, name := range []string{"/a/gemm.yaml", "/b/gemm.yaml", "/a/gemm.yaml sm_80", "..", strings.Repeat("核", 300)} {
		file := Task{Name: name}.file()
		if slices.Contains(files, file) || filepath.Base(file) != file || len(file) > 100 {
			t.Errorf("%q gets %q", name, file)
		}
		files = append(files, file)
	}
}

func TestSplit(t *testing.T) {
	t.Chdir("/")
	var archs []gpu.Arch
	for _, name := range []string{"sm_90", "gfx942"} {
		arch, err := gpu.Lookup(name)
		check(t, err)
		archs = append(archs, arch)
	}
	for want, tasks := range map[string][]Task{
		"[{/a [a -j2]} {/b [b -j2]}]": Split([]string{"a", "b", "./a"}, nil, []string{"-j2"}),
		"[{/a-sm_90 [a --arch=sm_90]} {/a-gfx942 [a --arch=gfx942 --min-waves=2]}]": Split([]string{"a"}, archs, []string{"--min-waves=2"}),
	} {
		if got := fmt.Sprint(tasks); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDamagedRecord(t *testing.T) {
	dir := t.TempDir()
	for _, text := range []string{"", `{"version": 2, "array": "1"}`, `{"version": 1}`} {
		testenv.Write(t, dir, "tune.db.slurm/submission.json", text)
		if _, err := Last(filepath.Join(dir, "tune.db")); !fault.IsInput(err) {
			t.Errorf("%q: got %v, want bad input", text, err)
		}
	}
}

// Several real clusters would need slurmdbd, so scripts stand in for the clients and print what those do.
func TestJobsAreFollowedOnTheClusterThatTookThem(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	const log = `echo "${0##*/} $*" >> calls; `
	testenv.Script(t, dir, "sbatch", log+`case "$*" in *nowhere*) exit 1;; *--array*) echo '17;west';; *) echo '18;west';; esac`)
	testenv.Script(t, dir, "squeue", log+`echo 'CLUSTER: west'; [ -e ended ] || echo '17_0 RUNNING node4'`)
	testenv.Script(t, dir, "scancel", log)
	plan := Plan{Program: "tune", Database: "tune.db", Tasks: []Task{{Name: "a"}}, Options: "--clusters=east,west"}
	_, err := Submit(t.Context(), plan)
	check(t, err)
	last, err := Last("tune.db")
	check(t, err)
	if got := last.Queue(t.Context()); !slices.Equal(got, []string{"17_0 RUNNING node4"}) {
		t.Errorf("the queue is %q", got)
	}
	if _, err := Submit(t.Context(), plan); err == nil || !strings.Contains(err.Error(), "`scancel -M west 17`") {
		t.Errorf("a second submission gave %v", err)
	}
	testenv.Write(t, dir, "ended", "")
	plan.MergeOptions = "--partition=nowhere"
	if _, err := Submit(t.Context(), plan); err == nil || !strings.Contains(err.Error(), "is cancelled") {
		t.Errorf("a refused merge gave %v", err)
	}
	calls := testenv.Read(t, "calls")
	for _, want := range []string{"--clusters=east,west --parsable -M west --dependency=afterany:17\n", "squeue -M west ", "scancel -M west 17\n"} {
		if !strings.Contains(calls, want) {
			t.Errorf("want %q in\n%s", want, calls)
		}
	}
}

// The program here only prints its arguments.
func TestSubmit(t *testing.T) {
	startCluster(t)
	dir := filepath.Join(t.TempDir(), "it's 100%a $HOME")
	program := testenv.Write(t, dir, "echo", "#!/bin/sh\nprintf '[%s]' \"$PWD\" \"$SLURM_JOB_NAME\" \"$@\"\n[ \"$4\" != fail ]\n")
	check(t, os.Chmod(program, 0o755))
	t.Chdir(dir)
	const odd = "-DX=a b;'$(echo c)\n#SBATCH --hold"
	plan := Plan{Program: program, Database: "tune.db", Tasks: []Task{{"a", []string{"a.yaml", "--", odd}}, {"b", []string{"fail"}}}}

	plan.Options = "--partition=nowhere"
	if _, err := Submit(t.Context(), plan); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Fatalf("got %v, want sbatch's own words", err)
	}
	plan.Options, plan.MergeOptions = "--hold", "--partition=nowhere"
	if _, err := Submit(t.Context(), plan); err == nil || output(t, "squeue", "--noheader") != "" {
		t.Fatalf("got %v, or an array was left without its merge", err)
	}
	plan.MergeOptions = ""
	held, err := Submit(t.Context(), plan)
	if err != nil || len(held.Queue(t.Context())) != 2 {
		t.Fatalf("got %v, want an array and a merge in the queue", err)
	}
	if _, err := Submit(t.Context(), plan); !fault.IsInput(err) {
		t.Fatalf("a second array on the same databases gave %v", err)
	}
	output(t, "scancel", held.Merge, held.Array)

	plan.Options = "--wait -J 'my night'"
	s, err := Submit(t.Context(), plan)
	if err != nil || !slices.Equal(s.Databases, held.Databases) {
		t.Fatalf("got %+v, %v; want the databases %v again", s, err, held.Databases)
	}
	for log, args := range map[string][]string{
		"task-0.log": {"run", "--db", s.Databases[0], "a.yaml", "--", odd},
		"task-1.log": {"run", "--db", s.Databases[1], "fail"},
		"merge.log":  {"merge", "--db", filepath.Join(dir, "tune.db"), s.Databases[0], s.Databases[1]},
	} {
		want := "[" + dir + "][my night][" + strings.Join(args, "][") + "]"
		if got, err := os.ReadFile(filepath.Join(s.Dir, log)); !strings.Contains(string(got), want) {
			t.Errorf("%s holds %q (%v), want %q", log, got, err, want)
		}
	}
}
