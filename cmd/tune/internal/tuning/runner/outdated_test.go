package runner

import (
	"testing"
	"time"

	"lbtune/configs"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func TestAnUnfinishedCommandJobGoesOnUnlessItsProgramIsNewer(t *testing.T) {
	r := &Runner{Options: Options{DB: "tune.db"}}
	for name, want := range map[string]bool{
		"input.dat": true, "src/main.cpp": true, "Makefile": true, "out.log": false, "notes.txt": false, "tune.db.h": false, ".git/hook.sh": false,
	} {
		dir := t.TempDir()
		testenv.Write(t, dir, name, "")
		workloads := []configs.Workload{{Command: &configs.Command{Dir: dir, Build: "make", Run: "./main --in=input.dat >> out.log"}}}
		changed := func(age time.Duration) bool {
			return r.mayHaveChanged(workloads, &results.Study{Device: &results.Device{}, Updated: time.Now().Add(-age)})
		}
		if changed(time.Hour) != want || changed(-time.Hour) {
			t.Errorf("%s: got %t where it is newer than the study, and %t where it is older", name, changed(time.Hour), changed(-time.Hour))
		}
	}
}
