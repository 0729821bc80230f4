package slurm

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/internal/cachedir"
	"lbtune/internal/proc"
	"lbtune/internal/testenv"
)

// stallingCompiler is the real nvcc, except that task 0 hangs on its first attempt at the bound (128,4).
const stallingCompiler = `#!/bin/sh
for arg; do
	if [ "$SLURM_ARRAY_TASK_ID/${SLURM_RESTART_COUNT:-0}" = 0/0 ] && grep -qsE 'launch_bounds\(128, *4\)' -- "$arg"; then
		sleep 600
	fi
done
exec %s "$@"
`

// rows gives a database's report without the IDs, which each database assigns for itself.
func rows(t *testing.T, tune, db string) (lines []string) {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(output(t, tune, "report", "--all", "--format=csv", "--db", db))).ReadAll()
	check(t, err)
	study, id := slices.Index(records[0], "study"), slices.Index(records[0], "id")
	for _, record := range records[1:] {
		record[study], record[id] = "", ""
		lines = append(lines, strings.Join(record, ","))
	}
	return lines
}

func TestRequeuedArrayGivesTheRowsOfALocalRun(t *testing.T) {
	dir, nvcc := t.TempDir(), testenv.Tool(t, "nvcc")
	startCluster(t)
	tune, compiler := filepath.Join(dir, "tune"), testenv.Write(t, dir, "bin/nvcc", fmt.Sprintf(stallingCompiler, proc.Quote(nvcc)))
	check(t, os.Chmod(compiler, 0o755))
	output(t, "go", "build", "-o", tune, "lbtune/cmd/tune")
	run := []string{"run", testenv.Case(t, "shared_limit.cu"), "--block=128", "--arch=sm_86", "--arch=sm_90", "--max-threads=128", "--min-blocks=0,2,4",
		"--compiler", compiler, "--fresh", "-j4", "--until", time.Now().Add(115 * time.Minute).Format("15:04")}
	t.Chdir(dir)
	t.Setenv(cachedir.Variable, filepath.Join(dir, "cache"))

	output(t, tune, append(run, "--slurm=--partition=main --time=10", "--", "-DNOTE=a b")...)
	s, err := Last("tune.db")
	check(t, err)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(filepath.Join(s.Dir, "task-0.log")); t.Failed() {
			t.Logf("task 0:\n%s", log)
		}
	})
	var status string
	await(t, "task 0 to stall", func() bool {
		status = strings.Join(strings.Fields(output(t, tune, "status")), " ")
		return strings.Contains(status, "staged sm_86 running 3/4")
	})
	if !strings.Contains(status, "Slurm job "+s.Array+"_0 RUNNING") || !strings.Contains(status, "with at most 1h5") {
		t.Errorf("the status lacks the job or the time left: %s", status)
	}
	output(t, "scontrol", "requeue", s.Array+"_0")
	awaitEmptyQueue(t)

	output(t, tune, append(run, "--db=local.db", "--", "-DNOTE=a b")...)
	merged, local := rows(t, tune, "tune.db"), rows(t, tune, "local.db")
	if len(local) != 8 || !slices.Equal(merged, local) {
		t.Errorf("Slurm gave\n%s\nand a local run\n%s", strings.Join(merged, "\n"), strings.Join(local, "\n"))
	}
	if log, _ := os.ReadFile(s.Databases[0] + ".log"); strings.Count(string(log), "run begun") != 2 || !strings.Contains(string(log), "stored=3") {
		t.Errorf("task 0 did not go on from its three stored rows:\n%s", log)
	}
	if again := output(t, tune, append([]string{"merge"}, s.Databases...)...); strings.Count(again, "0 added, 0 replaced, 1 unchanged") != 2 {
		t.Errorf("merging again gave\n%s", again)
	}
	if status := output(t, tune, "status"); !strings.HasPrefix(status, "No run is going.") || strings.Count(status, "shortlist") != 2 {
		t.Errorf("afterwards the status is\n%s", status)
	}
}
