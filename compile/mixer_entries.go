package compile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

func (m *Mixer) entry(c choice) (nvidia.Entry, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry, ok := m.entries[c]
	return entry, ok
}

// clash reports whether one run of the front end cannot give both. All the kernels of one name share a cap.
func (m *Mixer) clash(a, b choice) bool {
	return a.MaxRegisters != b.MaxRegisters && symbol.Identifier(a.kernel.Symbol) == symbol.Identifier(b.kernel.Symbol) ||
		a.Bound != b.Bound && m.Together(a.kernel, b.kernel)
}

// makeEntries runs the front end until every choice has its entry, with as many as it can carry each time.
func (m *Mixer) makeEntries(ctx context.Context, u *mixedUnit, choices []choice) error {
	made := func(c choice) bool { _, ok := m.entry(c); return ok }
	for {
		var batch []choice
		for _, c := range choices {
			if !made(c) && !slices.ContainsFunc(batch, func(other choice) bool { return m.clash(c, other) }) {
				batch = append(batch, c)
			}
		}
		if len(batch) == 0 {
			return nil
		}
		if err := m.runFrontEnd(ctx, u, batch, u.bindNamesakes(batch)); err != nil && !errors.As(err, new(*Error)) {
			return err
		}
		// A kernel that a namesake or another kernel kept from its choice is built alone, on its own declarations.
		for _, c := range slices.DeleteFunc(batch, made) {
			edits, err := u.edits(ctx, c.kernel, c.Variant)
			if err == nil {
				err = m.runFrontEnd(ctx, u, []choice{c}, edits)
			}
			if err == nil && !made(c) {
				err = &Error{Summary: fmt.Sprintf("%s did not take effect on %s", c, c.kernel.Name)}
			}
			if err != nil {
				return err
			}
		}
	}
}

func (c choice) String() string {
	if c.MaxRegisters > 0 {
		return fmt.Sprintf("the cap of %d registers", c.MaxRegisters)
	}
	return "the bound " + c.Bound.String()
}

// bindNamesakes writes each choice on every declaration that has its kernel's name. That spares the compiles which would
// tell overloads apart, and does no harm, since only the chosen kernels' entries are used.
func (u *mixedUnit) bindNamesakes(batch []choice) []draft.Edit {
	var edits []draft.Edit
	for _, site := range u.source.Sites() {
		bounds, registers := map[int]gpu.Bound{}, 0
		for _, c := range batch {
			switch {
			case !site.Mentions(symbol.Identifier(c.kernel.Symbol)):
			case c.MaxRegisters > 0:
				registers = c.MaxRegisters
			default:
				bounds[c.kernel.Bound.MaxThreads] = c.Bound
			}
		}
		if len(bounds) > 0 {
			edits = append(edits, u.source.BindEach(site, bounds)...)
		} else if registers > 0 {
			edits = append(edits, u.source.Cap(site, registers)...)
		}
	}
	return edits
}

// runFrontEnd keeps the entries that came out with the bound or cap asked for.
func (m *Mixer) runFrontEnd(ctx context.Context, u *mixedUnit, batch []choice, edits []draft.Edit) error {
	wanted := map[string]choice{}
	for _, c := range batch {
		wanted[c.kernel.Signature] = c
	}
	entries, err := u.nvcc.Entries(ctx, u.text.With(edits...), u.ptx, func(signature string) bool { return wanted[signature].kernel != nil })
	maps.DeleteFunc(entries, func(signature string, e nvidia.Entry) bool {
		c := wanted[signature]
		return !arrived(c.Bound, e.Bound) || c.MaxRegisters > 0 && c.MaxRegisters != e.MaxRegisters
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	for signature, entry := range entries {
		m.entries[wanted[signature]] = entry
	}
	return err
}
