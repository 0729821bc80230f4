package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/policy"
	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/internal/fit"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// change is a winner, with all that the compiler says of where it goes.
type change struct {
	winners.Choice
	target spell.Target
	// home is the one of the declarations that the bound belongs on.
	home         compile.Declaration
	declarations []compile.Declaration
	macros       source.Macros
	macro        macroUse
	// lambdas lead from the kernel to the lambda that takes the bound. Without them, instantiation picks the kernel.
	lambdas       []compile.Lambda
	instantiation spell.Instantiation
}

func (c *change) lambda() compile.Lambda { return c.lambdas[len(c.lambdas)-1] }

// inGenericHeader reports whether other units may instantiate the function that the change's lambda is written in.
func (c *change) inGenericHeader() bool {
	return len(c.lambdas) > 0 && c.lambda().File != c.Unit.Source &&
		slices.ContainsFunc(symbol.Lambdas(c.Kernel.Symbol), func(l symbol.Lambda) bool { return l.Depth == len(c.lambdas)-1 && l.Generic })
}

// note is the comment beside the bound. It names an instantiation that its condition gives by number.
func (c *change) note() string {
	if slices.ContainsFunc(c.instantiation.Tests, spell.HasNumberedTest) {
		return fmt.Sprintf("%.50s: %s", c.Kernel.Name, c.Evidence())
	}
	return c.Evidence()
}

func (c *change) place() string {
	switch {
	case len(c.lambdas) > 0:
		return fmt.Sprintf("%s:%d", c.lambda().File, c.lambda().Line)
	case c.home.File != "":
		return where(c.home)
	}
	return cmp.Or(c.Study.Build.Source, c.Study.Job)
}

// longestName is the most of a kernel's name that a message gives.
const longestName = 100

// nameOf names a study's kernel in a message. A name that is cut short gets the study's number.
func nameOf(s *results.Study) string {
	switch lambdas := symbol.Lambdas(s.Symbol); {
	case len(lambdas) > 0:
		return fmt.Sprintf("the lambda in %s (study %d)", lambdas[len(lambdas)-1].Function, s.ID)
	case len(s.Kernel) > longestName:
		return fmt.Sprintf("%s (study %d)", fit.Name(s.Kernel, longestName), s.ID)
	}
	return s.Kernel
}

func where(d compile.Declaration) string { return fmt.Sprintf("%s:%d", d.File, d.Line) }

func (c *change) refuse(format string, args ...any) *refusal {
	return &refusal{change: c, why: fmt.Sprintf(format, args...)}
}

func (c *change) readHead(f *source.File, d compile.Declaration) (*source.Head, error) {
	return f.ReadHead(d, symbol.Identifier(c.Kernel.Symbol), header.MacroName(c.Study.Macro, c.Study.Symbol), c.macros)
}

