package export

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	Evidence    string `json:"evidence"`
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

// NewMacro gives the macro that holds just this choice, which must have been reopened.
func NewMacro(ctx context.Context, c Choice) (*Macro, error) {
	s, b := c.Study, c.Candidate.Bound
	processor, _, _ := strings.Cut(s.Arch, ":")
	m := &Macro{Name: MacroName(s.Macro, s.Symbol), Kernel: s.Kernel, Params: c.Candidate.Params}
	target := Target{Arch: cmp.Or(s.VirtualArch, strings.Replace(processor, "sm_", "compute_", 1)), Params: c.Candidate.Params}
	entry := Entry{Kernel: s.Kernel, MaxThreads: b.MaxThreads, MinResident: b.MinResident, Evidence: c.Evidence()}
	if c.Unit != nil {
		declarations, err := c.Unit.Declarations(ctx, c.Kernel)
		if err != nil {
			return nil, err
		}
		declarations = Primary(declarations)
		last := declarations[len(declarations)-1]
		target.File, entry.Kernel = filepath.Base(last.File), c.Kernel.Name
		own := ownArguments(declarations)
		m.MaxThreads = own[0]
		if len(last.TemplateParams) > 0 {
			m.Kernel, target.Own = symbol.Family(c.Kernel.Symbol), own
			if m.Args, entry.When, err = instantiation(ctx, c, last.TemplateParams); err != nil {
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

// Primary gives the declarations that take the macro: those of the primary template, if there is one.
func Primary(declarations []compile.Declaration) []compile.Declaration {
	templates := slices.DeleteFunc(slices.Clone(declarations), func(d compile.Declaration) bool { return len(d.TemplateParams) == 0 })
	if len(templates) > 0 {
		return templates
	}
	return declarations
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

// Macros is a set of macros in the order of their names.
type Macros []*Macro

// Add merges in a macro of one entry, and gives the set's macro of that name. It replaces what the set
// had for that kernel and target.
func (set *Macros) Add(add *Macro) (*Macro, error) {
	i, found := slices.BinarySearchFunc(*set, add.Name, func(m *Macro, name string) int { return cmp.Compare(m.Name, name) })
	if !found {
		*set = slices.Insert(*set, i, add)
		return add, nil
	}
	m, target := (*set)[i], add.Targets[0]
	t, known := slices.BinarySearchFunc(m.Targets, target.Arch, func(t Target, arch string) int { return cmp.Compare(t.Arch, arch) })
	if m.Kernel != add.Kernel || known && m.Targets[t].File != target.File {
		other := m.Targets[min(t, len(m.Targets)-1)]
		return nil, fault.Inputf("%s in %s and %s in %s would share the macro %s: give one another name with the job key `macro`, or export it to a header of its own",
			m.Kernel, other.File, add.Kernel, target.File, m.Name)
	}
	if !slices.Equal(m.Args, add.Args) {
		return nil, fault.Inputf("%s has other template parameters than when the header was written: delete the header and export again", add.Use())
	}
	// MaxThreads and Own stay as first seen: by now the source's own may be this macro.
	if m.Params = add.Params; !known {
		m.Targets = slices.Insert(m.Targets, t, target)
		return m, nil
	}
	old, entry := &m.Targets[t], target.Bounds[0]
	if !maps.Equal(old.Params, target.Params) {
		old.Params, old.Bounds = target.Params, nil
	}
	old.Bounds = append(slices.DeleteFunc(old.Bounds, func(e Entry) bool { return e.When == entry.When }), entry)
	slices.SortFunc(old.Bounds, func(a, b Entry) int { return cmp.Compare(a.Kernel, b.Kernel) })
	return m, nil
}

// Build merges the choices into the set, and gives the macro of each.
func (set *Macros) Build(ctx context.Context, choices []Choice) ([]*Macro, error) {
	macros, seen := make([]*Macro, len(choices)), map[string]Choice{}
	for i, c := range choices {
		m, err := NewMacro(ctx, c)
		if err != nil {
			return nil, err
		}
		slot := fmt.Sprint(m.Name, m.Targets[0].Arch, m.Targets[0].Bounds[0].When)
		if macros[i], err = set.Add(m); err != nil {
			return nil, err
		}
		if other, ok := seen[slot]; ok && other.Candidate.Bound != c.Candidate.Bound {
			return nil, fault.Inputf("the preprocessor cannot tell %s on %s (study %d) from %s on %s (study %d), and their bounds differ: pick one with --study",
				other.Study.Kernel, other.Study.Arch, other.Study.ID, c.Study.Kernel, c.Study.Arch, c.Study.ID)
		}
		seen[slot] = c
	}
	return macros, nil
}

// Verify compiles each choice's source with definitions included and its macro in place. It refuses
// unless the kernel is the recorded code, and the instantiations that the macro does not name keep their bounds.
func Verify(ctx context.Context, definitions []byte, choices []Choice, macros []*Macro) error {
	return eachReopened(ctx, choices, func(ctx context.Context, i int, c Choice) error {
		m, err := c.Unit.WithHeader(ctx, definitions, []compile.Use{{Kernel: c.Kernel, Text: macros[i].Use()}})
		if err != nil {
			return fault.Inputf("%s does not compile with %s: %w", c.Unit.Source, macros[i].Use(), err)
		}
		for _, before := range c.Unit.Baseline.Kernels {
			after := m.Kernel(before.Signature)
			kept := after == nil || sameMaxThreads(c.Unit.Arch, before.Bound, after.Bound) && before.Bound.MinResident == after.Bound.MinResident
			if !kept && !macros[i].names(before.Name) {
				return fault.Inputf("%s would change the bound of %s too, from %s to %s, since it cannot tell the two apart: tune both, or write the bound by hand",
					macros[i].Use(), before.Name, before.Bound, after.Bound)
			}
		}
		return c.Confirm(m)
	})
}

func (m *Macro) names(kernel string) bool {
	return slices.ContainsFunc(m.Targets, func(t Target) bool {
		return slices.ContainsFunc(t.Bounds, func(e Entry) bool { return e.Kernel == kernel })
	})
}
