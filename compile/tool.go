package compile

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// workspace is one slot of the pool: a scratch folder and a time limit.
type workspace struct {
	ctx     context.Context
	dir     string
	timeout time.Duration
}

// work runs f when a slot is free. Calls must not nest, or a full pool would wait for itself.
func (p *Pool) work(ctx context.Context, f func(*workspace) error) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	dir, err := os.MkdirTemp("", "lbtune-")
	if err != nil {
		return fmt.Errorf("make a scratch folder: %w; set TMPDIR to a writable one", err)
	}
	defer os.RemoveAll(dir)
	return f(&workspace{ctx, dir, p.timeout})
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

// run runs a tool in dir and gives what it printed. The tool's own temporary files go to the workspace.
func (w *workspace) run(dir string, env []string, tool string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(w.ctx, w.timeout)
	defer cancel()
	cmd := proc.Command(ctx, tool, args...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "TMPDIR="+w.dir, "LC_ALL=C"), env...)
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
		return log, fmt.Errorf("%s found no space left in %s: free some, or set TMPDIR", name, filepath.Dir(w.dir))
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

// blameSource turns the compiler's refusal of the user's own source into bad input that shows its words.
func blameSource(source string, err error) error {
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

// version gives what a tool prints for --version, asking each tool once.
func (p *Pool) version(ctx context.Context, tool string, env ...string) (string, error) {
	if known, ok := p.versions.Load(tool); ok {
		return known.(string), nil
	}
	var out string
	err := p.work(ctx, func(w *workspace) (err error) {
		out, err = w.run("", env, tool, "--version")
		return err
	})
	if refusal, ok := errors.AsType[*Error](err); ok {
		return "", fmt.Errorf("run %s --version: %s", tool, refusal.Summary) // no fault of a source's
	}
	if err != nil {
		return "", err
	}
	p.versions.Store(tool, out)
	return out, nil
}
