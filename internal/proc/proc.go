// Package proc starts programs so that neither they nor their descendants outlive the tuner, even when it
// dies by SIGKILL and they have left their process group or session. Each program runs under a supervisor,
// which is the running executable started again and recognised by this package's init. It assumes Linux,
// /proc and /bin/sh.
package proc

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

// Self leads to the running program, even after an upgrade has replaced its file.
const Self = "/proc/self/exe"

// Command is exec.CommandContext for a whole process tree: when the program ends, or ctx does, so does all
// that it started. A program killed by signal N exits with 128+N, and one that is not found with 127.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, Self)
	cmd.Args = append([]string{supervisorName, name}, args...)
	// In a group of its own, it leaves Ctrl-C to the tuner.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}
