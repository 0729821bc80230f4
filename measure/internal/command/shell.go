package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"lbtune/internal/proc"
	"lbtune/measure/internal/timing"
)

// outputLimit is the most that one command may print. It goes to a file, where a check command can read it.
var outputLimit int64 = 1 << 30

// searchedBytes is how much of the end of a run's output is searched for the time.
const searchedBytes = 16 << 20

// shell runs one command with its output in a file, and gives the end of that output. A command that was
// told to stop gets a second try, since a scheduler signals every process of a job through no fault of the code's.
func (b *build) shell(ctx context.Context, w workload, role, line, logPath string, allowed time.Duration, env ...string) (string, error) {
	output, stopped, err := b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	if stopped {
		output, _, err = b.shellOnce(ctx, w, role, line, logPath, allowed, env)
	}
	return output, err
}

func (b *build) shellOnce(ctx context.Context, w workload, role, line, logPath string, allowed time.Duration, env []string) (output string, stopped bool, err error) {
	file, err := os.Create(logPath)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	limited, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	log := &limitedLog{file: file, room: outputLimit, end: cancel}
	cmd := proc.Command(limited, "/bin/sh", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.Dir, log, log
	cmd.Env = slices.Concat(cmd.Environ(), b.env, env, []string{"TUNE_WORKLOAD=" + w.name})
	runErr := cmd.Run()
	if output, err = readEnd(file); log.err != nil {
		_ = os.Remove(logPath) // the other codes need the room
	}
	exit, exited := errors.AsType[*exec.ExitError](runErr)
	subject := fmt.Sprintf("workload %s: the %s command", w.name, role)
	switch {
	case ctx.Err() != nil:
		return "", false, context.Cause(ctx)
	case errors.Is(log.err, errTooMuchOutput):
		message := fmt.Sprintf("%s printed more than the %s that is allowed: have it print less, or write to a file", subject, humanize.IBytes(uint64(outputLimit)))
		return "", false, failure(timing.Crashed, message, output, "")
	case log.err != nil:
		return "", false, failure(timing.Crashed, subject+" was ended", output, "its output could not be kept: "+log.err.Error())
	case runErr == nil:
		return output, false, err
	case limited.Err() != nil:
		return "", false, failure(timing.Timeout, fmt.Sprintf("%s was still running after %s", subject, allowed), output, "")
	case exited:
		message := fmt.Sprintf("%s ended with %s%s", subject, exit, likelyCause(output))
		return "", proc.Stopped(runErr), failure(timing.Crashed, message, output, proc.MachineCause(runErr, lastBytes(output)))
	}
	return "", false, fmt.Errorf("%s: %w", subject, runErr)
}

// failure describes a command that gave no result. machineCause is empty if the fault is the code's own.
func failure(kind timing.FailureKind, message, output, machineCause string) error {
	if machineCause != "" {
		message += " (" + machineCause + ")"
	}
	return &timing.Failure{Kind: kind, Message: message, Log: lastBytes(output), Transient: machineCause != ""}
}

var errTooMuchOutput = errors.New("too much output")

// limitedLog ends a command whose output passes the limit or cannot be written, and keeps the reason.
type limitedLog struct {
	file *os.File
	room int64
	end  func()
	err  error
}

func (l *limitedLog) Write(p []byte) (n int, err error) {
	if l.room -= int64(len(p)); l.room < 0 {
		l.err = errTooMuchOutput
	} else {
		n, l.err = l.file.Write(p)
	}
	if l.err != nil {
		l.end()
	}
	return n, l.err
}

func readEnd(f *os.File) (string, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.NewSectionReader(f, max(0, size-searchedBytes), min(size, searchedBytes)))
	return string(text), err
}

func lastBytes(output string) string {
	return strings.Clone(output[max(0, len(output)-timing.LogBytes):])
}

// likelyCause gives the line of a failed command's output that most likely says why: the first that speaks of
// an error, or else the last.
func likelyCause(output string) string {
	line := ""
	for line = range strings.Lines(strings.TrimSpace(output)) {
		if strings.Contains(strings.ToLower(line), "error") {
			break
		}
	}
	if line == "" {
		return ""
	}
	return fmt.Sprintf(": %.200s", strings.TrimSpace(line))
}
