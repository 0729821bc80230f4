package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"lbtune/internal/proc"
	"lbtune/tuner"
)

// signals turns Ctrl-C, SIGTERM and a hang-up into the end of a context. A command that can wind down asks for
// the first signal to close a channel instead. A hang-up never waits, since nobody is left to send a second.
type signals struct {
	incoming  chan os.Signal
	stop      chan struct{}
	windsDown atomic.Bool
	first     atomic.Int32
}

type signalsKey struct{}

// windDownLimit ends a wind-down that waits for a long or hung run. Slurm by default kills 30 s after its SIGTERM.
var windDownLimit = 20 * time.Second

func watchSignals(ctx context.Context, stderr io.Writer) (context.Context, *signals) {
	s := &signals{incoming: make(chan os.Signal, 2), stop: make(chan struct{})}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, signalsKey{}, s))
	proc.NotifyOfStop(s.incoming)
	go func() {
		defer cancel(tuner.ErrStopped)
		for received := range s.incoming {
			isFirst := s.first.CompareAndSwap(0, int32(received.(syscall.Signal)))
			if received == syscall.SIGHUP {
				return // a closing terminal sends several, and a further one must not cut the clearing up short
			}
			if !isFirst || !s.windsDown.Load() {
				signal.Stop(s.incoming) // a further one kills
				return
			}
			fmt.Fprintln(stderr, "\ntune: stopping with the best so far; interrupt again to stop at once")
			close(s.stop)
			defer time.AfterFunc(windDownLimit, func() { cancel(tuner.ErrStopped) }).Stop()
		}
	}()
	return ctx, s
}

// windDown gives a channel that the first signal closes. Only a second, or windDownLimit, then ends ctx.
func windDown(ctx context.Context) <-chan struct{} {
	s := ctx.Value(signalsKey{}).(*signals)
	s.windsDown.Store(true)
	return s.stop
}

func (s *signals) release() {
	signal.Stop(s.incoming)
	close(s.incoming)
}

// status is the shell's for a command that a signal ended, or zero.
func (s *signals) status() int {
	if n := s.first.Load(); n != 0 {
		return 128 + int(n)
	}
	return 0
}
