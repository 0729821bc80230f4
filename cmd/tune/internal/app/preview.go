package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"lbtune/cmd/tune/internal/caught"
	"lbtune/cmd/tune/internal/inject"
	"lbtune/cmd/tune/internal/runner"
	"lbtune/internal/phrase"
	"lbtune/internal/proc"
	"lbtune/internal/symbol"
)

// Preview surveys the program, and writes which kernels would be tuned, their sources, and what would be compiled.
// It compiles and stores nothing.
func Preview(ctx context.Context, r *runner.Runner, o Options, w io.Writer) error {
	ctx, cancel := r.Until(ctx)
	defer cancel()
	rec, locator, err := begin(ctx, r, o, false)
	if err != nil {
		return err
	}
	defer locator.close()
	if err = rec.takeSurvey(ctx); err == nil {
		err = rec.preview(locator, w)
	}
	return errors.Join(err, rec.discard())
}

func (r *recorder) preview(l *locator, w io.Writer) error {
	ranked, err := r.rank(l)
	if err != nil {
		return err
	}
	var compiled []*source
	hot := r.hottest(ranked, func(k *inject.Kernel) bool { return len(l.sourcesFor(k)) > 0 })
	fmt.Fprintln(w, " share  launches  kernel")
	for _, k := range hot {
		where := "skipped: " + l.whyNone(k).Error()
		if t := l.trace(k); t.source != nil && l.sourcesFor(k)[0] == t.source {
			where = "compiled at run time by " + caught.Origin(t.Compilation, k.Symbol)
		} else if holders := l.holders(k.Symbol); len(holders) > 0 {
			s := holders[0]
			switch where = "in " + s.spec.Source; {
			case s.stale != nil:
				where = "skipped: " + s.stale.Error()
			case !s.own && len(holders) > 1:
				where = fmt.Sprintf("probably %s, or else in one of %s", where, phrase.Count(len(holders)-1, "other unit"))
			}
			if s.stale == nil && !slices.Contains(compiled, s) {
				compiled = append(compiled, s)
			}
		}
		fmt.Fprintf(w, "%5.1f%% %9d  %s\n%18s%s\n", 100*share(k, r.survey), k.Launches, symbol.Name(k.Symbol), "", where)
	}
	if rest := len(r.survey.Kernels) - len(hot); rest > 0 {
		fmt.Fprintf(w, "Left out: %s, which --coverage or --kernel would add.\n", phrase.Count(rest, "other kernel"))
	}
	if len(compiled) == 0 && len(l.caught) > 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%s would be compiled for %s:\n", phrase.Count(len(compiled), "unit"), r.device.Arch)
	for _, s := range compiled {
		fmt.Fprintf(w, "  %s\n", proc.Quote(slices.Concat([]string{s.spec.Source}, s.spec.Flags)...))
	}
	return nil
}
