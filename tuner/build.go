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
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/search"
)

// config is the source under one choice of parameters. It builds and judges that choice's bounds, and
// is safe for concurrent use.
type config struct {
	params   results.Params
	launches []gpu.Launch
	// open compiles the source as written, once.
	open func() (opened, error)
}

type opened struct {
	unit   *compile.Unit
	kernel *compile.Kernel
	build  func(context.Context, gpu.Variant) (compile.Build, error)
	// only, unless nil, is all the bounds that build takes, and forBlocks those that it takes for another block.
	only, forBlocks []gpu.Bound
}

// built is a judged candidate, and its code if it has any.
type built struct {
	point     search.Candidate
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

func (s *source) newConfig(ctx context.Context, params results.Params, launches []gpu.Launch) *config {
	v := &config{params: params, launches: launches}
	v.open = sync.OnceValues(func() (opened, error) {
		if s.task.Member != nil {
			return s.task.Member.open(ctx)
		}
		if all := s.task.Sweep; all != nil {
			kernel, err := all.Find(s.task.Kernel)
			build := func(ctx context.Context, v gpu.Variant) (compile.Build, error) { return all.Build(ctx, kernel, v) }
			return opened{unit: all.Unit, kernel: kernel, build: build}, err
		}
		read, err := s.pool.Read(ctx, WithParams(s.task.Spec, params))
		if err != nil {
			return opened{}, err
		}
		var beside sync.WaitGroup
		if s.task.Describe != nil && params == nil {
			beside.Go(func() { _, _ = read.Host(ctx) }) // Describe asks for it
		}
		if params == nil && s.task.Bounds.Validate() == nil {
			s.ahead.Go(func() {
				read.BuildAhead(ctx, s.task.Kernel, s.task.Bounds.List(s.task.Spec.Arch, 0, launches, gpu.Resources{}))
			})
		}
		unit, err := read.Open(ctx)
		beside.Wait()
		if err != nil {
			return opened{}, err
		}
		kernel, err := unit.Find(s.task.Kernel)
		build := func(ctx context.Context, v gpu.Variant) (compile.Build, error) { return unit.Build(ctx, kernel, v) }
		return opened{unit: unit, kernel: kernel, build: build}, err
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

// build compiles and judges one point of v, or the source as written.
func (s *source) build(ctx context.Context, v *config, pt search.Candidate, baseline bool) built {
	c := &results.Candidate{Bound: pt.Bound, Params: pt.Params, MaxRegisters: pt.MaxRegisters, Block: pt.Block, Baseline: baseline, Status: results.OK}
	if c.Block != (gpu.Dim{}) {
		v = &config{v.params, plan.Reshape(v.launches, c.Block), v.open}
	}
	b := built{point: pt, candidate: c}
	if s.visible() {
		var build compile.Build
		if build, b.err = s.compile(ctx, v, c); build.Module != nil {
			b.code = measure.Code{Image: build.Module.Image, Symbol: build.Kernel.Symbol, Globals: build.Module.Globals}
		}
	} else if reason := s.arch.Ignored(pt.Bound); reason != "" {
		c.Status, c.Detail = results.Ignored, reason
	} else if block := guard.Largest(v.launches).Block.Count(); !pt.Bound.IsZero() && pt.Bound.MaxThreads < block {
		// A program that does not check its launches would print a splendid time.
		c.Status, c.Detail = results.LaunchError, fmt.Sprintf("a block has %d threads, more than max-threads", block)
	}
	b.code.Key = s.codeKey(c, v.launches)
	if s.task.Space != nil && s.task.Workloads[0].Capture == "" || c.Lever() == results.Block {
		b.code.Launches = v.launches[:len(s.task.Workloads)]
	}
	if s.task.PassBound != nil && b.err == nil {
		b.err = s.task.PassBound(&b.code, c)
	}
	return b
}

// compile fills in what the compiler and the guard make of c.
func (s *source) compile(ctx context.Context, v *config, c *results.Candidate) (compile.Build, error) {
	o, err := v.open()
	if err != nil {
		return compile.Build{}, s.refused(c, err)
	}
	if c.Lever() != "" { // it spends no compile on comparisons
		o.only = []gpu.Bound{}
	}
	build := compile.Build{Module: o.unit.Baseline, Kernel: o.kernel}
	judged := guard.Case{Launches: v.launches}
	if !c.Baseline {
		judged.Reference = o.kernel
		if build, err = o.build(ctx, c.Variant().Code()); err != nil {
			return build, s.refused(c, err)
		}
	}
	judged.Kernel = build.Kernel

	// The comparisons cost a compile each, so make only those that could find something.
	largest := guard.Largest(v.launches)
	var errs [2]error
	if c.Bound.MinResident > 0 && s.arch.Occupancy(build.Kernel.Resources, largest).Limit == gpu.LimitRegisters {
		judged.OneArgument, errs[0] = o.comparison(ctx, plan.OneArgument(c.Bound))
	}
	if build.Kernel.Resources.Spill() > 0 && o.kernel.Resources.Spill() > 0 && !o.kernel.Bound.IsZero() {
		judged.Relaxed, errs[1] = o.comparison(ctx, gpu.Bound{MaxThreads: largest.Block.Count()})
	}
	j := s.examine(judged)
	resources := build.Kernel.Resources
	c.Status, c.Detail = statusOf(j), j.Detail()
	for _, p := range j.Problems {
		if !p.Kind.Fatal() {
			c.Notes = append(c.Notes, results.Note(p.Kind))
		}
	}
	c.Resources, c.Occupancy, c.CodeHash = &resources, &j.Occupancy, build.Kernel.CodeHash
	return build, errors.Join(errs[:]...)
}

// comparison gives nil for a bound that does not compile, or may not be built.
func (o opened) comparison(ctx context.Context, b gpu.Bound) (*compile.Kernel, error) {
	if o.only != nil && !slices.Contains(o.only, b) {
		return nil, nil
	}
	build, err := o.build(ctx, b.Variant())
	if errors.As(err, new(*compile.Error)) {
		return nil, nil
	}
	return build.Kernel, err
}

// refused makes a row of the compiler's refusal, and gives back any other error.
func (s *source) refused(c *results.Candidate, err error) error {
	var refusal *compile.Error
	if !errors.As(err, &refusal) {
		if !fault.IsInput(err) {
			return err
		}
		refusal = &compile.Error{Summary: err.Error()}
	}
	c.Status, c.Detail, c.Log = results.CompileError, refusal.Summary, refusal.Log
	if reason := s.arch.Ignored(c.Bound); reason != "" {
		c.Status, c.Detail = results.Ignored, reason // -Werror turns the compiler's warning into an error
	} else if refusal.TimedOut {
		c.Status = results.Timeout
	}
	return nil
}
