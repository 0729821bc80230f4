package tuner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/measure"
	"lbtune/results"
)

// variant is the source under one choice of parameters. It builds and judges that choice's bounds, and
// is safe for concurrent use.
type variant struct {
	params   results.Params
	launches []gpu.Launch
	// open compiles the source as written, once.
	open func() (opened, error)

	mu sync.Mutex
	// oneArgument holds the builds that other bounds are compared with.
	oneArgument map[gpu.Bound]func() (compile.Build, error)
}

type opened struct {
	unit   *compile.Unit
	kernel *compile.Kernel
}

// built is a judged candidate, and its code if it has any.
type built struct {
	point     point
	candidate *results.Candidate
	code      measure.Code
	// err is the machine's failure, never the candidate's.
	err error
}

// Defines gives the compiler flags that set a candidate's parameters.
func Defines(params results.Params) []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		flags = append(flags, fmt.Sprintf("-D%s=%d", name, params[name]))
	}
	return flags
}

func (r *run) newVariant(ctx context.Context, params results.Params, launches []gpu.Launch) *variant {
	v := &variant{params: params, launches: launches, oneArgument: map[gpu.Bound]func() (compile.Build, error){}}
	v.open = sync.OnceValues(func() (opened, error) {
		unit, err := r.Pool.Open(ctx, WithParams(r.task.Spec, params))
		if err != nil {
			return opened{}, err
		}
		kernel, err := unit.Find(r.task.Kernel)
		return opened{unit, kernel}, err
	})
	return v
}

// WithParams gives spec with a candidate's parameters defined in each of its units.
func WithParams(spec compile.Spec, params results.Params) compile.Spec {
	spec.Flags = slices.Concat(spec.Flags, Defines(params))
	spec.Link = slices.Clone(spec.Link)
	for i := range spec.Link {
		spec.Link[i].Flags = slices.Concat(spec.Link[i].Flags, Defines(params))
	}
	return spec
}

func (v *variant) compile(ctx context.Context, o opened, b gpu.Bound) (compile.Build, error) {
	if b.MinResident > 0 {
		return o.unit.Build(ctx, o.kernel, b)
	}
	v.mu.Lock()
	if v.oneArgument[b] == nil {
		v.oneArgument[b] = sync.OnceValues(func() (compile.Build, error) { return o.unit.Build(ctx, o.kernel, b) })
	}
	once := v.oneArgument[b]
	v.mu.Unlock()
	return once()
}

// build compiles and judges one point of v, or the source as written.
func (r *run) build(ctx context.Context, v *variant, pt point, baseline bool) built {
	c := &results.Candidate{Bound: pt.bound, Params: pt.params, Baseline: baseline, Status: results.OK}
	b := built{point: pt, candidate: c}
	if r.guarded() {
		var build compile.Build
		if build, b.err = r.judge(ctx, v, c); build.Module != nil {
			b.code = measure.Code{Image: build.Module.Image, Symbol: build.Kernel.Symbol, Globals: build.Module.Globals}
		}
	} else if reason := r.arch.Ignored(pt.bound); reason != "" {
		c.Status, c.Detail = results.Ignored, reason
	} else if block := guard.Largest(v.launches).Block.Count(); !pt.bound.IsZero() && pt.bound.MaxThreads < block {
		// A program that does not check its launches would print a splendid time.
		c.Status, c.Detail = results.LaunchError, fmt.Sprintf("a block has %d threads, more than max-threads", block)
	}
	b.code.Key = r.codeKey(c, v.launches)
	if r.task.Space != nil && r.task.Workloads[0].Capture == "" {
		b.code.Launches = v.launches[:len(r.task.Workloads)]
	}
	if r.task.Dress != nil && b.err == nil {
		b.err = r.task.Dress(&b.code, c)
	}
	return b
}

// codeKey is equal for candidates that must take the same time.
func (r *run) codeKey(c *results.Candidate, launches []gpu.Launch) string {
	switch {
	case !r.guarded():
		return fmt.Sprint(c.Bound, c.Params)
	case r.task.Dress != nil: // parameters may change a program's host code too
		return fmt.Sprint(c.CodeHash, c.Params)
	}
	return fmt.Sprint(c.CodeHash, launches[:len(r.task.Workloads)])
}

// judge fills in what the compiler and the guard make of c.
func (r *run) judge(ctx context.Context, v *variant, c *results.Candidate) (compile.Build, error) {
	o, err := v.open()
	if err != nil {
		return compile.Build{}, r.refused(c, err)
	}
	build := compile.Build{Module: o.unit.Baseline, Kernel: o.kernel}
	judged := guard.Case{Arch: r.arch, Launches: v.launches, Multiprocessors: r.multiprocessors}
	if !c.Baseline {
		judged.Reference = o.kernel
		if build, err = v.compile(ctx, o, c.Bound); err != nil {
			return build, r.refused(c, err)
		}
	}
	judged.Kernel = build.Kernel

	// The comparisons cost a compile each, so make only those that could find something.
	largest := guard.Largest(v.launches)
	var errs [2]error
	if c.Bound.MinResident > 0 && r.arch.Occupancy(build.Kernel.Resources, largest).Limit == gpu.LimitRegisters {
		judged.OneArgument, errs[0] = v.comparison(ctx, o, oneArgument(c.Bound))
	}
	if build.Kernel.Resources.Spill() > 0 && o.kernel.Resources.Spill() > 0 && !o.kernel.Bound.IsZero() {
		judged.Relaxed, errs[1] = v.comparison(ctx, o, gpu.Bound{MaxThreads: largest.Block.Count()})
	}
	j := guard.Judge(judged)
	resources := build.Kernel.Resources
	c.Status, c.Notes, c.Detail = j.Status, j.Notes(), j.Detail()
	c.Resources, c.Occupancy, c.CodeHash = &resources, &j.Occupancy, build.Kernel.CodeHash
	return build, errors.Join(errs[:]...)
}

func oneArgument(b gpu.Bound) gpu.Bound {
	b.MinResident = 0
	return b
}

// comparison gives nil for a bound that does not compile.
func (v *variant) comparison(ctx context.Context, o opened, b gpu.Bound) (*compile.Kernel, error) {
	build, err := v.compile(ctx, o, b)
	if errors.As(err, new(*compile.Error)) {
		return nil, nil
	}
	return build.Kernel, err
}

// refused makes a row of the compiler's refusal, and gives back any other error.
func (r *run) refused(c *results.Candidate, err error) error {
	var refusal *compile.Error
	if !errors.As(err, &refusal) {
		if !fault.IsInput(err) {
			return err
		}
		refusal = &compile.Error{Summary: err.Error()}
	}
	c.Status, c.Detail, c.Log = results.CompileError, refusal.Summary, refusal.Log
	if reason := r.arch.Ignored(c.Bound); reason != "" {
		c.Status, c.Detail = results.Ignored, reason // -Werror turns the compiler's warning into an error
	} else if refusal.TimedOut {
		c.Status = results.Timeout
	}
	return nil
}
