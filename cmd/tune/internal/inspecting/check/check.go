// Package check finds launch bounds that do harm or nothing, and bounds that have gone stale since a lock
// file was written. It needs compilers and no GPU. The rules are package guard's; this package chooses what
// each kernel is held against, and words the cure.
package check

import (
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/launches"
	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/units"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/order"
	"lbtune/internal/progress"
	"lbtune/results"
)

// Request says what to check. With neither Sources nor CompileCommands, it is all that the lock names, or else the
// build in the working folder.
type Request struct {
	Sources []string
	// The Flags and Link of Options go with each of Sources, and its Flags are added to those of CompileCommands.
	// Its Launch overrides, where it is not zero, what the lock and the studies record and each kernel's own max-threads.
	units.Options
	// DefaultArch is asked where neither Options, the lock nor the flags name an architecture.
	DefaultArch func() ([]gpu.Arch, error)

	// Log, if set, takes the output of a watched build that has to be run again.
	Log io.Writer

	// Lock is the lock file's path, or empty. Update writes it, accepting the present code and findings.
	// Force lets it replace a file of another kind.
	Lock          string
	Update, Force bool

	// Studies give the launches that were tuned and the code that was measured to win. AllStudies include those that
	// later ones have replaced, whose launches must still fit.
	Studies, AllStudies []results.Study

	// build has the units that are being checked.
	build *launches.Build
}

// Report is the outcome of a check.
type Report struct {
	// Kernels has an entry for each kernel, architecture and translation unit.
	Kernels []*Kernel
	// Build names the build that was found, if the request named nothing.
	Build string
	// Warnings say what could not be checked.
	Warnings []string
	// Lock is the lock file's path, and Updated is set if it was written.
	Lock    string
	Updated bool
	// Incomplete is set if some source or architecture could not be checked.
	Incomplete bool
}

// Kernel is one kernel as checked for one architecture.
type Kernel struct {
	Name string `json:"kernel"`
	// enumerated is the name with enumerators in the place of their numbers, if it has any.
	enumerated string
	// title is the name as a line has room for it.
	title string
	Arch  string `json:"arch"`
	// Source is the translation unit. File and Line are where the bound is written, or would be; they are
	// looked up only for a kernel that has something to report.
	Source string `json:"source"`
	File   string `json:"-"`
	Line   int    `json:"-"`
	// Block is empty for a kernel with no bound when none was given.
	Block string `json:"block,omitempty"`
	// mayNotLaunch is set if some block would not fit it, and nothing tells all the blocks that it is launched with.
	mayNotLaunch bool
	// SharedUnknown is set if its dynamic shared memory was taken as none, since no size was given.
	SharedUnknown bool `json:"shared_bytes_unknown,omitempty"`
	// State is nil for a kernel that only the lock knows.
	*State
	// Drift is nil without a lock, and for a kernel whose bound stops the build.
	Drift    *Drift    `json:"drift"`
	Findings []Finding `json:"-"`
}

// State is what a kernel compiles to.
type State struct {
	Bound     string `json:"bound"`
	Registers int    `json:"registers"`
	// Spilled is in bytes on NVIDIA and in registers on AMD.
	Spilled   int     `json:"spilled"`
	Blocks    int     `json:"blocks_per_sm"`
	Occupancy float64 `json:"occupancy"`
	Compiler  string  `json:"compiler"`
	CodeHash  string  `json:"code_hash"`
	// MaxRegisters is the kernel's register cap, or zero.
	MaxRegisters int `json:"max_registers,omitempty"`
}

// Found reports whether anything needs the user: a finding that is not accepted, or a kernel to retune.
func (r *Report) Found() bool {
	return !r.Updated && slices.ContainsFunc(r.Kernels, func(k *Kernel) bool {
		return len(k.open()) > 0 || k.Drift != nil && k.Drift.Verdict == Retune
	})
}

func (r *Report) warn(warning string) { r.Warnings = appendNew(r.Warnings, warning) }

// open lists the findings that are not accepted.
func (k *Kernel) open() []Finding {
	return slices.DeleteFunc(slices.Clone(k.Findings), func(f Finding) bool { return f.Accepted })
}

// Run checks every unit for every architecture. A unit that cannot be checked does not stop the others:
// the report then covers those, and comes with an error.
func Run(ctx context.Context, pool *compile.Pool, r Request) (*Report, error) {
	if err := r.Launch.Validate(); err != nil {
		return nil, fault.Input(err)
	}
	l, err := r.openLock()
	if err != nil {
		return nil, err
	}
	report := &Report{Lock: r.Lock}
	plan, err := r.plan(ctx, pool, l, report)
	if err != nil {
		return nil, err
	}
	if err := checkAll(ctx, pool, r, plan.planned); err != nil {
		return nil, err
	}
	if err := report.collect(plan.planned, plan.unusable); err != nil {
		report.withdrawAcceptance()
		if report.Incomplete = true; len(report.Kernels) == 0 {
			report = nil
		}
		return report, err
	}
	switch {
	case len(report.Kernels) == 0 && r.Kernel != "":
		return nil, fault.Inputf("no source has a kernel %q: leave out --kernel to check them all", r.Kernel)
	case r.Update:
		for _, t := range plan.planned {
			t.record(r.Kernel == "")
		}
		if err := l.Save(ctx); err != nil {
			return nil, err
		}
		report.Updated = true
	}
	return report, nil
}

func (r Request) openLock() (*lock.Lock, error) {
	switch {
	case r.Lock == "" && r.Update:
		return nil, fault.Inputf("--update needs --lock FILE")
	case r.Update:
		return lock.Open(r.Lock, r.Force)
	case r.Lock != "":
		return lock.Read(r.Lock)
	}
	return &lock.Lock{}, nil
}

// checkAll leaves each target's failure in the target.
func checkAll(ctx context.Context, pool *compile.Pool, r Request, targets []*target) error {
	r.build, r.Studies, r.AllStudies = &launches.Build{Pool: pool}, winners.AsLaunched(r.Studies), winners.AsLaunched(r.AllStudies)
	for _, t := range targets {
		r.build.Add(t.spec, t.spec.Arch.Vendor())
	}
	step := progress.Count(ctx, "checking", len(targets))
	defer step.End()
	var group errgroup.Group
	group.SetLimit(pool.Jobs() + 1) // an open unit holds its whole preprocessed text
	for _, t := range targets {
		group.Go(func() error { t.err = t.check(ctx, pool, r); step.Advance(); return nil })
	}
	_ = group.Wait()
	nameKernels(targets)
	return context.Cause(ctx)
}

func (r *Report) collect(targets []*target, unusable []error) error {
	var failures []error
	for _, alike := range order.Groups(unusable, error.Error) {
		failures = append(failures, alike[0])
	}
	for _, t := range targets {
		r.Kernels = append(r.Kernels, t.kernels...)
		for _, warning := range t.warnings {
			r.warn(warning)
		}
	}
	return errors.Join(append(failures, failuresOf(targets)...)...)
}

// withdrawAcceptance corrects the findings of an update that writes no lock.
func (r *Report) withdrawAcceptance() {
	for _, k := range r.Kernels {
		for i, f := range k.Findings {
			if f.Cure == nowAccepted {
				k.Findings[i].Cure = "--update accepts it once the check is complete; until then no lock is written"
			}
		}
	}
}
