package tuner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/plan"
	"lbtune/tuner/internal/search"
)

// source is the kernel of a study as it is written, and the plan of its candidates. Its builds are safe for concurrent use.
type source struct {
	task            *Task
	pool            *compile.Pool
	arch            gpu.Arch
	multiprocessors int
	written         *config
	// kernel is what the compiler made of it. Where the tuner cannot see the code, it is a kernel with no bound.
	kernel *compile.Kernel
	// reference is the bound that stands in for a source that cannot be launched as written, and is otherwise zero.
	reference gpu.Bound
	// only, unless nil, is all the bounds that may be built.
	only []gpu.Bound
	grid *search.Grid
	// least is the largest block that the winner must allow.
	least int
	// ahead counts the builds that were begun before the source as written was known.
	ahead *sync.WaitGroup
}

// visible reports whether the tuner can see the kernel's code.
func (s *source) visible() bool { return s.task.Spec.Source != "" }

// block is the threads of the largest block that the source is launched with.
func (s *source) block() int { return guard.Largest(s.written.launches).Block.Count() }

// openSource compiles the source as written, checks the job against it, and plans the candidates.
func openSource(ctx context.Context, pool *compile.Pool, task *Task, r *record, background *sync.WaitGroup) (*source, error) {
	r.report("compiling", 0, 0)
	s := &source{task: task, pool: pool, arch: task.Spec.Arch, kernel: &compile.Kernel{}, ahead: background}
	if r.study.Device != nil {
		s.multiprocessors = r.study.Device.Multiprocessors
	}
	var defaults results.Params
	if task.Space != nil {
		defaults = task.Space.Job.Defaults()
	}
	s.written = s.newConfig(ctx, defaults, search.LaunchesOf(task.Workloads, task.Launches))
	if s.visible() {
		o, err := s.written.open()
		if err != nil {
			return nil, err
		}
		s.arch, s.kernel, s.only = o.unit.Arch, o.kernel, o.only
		if err := cmp.Or(s.describe(ctx, r, o.unit), s.checkArguments(ctx, o), s.checkLaunch(ctx, o, r.study.Device != nil)); err != nil {
			return nil, err
		}
	} else {
		r.warnf("The job names no `source`, so the tuner cannot see the machine code: it cannot tell which bounds spill, and times each even where two give the same code. Add `source` and `kernel` to the job.")
	}
	r.study.Arch, r.study.Vendor = s.arch.Name(), s.arch.Vendor()
	r.log = r.log.With("kernel", r.study.Kernel, "arch", r.study.Arch)
	s.least = leastBlock(s.arch, s.kernel, r.study.Blocks)
	s.settleBounds(r)
	err := task.Bounds.Validate()
	if err != nil {
		return nil, err
	}
	s.grid, err = search.NewGrid(task.Space, task.Workloads, task.Launches, s.arch, s.kernel.Resources, s.bounds)
	return s, err
}

func (s *source) bounds(launches []gpu.Launch, r gpu.Resources) []gpu.Bound {
	switch {
	case s.only != nil:
		return s.only
	case s.task.Space != nil: // the source's own bound may follow a parameter
		return s.task.Bounds.List(s.arch, 0, launches, r)
	}
	return s.task.Bounds.List(s.arch, max(s.kernel.Bound.MaxThreads, s.least), launches, r)
}

func (s *source) preference() plan.Preference {
	return plan.Prefer(s.arch, s.kernel, s.least, s.written.launches, s.written.params)
}

func takesBounds(k *compile.Kernel) bool { return guard.TakesNoBound(k) == "" }

// settleBounds fits the task's bounds to the kernel, and shows how min-blocks is converted.
func (s *source) settleBounds(r *record) {
	const shown = 4 // the rest follow the same rule
	s.task.Bounds = s.task.Bounds.ForKernel(s.kernel)
	threads := s.task.Bounds.MaxThreads
	if threads == nil {
		threads = []int{s.block()}
	}
	for _, t := range threads[:min(len(threads), shown)] {
		if conversion := gpu.ExplainBlocks(s.arch, t, s.task.Bounds.MinBlocks); conversion != "" {
			r.warnf("%s.", conversion)
		}
	}
}

