package header

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Macro is one kernel's bounds on every tuned target. The instantiations of a template share one.
type Macro struct {
	Name string `json:"macro"`
	// Kernel is the name that overloads do not share and instantiations do.
	Kernel string `json:"kernel"`
	// Args are the template's parameters as its declaration passes them, such as "T" and "Rest...".
	Args []string `json:"args,omitempty"`
	// MaxThreads is the source's own first argument, which other targets keep.
	MaxThreads string `json:"max_threads,omitempty"`
	// Params are the values that the header gives the job's parameters.
	Params  results.Params `json:"params,omitempty"`
	Targets []Target       `json:"targets"`

	// home is the declaration that Args and the source's own bound were read from. A header does not record it.
	home compile.Declaration
}

// Inexpressible is bad input of one kind: no macro can give the kernel its bound and leave the others alone.
type Inexpressible struct{ error }

func (e Inexpressible) Unwrap() error { return e.error }

func inexpressiblef(format string, args ...any) error {
	return Inexpressible{fault.Inputf(format, args...)}
}

// Target is a macro's bounds on one architecture.
type Target struct {
	// Arch is what the preprocessor can tell: the virtual architecture on NVIDIA, and the processor on AMD.
	Arch string `json:"arch"`
	// File is the name of the file that declares the kernel, which tells namesakes apart.
	File string `json:"file,omitempty"`
	// Params are the values of the job's parameters that the bounds hold for.
	Params results.Params `json:"params,omitempty"`
	// Own is the source's own arguments, which instantiations that were not tuned keep.
	Own    []string `json:"own,omitempty"`
	Bounds []Entry  `json:"bounds"`
}

// Entry is the bound of one kernel, or of one instantiation.
type Entry struct {
	Kernel string `json:"kernel"`
	// When is the C++ condition on the template's parameters that picks the instantiation.
	When        string `json:"when,omitempty"`
	MaxThreads  int    `json:"max_threads"`
	MinResident int    `json:"min"`
	// MaxRegisters is the source's __maxnreg__, where that is kept in the place of a bound.
	MaxRegisters int    `json:"max_registers,omitempty"`
	Evidence     string `json:"evidence"`
}

var notIdentifier = regexp.MustCompile(`\W`)

// MacroName gives the name of a kernel's macro, given the one that the user chose, if any.
func MacroName(chosen, kernelSymbol string) string {
	return cmp.Or(chosen, "TUNED_BOUNDS_"+notIdentifier.ReplaceAllString(symbol.Identifier(kernelSymbol), "_"))
}

// Use is how a declaration spells the macro.
func (m *Macro) Use() string {
	if len(m.Args) == 0 {
		return m.Name
	}
	return m.Name + "(" + strings.Join(m.Args, ", ") + ")"
}

// newMacro gives the macro that holds just this choice, which must have been reopened.
func newMacro(ctx context.Context, c winners.Choice) (*Macro, error) {
	s, b := c.Study, c.Candidate.Bound
	m := &Macro{Name: MacroName(s.Macro, s.Symbol), Kernel: s.Kernel, Params: c.Candidate.Params}
	target := Target{Arch: targetOf(s), Params: c.Candidate.Params}
	entry := Entry{Kernel: s.Kernel, MaxThreads: b.MaxThreads, MinResident: b.MinResident, Evidence: c.Evidence()}
	if c.Unit != nil {
		declarations, err := c.Unit.Declarations(ctx, c.Kernel)
		if err != nil {
			return nil, err
		}
		m.home = Home(declarations)
		target.File, entry.Kernel = filepath.Base(m.home.File), c.Kernel.Name
		own := ownArguments(primary(declarations))
		m.MaxThreads = own[0]
		if c.Candidate.Baseline {
			entry.MaxRegisters = c.Kernel.MaxRegisters
		}
		if len(m.home.TemplateParams) > 0 {
			m.Kernel, target.Own = symbol.Family(c.Kernel.Symbol), own
			if m.Args, entry.When, err = instantiation(ctx, c, m.home.TemplateParams); err != nil {
				return nil, err
			}
		} else if len(own) > 2 {
			target.Own = own
		}
	}
	target.Bounds = []Entry{entry}
	m.Targets = []Target{target}
	return m, nil
}

func targetOf(s *results.Study) string {
	processor, _, _ := strings.Cut(s.Arch, ":")
	return cmp.Or(s.VirtualArch, strings.Replace(processor, "sm_", "compute_", 1))
}

// primary gives the declarations that take the macro: those of the primary template, if there is one.
func primary(declarations []compile.Declaration) []compile.Declaration {
	templates := slices.DeleteFunc(slices.Clone(declarations), func(d compile.Declaration) bool { return len(d.TemplateParams) == 0 })
	if len(templates) > 0 {
		return templates
	}
	return declarations
}

// Home gives the declaration that a kernel's bound belongs on: the last that has one, or else the definition.
func Home(declarations []compile.Declaration) compile.Declaration {
	declarations = primary(declarations)
	for _, d := range slices.Backward(declarations) {
		if len(d.Bound) > 0 {
			return d
		}
	}
	return declarations[max(slices.IndexFunc(declarations, func(d compile.Declaration) bool { return d.Defines }), 0)]
}

// ownArguments merges the declarations' bounds argument by argument, as the compiler does. It gives at
// least two, which are empty where the source has none.
func ownArguments(declarations []compile.Declaration) []string {
	own := make([]string, 2)
	for _, d := range declarations {
		own = append(slices.Clone(d.Bound), own[min(len(d.Bound), len(own)):]...)
	}
	return own
}
