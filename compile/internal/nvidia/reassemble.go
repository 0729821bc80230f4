package nvidia

import (
	"context"
	"os"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
	"lbtune/internal/fault"
)

// PTX gives the PTX that src compiles to, and a front end that takes edits of it through ptxas with the options
// that nvcc gives it, and through the linker. The baseline's compile leaves that PTX in the cache.
func (n *NVCC) PTX(ctx context.Context, src *draft.Text, u *tool.Request) (*PTX, *draft.Text, error) {
	if n.plan.ptxas == "" {
		return nil, nil, fault.Toolf("%s --dryrun shows no call of ptxas: give --compiler the toolkit's nvcc", n.path)
	}
	kept, err := n.pool.Cached(ctx, n.key(src.With(), "ptx"), func(w *tool.Workspace) (*code.Module, error) {
		if _, err := n.toCubin(w, src.With()); err != nil {
			return nil, err
		}
		ptx, err := os.ReadFile(w.Path("unit.ptx"))
		return &code.Module{Image: ptx}, err
	})
	if err != nil {
		return nil, nil, err
	}
	p := &PTX{pool: n.pool, unit: u, assembler: &Ptxas{path: n.plan.ptxas, dir: n.input.Dir, Version: n.version, Flags: n.plan.ptxasFlags, nvcc: n}}
	p.blanked, p.directives = indexPTX(kept.Image)
	return p, draft.NewText(kept.Image), nil
}
