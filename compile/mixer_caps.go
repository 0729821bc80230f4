package compile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// BuildCapped is Build with __maxnreg__ on some other kernels, for which TakesNoCap must allow it.
func (m *Mixer) BuildCapped(ctx context.Context, bounds map[*Kernel]gpu.Bound, caps map[*Kernel]int) (*Module, error) {
	return m.BuildWithOriginals(ctx, bounds, caps, "")
}

// BuildWithOriginals is BuildCapped, but each kernel that it changes is also there as written, with a prefix to its symbol,
// unless that is empty.
func (m *Mixer) BuildWithOriginals(ctx context.Context, bounds map[*Kernel]gpu.Bound, caps map[*Kernel]int, prefix string) (*Module, error) {
	return m.assemble(ctx, bounds, func(u *mixedUnit, own []choice) ([]draft.Edit, error) {
		var capped []choice
		for _, k := range u.Baseline.Kernels {
			if caps[k] > 0 {
				capped = append(capped, choice{kernel: k, registers: caps[k]})
			}
		}
		if err := m.makeCappedEntries(ctx, u, capped); err != nil {
			return nil, err
		}
		own = append(own, capped...)
		edits, err := m.splices(ctx, u, own)
		for _, c := range own {
			if prefix != "" {
				edits = append(edits, u.ptx.Copy(u.ptxText, c.kernel, prefix))
			}
		}
		return edits, err
	})
}

// makeCappedEntries is makeEntries for caps. One run of the front end gives all the kernels of one name the same cap.
func (m *Mixer) makeCappedEntries(ctx context.Context, u *mixedUnit, choices []choice) error {
	made := func(c choice) bool { _, ok := m.entry(c); return ok }
	for {
		var batch []choice
		caps := map[string]int{}
		for _, c := range choices {
			if why := u.TakesNoCap(c.kernel); why != "" {
				return &Error{Summary: why}
			}
			if name := symbol.Identifier(c.kernel.Symbol); !made(c) && (caps[name] == 0 || caps[name] == c.registers) {
				batch, caps[name] = append(batch, c), c.registers
			}
		}
		if len(batch) == 0 || u.nvcc == nil {
			return nil
		}
		var edits []draft.Edit
		for _, site := range u.source.Sites() {
			if i := slices.IndexFunc(batch, func(c choice) bool { return site.Mentions(symbol.Identifier(c.kernel.Symbol)) }); i >= 0 {
				edits = append(edits, u.nvcc.Cap(site, batch[i].registers)...)
			}
		}
		if err := m.runFrontEnd(ctx, u, batch, edits); err != nil && !errors.As(err, new(*Error)) {
			return err
		}
		for _, c := range slices.DeleteFunc(batch, made) {
			edits, err := u.capEdits(ctx, c.kernel, c.registers)
			if err == nil {
				err = m.runFrontEnd(ctx, u, []choice{c}, edits)
			}
			if err == nil && !made(c) {
				err = &Error{Summary: fmt.Sprintf("the cap of %d registers did not take effect on %s", c.registers, c.kernel.Name)}
			}
			if err != nil {
				return err
			}
		}
	}
}
