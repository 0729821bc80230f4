package proc

import (
	"errors"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
)

// Tail is a writer that keeps the last Limit bytes. It is safe for concurrent use.
type Tail struct {
	Limit int

	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-t.Limit):]
	return len(p), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

// What the C library, shells, make, gcc and nvcc print when the machine fails them or one of their children.
var machineTrouble = []struct {
	words *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`(?i)no space left on device|disk quota exceeded|disk is full|file size limit exceeded`), "the disk or the quota was full"},
	{regexp.MustCompile(`(?i)cannot allocate memory|virtual memory exhausted|cannot fork|fork: (retry: )?resource temporarily unavailable`), "the machine ran out of memory or processes"},
	{regexp.MustCompile(`(?i)input/output error|stale (nfs )?file handle`), "the file system failed"},
	{regexp.MustCompile(`(?m)\b(Killed|Terminated)\r?$|\d Killed  |Killed signal terminated|(due to|on) signal (9|15)\b|\] Error 137\b`), killedFromOutside},
}

const killedFromOutside = "it was killed from outside, as happens when memory runs out"

// MachineCause says what the machine did to a Command that failed with err, having printed output. It is empty
// where the failure looks like the program's own, and so would happen again. Rule out the context's end first.
func MachineCause(err error, output string) string {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return ""
	}
	switch status := exit.ExitCode(); {
	case Stopped(err):
		return "it was told to stop from outside"
	case status == 128+int(syscall.SIGKILL):
		return killedFromOutside
	case status == 128+int(syscall.SIGXFSZ):
		return machineTrouble[0].cause
	}
	return MachineCauseIn(output)
}

// MachineCauseIn is MachineCause for a program that gave no result although its status was zero.
func MachineCauseIn(output string) string {
	for _, trouble := range machineTrouble {
		if trouble.words.MatchString(output) {
			return trouble.cause
		}
	}
	return ""
}

// Stopped reports whether SIGHUP, SIGINT or SIGTERM ended a Command, or any signal its supervisor.
func Stopped(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false
	}
	by := syscall.Signal(exit.ExitCode() - 128)
	return !exit.Exited() || by == syscall.SIGHUP || by == syscall.SIGINT || by == syscall.SIGTERM
}
