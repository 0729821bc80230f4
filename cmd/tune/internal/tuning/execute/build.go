package execute

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/tuning/swaps"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/progress"
	"lbtune/results"
)

// winner is a candidate that was faster in its program.
type winner struct {
	winners.Choice
	// symbol is the kernel's in the program.
	symbol string
}

// Winner gives the gain that is swapped in, or nil: the fastest that the program has confirmed. One that lowers the largest
// block will do, since each launch is checked. So will another block, which goes to each launch that it fills exactly.
func Winner(s *results.Study) *results.Gain {
	return s.Best(func(g results.Gain) bool { return g.InProgram })
}

// blocks gives the block whose launches change, and the one that they get. Both are zero if none do.
func (w winner) blocks() (from, to gpu.Dim) {
	if w.Gain.KeepsLaunches() {
		return from, to
	}
	f, _ := w.Study.Gain(results.Block)
	return f.FromBlock.Axes(), w.Candidate.Block.Axes()
}

func (w winner) text() string {
	limit := "the bound " + w.Candidate.Bound.String()
	if w.Candidate.MaxRegisters > 0 {
		limit = fmt.Sprintf("a cap of %d registers", w.Candidate.MaxRegisters)
	} else if w.Candidate.Bound.IsZero() {
		limit = "no bound"
	}
	if from, to := w.blocks(); w.Candidate.Variant().Code() == w.Study.Baseline().Variant() && to != from {
		limit = fmt.Sprintf("blocks of %s in the place of %s", to, from)
	} else if to != from {
		limit += fmt.Sprintf(" and blocks of %s in the place of %s", to, from)
	}
	return fmt.Sprintf("%s, which was %.2fx faster", limit, w.Gain.Speedup)
}

// target is an image of a program, and the winners among its kernels.
type target struct {
	swaps.Image
	arch    string
	winners []winner
	// path is the file of its replacement, unless err says why there is none.
	path string
	err  error
}

func (t *target) vendor() gpu.Vendor { return t.winners[0].Study.Vendor }

func (t *target) names() string {
	var names []string
	for _, w := range t.winners {
		names = append(names, w.Study.Kernel)
	}
	return strings.Join(names, " and ")
}

// key covers all that the replacement depends on.
func (t *target) key() string {
	key := fmt.Sprintln(t.ID, t.Digest, t.arch, inject.OriginalPrefix)
	for _, w := range t.winners {
		key += fmt.Sprintln(w.symbol, w.Study.Build.SourceHash, w.Candidate.Bound, w.Candidate.MaxRegisters, w.Candidate.CodeHash, w.Candidate.Block)
	}
	return key
}

// buildAll gives each target its path or its error. Where all were built before, it needs no compiler and no cache.
func (o Options) buildAll(ctx context.Context, targets []*target, platform inject.Platform) {
	step := progress.Count(ctx, "building the winners", len(targets))
	defer step.End()
	openPool := sync.OnceValues(func() (*compile.Pool, error) { return compile.NewPool(o.Compile) })
	var building errgroup.Group
	building.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range targets {
		building.Go(func() error {
			defer step.Advance()
			t.path, t.err = swaps.Beside(o.DB).Cubin(t.key(), func() ([]byte, error) {
				pool, err := openPool()
				if err != nil {
					return nil, err
				}
				return t.build(ctx, pool, platform, o.Say)
			})
			return nil
		})
	}
	_ = building.Wait() // one target's error leaves the others their winners
}

// build gives the whole module with the winners, each checked to be the code that was timed, and their own code beside them.
func (t *target) build(ctx context.Context, pool *compile.Pool, platform inject.Platform, say func(string)) ([]byte, error) {
	choices, err := t.reopen(ctx, pool)
	if err != nil {
		return nil, err
	}
	say("building the winning code of " + t.names() + ", which is needed only once")
	var units []*compile.Unit
	variants := compile.Variants{}
	for _, c := range choices {
		if !slices.Contains(units, c.Unit) {
			units = append(units, c.Unit)
		}
		variants[c.Kernel] = c.Candidate.Variant()
	}
	mixer, err := compile.NewMixer(ctx, units, nil)
	if err != nil {
		return nil, err
	}
	build, prefix := mixer.BuildWithOriginals, inject.OriginalPrefix
	if t.vendor() == gpu.AMD {
		build, prefix = mixer.BuildBeside, inject.WinnerPrefix
	}
	module, err := build(ctx, variants, prefix)
	if err != nil {
		return nil, err
	}
	for _, c := range choices {
		if built := mixer.Find(module, c.Kernel); built == nil || built.CodeHash != c.Candidate.CodeHash {
			return nil, fmt.Errorf("%s no longer makes the code that was timed; run `tune app` again", c.Unit.CompilerVersion)
		}
	}
	if bytes.Contains(module.Image, []byte("LaunchDevice")) {
		return nil, errors.New("its module launches kernels from the GPU, and such a launch could not be given the kernel's own code")
	}
	if t.Ran == nil { // it has no file-local names
		return platform.Fit(module.Image, module.Image, t.Names)
	}
	return platform.Fit(module.Image, t.Ran, t.Names)
}

func (t *target) reopen(ctx context.Context, pool *compile.Pool) (choices []winners.Choice, err error) {
	for _, w := range t.winners {
		if _, err := os.Stat(w.Study.Build.Source); err != nil {
			return nil, fmt.Errorf("find its source: %w; run `tune app` again", err)
		}
		choices = append(choices, w.Choice)
	}
	if err := winners.Reopen(ctx, pool, choices, ""); err != nil {
		return nil, err
	}
	for i, c := range choices { // the module's other kernels are rebuilt too, and must be the program's
		if c.Unit.SourceHash != c.Study.Build.SourceHash {
			return nil, errors.New("its source or compiler has changed since it was tuned; run `tune app` again")
		}
		if from, to := t.winners[i].blocks(); from != to { // an earlier release examined less
			dependence, err := c.Unit.BlockDependence(ctx, c.Kernel, func(d compile.Dependence) bool { return d.Between(from, to) != "" })
			if err != nil {
				return nil, err
			}
			if why := dependence.Between(from, to); why != "" {
				return nil, fmt.Errorf("%s must keep its block, since %s; run `tune app` again", c.Study.Kernel, why)
			}
		}
	}
	return choices, nil
}
