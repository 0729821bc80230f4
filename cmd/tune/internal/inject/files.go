package inject

import (
	"context"

	"lbtune/cmd/tune/internal/overlay"
)

// Unprotected says why the program's runs change the real files, or is empty if each has a layer of its own.
func (p Program) Unprotected() string {
	if p.KeepFiles {
		return "--keep-files is given"
	}
	return overlay.Gap(p.Args[0])
}

// layer is empty for an unprotected program, which would not see what its children wrote to one.
func (r *run) layer(ctx context.Context) (*overlay.Layer, error) {
	if r.program.Unprotected() != "" {
		return &overlay.Layer{}, nil
	}
	return overlay.New(ctx, r.program.Dir)
}
