package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/caught"
	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/cmd/tune/internal/swaps"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// noteSwaps keeps, for `tune exec`, the images that a trial swapped for t's sake.
func (t *hotKernel) noteSwaps(images []inject.Image) {
	t.swapped = nil
	for _, image := range images {
		if !image.Swapped || !image.Holds(t.Kernel) {
			continue
		}
		noted := swaps.Image{ID: image.ID, Digest: image.Digest, Names: image.Names}
		if slices.ContainsFunc(image.Names, func(name string) bool { return symbol.FileMark(name) != "" }) {
			noted.Ran = t.ran[max(slices.IndexFunc(t.ran, func(m loaded) bool { return hasAll(m.module, image.Names) }), 0)].module.Image
		}
		t.swapped = append(t.swapped, noted)
	}
}

// handOver records where each kernel was tried, and adds to the verdicts of those without a source file how to use their winners.
func (r *recorder) handOver(ctx context.Context, tuning *runner.Runner, studies []results.Study) (err error) {
	for _, t := range r.kernels {
		i := slices.IndexFunc(studies, func(s results.Study) bool {
			return t.unit != nil && s.Build.Source == t.unit.Source && s.Symbol == t.rebuilt.Symbol && s.Verdict != nil
		})
		if i < 0 {
			continue
		}
		s := &studies[i]
		if _, capped := s.Gain(results.Registers); len(t.swapped) > 0 && (t.caught != nil || capped != nil || s.Verdict.Kind == results.Improved) {
			err = errors.Join(err, swaps.Beside(tuning.DB).SaveTried(s, swaps.Tried{Symbol: t.Symbol, Images: t.swapped}))
		}
		if t.caught != nil && ctx.Err() == nil {
			r.advise(ctx, caught.Adviser{Pool: tuning.Pool, Compilation: t.caught, Unit: t.unit, Kernel: t.rebuilt, Study: s})
			err = errors.Join(err, tuning.Record(ctx, s))
		}
	}
	return err
}

func (r *recorder) advise(ctx context.Context, a caught.Adviser) {
	a.Launched = map[string]int{}
	for _, k := range r.survey.Kernels {
		a.Launched[k.Symbol] = max(a.Launched[k.Symbol], launchesSeen(k)[0].Block.Count())
	}
	add := func(reason *string, c *results.Candidate) {
		if advice := a.Advice(ctx, c); !strings.Contains(*reason, advice) { // a resumed study has it
			*reason += " " + advice
		}
	}
	if a.Study.Verdict.Kind == results.Improved {
		add(&a.Study.Verdict.Reason, a.Study.Winner())
	}
	if gain, c := a.Study.Gain(results.Registers); c != nil {
		gain.Reason = strings.Replace(gain.Reason, fmt.Sprintf("Use __maxnreg__(%d)", c.MaxRegisters), fmt.Sprintf("Use a cap of %d registers", c.MaxRegisters), 1)
		add(&gain.Reason, c)
	}
}
