package store

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"lbtune/results"
)

const heartbeatInterval = 15 * time.Second

// Heartbeat keeps an unfinished study's Updated fresh until ctx ends, so that another machine can
// tell a long compile from a dead run.
func (s *Store) Heartbeat(ctx context.Context, studyID int64) {
	time.AfterFunc(heartbeatInterval, func() { // a timer, so that no goroutine outlives the caller
		if ctx.Err() == nil {
			// A failure here shows at the next write of a result.
			_, _ = s.db.Exec("UPDATE studies SET updated = ? WHERE id = ? AND finished IS NULL", now(), studyID)
			s.Heartbeat(ctx, studyID)
		}
	})
}

// Running gives a test of whether the tuner that last had one of these studies is still at work.
// It is if it wrote to any of them within four heartbeats and, on this machine, its process exists.
func Running(studies []results.Study) func(*results.Study) bool {
	type tuner struct {
		host string
		pid  int
	}
	here, _ := os.Hostname()
	alive := map[tuner]bool{}
	for i := range studies {
		s := &studies[i]
		if s.PID <= 0 || time.Since(s.Updated) > 4*heartbeatInterval {
			continue
		}
		if s.Host == here {
			alive[tuner{s.Host, s.PID}] = !errors.Is(syscall.Kill(s.PID, 0), syscall.ESRCH)
		} else if s.Finished.IsZero() {
			alive[tuner{s.Host, s.PID}] = true
		}
	}
	return func(s *results.Study) bool { return alive[tuner{s.Host, s.PID}] }
}
