package compile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lbtune/compile/internal/amd"
	"lbtune/gpu"
)

func (m *Mixer) isHIP() bool { return m.units[0].shortcut != nil }

func (m *Mixer) startHIP(units []*Unit) (err error) {
	m.linkedAs = map[*Kernel]string{}
	for i, u := range units {
		m.units = append(m.units, &mixedUnit{Unit: u})
		for _, k := range u.Baseline.Kernels {
			if i > 0 {
				m.linkedAs[k] = units[0].shortcut.LinkedSymbol(u.Source, k.Symbol)
			}
		}
	}
	if len(units) > 1 { // the first one's image has the others' kernels too
		if m.Baseline, err = ReadCodeObject(units[0].Baseline.Image); err == nil {
			err = m.describe(m.Baseline, nil)
		}
	}
	return err
}

func (m *Mixer) buildHIP(ctx context.Context, choices []choice) (*Module, error) {
	first, alone := m.units[0], len(m.units) == 1
	if alone {
		if module, err := first.shortcut.Build(ctx, first.bounds(choices)); !errors.Is(err, amd.ErrNoShortcut) {
			return module, err
		}
	}
	module, err := m.mix(ctx, choices, "")
	if err == nil {
		err = m.describe(module, choices)
	}
	if err == nil && alone {
		return m.checkAgainstSource(ctx, module, choices)
	}
	return module, err
}

func (m *Mixer) mix(ctx context.Context, choices []choice, prefix string) (*Module, error) {
	var others []amd.Part
	for _, u := range m.units[1:] {
		if bounds := u.bounds(choices); len(bounds) > 0 {
			others = append(others, amd.Part{Source: u.Source, Text: u.text, Bounds: bounds})
		}
	}
	return m.units[0].shortcut.Mix(ctx, m.units[0].bounds(choices), others, prefix)
}

// BuildBeside is Build for HIP, but the image has every kernel as written, and each variant under its kernel's symbol with a
// prefix. A code hash covers more than the kernel, so the module describes Build's kernels, whose instructions those have.
func (m *Mixer) BuildBeside(ctx context.Context, variants Variants, prefix string) (*Module, error) {
	built, err := m.Build(ctx, variants)
	if err != nil {
		return nil, err
	}
	choices, _ := m.choices(variants) // Build has taken them
	both, err := m.mix(ctx, choices, prefix)
	if err != nil {
		return nil, err
	}
	for _, c := range choices {
		if name := m.Find(built, c.kernel).Symbol; amd.Instructions(both.Image, prefix+name) != amd.Instructions(built.Image, name) {
			return nil, &Error{Summary: fmt.Sprintf("%s gives %s other code beside the kernel as written than in its place; write it into the source", c, c.kernel.Name)}
		}
	}
	module := *built
	module.Image = both.Image
	return &module, nil
}

func (u *mixedUnit) bounds(choices []choice) amd.Bounds {
	bounds := amd.Bounds{}
	for _, c := range choices {
		if !slices.Contains(u.Baseline.Kernels, c.kernel) {
			continue
		}
		if bounds[c.kernel] = c.Bound; c.Bound.IsZero() && u.DefaultThreads() < gpu.MaxBlockThreads {
			bounds[c.kernel] = gpu.Bound{MaxThreads: u.DefaultThreads()}
		}
	}
	return bounds
}

// describe gives the kernels of a code object what only their source tells, and confirms each choice's max-threads.
func (m *Mixer) describe(module *Module, choices []choice) error {
	for _, u := range m.units {
		for _, k := range u.Baseline.Kernels {
			built, chosen := m.Find(module, k), slices.IndexFunc(choices, func(c choice) bool { return c.kernel == k })
			if built == nil {
				return &Error{Summary: k.Name + " is missing from the compiler's output"}
			}
			made := *built
			if *built = *k; chosen >= 0 {
				built.Bound, built.MaxResident, built.MaxRegisters = choices[chosen].Bound, 0, 0
				if threads := built.Bound.MaxThreads; threads > 0 && threads != made.Bound.MaxThreads {
					return &Error{Summary: fmt.Sprintf("%s did not take effect on %s", choices[chosen], k.Name)}
				}
			}
			if built.Symbol = made.Symbol; made.CodeHash != k.CodeHash { // or the baseline's figures hold, with its callees' spills
				built.CodeHash, built.Resources = made.CodeHash, made.Resources
			}
		}
	}
	return nil
}

// checkAgainstSource is for a module that the unit's shortcut could not vouch for. Each choice is built from the source too,
// which also counts its callees' spills. That build is the answer if the codes differ and it changes nothing else.
func (m *Mixer) checkAgainstSource(ctx context.Context, module *Module, choices []choice) (*Module, error) {
	for _, c := range choices {
		build, err := m.units[0].Build(ctx, c.kernel, c.Variant)
		if err != nil {
			return nil, err
		}
		switch mixed := m.Find(module, c.kernel); {
		case mixed.CodeHash == build.Kernel.CodeHash:
			*mixed = *build.Kernel
		case len(choices) == 1 && m.sameCode(build.Module, func(k *Kernel) bool { return k != c.kernel }):
			return build.Module, nil
		case amd.Instructions(module.Image, mixed.Symbol) == amd.Instructions(build.Module.Image, build.Kernel.Symbol):
			// Only a callee differs, such as assert's, whose limits follow those of all its callers.
		default:
			return nil, &Error{Summary: fmt.Sprintf("%s gives %s other code beside the other kernels' than alone", c, c.kernel.Name)}
		}
	}
	return module, nil
}
