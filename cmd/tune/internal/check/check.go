// Package check finds launch bounds that do harm or nothing, and bounds that have gone stale since a lock
// file was written. It needs compilers and no GPU. The rules are package guard's; this package chooses what
// each kernel is held against, and words the cure.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// Request says what to check. With neither Sources nor CompileCommands, it is all that the lock names.
type Request struct {
	Sources []string
	// Target's Flags and Link go with each of Sources, and its Flags are added to those of CompileCommands.
	// Its Launch overrides, where it is not zero, what the lock records and each kernel's own max-threads.
	units.Options
	// DefaultArch is asked where neither Target, the lock nor the flags name an architecture.
	DefaultArch func() ([]gpu.Arch, error)

	// Lock is the lock file's path, or empty. Update writes it, accepting the present code and findings.
	Lock   string
	Update bool
}

// Report is the outcome of a check.
type Report struct {
	// Kernels has an entry for each kernel, architecture and translation unit.
	Kernels []*Kernel
	// Warnings say what could not be checked.
	Warnings []string
	// Lock is the lock file's path, and Updated is set if it was written.
	Lock    string
	Updated bool
	// Incomplete is set if some source could not be compiled.
	Incomplete bool
}

// Kernel is one kernel as checked for one architecture.
type Kernel struct {
	Name string `json:"kernel"`
	Arch string `json:"arch"`
	// Source is the translation unit. File and Line are where the bound is written, or would be; they are
	// looked up only for a kernel that has something to report.
	Source string `json:"source"`
	File   string `json:"-"`
	Line   int    `json:"-"`
	// Block is empty for a kernel with no bound when none was given.
	Block string `json:"block,omitempty"`
	// State is nil for a kernel that only the lock knows.
	*State
	// Drift is nil without a lock.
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
}

// Found reports whether anything needs the user: a finding that is not accepted, or a kernel to retune.
func (r *Report) Found() bool {
	return !r.Updated && slices.ContainsFunc(r.Kernels, func(k *Kernel) bool {
		return len(k.open()) > 0 || k.Drift != nil && k.Drift.Verdict == Retune
	})
}

// open lists the findings that are not accepted.
func (k *Kernel) open() []Finding {
	return slices.DeleteFunc(slices.Clone(k.Findings), func(f Finding) bool { return f.Accepted })
}

// Run checks every unit for every architecture. A unit that does not compile does not stop the others:
// the report then covers those, and comes with an error.
func Run(ctx context.Context, pool *compile.Pool, r Request) (*Report, error) {
	if err := r.Launch.Validate(); err != nil {
		return nil, fault.Input(err)
	}
	lock, err := r.openLock()
	if err != nil {
		return nil, err
	}
	report := &Report{Lock: r.Lock}
	targets, err := r.targets(lock, report)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(pool.Jobs() + 1) // an open unit holds its whole preprocessed text
	for _, t := range targets {
		group.Go(func() error { t.err = t.check(ctx, pool, r); return nil })
	}
	if _ = group.Wait(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := report.collect(targets); err != nil {
		if report.Incomplete = true; len(report.Kernels) == 0 {
			report = nil
		}
		return report, err
	}
	switch {
	case len(report.Kernels) == 0 && r.Kernel != "":
		return nil, fault.Inputf("no source has a kernel %q: leave out --kernel to check them all", r.Kernel)
	case r.Update:
		for _, t := range targets {
			lock.record(t, r.Kernel == "")
		}
		if err := lock.save(); err != nil {
			return nil, err
		}
		report.Updated = true
	}
	return report, nil
}

func (r *Report) collect(targets []*target) error {
	var failures []error
	for _, t := range targets {
		// A missing compiler fails every unit with the same words.
		if t.err != nil && !slices.ContainsFunc(failures, func(err error) bool { return err.Error() == t.err.Error() }) {
			failures = append(failures, t.err)
		}
		r.Kernels = append(r.Kernels, t.kernels...)
		for _, warning := range t.warnings {
			if !slices.Contains(r.Warnings, warning) {
				r.Warnings = append(r.Warnings, warning)
			}
		}
	}
	return errors.Join(failures...)
}

// check compiles one unit for one architecture, and judges its kernels.
func (t *target) check(ctx context.Context, pool *compile.Pool, r Request) error {
	unit, err := pool.Open(ctx, t.spec)
	if err != nil {
		return err
	}
	t.compiler = unit.CompilerVersion
	for _, warning := range unit.Warnings {
		t.warnf("%s", warning)
	}
	if len(unit.Baseline.Kernels) == 0 && t.database == "" {
		t.warnf("It has no kernel for %s; a template must be launched or instantiated in the file.", unit.Arch.Name())
	}
	survey := unit.Survey(ctx)
	locked, removed := t.locked.pair(unit)
	for _, k := range unit.Baseline.Match(r.Kernel) {
		s := subject{target: t, arch: unit.Arch, survey: survey, kernel: k, locked: locked[k]}
		checked, err := s.check(r)
		if err != nil {
			return fmt.Errorf("check %s in %s: %w", k.Name, t.spec.Source, err)
		}
		t.kernels = append(t.kernels, checked)
	}
	slices.SortStableFunc(t.kernels, func(a, b *Kernel) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	for _, old := range removed {
		if r.Kernel == "" {
			t.kernels = append(t.kernels, &Kernel{Name: old.Kernel, Arch: unit.Arch.Name(), Source: t.spec.Source, File: t.spec.Source, Line: 1,
				Drift: &Drift{Verdict: Removed, Before: old.state(t.locked)}})
		}
	}
	return nil
}

// subject is a kernel under check.
type subject struct {
	*target
	arch   gpu.Arch
	survey *compile.Survey
	kernel *compile.Kernel
	locked *lockedKernel // or nil
	launch gpu.Launch
}

func (s *subject) check(r Request) (*Kernel, error) {
	given := s.locked.launch()
	given.Block, given.SharedBytes = cmp.Or(r.Launch.Block, given.Block), cmp.Or(r.Launch.SharedBytes, given.SharedBytes)
	// With no block to go by, one warp for each partition of the register file shows every step of occupancy.
	known := cmp.Or(given.Block, s.kernel.OwnBlock())
	s.launch = gpu.Launch{Block: cmp.Or(known, gpu.Dim{4 * s.arch.WarpSize()}), SharedBytes: given.SharedBytes}

	k := &Kernel{Name: symbol.Unversioned(s.kernel.Name), Arch: s.arch.Name(), Source: s.spec.Source}
	k.State = newState(s.kernel.Bound, s.kernel.Resources, s.arch.Occupancy(s.kernel.Resources, s.launch), s.compiler, s.kernel.CodeHash)
	if known != (gpu.Dim{}) {
		k.Block = known.String()
	}
	var err error
	if k.Findings, err = s.findings(); err != nil {
		return nil, err
	}
	if r.Lock != "" {
		k.Drift = s.drift(k)
	}
	if len(k.Findings) > 0 || k.Drift != nil && k.Drift.Verdict == Retune {
		k.File, k.Line = s.survey.Position(s.kernel)
	}
	s.entries = append(s.entries, entry{s.locked, s.locked.renewed(k, given)})
	return k, nil
}

func newState(b gpu.Bound, r gpu.Resources, fit gpu.Occupancy, compiler, codeHash string) *State {
	const digits = 12 // enough to notice a change, and short enough for a line of the lock
	return &State{b.String(), r.Registers, r.Spill(), fit.Blocks, fit.Fraction, compiler, codeHash[:min(len(codeHash), digits)]}
}
