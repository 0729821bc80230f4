package amd

import (
	"context"
	"crypto/md5" //nolint:gosec // it is clang's choice
	"fmt"
	"os"
	"slices"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// Part is a unit that the compiler's own is linked with, and the bounds for some of its kernels.
type Part struct {
	Source string
	Text   *draft.Text
	Bounds Bounds
}

// Mix builds the unit, and any that it is linked with, with the bounds written into their IR. That gives two instantiations
// of one declaration a bound each. With a prefix the kernels stay as written, and the bounds go on copies that have the prefix
// to their symbols. The module has the kernels of all the units, as ReadCodeObject gives them.
func (s *Shortcut) Mix(ctx context.Context, own Bounds, others []Part, prefix string) (*code.Module, error) {
	h := *s.compiler
	h.linked = slices.Clone(h.linked)
	for _, part := range others {
		other := h.linkedUnit(part.Source)
		if other == nil {
			return nil, &tool.Error{Summary: fmt.Sprintf("%s is not linked with %s", part.Source, h.input.Source)}
		}
		var err error
		other.bitcode, err = other.compiler.withBounds(ctx, part.Text, part.Bounds, prefix, "unlinked", func(w *tool.Workspace, _ *fromIR) (*code.Module, error) {
			image, err := os.ReadFile(w.Path("unit.co"))
			return &code.Module{Image: image}, err
		})
		if err != nil {
			return nil, err
		}
	}
	return h.withBounds(ctx, s.source, own, prefix, "linked", func(w *tool.Workspace, route *fromIR) (*code.Module, error) {
		m, err := h.read(w, route.ir, Output{Asked: s.asWritten})
		if err != nil {
			return nil, err
		}
		return ReadCodeObject(m.Image)
	})
}

// withBounds makes unit.co through the cache, and gives what read makes of it.
func (h *HIPCC) withBounds(ctx context.Context, text *draft.Text, bounds Bounds, prefix, form string, read func(*tool.Workspace, *fromIR) (*code.Module, error)) (*code.Module, error) {
	return h.pool.Cached(ctx, h.key(text.With(), append(bounds.key(), "mixed", form, prefix)...), func(w *tool.Workspace) (*code.Module, error) {
		route, err := h.toIR(w, text)
		if err != nil {
			return nil, err
		}
		edits, _, err := route.bind(bounds)
		if err != nil {
			return nil, err
		}
		if prefix != "" && len(bounds) > 0 {
			edits = route.ir.Copy(prefix, edits)
		}
		if _, err := route.toObject(w, edits); err != nil {
			return nil, err
		}
		return read(w, route)
	})
}

func (h *HIPCC) linkedUnit(source string) *linkedUnit {
	if i := slices.IndexFunc(h.linked, func(u linkedUnit) bool { return u.compiler.input.Source == source }); i >= 0 {
		return &h.linked[i]
	}
	return nil
}

// LinkedSymbol gives the name that a symbol of another unit has in this one's link.
func (s *Shortcut) LinkedSymbol(source, name string) string {
	if other := s.compiler.linkedUnit(source); other != nil {
		return other.compiler.ownSymbol(name)
	}
	return name
}

// ownSymbol gives a file-local name the mark that it has under this compiler's cuid.
func (h *HIPCC) ownSymbol(name string) string {
	mark := symbol.UnitMark(name)
	if mark == "" {
		return name
	}
	sum := md5.Sum([]byte(h.cuid)) //nolint:gosec // as above
	return fmt.Sprintf("%s%x", strings.TrimSuffix(name, mark), le.Uint64(sum[:]))
}
