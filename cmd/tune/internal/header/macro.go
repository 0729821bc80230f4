package header

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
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
	// Otherwise is the source's own bound, which other targets keep. The last has no condition.
	Otherwise []Fallback `json:"otherwise,omitempty"`
	// MaxThreads is set where it is all that is known of that bound, because a record of version 1 held no more.
	MaxThreads string `json:"max_threads,omitempty"`
	// Params are the values that the header gives the job's parameters.
	Params  results.Params `json:"params,omitempty"`
	Targets []Target       `json:"targets"`

	// home is the declaration that Args and the source's own bound were read from. A header does not record it.
	home compile.Declaration
	// expanded is that bound's arguments after the preprocessor.
	expanded []string
	// unreadable says why the bound could only be had after the preprocessor, if so.
	unreadable error
	// instantiation picks the kernel, in the macro of one choice.
	instantiation spell.Instantiation
}

// Fallback is a bound of the source's, with the condition that the source puts it under.
type Fallback struct {
	If        string `json:"if,omitempty"`
	Attribute string `json:"attribute"`
}

// Target is a macro's bounds on one architecture.
type Target struct {
	Arch spell.Target `json:"arch"`
	// File is the name of the file that declares the kernel, which tells namesakes apart.
	File string `json:"file,omitempty"`
	// Params are the values of the job's parameters that the bounds hold for.
	Params results.Params `json:"params,omitempty"`
	// Own is the source's own arguments, which instantiations that were not tuned keep.
	Own []string `json:"own,omitempty"`
	// DefaultThreads is the max-threads that hipcc gives a kernel without a bound, where a flag has changed it.
	DefaultThreads int     `json:"default_threads,omitempty"`
	Bounds         []Entry `json:"bounds"`
}

// Entry is the bound of one kernel, or of one instantiation.
type Entry struct {
	Kernel string `json:"kernel"`
	// When is the C++ condition on the template's parameters that picks the instantiation.
	When string `json:"when,omitempty"`
	// Guard is the C++ condition that the source's own arguments have the values that they had when it was tuned.
	Guard       string `json:"guard,omitempty"`
	MaxThreads  int    `json:"max_threads"`
	MinResident int    `json:"min"`
	// MaxRegisters is a cap in the place of a bound: one that won, or the source's own where that is kept.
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

// newMacro gives the macro that holds just this choice, which must have been reopened. known is the header so far.
// macros gives those of the choice's unit.
func newMacro(ctx context.Context, pool *compile.Pool, c winners.Choice, known Macros, macros func() source.Macros) (*Macro, error) {
	s, b := c.Study, c.Candidate.Bound
	m := &Macro{Name: MacroName(s.Macro, s.Symbol), Kernel: s.Kernel, Params: c.Candidate.Params, Otherwise: []Fallback{{}}}
	m.Targets = []Target{{Arch: spell.TargetOf(s), Params: c.Candidate.Params,
		Bounds: []Entry{{Kernel: s.Kernel, MaxThreads: b.MaxThreads, MinResident: b.MinResident, Evidence: c.Evidence()}}}}
	if c.Unit == nil {
		if old := known.find(m.Name); old != nil {
			m.Otherwise, m.MaxThreads = old.Otherwise, old.MaxThreads
		}
		return m, nil
	}
	declarations, err := c.Unit.Declarations(ctx, c.Kernel)
	if err != nil {
		return nil, err
	}
	target, entry := &m.Targets[0], &m.Targets[0].Bounds[0]
	m.home, m.expanded = spell.Home(declarations), ownArguments(spell.Primary(declarations))
	target.File, entry.Kernel = filepath.Base(m.home.File), c.Kernel.Name
	if entry.MaxRegisters = c.Candidate.MaxRegisters; c.Candidate.Baseline {
		entry.MaxRegisters = c.Kernel.MaxRegisters
	}
	if threads := c.Unit.DefaultThreads(); threads < gpu.MaxBlockThreads {
		target.DefaultThreads = threads
	}
	if params := m.home.TemplateParams; len(params) > 0 {
		if m.instantiation, err = spell.Condition(ctx, c.Unit, c.Kernel, params); err != nil {
			return nil, err
		}
		m.Kernel = symbol.Family(c.Kernel.Symbol)
		for _, p := range params {
			if p.Name != "" && (p.Pack || !p.Parenthesized) { // released macros do not take those, and the name is in scope
				m.Args = append(m.Args, spell.Passed(p))
			}
		}
	}
	m.readOwn(ctx, pool, c, known, macros())
	return m, nil
}

// setCondition writes the instantiation's tests, once they are complete, into the macro of one choice.
func (m *Macro) setCondition(c winners.Choice) {
	switch entry := &m.Targets[0].Bounds[0]; {
	case c.Capped(): // no condition can hold a cap, and this one needs none
		entry.Guard = ""
	case len(m.home.TemplateParams) > 0:
		entry.When = cmp.Or(macroParameter(strings.Join(m.instantiation.Tests, " && ")), "true")
	}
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
