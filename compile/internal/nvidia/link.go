package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/cflags"
	"lbtune/internal/code"

	"golang.org/x/sync/errgroup"
)

// linkedUnit is another unit of a relocatable build.
type linkedUnit struct {
	*code.Module
	hash string
}

// compileLinked compiles the other units of a relocatable build, which no bound changes.
func (n *NVCC) compileLinked(ctx context.Context, inputs []tool.Input) ([]linkedUnit, error) {
	modules := make([]linkedUnit, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	for i, in := range inputs {
		group.Go(func() (err error) {
			modules[i], err = n.compileOther(ctx, in)
			return tool.BlameSource(in.Source, err)
		})
	}
	return modules, group.Wait()
}

func (n *NVCC) compileOther(ctx context.Context, in tool.Input) (linkedUnit, error) {
	spelled, err := spellTargets(ctx, n.pool, in.Dir, cflags.NVCC.Add(in.Flags), n.path)
	if err != nil {
		return linkedUnit{}, err
	}
	flags, err := parseNVCCFlags(spelled, n.flags.arch)
	if err != nil {
		return linkedUnit{}, err
	}
	flags.relocatable = true
	other := &NVCC{pool: n.pool, path: n.path, version: n.version, input: in, flags: flags}
	src, err := other.Preprocess(ctx)
	if err != nil {
		return linkedUnit{}, err
	}
	d := draft.NewText(src).With()
	hash := d.Text.Hash(other.settings("unlinked")...)
	m, err := n.pool.Cached(ctx, d.Key(hash, n.plan.identity), func(w *tool.Workspace) (*code.Module, error) {
		log, err := other.toCubin(w, d)
		if err != nil {
			return nil, err
		}
		image, err := os.ReadFile(w.Path("unit.cubin"))
		return &code.Module{Image: image, Log: log}, err
	})
	return linkedUnit{m, hash}, err
}

// link joins unit.cubin with the other units. Only then are a kernel's registers known, since they are
// the most that any callee needs. The log that it gives has every unit's spills.
func (n *NVCC) link(w *tool.Workspace, unitLog string) (cubin, log string, err error) {
	cubin, log = w.Path("linked.cubin"), unitLog
	args := []string{"-dlink", "-cubin", "-Xnvlink", "-v", "-o", cubin, w.Path("unit.cubin")}
	for i, m := range n.linked {
		path := w.Path(fmt.Sprintf("other%d.cubin", i))
		if err := os.WriteFile(path, m.Image, 0o644); err != nil {
			return "", "", err
		}
		args, log = append(args, path), log+m.Log
	}
	linkLog, err := n.run(w, args...)
	if refusal := new(tool.Error); errors.As(err, &refusal) && strings.Contains(linkLog, "Undefined reference") {
		refusal.Summary += "; name the source that defines it with --link"
	}
	return cubin, log + linkLog, err
}
