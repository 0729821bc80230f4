package app

import (
	"context"
	"fmt"
	"io"
	"slices"

	"lbtune/cmd/tune/internal/tuning/caught"
	"lbtune/cmd/tune/internal/tuning/runner"
	"lbtune/internal/phrase"
	"lbtune/internal/proc"
	"lbtune/internal/symbol"
)

// Preview surveys the program, and writes which kernels would be tuned, their sources, and what would be compiled.
// It compiles and stores nothing.
func Preview(ctx context.Context, r *runner.Runner, o Options, w io.Writer) error {
	ctx, cancel := r.Until(ctx)
	defer cancel()
	p, err := newProgram(r, o)
	if err != nil {
		return err
	}
	defer p.close()
	l := newLocator(ctx, p)
	defer l.close()
	if err := p.takeSurvey(ctx); err != nil {
		return err
	}
	_, hot, err := rank(p, l)
	if err != nil {
		return err
	}
	var compiled []*source
	fmt.Fprintln(w, " share  launches  kernel")
	for _, t := range hot {
		where, s := l.leadTo(t.Kernel).describe(t.Symbol)
		if s != nil && !slices.Contains(compiled, s) {
			compiled = append(compiled, s)
		}
		fmt.Fprintf(w, "%5.1f%% %9d  %s\n%18s%s\n", 100*t.share, t.Launches, symbol.Name(t.Symbol), "", where)
	}
	if rest := len(p.survey.Kernels) - len(hot); rest > 0 {
		fmt.Fprintf(w, "Left out: %s, which --coverage or --kernel would add.\n", phrase.Count(rest, "other kernel"))
	}
	if len(compiled) == 0 && len(l.caught) > 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%s would be compiled for %s:\n", phrase.Count(len(compiled), "unit"), p.device.Arch)
	for _, s := range compiled {
		fmt.Fprintf(w, "  %s\n", proc.Quote(slices.Concat([]string{s.spec.Source}, s.spec.Flags)...))
	}
	return nil
}

// describe says where a kernel seems to be, and gives the unit of the build that would be compiled for it, if any.
func (l lead) describe(kernel string) (where string, compiled *source) {
	if len(l.sources) == 0 {
		return "skipped: " + l.whyNone.Error(), nil
	}
	switch s := l.sources[0]; {
	case s.caught != nil:
		return "compiled at run time by " + caught.Origin(s.caught, kernel), nil
	case s.stale != nil:
		return "skipped: " + s.stale.Error(), nil
	case !s.own && len(l.sources) > 1 && l.sources[1].caught == nil:
		return fmt.Sprintf("probably in %s, or else in one of %s", s.spec.Source, phrase.Count(len(l.sources)-1, "other unit")), s
	default:
		return "in " + s.spec.Source, s
	}
}
