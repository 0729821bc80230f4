package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lbtune/cmd/tune/internal/caught"
	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/swaps"
	"lbtune/compile"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

const (
	// leastKernelShare is the part of the GPU time below which a kernel is tuned only by name, or for want of another.
	leastKernelShare = 0.01
	// mostRanked bounds the search for a kernel that has a source, and mostListed the lists in messages.
	mostRanked, mostListed = 100, 10
)

// hotKernel is a kernel to tune.
type hotKernel struct {
	*inject.Kernel
	// ran is the kernel's code in the program, and rebuilt its code in unit. Without a unit, noUnit says why.
	ran     []loaded
	unit    *compile.Unit
	rebuilt *compile.Kernel
	noUnit  error
	// caught is set where the program compiled it at run time.
	caught *compilation.Compilation
	// swapped are the images in whose place it was tried.
	swapped []swaps.Image

	// sorts are all of its launches, and captured those that stand for them. Without any, refusal says why.
	sorts    []representative
	captured []captured
	refusal  string
}

func share(k *inject.Kernel, s *inject.Survey) float64 { return k.Time.Seconds() / s.Time().Seconds() }

// chooseKernels gives the kernels to tune with their units, and among them the hot ones that have none.
func (r *recorder) chooseKernels(ctx context.Context, l *locator) ([]*hotKernel, error) {
	ranked, err := r.rank(l)
	if err != nil {
		return nil, err
	}
	// The units that seem to be needed are compiled side by side, before any is waited for.
	for _, k := range r.hottest(ranked, func(k *inject.Kernel) bool { return len(l.sourcesFor(k)) > 0 }) {
		l.start(l.sourcesFor(k))
	}
	found := map[*inject.Kernel]*hotKernel{}
	var kernels []*hotKernel
	for _, k := range r.hottest(ranked, func(k *inject.Kernel) bool {
		t := &hotKernel{Kernel: k, ran: r.modules.with(k.Symbol), sorts: sortsOfLaunch(k)}
		t.unit, t.rebuilt, t.noUnit = l.find(k, t.ran, r.survey.Images)
		if t.unit != nil {
			t.ran, t.caught = t.ranAs(), l.compilationOf(k, t.unit)
		}
		found[k] = t
		return t.unit != nil
	}) {
		kernels = append(kernels, found[k])
	}
	if err := context.Cause(ctx); err != nil || slices.ContainsFunc(kernels, func(t *hotKernel) bool { return t.unit != nil }) {
		return kernels, err
	}
	for _, t := range kernels {
		if !errors.Is(t.noUnit, errNoSource) {
			return nil, t.noUnit
		}
		if err := l.trace(t.Kernel).err; err != nil && !errors.Is(err, caught.ErrMachineCode) {
			return nil, fault.Inputf("%s cannot be tuned: %w", symbol.Name(t.Symbol), err)
		}
	}
	if r.Build == nil {
		var cached string
		if slices.ContainsFunc(kernels, func(t *hotKernel) bool { return errors.Is(l.trace(t.Kernel).err, caught.ErrNotSeen) }) {
			cached = " (" + cacheAdvice + ")"
		}
		return nil, fault.Inputf("each kernel to tune comes only as machine code%s, and %w. It launched:\n%s", cached, r.NoBuild, ranking(r.survey))
	}
	return nil, fault.Inputf("the units of %s hold none of the kernels to tune: name the program's own build with --build, --compile-commands or --source, "+
		"and rebuild it if its sources have changed. It launched:\n%s", r.Build.Origin, ranking(r.survey))
}

// rank gives the kernels to choose among, and lets the locator find those that the program compiled.
func (r *recorder) rank(l *locator) (ranked []*inject.Kernel, err error) {
	if l.log, err = caught.Read(r.survey.Calls); err != nil {
		return nil, err
	}
	return named(r.survey, r.Kernels)
}

// hottest gives the kernels that make up the coverage of the GPU time that has a source, and among them the hot ones that
// have none. Kernels that were named are all taken.
func (r *recorder) hottest(ranked []*inject.Kernel, hasSource func(*inject.Kernel) bool) (hot []*inject.Kernel) {
	tunable, covered := 1.0, 0.0
	for i, k := range ranked {
		minor := share(k, r.survey) < leastKernelShare
		if len(r.Kernels) == 0 && (i == mostRanked || covered > 0 && (minor || covered >= r.Coverage*tunable)) {
			break
		}
		found := hasSource(k)
		if found {
			covered += share(k, r.survey)
		} else {
			tunable -= share(k, r.survey)
		}
		if found || !minor || len(r.Kernels) > 0 {
			hot = append(hot, k)
		}
	}
	return hot
}

// named gives the kernels that the names stand for, or all without names. A template's name stands for each
// instantiation that was launched.
func named(s *inject.Survey, names []string) ([]*inject.Kernel, error) {
	if len(names) == 0 {
		return s.Kernels, nil
	}
	var launched compile.Module
	for _, k := range s.Kernels {
		launched.Kernels = append(launched.Kernels, &compile.Kernel{Symbol: k.Symbol, Signature: symbol.Signature(k.Symbol), Name: symbol.Name(k.Symbol)})
	}
	wanted := map[string]bool{}
	for _, name := range names {
		matches := launched.Match(name)
		if len(matches) == 0 {
			return nil, fault.Inputf("the program launched no kernel %q; choose among:\n%s", name, ranking(s))
		}
		for _, k := range matches {
			wanted[k.Symbol] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Kernels), func(k *inject.Kernel) bool { return !wanted[k.Symbol] }), nil
}

// ranking lists the hottest kernels, a line each.
func ranking(s *inject.Survey) string {
	var lines []string
	for _, k := range s.Kernels[:min(len(s.Kernels), mostListed)] {
		name := symbol.Name(k.Symbol)
		if len(name) > 60 {
			name = symbol.Family(k.Symbol) + "<...>"
		}
		lines = append(lines, fmt.Sprintf("  %5.1f%% %8d x  %s", 100*share(k, s), k.Launches, name))
	}
	if more := len(s.Kernels) - mostListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// cannotReplay says what, if anything, rules a capture out before one is tried.
func (r *recorder) cannotReplay(ctx context.Context, t *hotKernel) string {
	switch {
	case r.compileOnly:
		return "--compile-only was given"
	case t.Time == 0:
		return "no launch of it finished before the program ended"
	case len(t.sorts) == 0:
		return "it runs only as a node of a CUDA graph, and those launches cannot be captured"
	case r.Runs > 0 && graphTime(t.Kernel) > t.Time/2:
		return "it runs mostly as a node of a CUDA graph, and those launches cannot be captured"
	case !r.survey.Textures:
		return ""
	}
	for _, m := range t.ran {
		if uses, err := usesTextures(ctx, m, t.unit.Compiler); err != nil {
			return fmt.Sprintf("the program has textures, and whether this kernel uses them is unknown (%v)", err)
		} else if uses {
			return "it uses a texture or surface object, and those cannot be captured"
		}
	}
	return ""
}

func graphTime(k *inject.Kernel) (total time.Duration) {
	for _, s := range k.Series {
		for _, b := range s.Bins {
			if s.Graph {
				total += b.Time
			}
		}
	}
	return total
}
