package tuner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner/internal/search"
)

// run is one call of Tune. Only that call's goroutine changes it.
type run struct {
	*Tuner
	task  Task
	log   *slog.Logger
	clock *clock

	arch            gpu.Arch
	multiprocessors int
	// written is the source as written, and kernel its kernel, which is nil if the run is not guarded.
	written *variant
	kernel  *compile.Kernel
	plan    *plan

	study      *results.Study
	candidates []*results.Candidate // the baseline first
	forgotten  int                  // candidates that only the store still has
	field      *field               // nil when nothing is timed
	// earlier is the timed verdict that a resumed study had, and cutShort tells whether time ended the search.
	earlier  *results.Verdict
	cutShort bool
	gate     search.SpillGate
}

func newRun(t *Tuner, task Task) *run {
	r := &run{
		Tuner: t, task: task, arch: task.Spec.Arch,
		log:   cmp.Or(t.Log, slog.New(slog.DiscardHandler)),
		clock: &clock{started: time.Now(), deadline: task.Deadline, stop: t.Stop},
		study: &results.Study{
			Job: task.Job, Kernel: symbol.Name(task.Kernel), Symbol: task.Kernel, Macro: task.Macro,
			Application: task.Application, Warnings: slices.Clone(task.Warnings), Deadline: task.RunDeadline, Queued: task.Queued, PID: os.Getpid(),
		},
	}
	r.study.Started = r.clock.started
	r.study.Host, _ = os.Hostname()
	for _, w := range task.Workloads {
		r.study.Workloads = append(r.study.Workloads, results.Workload{Name: w.Name, Weight: w.Weight, Launch: w.Launch})
	}
	if t.Bench == nil {
		r.study.NotTimed = task.NotTimed
		return r
	}
	d := t.Bench.Device()
	r.study.Device = &results.Device{Name: cmp.Or(d.Name, "the job's own commands"), UUID: d.UUID, Driver: d.Driver, Multiprocessors: d.Multiprocessors}
	r.multiprocessors = d.Multiprocessors
	r.field = newField(t.Bench, r.study.Workloads, r.clock)
	return r
}

// guarded reports whether the tuner can see the kernel's code.
func (r *run) guarded() bool { return r.task.Spec.Source != "" }

// load starts loading the workloads, and gives a function that waits for that.
func (r *run) load(ctx context.Context) func() error {
	loaded := sync.OnceValue(func() error {
		if r.Bench == nil {
			return nil
		}
		return r.Bench.Load(ctx, r.task.Workloads)
	})
	go func() { _ = loaded() }()
	return loaded
}

// open compiles the source as written, checks the job against it, and plans the candidates.
func (r *run) open(ctx context.Context) (err error) {
	r.report("compiling", 0, 0)
	var defaults results.Params
	if r.task.Space != nil {
		defaults = r.task.Space.Job.Defaults()
	}
	r.written = r.newVariant(ctx, defaults, launchesOf(r.task.Workloads, r.task.Launches))
	var resources gpu.Resources
	if r.guarded() {
		o, err := r.written.open()
		if err != nil {
			return err
		}
		r.arch, r.kernel, resources = o.unit.Arch, o.kernel, o.kernel.Resources
		r.describe(o.unit)
		if err := r.checkJob(ctx, o); err != nil {
			return err
		}
	} else {
		r.warnf("This run was unguarded: without `source` and `kernel` the tuner cannot see the code, so it knows neither spills nor which bounds give the same code.")
	}
	r.study.Arch, r.study.Vendor = r.arch.Name(), r.arch.Vendor()
	r.log = r.log.With("kernel", r.study.Kernel, "arch", r.study.Arch)
	r.settleBounds()
	r.plan, err = newPlan(&r.task, r.arch, resources)
	return err
}

