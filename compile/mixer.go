package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Mixer builds what a program loads as one module, which is a unit or those of one device link, with a bound of
// its own on any of its kernels and the source's on the rest. One run of nvcc's front end serves many kernels, and
// what it made of each is kept, so another choice among the same bounds costs only ptxas. For HIP, see mixer_hip.go. It is safe for concurrent use.
type Mixer struct {
	units []*mixedUnit
	// Baseline has no bound changed.
	Baseline *Module
	// linkedAs has the symbols that a HIP link gives the kernels of the units after the first.
	linkedAs map[*Kernel]string

	mu      sync.Mutex
	entries map[choice]nvidia.Entry
	// codes has the hash of each choice that has been assembled.
	codes map[choice]string
}

type choice struct {
	kernel *Kernel
	gpu.Variant
}

// mixedUnit has no nvcc if it is Caught, where the front end gives edits of its PTX.
type mixedUnit struct {
	*Unit
	ptx   *nvidia.PTXText
	stubs []draft.Edit
}

// NewMixer takes a Caught unit, or units that nvcc or hipcc compiles, of which those after the first must be among its Link.
// Unless launched is nil, the kernels of nvcc's that it refuses are built as stubs that fault, provided that this leaves the code
// of the others as it is.
func NewMixer(ctx context.Context, units []*Unit, launched func(*Kernel) bool) (*Mixer, error) {
	m := &Mixer{entries: map[choice]nvidia.Entry{}, codes: map[choice]string{}, Baseline: units[0].Baseline}
	if caught, ok := units[0].frontend.(*nvidia.Caught); ok {
		m.units = []*mixedUnit{{Unit: units[0], ptx: caught.PTXText}}
		return m, nil
	}
	if units[0].shortcut != nil {
		return m, m.startHIP(units)
	}
	for _, u := range units {
		if u.nvcc == nil {
			return nil, fmt.Errorf("%s is not compiled by nvcc or hipcc: %w", u.Source, errors.ErrUnsupported)
		}
		ptx, err := u.asPTX(ctx)
		if err != nil {
			return nil, err
		}
		mixed := &mixedUnit{Unit: u, ptx: ptx}
		for _, k := range u.Baseline.Kernels {
			if launched != nil && !launched(k) {
				mixed.stubs = append(mixed.stubs, mixed.ptx.Splice(k, nvidia.Stub))
			}
		}
		m.units = append(m.units, mixed)
	}
	if len(units) == 1 && len(m.units[0].stubs) == 0 {
		return m, nil
	}
	var asWritten func(*Module) bool
	if launched != nil {
		asWritten = func(module *Module) bool { return m.sameCode(module, launched) }
	}
	var err error
	m.Baseline, err = m.assemble(ctx, nil, asWritten, func(*mixedUnit, []choice) ([]draft.Edit, error) { return nil, nil })
	if launched != nil && (errors.As(err, new(*Error)) || err == nil && !asWritten(m.Baseline)) {
		return NewMixer(ctx, units, nil)
	}
	return m, err
}

// sameCode reports whether each launched kernel has in a module the code of its unit's baseline.
func (m *Mixer) sameCode(module *Module, launched func(*Kernel) bool) bool {
	return !slices.ContainsFunc(m.units, func(u *mixedUnit) bool {
		return slices.ContainsFunc(u.Baseline.Kernels, func(k *Kernel) bool {
			built := m.Find(module, k)
			return launched(k) && (built == nil || built.CodeHash != k.CodeHash)
		})
	})
}

// Find gives what a kernel of a unit's baseline became in a module of this Mixer.
func (m *Mixer) Find(module *Module, k *Kernel) *Kernel {
	if i := slices.IndexFunc(module.Kernels, func(built *Kernel) bool { return built.Symbol == m.symbolOf(k) }); i >= 0 {
		return module.Kernels[i]
	}
	return module.Kernel(k.Signature) // a file-local name differs between compiles
}

func (m *Mixer) symbolOf(k *Kernel) string { return cmp.Or(m.linkedAs[k], k.Symbol) }

// Together reports whether one run of the front end gives two kernels of a unit the same bound, as it does the
// instantiations of a template unless the source gives them different max-threads.
func (*Mixer) Together(a, b *Kernel) bool {
	return symbol.Identifier(a.Symbol) == symbol.Identifier(b.Symbol) && a.Bound.MaxThreads == b.Bound.MaxThreads
}

// Build gives the module with those variants of kernels of the units' baselines. Each gets the code that the source
// would give it with its variant written there. When the compiler refuses or overruns, the error is an *Error.
func (m *Mixer) Build(ctx context.Context, variants Variants) (*Module, error) {
	return m.BuildWithOriginals(ctx, variants, "")
}

