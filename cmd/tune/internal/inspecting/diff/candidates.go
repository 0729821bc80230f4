package diff

import (
	"context"
	"fmt"
	"strings"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/results/store"
)

// Candidates compares two stored candidates, whatever their kernels and architectures. The database holds
// no code, so each is compiled again, with the named compiler or else its own, and refused unless that
// gives the recorded code.
func Candidates(ctx context.Context, pool *compile.Pool, db string, before, after int64, compiler string) (*Report, error) {
	s, err := store.OpenExisting(ctx, db)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	choices, names := make([]winners.Choice, 2), make([]string, 2)
	for i, id := range []int64{before, after} {
		study, c, err := s.Candidate(ctx, id)
		if err != nil {
			return nil, err
		}
		if c.CodeHash == "" || c.Resources == nil || study.Build.Source == "" {
			return nil, fault.Inputf("candidate %d (%s, %s) was not compiled by tune, so it has no code: choose one that has registers in the report", id, c.Bound, c.Status)
		}
		choices[i] = winners.Choice{Study: study, Candidate: c}
		names[i] = strings.TrimSpace(fmt.Sprintf("candidate %d %s %s", id, choices[i].Label(), c.Params))
	}
	if err := winners.Reopen(ctx, pool, choices, compiler); err != nil {
		return nil, err
	}
	var kernels [2]*kernel
	for i, c := range choices {
		if kernels[i], err = rebuild(ctx, c); err != nil {
			return nil, err
		}
	}
	return &Report{names[0], names[1], []Difference{compare(kernels[0], kernels[1])}}, nil
}

func rebuild(ctx context.Context, c winners.Choice) (*kernel, error) {
	built := compile.Build{Module: c.Unit.Baseline, Kernel: c.Kernel}
	// The baseline may differ from its bound's candidate by a __maxnreg__, unless the source has been edited since.
	if !c.Candidate.Baseline || c.Kernel.Bound != c.Candidate.Bound {
		var err error
		if built, err = c.Build(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.Confirm(built.Module); err != nil {
		return nil, err
	}
	listing, err := disasm.Tools{Compiler: c.Unit.Compiler}.Disassemble(ctx, built.Module.Image)
	if err != nil {
		return nil, err
	}
	return newKernel(built.Kernel, c.Unit.Arch.Name(), listing)
}
