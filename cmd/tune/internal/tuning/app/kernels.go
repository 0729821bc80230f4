package app

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/caught"
	"lbtune/compile"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
	"lbtune/internal/fit"
	"lbtune/internal/order"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner"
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
	// share is its part of the GPU time.
	share float64
	// ran is the kernel's code in the program, and rebuilt its code in unit. Without a unit, noUnit says why.
	ran     []loaded
	unit    *compile.Unit
	rebuilt *compile.Kernel
	noUnit  error
	// caught is set where the program compiled it at run time.
	caught *compilation.Compilation

	// sorts are all of its launches, and captured those that stand for them. Without any, refusal says why.
	sorts    []representative
	captured []captured
	refusal  string
	// limit is zero unless its launch holds it back.
	limit results.Limit

	// member is the kernel in its program's group, if it has a unit.
	member *tuner.Member
	// study is nil until its replays have one, and swapped are the images in whose place it was then tried.
	study   *results.Study
	swapped []inject.Image
}

func share(k *inject.Kernel, s *inject.Survey) float64 { return k.Time.Seconds() / s.Time().Seconds() }

// chooseKernels gives the kernels to tune with their units, and among them the hot ones that have none, the hottest first.
func chooseKernels(ctx context.Context, p *program, l *locator) (kernels []*hotKernel, err error) {
	ranked, likely, err := rank(p, l)
	if err != nil {
		return nil, err
	}
	for _, t := range likely { // their units are compiled side by side, before any is waited for
		l.start(l.leadTo(t.Kernel).sources)
	}
	defer progress.Begin(ctx, "finding the hot kernels' sources").End()
	modules := readModules(p.platform, p.survey.Modules)
	kernels = hottest(p, ranked, func(t *hotKernel) bool {
		t.ran, t.sorts = modules.with(t.Symbol), sortsOfLaunch(t.Kernel)
		if l.find(t); t.unit != nil {
			t.refusal = cannotReplay(ctx, p, t)
		}
		return t.unit != nil
	})
	if kernels = slices.DeleteFunc(kernels, func(t *hotKernel) bool { return t.isMisnamed(p.Kernels) }); len(kernels) == 0 && len(p.Kernels) > 0 {
		return nil, notLaunched(p.survey, p.Kernels[0])
	}
	if err := context.Cause(ctx); err != nil || slices.ContainsFunc(kernels, func(t *hotKernel) bool { return t.unit != nil }) {
		return kernels, err
	}
	return nil, whyNothing(p, kernels)
}

// library names the library whose own kernel this is, if that is why it has no unit.
func (t *hotKernel) library() string {
	owner, _ := errors.AsType[caught.LibraryError](t.noUnit)
	return owner.Library
}

// whyNothing explains that none of the kernels has a unit.
func whyNothing(p *program, kernels []*hotKernel) error {
	var cached string
	var libraries []string
	for _, t := range kernels {
		switch {
		case t.library() != "":
			libraries = append(libraries, t.library())
		case !errors.Is(t.noUnit, caught.ErrMachineCode):
			return fmt.Errorf("%s cannot be tuned: %w", symbol.Name(t.Symbol), t.noUnit)
		case errors.Is(t.noUnit, caught.ErrNotSeen):
			cached = " (" + cacheAdvice + ")"
		}
	}
	if len(libraries) > 0 && len(libraries) == len(kernels) {
		return fault.Inputf("there is nothing to tune: the hot kernels belong to %s, and come only as machine code. It launched:\n%s",
			strings.Join(order.Distinct(libraries), " and "), ranking(p.survey))
	}
	if p.Build == nil {
		return fault.Inputf("each kernel to tune comes only as machine code%s, and %w. It launched:\n%s", cached, p.NoBuild, ranking(p.survey))
	}
	return fault.Inputf("the units of %s hold none of the kernels to tune: name the program's own build with --build, --compile-commands or --source, "+
		"and rebuild it if its sources have changed. It launched:\n%s", p.Build.Origin, ranking(p.survey))
}

// rank gives the kernels to choose among, and those that would be chosen if every lead were right. It compiles nothing.
func rank(p *program, l *locator) (ranked []*inject.Kernel, likely []*hotKernel, err error) {
	if l.log, err = caught.Read(p.survey.Calls); err != nil {
		return nil, nil, err
	}
	l.images = p.survey.Images
	ranked, err = named(p.survey, p.Kernels)
	return ranked, hottest(p, ranked, func(t *hotKernel) bool { return len(l.leadTo(t.Kernel).sources) > 0 }), err
}

// hottest gives the kernels that make up the coverage of the GPU time that has a source, and among them the hot ones that
// have none. Kernels that were named are all taken.
func hottest(p *program, ranked []*inject.Kernel, hasSource func(*hotKernel) bool) (hot []*hotKernel) {
	tunable, covered := 1.0, 0.0
	for i, k := range ranked {
		t := &hotKernel{Kernel: k, share: share(k, p.survey)}
		minor := t.share < leastKernelShare
		if len(p.Kernels) == 0 && (i == mostRanked || covered > 0 && (minor || covered >= p.Coverage*tunable)) {
			break
		}
		found := hasSource(t)
		if found {
			covered += t.share
		} else {
			tunable -= t.share
		}
		if found || !minor || len(p.Kernels) > 0 {
			hot = append(hot, t)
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
		if template, _, _ := strings.Cut(name, "<"); len(matches) == 0 { // only the source has the names of enumerators
			matches = slices.DeleteFunc(slices.Clone(launched.Match(template)), func(k *compile.Kernel) bool { return !enumerator.MatchString(k.Name) })
		}
		if len(matches) == 0 {
			return nil, notLaunched(s, name)
		}
		for _, k := range matches {
			wanted[k.Symbol] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Kernels), func(k *inject.Kernel) bool { return !wanted[k.Symbol] }), nil
}

// enumerator matches one as a symbol has it, which is a number cast to its type.
var enumerator = regexp.MustCompile(`\)-?\d`)

// isMisnamed reports whether a kernel's source shows that none of the names, if there are any, has its enumerators.
func (t *hotKernel) isMisnamed(names []string) bool {
	alone := compile.Module{Kernels: []*compile.Kernel{t.rebuilt}}
	return len(names) > 0 && t.unit != nil && !slices.ContainsFunc(names, func(name string) bool { return len(alone.Match(name)) > 0 })
}

func notLaunched(s *inject.Survey, name string) error {
	return fault.Inputf("the program launched no kernel %q; choose among:\n%s", name, ranking(s))
}

// ranking lists the hottest kernels, a line each.
func ranking(s *inject.Survey) string {
	var lines []string
	for _, k := range s.Kernels[:min(len(s.Kernels), mostListed)] {
		name := fit.Name(symbol.Name(k.Symbol), 100)
		if library, _ := caught.LibraryOf(k.Symbol, fileOf(k, s.Images)); library != "" {
			name += " (" + library + ")"
		}
		lines = append(lines, fmt.Sprintf("  %5.1f%% %8d x  %s", 100*share(k, s), k.Launches, name))
	}
	if more := len(s.Kernels) - mostListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return strings.Join(lines, "\n")
}
