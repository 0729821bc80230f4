package tool

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"lbtune/compile/internal/cache"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
)

// Workspace is one slot of the pool: a scratch folder and a time limit.
type Workspace struct {
	ctx     context.Context
	cache   *cache.Cache
	Dir     string
	timeout time.Duration
	// Idle is how many other slots were free when the work began.
	Idle int
	// cpu is the processor time of the tools run so far.
	cpu time.Duration
}

// Context is that of the work.
func (w *Workspace) Context() context.Context { return w.ctx }

// Path names a file in the scratch folder.
func (w *Workspace) Path(name string) string { return filepath.Join(w.Dir, name) }

// Note records in the build cache that what key stands for is so.
func (w *Workspace) Note(key string) error { return w.cache.Put(key, true) }

// Noted reports whether the cache has that note.
func (w *Workspace) Noted(key string) bool { return w.cache.Get(key, new(bool)) }

// maxOutput is the most that one run of a tool may print. ptxas prints about 400 bytes a kernel.
const maxOutput = 64 << 20

// Run runs a tool in dir and gives what it printed. The tool's own temporary files go to the workspace. The error
// is an *Error only where the same input would fail again: where the tool refused it, crashed or overran a limit.
func (w *Workspace) Run(dir string, env []string, tool string, args ...string) (string, error) {
	timed, cancel := context.WithTimeout(w.ctx, w.timeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(timed)
	defer stop(nil)
	out := &proc.Limited{Limit: maxOutput, Stop: stop}
	cmd := proc.Command(ctx, tool, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, out, out
	cmd.Env = append(append(cmd.Environ(), "TMPDIR="+w.Dir, "LC_ALL=C"), env...)
	err := cmd.Run()
	if state := cmd.ProcessState; state != nil {
		w.cpu += state.UserTime() + state.SystemTime()
	}
	log, name := out.String(), filepath.Base(tool)
	switch {
	case errors.Is(context.Cause(ctx), proc.ErrFlood):
		const kept = 64 << 10
		log = strings.Clone(log[:kept])
		return log, fault.Tool(&Error{Summary: fmt.Sprintf("%s printed more than %d MiB and was stopped; turn off the warnings or the tracing that it repeats", name, maxOutput>>20), Log: log})
	case err == nil:
		return log, nil
	case w.ctx.Err() != nil:
		return log, context.Cause(w.ctx)
	case ctx.Err() != nil:
		return log, &Error{Summary: fmt.Sprintf("%s took over %s; raise --compile-timeout", name, w.timeout), Log: log, TimedOut: true}
	}
	return log, failure(name, err, log)
}
