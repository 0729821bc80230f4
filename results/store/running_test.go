package store

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"lbtune/results"
)

func TestHeartbeatKeepsARunOnAnotherMachineAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, working, done := fresh(t), newStudy("working"), newStudy("done")
		working.Verdict = &results.Verdict{Kind: results.Keep} // a rerun keeps the last verdict while it works
		done.Verdict, done.Finished = working.Verdict, time.Now()
		for _, study := range []*results.Study{working, done} {
			study.Host, study.PID = "another machine", 7
			check(t, s.SaveStudy(t.Context(), study))
		}
		ctx, stop := context.WithCancel(t.Context())
		s.Heartbeat(ctx, working.ID)
		time.Sleep(time.Hour)
		if running := Running(all(t, s)); !running(working) || !running(done) {
			t.Error("a run with a heartbeat counts as stopped")
		}
		stop()
		time.Sleep(2 * time.Minute)
		if Running(all(t, s))(working) {
			t.Error("a silent run counts as running")
		}
	})
}

func TestRunOnThisMachineStopsWithItsProcess(t *testing.T) {
	here, err := os.Hostname()
	check(t, err)
	ended := exec.Command("true")
	check(t, ended.Run())
	studies := []results.Study{{Host: here, PID: os.Getpid(), Updated: time.Now()}, {Host: here, PID: ended.Process.Pid, Updated: time.Now()}}
	if running := Running(studies); !running(&studies[0]) || running(&studies[1]) {
		t.Errorf("this process is running: %t; one that ended: %t", running(&studies[0]), running(&studies[1]))
	}
}
