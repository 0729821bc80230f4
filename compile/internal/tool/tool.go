package tool

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

// Error is a compiler's refusal, or its overrunning the time limit.
type Error struct {
	// Summary is one line, and Log is all that the compiler printed.
	Summary, Log string
	TimedOut     bool
}

func (e *Error) Error() string { return e.Summary }

// Workspace is one slot of the pool: a scratch folder and a time limit.
type Workspace struct {
	ctx     context.Context
	Dir     string
	timeout time.Duration
}

// Context is that of the work.
func (w *Workspace) Context() context.Context { return w.ctx }

// Path names a file in the scratch folder.
func (w *Workspace) Path(name string) string { return filepath.Join(w.Dir, name) }

// Run runs a tool in dir and gives what it printed. The tool's own temporary files go to the workspace.
func (w *Workspace) Run(dir string, env []string, tool string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(w.ctx, w.timeout)
	defer cancel()
	cmd := proc.Command(ctx, tool, args...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "TMPDIR="+w.Dir, "LC_ALL=C"), env...)
	out, err := cmd.CombinedOutput()
	log, name := string(out), filepath.Base(tool)
	switch {
	case err == nil:
		return log, nil
	case w.ctx.Err() != nil:
		return log, context.Cause(w.ctx)
	case ctx.Err() != nil:
		return log, &Error{Summary: fmt.Sprintf("%s took over %s; raise --compile-timeout", name, w.timeout), Log: log, TimedOut: true}
	case !errors.As(err, new(*exec.ExitError)):
		return log, fmt.Errorf("run %s: %w", name, err)
	case slices.Contains(stoppedFromOutside, cmd.ProcessState.ExitCode()):
		return log, fmt.Errorf("%s was stopped by a signal; if memory ran out, lower --jobs", name)
	case strings.Contains(log, "No space left on device"):
		return log, fmt.Errorf("%s found no space left in %s: free some, or set TMPDIR", name, filepath.Dir(w.Dir))
	}
	return log, &Error{Summary: firstError(log, fmt.Sprintf("%s failed: %v", name, err)), Log: log}
}

// stoppedFromOutside are the exit codes after SIGHUP, SIGINT, SIGKILL and SIGTERM, which say nothing of
// the source. The first is that of the shell around the tool.
var stoppedFromOutside = []int{-1, 129, 130, 137, 143}

var errorLine = regexp.MustCompile(`(?im)^.*\b(error|fatal)\b.*$`)

func firstError(log, otherwise string) string {
	if line := errorLine.FindString(log); line != "" {
		return strings.Join(strings.Fields(line), " ")
	}
	return otherwise
}

// BlameSource turns the compiler's refusal of the user's own source into bad input that shows its words.
func BlameSource(source string, err error) error {
	var refusal *Error
	if !errors.As(err, &refusal) || refusal.TimedOut {
		return err
	}
	const most = 40
	lines := strings.Split(strings.TrimSpace(refusal.Log), "\n")
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("(%d more lines)", len(lines)-most))
	}
	if len(lines) == 1 {
		return fault.Inputf("%s does not compile: %w", source, err)
	}
	if strings.Join(strings.Fields(lines[0]), " ") == refusal.Summary {
		lines = lines[1:]
	}
	return fault.Inputf("%s does not compile: %w\n%s", source, err, strings.Join(lines, "\n"))
}

// RenameInError makes a compiler's refusal speak of the user's file instead of its copy.
func RenameInError(err error, copied, source string) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Summary = strings.ReplaceAll(refusal.Summary, copied, source)
		refusal.Log = strings.ReplaceAll(refusal.Log, copied, source)
	}
	return err
}