// describe records how the study is built. The flags are the user's, without the parameters.
func (s *source) describe(ctx context.Context, r *record, u *compile.Unit) error {
	study, k := r.study, s.kernel
	study.Kernel, study.Symbol, study.VirtualArch = k.Name, k.Symbol, u.VirtualArch
	study.Build = results.Build{Source: u.Source, Dir: u.Dir, SourceHash: u.SourceHash, Flags: s.task.Spec.Flags, Compiler: u.Compiler, CompilerVersion: u.CompilerVersion}
	for i, in := range u.Link {
		study.Build.Link = append(study.Build.Link, results.LinkedUnit{Source: in.Source, Dir: in.Dir, Flags: s.task.Spec.Link[i].Flags})
	}
	study.Warnings = append(study.Warnings, u.Warnings...)
	if k.MaxRegisters > 0 && u.KeepsRegisterLimit() {
		r.warnf("The source's .maxnreg of %d stays under every bound; remove it to let a bound allow more.", k.MaxRegisters)
	} else if k.MaxRegisters > 0 {
		r.warnf("A bound cannot stand beside the source's limit of %d registers, so each candidate takes its place.", k.MaxRegisters)
	}
	if k.MaxResident > 0 {
		r.warnf("Each candidate takes the place of the source's %s.", guard.WavesAttribute(k))
	}
	if m := s.task.Member; m != nil && m.module.Rationed && len(s.only) < len(s.task.Bounds.ForKernel(k).List(s.arch, k.Bound.MaxThreads, s.written.launches, k.Resources)) {
		r.warnf("The source is slow to compile, so only the most promising bounds were built. --max-threads and --min-blocks name others, and --exhaustive builds all.")
	}
	if s.task.Describe == nil {
		return nil
	}
	return s.task.Describe(ctx, study, u, k)
}

func (s *source) checkArguments(ctx context.Context, o opened) error {
	for _, w := range s.task.Workloads {
		if w.Runs() && w.Capture == "" && w.Command == nil {
			params, err := o.unit.Params(ctx, o.kernel)
			if err != nil {
				return err
			}
			if err := w.CheckArguments(o.kernel.Name, params, o.unit.Baseline.Globals); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkLaunch refuses a source that cannot be launched, unless a bound of its block size is the cure. That
// bound is then the reference for the others.
func (s *source) checkLaunch(ctx context.Context, o opened, runs bool) error {
	j := s.examine(guard.Case{Launches: s.written.launches, Kernel: o.kernel})
	if statusOf(j) != results.LaunchError && (statusOf(j) != results.Unsafe || !runs) {
		return nil
	}
	if cure := (gpu.Bound{MaxThreads: s.block()}); statusOf(j) == results.LaunchError && takesBounds(o.kernel) {
		k, err := o.comparison(ctx, cure)
		if err != nil {
			return err
		}
		if k != nil && statusOf(s.examine(guard.Case{Launches: s.written.launches, Kernel: k})) == results.OK {
			s.reference = cure
			return nil
		}
	}
	return fault.Inputf("%s: %s as written cannot be launched on %s: %s; change the launch or the source",
		cmp.Or(s.task.Workloads[0].Where, o.unit.Source), o.kernel.Name, s.arch.Name(), j.Detail())
}

func statusOf(r guard.Report) results.Status { return cmp.Or(results.Status(r.Fatal()), results.OK) }

func (s *source) examine(c guard.Case) guard.Report {
	c.Arch, c.Multiprocessors = s.arch, s.multiprocessors
	return guard.Examine(c)
}

// isReference reports whether c is the candidate that the others are timed against.
func (s *source) isReference(c *results.Candidate) bool {
	if s.reference.IsZero() {
		return c.Baseline
	}
	return !c.Baseline && c.Bound == s.reference && !s.changesParams(c)
}

func (s *source) changesParams(c *results.Candidate) bool {
	return c.Params.String() != s.written.params.String()
}

// spillsHeavily reports whether a candidate is one of those that need no time once one that spills less has been very slow.
func (s *source) spillsHeavily(c *results.Candidate) bool {
	return s.prunes() && c.Resources != nil && c.Resources.Spill() > s.kernel.Resources.Spill()+plan.HopelessSpill
}

// prunes is false where the user chose the bounds, which are then all timed.
func (s *source) prunes() bool { return s.task.Space == nil && !s.task.Bounds.Chosen() }

// starves reports whether a bound leaves the kernel so few registers that it is built only once the others have been timed.
func (s *source) starves(b gpu.Bound) bool {
	return s.prunes() && s.task.Member == nil && 5*s.arch.RegisterCap(b) < 3*s.kernel.Resources.Registers-5*plan.RegisterStep
}

// canBuild reports whether b may be built beyond the plan.
func (s *source) canBuild(b gpu.Bound) bool { return s.only == nil || slices.Contains(s.only, b) }

// codeKey is equal for candidates that must take the same time.
func (s *source) codeKey(c *results.Candidate, launches []gpu.Launch) string {
	switch {
	case !s.visible():
		return fmt.Sprint(c.Bound, c.Params)
	case s.task.PassBound != nil: // parameters may change a program's host code too
		return fmt.Sprint(c.CodeHash, c.Params)
	}
	return fmt.Sprint(c.CodeHash, launches[:len(s.task.Workloads)])
}
