package nvidia

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
)

// Part is the edited PTX of one unit. Source is the text that it came from.
type Part struct {
	NVCC   *NVCC
	Source *draft.Text
	PTX    draft.Draft
}

// AssembleParts makes one module, which lists the kernels of every part. Those after the first must be among its linked units.
//
// Unless expected is nil, ptxas first gets a thread for each idle slot. Older ones refuse that, and none promises the
// code that the user's build would get, so that module is kept only if it is as expected.
func AssembleParts(ctx context.Context, parts []Part, expected func(*code.Module) bool) (*code.Module, error) {
	var keys []string
	for _, p := range parts {
		keys = append(keys, p.PTX.Key(p.NVCC.key(p.Source.With(), "parts")))
	}
	return parts[0].NVCC.pool.Cached(ctx, parts[0].PTX.Key(keys...), func(w *tool.Workspace) (*code.Module, error) {
		if expected != nil && w.Idle > 1 {
			if m, err := assembleParts(w, parts, "--split-compile", strconv.Itoa(w.Idle)); err == nil && expected(m) {
				return m, nil
			}
		}
		return assembleParts(w, parts)
	})
}

func assembleParts(w *tool.Workspace, parts []Part, more ...string) (*code.Module, error) {
	first := *parts[0].NVCC
	first.linked = slices.Clone(first.linked)
	var log string
	var all []byte
	for i, p := range slices.Backward(parts) { // the first is left in unit.cubin
		n := p.NVCC
		if err := p.PTX.Write(w.Path("unit.ptx")); err != nil {
			return nil, err
		}
		var err error
		args := slices.Concat(n.plan.ptxasFlags, more, []string{"-v", "--gpu-name", n.flags.arch.Name(), w.Path("unit.ptx"), "-o", w.Path("unit.cubin")})
		if log, err = w.Run(n.input.Dir, nil, n.plan.ptxas, args...); err != nil {
			return nil, err
		}
		if all = append(all, p.PTX.Bytes()...); i > 0 {
			if err := first.relink(w, p, log); err != nil {
				return nil, err
			}
		}
	}
	if err := os.WriteFile(w.Path("unit.ptx"), all, 0o644); err != nil {
		return nil, err
	}
	m, _, err := first.readOutput(w, log)
	return m, err
}

// relink puts the workspace's unit.cubin in the place of the linked unit that p was made from.
func (n *NVCC) relink(w *tool.Workspace, p Part, log string) error {
	hash := p.Source.Hash(p.NVCC.settings("unlinked")...)
	i := slices.IndexFunc(n.linked, func(u linkedUnit) bool { return u.hash == hash })
	if i < 0 {
		return &tool.Error{Summary: fmt.Sprintf("%s is not linked with %s under the same flags", p.NVCC.input.Source, n.input.Source)}
	}
	image, err := os.ReadFile(w.Path("unit.cubin"))
	n.linked[i].Module = &code.Module{Image: image, Log: log}
	return err
}
