// Package tool runs compilers: a bounded number at a time, each in a scratch folder and under a time limit,
// and only where the build cache lacks the result. It knows no compiler's flags.
package tool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"lbtune/compile/internal/cache"
	"lbtune/internal/cachedir"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/once"
	"lbtune/internal/progress"
)

// Pool is safe for concurrent use.
type Pool struct {
	*shared
	// doing is what the line of progress says while one of its tools runs.
	doing string
}

type shared struct {
	cache    *cache.Cache
	timeout  time.Duration
	slots    chan struct{}
	cpu      atomic.Int64
	versions once.Map[string, string]
	building sync.Map // cache key -> a channel that is closed when its build ends
}

// NewPool makes a pool that runs that many tools at once.
func NewPool(c *cache.Cache, jobs int, timeout time.Duration) *Pool {
	return &Pool{&shared{cache: c, timeout: timeout, slots: make(chan struct{}, jobs)}, "running the compiler"}
}

// Compiling gives the same pool, for work that the line of progress calls by that name.
func (p *Pool) Compiling(name string) *Pool { return &Pool{p.shared, "compiling " + name} }

// Jobs is how many tools run at once.
func (p *Pool) Jobs() int { return cap(p.slots) }

// Do runs f when a slot of the pool is free. Calls must not nest, or a full pool would wait for itself.
func Do[T any](ctx context.Context, p *Pool, f func(*Workspace) (T, error)) (none T, err error) {
	job := progress.Queue(ctx, p.doing)
	defer job.End()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
		job.Start()
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return none, err
	}
	defer func() { _ = remove() }() // the next run sweeps what is left
	w := &Workspace{ctx: ctx, cache: p.cache, Dir: dir, timeout: p.timeout, Idle: cap(p.slots) - len(p.slots)}
	defer func() { p.cpu.Add(int64(w.cpu)) }()
	return f(w)
}

// CPU is the processor time of all the tools that have run.
func (p *Pool) CPU() time.Duration { return time.Duration(p.cpu.Load()) }

// Cached gives the module stored under key, or builds and stores it. Failures are not stored, since a
// full disk or a killed compiler must not be remembered. A second call for a key waits for the first.
func (p *Pool) Cached(ctx context.Context, key string, build func(*Workspace) (*code.Module, error)) (*code.Module, error) {
	done := make(chan struct{})
	for other, busy := p.building.LoadOrStore(key, done); busy; other, busy = p.building.LoadOrStore(key, done) {
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	defer close(done)
	defer p.building.Delete(key)
	if m := new(code.Module); p.cache.Get(key, m) {
		return m, nil
	}
	m, err := Do(ctx, p, func(w *Workspace) (*code.Module, error) {
		m, err := build(w)
		if err == nil {
			m.CPU = w.cpu
		}
		return m, err
	})
	if err != nil {
		return nil, err
	}
	return m, p.Store(key, m)
}

// CachedText is Cached for what is not machine code.
func (p *Pool) CachedText(ctx context.Context, key string, build func(*Workspace) ([]byte, error)) ([]byte, error) {
	m, err := p.Cached(ctx, key, func(w *Workspace) (*code.Module, error) {
		text, err := build(w)
		return &code.Module{Image: text}, err
	})
	if err != nil {
		return nil, err
	}
	return m.Image, nil
}

// Store puts m in the cache, for a later Cached.
func (p *Pool) Store(key string, m *code.Module) error {
	m.Key = key
	return p.cache.Put(key, m)
}

// Version gives what a tool prints for --version, asking each tool once.
func (p *Pool) Version(ctx context.Context, tool string, env ...string) (string, error) {
	return p.versions.Get(tool, func() (string, error) {
		out, err := Do(ctx, p, func(w *Workspace) (string, error) { return w.Run("", env, tool, "--version") })
		if refusal, ok := errors.AsType[*Error](err); ok {
			return "", fault.Toolf("run %s --version: %s", tool, refusal.Summary) // no fault of a source's
		}
		return out, err
	})
}