// settleBounds holds max-threads to a block that the kernel requires, and shows how min-blocks is converted.
func (r *run) settleBounds() {
	b := &r.task.Bounds
	if k := r.kernel; k != nil && k.RequiredBlock != (gpu.Dim{}) && k.Bound.MaxThreads > 0 && b.MaxThreads == nil {
		b.MaxThreads = []int{k.Bound.MaxThreads}
	}
	const shown = 4 // the rest follow the same rule
	threads := b.MaxThreads
	if threads == nil {
		threads = []int{guard.Largest(r.written.launches).Block.Count()}
	}
	for _, t := range threads[:min(len(threads), shown)] {
		if conversion := gpu.ExplainBlocks(r.arch, t, b.MinBlocks); conversion != "" {
			r.warnf("%s.", conversion)
		}
	}
}

// describe records how the study is built. The flags are the user's, without the parameters.
func (r *run) describe(u *compile.Unit) {
	s := r.study
	s.Kernel, s.Symbol, s.VirtualArch = r.kernel.Name, r.kernel.Symbol, u.VirtualArch
	s.Build = results.Build{Source: u.Source, Dir: u.Dir, SourceHash: u.SourceHash, Flags: r.task.Spec.Flags, Compiler: u.Compiler, CompilerVersion: u.CompilerVersion}
	for i, in := range u.Link {
		s.Build.Link = append(s.Build.Link, results.LinkedUnit{Source: in.Source, Dir: in.Dir, Flags: r.task.Spec.Link[i].Flags})
	}
	s.Warnings = append(s.Warnings, u.Warnings...)
	if r.kernel.MaxRegisters > 0 && u.KeepsRegisterLimit() {
		r.warnf("The source's .maxnreg of %d stays under every bound; remove it to let a bound allow more.", r.kernel.MaxRegisters)
	} else if r.kernel.MaxRegisters > 0 {
		r.warnf("A bound cannot stand beside the source's limit of %d registers, so each candidate takes its place.", r.kernel.MaxRegisters)
	}
}

func (r *run) checkJob(ctx context.Context, o opened) error {
	for _, w := range r.task.Workloads {
		if w.Runs() && w.Capture == "" && w.Command == nil {
			params, err := o.unit.Params(ctx, o.kernel)
			if err != nil {
				return err
			}
			if err := checkArguments(w, o.kernel.Name, params, o.unit.Baseline.Globals); err != nil {
				return err
			}
		}
	}
	j := guard.Judge(guard.Case{Arch: r.arch, Launches: r.written.launches, Multiprocessors: r.multiprocessors, Kernel: o.kernel})
	if j.Status == results.LaunchError || j.Status == results.Unsafe && r.Bench != nil {
		return fault.Inputf("%s: %s as written cannot be launched on %s: %s; change the launch or the source",
			cmp.Or(r.task.Workloads[0].Where, o.unit.Source), o.kernel.Name, r.arch.Name(), j.Detail())
	}
	return nil
}

// begin stores the study, or takes up the stored one that has its key.
func (r *run) begin(ctx context.Context) error {
	s, device := r.study, ""
	if s.Device != nil {
		device = s.Device.Name
	}
	s.Key = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %v %v %v",
		[]string{s.Build.Source, s.Build.SourceHash, s.Kernel, s.Arch, device, r.task.Digest}, s.Workloads, r.task.Launches, r.task.Bounds)))
	if !r.task.Fresh {
		if err := r.resume(ctx); err != nil {
			return err
		}
	}
	s.Planned = r.planned(0)
	if err := r.Store.SaveStudy(ctx, s); err != nil {
		return err
	}
	r.Store.Heartbeat(ctx, s.ID)
	r.log.Info("study begun", "id", s.ID, "stored", len(r.candidates), "planned", s.Planned)
	return nil
}

// planned is the rows that the study expects to end with, given how many this run has added.
func (r *run) planned(added int) int {
	affordable := r.clock.affordable(added)
	left := r.plan.left(affordable)
	if left < 0 {
		left = affordable
	} else if affordable >= 0 && added > 0 && !r.plan.sweeping {
		left = min(left, affordable)
	}
	return r.plan.tried + left + 1
}

func (r *run) warnf(format string, args ...any) {
	r.study.Warnings = append(r.study.Warnings, fmt.Sprintf(format, args...))
}

func (r *run) report(stage string, done, total int) {
	if r.Progress != nil {
		r.Progress(Progress{cmp.Or(r.study.Kernel, r.task.Spec.Source), r.arch.Name(), stage, done, total})
	}
}