// BuildWithOriginals is Build, but each kernel that it changes is also there as written, with a prefix to its symbol,
// unless that is empty. For HIP, see BuildBeside.
func (m *Mixer) BuildWithOriginals(ctx context.Context, variants Variants, prefix string) (*Module, error) {
	choices, err := m.choices(variants)
	if len(choices) == 0 && err == nil {
		return m.Baseline, nil
	}
	if err != nil {
		return nil, err
	}
	if m.isHIP() {
		return m.buildHIP(ctx, choices)
	}
	module, err := m.assemble(ctx, choices, m.expected(choices), func(u *mixedUnit, own []choice) ([]draft.Edit, error) {
		edits, err := m.splices(ctx, u, own)
		for _, c := range own {
			if prefix != "" {
				edits = append(edits, u.ptx.Copy(c.kernel, prefix))
			}
		}
		return edits, err
	})
	if err == nil {
		m.noteCodes(module, choices)
	}
	return module, err
}

// choices gives those that differ from the source, in the order of the kernels.
func (m *Mixer) choices(variants Variants) (choices []choice, err error) {
	for _, u := range m.units {
		for _, k := range u.Baseline.Kernels {
			v, ok := variants[k]
			if !ok || v.Code() == k.Variant() {
				continue
			}
			if why := u.TakesNoCap(k); why != "" && v.MaxRegisters > 0 {
				return nil, &Error{Summary: why}
			}
			choices = append(choices, choice{k, v.Code()})
		}
	}
	return choices, nil
}

func (m *Mixer) noteCodes(module *Module, choices []choice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range choices {
		if built := m.Find(module, c.kernel); built != nil {
			m.codes[c] = built.CodeHash
		}
	}
}

// expected gives a test that every kernel of a module has the code that it had before, or nil where a choice is new.
func (m *Mixer) expected(choices []choice) func(*Module) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(choices) == 0 || slices.ContainsFunc(choices, func(c choice) bool { return m.codes[c] == "" }) {
		return nil
	}
	want := map[string]string{}
	for _, k := range m.Baseline.Kernels {
		want[k.Signature] = k.CodeHash
	}
	for _, c := range choices {
		want[c.kernel.Signature] = m.codes[c]
	}
	return func(module *Module) bool {
		return !slices.ContainsFunc(module.Kernels, func(k *Kernel) bool { return k.CodeHash != want[k.Signature] })
	}
}

func (m *Mixer) splices(ctx context.Context, u *mixedUnit, own []choice) (edits []draft.Edit, err error) {
	if u.nvcc == nil {
		return applyEach(ctx, u.frontend.Apply, own)
	}
	err = m.makeEntries(ctx, u, own)
	for _, c := range own {
		entry, _ := m.entry(c)
		edits = append(edits, u.ptx.Splice(c.kernel, entry))
	}
	return edits, err
}

func applyEach(ctx context.Context, apply func(context.Context, *Kernel, gpu.Variant) ([]draft.Edit, error), choices []choice) (all []draft.Edit, err error) {
	for _, c := range choices {
		edits, err := apply(ctx, c.kernel, c.Variant)
		if all = append(all, edits...); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Estimate is Build by ptxas alone, with the bounds written into the baseline's PTX. Its registers and spills are near
// those of Build, but its code is not what the source would give. For HIP it is Build, which costs no more.
func (m *Mixer) Estimate(ctx context.Context, bounds Variants) (*Module, error) {
	if m.isHIP() {
		return m.Build(ctx, bounds)
	}
	choices, _ := m.choices(bounds) // only a cap can be refused
	anyCode := func(*Module) bool { return true }
	return m.assemble(ctx, choices, anyCode, func(u *mixedUnit, own []choice) ([]draft.Edit, error) { return applyEach(ctx, u.ptx.Apply, own) })
}

func (m *Mixer) assemble(ctx context.Context, choices []choice, expected func(*Module) bool, edit func(*mixedUnit, []choice) ([]draft.Edit, error)) (*Module, error) {
	var parts []nvidia.Part
	for _, u := range m.units {
		own := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !slices.Contains(u.Baseline.Kernels, c.kernel) })
		edits, err := edit(u, own)
		if err != nil {
			return nil, err
		}
		if u.nvcc == nil {
			return u.frontend.Compile(ctx, u.text.With(edits...))
		}
		parts = append(parts, nvidia.Part{NVCC: u.nvcc, Source: u.text, PTX: u.ptx.Text.With(append(edits, u.stubs...)...)})
	}
	return nvidia.AssembleParts(ctx, parts, expected)
}
