package benchmark

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"lbtune/internal/testenv"
)

// usage is what a command took. The processor time includes its children's, and the memory does not.
type usage struct {
	wall, cpu time.Duration
	peakKiB   int
}

func run(b *testing.B, dir string, status int, args ...string) (used usage) {
	b.Helper()
	var out strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &out
	began := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for { // the kernel's own account of an ended process has the largest of its children too
		used.peakKiB = max(used.peakKiB, peakKiB(cmd.Process.Pid))
		select {
		case <-time.After(min(time.Since(began)/20, 50*time.Millisecond)):
		case err := <-ended:
			if cmd.ProcessState.ExitCode() != status {
				b.Fatalf("%s: %v, want the status %d\n%s", cmd, err, status, &out)
			}
			used.wall, used.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return used
		}
	}
}

func peakKiB(pid int) (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(value, &peak)
	return peak
}

// runAll runs as many commands at once as there are processors.
func runAll(b *testing.B, dir string, commands [][]string) usage {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	return timed(func() {
		for _, args := range commands {
			group.Go(func() error {
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%s: %w\n%s", cmd, err, out)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
	})
}

func timed(f func()) usage {
	began := time.Now()
	cpu := testenv.CPUTime(f)
	return usage{wall: time.Since(began), cpu: cpu}
}

// tool is a kind of run that a command may need for each unit.
type tool int

const (
	whole       tool = iota // nvcc -c
	device                  // nvcc -cubin
	preprocess              // nvcc -E
	disassemble             // nvdisasm
	library                 // cc, once for all units, for what tune loads into a program
)

// work counts the runs of each tool.
type work map[tool]int