// examine finds each choice's kernel in the source as it is now, and leaves out those that no edit can reach.
func (p *Plan) examine(ctx context.Context, choices []winners.Choice) (changes []*change, err error) {
	var errs []error
	settled := slices.Clone(choices)
	choices = nil
	for i, err := range p.project.Settle(ctx, settled) {
		if err != nil && !settled[i].Candidate.Baseline || p.needsEdit(&settled[i]) {
			choices, errs = append(choices, settled[i]), append(errs, err)
		}
	}
	all := make([]*change, len(choices))
	var macros sync.Map // the kernels of one unit share them
	_ = winners.Each(ctx, choices, func(ctx context.Context, i int, choice winners.Choice) error {
		c := &change{Choice: choice, target: spell.TargetOf(choice.Study)}
		if all[i] = c; errs[i] == nil && c.Unit != nil {
			read, _ := macros.LoadOrStore(c.Unit, sync.OnceValue(func() source.Macros { return source.ReadMacros(c.Unit.Files()) }))
			c.macros = read.(func() source.Macros)()
		}
		if fault.IsInput(errs[i]) {
			errs[i] = &refusal{why: errs[i].Error(), outdated: true}
		} else if errs[i] == nil {
			errs[i] = c.examine(ctx)
		}
		return nil
	})
	conditions := make([]*spell.Instantiation, len(all))
	for i, c := range all {
		conditions[i] = &c.instantiation
	}
	numbered := spell.Number(ctx, conditions)
	for i, c := range all {
		errs[i] = cmp.Or(errs[i], numbered[i])
		refused, isRefusal := errors.AsType[*refusal](errs[i])
		switch {
		case isRefusal:
			p.leaveOut(c, refused)
		case isTheSources(errs[i]):
			p.leaveOut(c, c.refuse("%v", errs[i]))
		case errs[i] != nil:
			return nil, errs[i]
		default:
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// isTheSources tells a failure that the source causes from one of the machine's.
func isTheSources(err error) bool {
	refused, ok := errors.AsType[*compile.Error](err)
	return fault.ExitStatus(err) == 2 || ok && !refused.TimedOut
}

func (c *change) examine(ctx context.Context) (err error) {
	switch {
	case c.Unit == nil:
		return c.refuse("it was tuned without its source; use `tune export`")
	case compile.LanguageOf(c.Unit.Source) == compile.Caught:
		r := c.refuse("its program compiles it at run time")
		r.advice = c.Study.Verdict.Text()
		for _, f := range c.Study.Further {
			if f.Winner == c.Candidate.ID {
				r.advice = f.Text()
			}
		}
		return r
	case compile.LanguageOf(c.Unit.Source) != compile.CXX:
		r := c.refuse("it is not C++")
		r.advice = fmt.Sprintf("`%s` gives the file with the winner written in.", compile.LanguageOf(c.Unit.Source).ExportCommand())
		return r
	case len(c.Candidate.Params) > 0:
		return c.refuse("it also needs %s, which the header of `tune export` sets", c.Candidate.Params)
	}
	if library := symbol.LibraryOf(c.Kernel.Symbol); library != "" && library != symbol.CUTLASS { // its study has no places
		s := *c.Study
		policy.Describe(ctx, &s, c.Unit, c.Kernel)
		c.Study = &s
		return c.inLibrary()
	}
	if c.declarations, err = c.Unit.Declarations(ctx, c.Kernel); err != nil {
		return err
	}
	if c.home = spell.Home(c.declarations); c.keepsItsBound() {
		return nil
	}
	if c.lambdas, err = c.Unit.Lambdas(ctx, c.Kernel); err != nil {
		return err
	}
	if symbol.LibraryOf(c.Kernel.Symbol) == symbol.CUTLASS {
		return c.inCUTLASS()
	}
	if len(c.lambdas) > 0 {
		return c.examineLambdas()
	}
	if len(symbol.Lambdas(c.Kernel.Symbol)) > 0 {
		return c.refuse("the lambda that it runs was not found in the source")
	}
	c.instantiation, err = spell.Condition(ctx, c.Unit, c.Kernel, c.home.TemplateParams)
	return err
}

// examineLambdas keeps the lambdas that a bound can travel through: each must be a whole template argument of the one before.
func (c *change) examineLambdas() error {
	switch reach := slices.IndexFunc(c.lambdas, func(l compile.Lambda) bool { return l.Param == "" }); {
	case reach == 0:
		return c.refuse("its lambda reaches the kernel inside another type or a parameter pack, where the kernel cannot see a bound on it")
	case reach > 0:
		c.lambdas = c.lambdas[:reach]
	}
	// The bound may stand on a declaration that names the parameter differently from the definition.
	for _, d := range c.declarations {
		i := slices.IndexFunc(d.TemplateParams, func(p compile.TemplateParam) bool { return p.Name == c.lambdas[0].Param })
		if d.Defines && i >= 0 && i < len(c.home.TemplateParams) {
			c.lambdas[0].Param = c.home.TemplateParams[i].Name
		}
	}
	return nil
}
