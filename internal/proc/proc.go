// Package proc starts programs so that neither they nor their children outlive the tuner, even when
// it dies by SIGKILL. It assumes Linux and /bin/sh.
package proc

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

// The kernel's parent-death signal reaches one process only, and nvcc does its work in children. So a
// shell leads the process group and passes the signal on. The command travels in "$@" and is never parsed.
const leader = `trap 'kill -KILL 0' TERM; exec 9<&0; "$@" <&9 9<&- & wait $!`

// Command is exec.CommandContext for a whole process tree. A program killed by signal N exits with 128+N.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", leader, "tune", name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 2 * time.Second
	return cmd
}
