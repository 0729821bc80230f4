package nvidia

import (
	"context"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/order"
)

// FoldsUnderBounds reports whether the compiler for a virtual architecture takes a kernel's bound as the range of threadIdx.
func FoldsUnderBounds(virtual string) bool {
	return capability(strings.TrimPrefix(virtual, "compute_")) >= 100
}

// VirtualArchs gives the unit's own, and then each other that its build's flags compile it for.
func (n *NVCC) VirtualArchs() []string {
	all := []string{n.flags.virtual}
	for _, t := range n.flags.targets {
		all = append(all, "compute_"+t.virtual)
	}
	return order.Distinct(all)
}

// UnassumingPTX gives the unit's PTX for a virtual architecture, as it is without what cxx.Unassuming takes out.
// Own is the unit's text.
func (n *NVCC) UnassumingPTX(ctx context.Context, virtual string, own *draft.Text) (*PTXText, error) {
	return n.unassuming.Get(virtual, func() (*PTXText, error) { return n.makeUnassumingPTX(ctx, virtual, own) })
}

func (n *NVCC) makeUnassumingPTX(ctx context.Context, virtual string, text *draft.Text) (*PTXText, error) {
	there := *n
	if virtual != n.flags.virtual {
		there.flags.virtual, there.flags.onlyPTX = virtual, true
		src, err := there.Preprocess(ctx)
		if err != nil {
			return nil, err
		}
		text = draft.NewText(src)
	}
	// Without edits, the baseline's compile has left the unit's own in the cache.
	d := text.With(cxx.Unassuming(text.Bytes)...)
	ptx, err := n.pool.CachedText(ctx, there.key(d, "ptx"), func(w *tool.Workspace) ([]byte, error) { return there.toPTX(w, d, "-w") })
	if err != nil {
		return nil, err
	}
	return indexPTX(ptx), nil
}
