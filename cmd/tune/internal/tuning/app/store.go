package app

import (
	"context"
	"errors"
	"slices"

	"lbtune/cmd/tune/internal/tuning/caught"
	"lbtune/cmd/tune/internal/tuning/swaps"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// storeKernels records where each kernel was tried, for `tune exec`, and how to use the winners of those that have no source
// file. It gives the studies.
func storeKernels(ctx context.Context, p *program, kernels []*hotKernel) (studies []results.Study, err error) {
	for _, t := range kernels {
		s := t.study
		if s == nil {
			continue
		}
		// A run-time kernel is recorded even without a gain, since its newest study overrules older ones of the same image.
		if len(t.swapped) > 0 && s.Verdict != nil && (t.caught != nil || len(s.Gains()) > 0) {
			err = errors.Join(err, swaps.Beside(p.runner.DB).SaveTried(s, t.tried()))
		}
		if t.caught != nil && len(s.Gains()) > 0 && ctx.Err() == nil {
			t.advise(ctx, p)
			err = errors.Join(err, p.runner.Record(ctx, s))
		}
		studies = append(studies, *s)
	}
	return studies, err
}

func (t *hotKernel) tried() swaps.Tried {
	tried := swaps.Tried{Symbol: t.Symbol}
	for _, image := range t.swapped {
		noted := swaps.Image{ID: image.ID, Digest: image.Digest, Names: image.Names}
		if t.unit.Arch.Vendor() == gpu.AMD || slices.ContainsFunc(image.Names, func(name string) bool { return symbol.FileMark(name) != "" }) {
			noted.Ran = t.ranFrom(image)
		}
		tried.Images = append(tried.Images, noted)
	}
	return tried
}

// advise says, for each gain that needs no other block, what to write in the kernel's framework.
func (t *hotKernel) advise(ctx context.Context, p *program) {
	a := caught.Adviser{Pool: p.runner.Pool, Compilation: t.caught, Unit: t.unit, Kernel: t.rebuilt, Study: t.study, Launched: map[string]int{}}
	for _, k := range p.survey.Kernels {
		a.Launched[k.Symbol] = max(a.Launched[k.Symbol], launchesSeen(k)[0].Block.Count())
	}
	for _, g := range t.study.Gains() {
		if g.KeepsLaunches() {
			t.study.Advise(g, a.Advice(ctx, g.Candidate))
		}
	}
}
