package winners

import (
	"context"
	"fmt"
	"slices"

	"lbtune/cmd/tune/internal/spell"
	"lbtune/compile"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Capped reports whether the choice is a register cap.
func (c Choice) Capped() bool { return c.Candidate.MaxRegisters > 0 }

// Label names the choice in a message: "(256,2)" or "__maxnreg__(72)".
func (c Choice) Label() string {
	if c.Capped() {
		return fmt.Sprintf("__maxnreg__(%d)", c.Candidate.MaxRegisters)
	}
	return c.Candidate.Bound.String()
}

// Build compiles the choice's unit, which must have been reopened, with its bound or its cap.
func (c Choice) Build(ctx context.Context) (compile.Build, error) {
	if c.Capped() {
		return c.Unit.BuildCapped(ctx, c.Kernel, c.Candidate.MaxRegisters)
	}
	return c.Unit.Build(ctx, c.Kernel, c.Candidate.Bound)
}

// WithoutCap gives the best launch bound in the place of a cap that beat it.
func (c Choice) WithoutCap() Choice {
	if c.bestBound != nil {
		c.Candidate, c.bestBound = c.bestBound, nil
	}
	return c
}

// capGain is what the choice gained as the winning cap, or nil if it is not that.
func (c Choice) capGain() *results.Further {
	if f, _ := c.Study.Gain(results.Registers); f != nil && f.Winner == c.Candidate.ID {
		return f
	}
	return nil
}

// settleCap falls back on the best bound where the source cannot take the winning cap.
func (c *Choice) settleCap(ctx context.Context) error {
	if c.bestBound == nil {
		return nil
	}
	why, err := c.whyNoCap(ctx)
	if why != "" {
		c.CapLeftOut = fmt.Sprintf("%.100s on %s gains %.2fx with %s, which is not written, since %s", c.Study.Kernel, c.Study.Arch, c.Speedup(), c.Label(), why)
		*c = c.WithoutCap()
	}
	return err
}

// whyNoCap allows for a cap's having no value that means none, so that no condition can spare what was not tuned.
func (c Choice) whyNoCap(ctx context.Context) (string, error) {
	if why := c.Unit.TakesNoCap(c.Kernel); why != "" || compile.LanguageOf(c.Unit.Source) != compile.CXX {
		return why, nil
	}
	declarations, err := c.Unit.Declarations(ctx, c.Kernel)
	if err != nil {
		return "", err
	}
	home := spell.Home(declarations)
	sibling := func(k *compile.Kernel) bool {
		return k != c.Kernel && symbol.Family(k.Symbol) == symbol.Family(c.Kernel.Symbol)
	}
	switch {
	case len(symbol.Lambdas(c.Kernel.Symbol)) > 0:
		return "a lambda cannot carry a cap. By hand, launch it from a kernel of its own that has the cap", nil
	case len(home.TemplateParams) > 0 && (home.File != c.Unit.Source || slices.ContainsFunc(c.Unit.Baseline.Kernels, sibling)):
		return "a cap on its template would reach every instantiation. By hand, give this one a kernel of its own that has the cap", nil
	case home.BoundLine > 0 && spell.HasNamedBound(home):
		return "its own bound is an expression that another build may give other values, which a cap cannot follow. " +
			"By hand, put the cap in the bound's place if the block never changes", nil
	}
	return "", nil
}

func (c Choice) capWarnings() []string {
	switch {
	case c.CapLeftOut != "":
		return []string{c.CapLeftOut}
	case c.Capped() && len(symbol.TemplateArgs(c.Kernel.Symbol)) > 0:
		return []string{fmt.Sprintf("%.100s is its template's only instantiation, and any that is added gets %s too", c.Study.Kernel, c.Label())}
	}
	return nil
}
