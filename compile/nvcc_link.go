package compile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
)

// compileLinked compiles the other units of a relocatable build, which no bound changes.
func (n *nvcc) compileLinked(ctx context.Context, inputs []Input) ([]*Module, error) {
	modules := make([]*Module, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	for i, in := range inputs {
		group.Go(func() (err error) {
			modules[i], err = n.compileOther(ctx, in)
			return blameSource(in.Source, err)
		})
	}
	return modules, group.Wait()
}

func (n *nvcc) compileOther(ctx context.Context, in Input) (*Module, error) {
	flags, err := parseNVCCFlags(in.Flags, n.flags.arch)
	if err != nil {
		return nil, err
	}
	flags.relocatable = true
	other := &nvcc{pool: n.pool, path: n.path, version: n.version, input: in, flags: flags}
	src, err := other.preprocess(ctx)
	if err != nil {
		return nil, err
	}
	d := draft{text: newText(src)}
	return n.pool.cached(ctx, other.key(d, "unlinked"), func(w *workspace) (*Module, error) {
		log, err := other.toCubin(w, d)
		if err != nil {
			return nil, err
		}
		image, err := os.ReadFile(w.path("unit.cubin"))
		return &Module{Image: image, Log: log}, err
	})
}

// link joins unit.cubin with the other units. Only then are a kernel's registers known, since they are
// the most that any callee needs. The log that it gives has every unit's spills.
func (n *nvcc) link(w *workspace, unitLog string) (cubin, log string, err error) {
	cubin, log = w.path("linked.cubin"), unitLog
	args := []string{"-dlink", "-cubin", "-Xnvlink", "-v", "-o", cubin, w.path("unit.cubin")}
	for i, m := range n.linked {
		path := w.path(fmt.Sprintf("other%d.cubin", i))
		if err := os.WriteFile(path, m.Image, 0o644); err != nil {
			return "", "", err
		}
		args, log = append(args, path), log+m.Log
	}
	linkLog, err := n.run(w, args...)
	if refusal := new(Error); errors.As(err, &refusal) && strings.Contains(linkLog, "Undefined reference") {
		refusal.Summary += "; name the source that defines it with --link"
	}
	return cubin, log + linkLog, err
}
