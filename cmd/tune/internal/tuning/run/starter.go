package run

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/fspath"
)

// Starter gives the text of a first job for a kernel of source, to be saved in dir.
func Starter(ctx context.Context, o units.Options, pool *compile.Pool, source, dir string) (string, error) {
	spec, err := o.Spec(source)
	if err != nil {
		return "", err
	}
	// Parameters hardly ever depend on the architecture, so any will do where none is named.
	usual, _ := gpu.Lookup("sm_90")
	if strings.EqualFold(filepath.Ext(source), ".hip") {
		usual, _ = gpu.Lookup("gfx90a")
	}
	spec.Arch = slices.Concat(o.Archs, compile.Targets(compile.AllFlags(spec.Input, spec.Compiler)), []gpu.Arch{usual})[0]
	unit, err := pool.Open(ctx, spec)
	if err != nil {
		return "", err
	}
	kernel, err := unit.Find(o.Kernel)
	if err != nil {
		return "", err
	}
	params, err := unit.Params(ctx, kernel)
	if err != nil {
		return "", err
	}
	s := configs.Starter{
		Source: relative(dir, unit.Source), Kernel: kernel.Name, Flags: o.Flags,
		Block: o.Launch.Block, SharedBytes: o.Launch.SharedBytes, Parameters: params,
	}
	if o.CompileCommands != "" {
		s.CompileCommands = relative(dir, o.CompileCommands)
	} else {
		s.Flags = rebase(o.Flags, dir)
	}
	for _, link := range o.Link {
		s.Link = append(s.Link, relative(dir, link))
	}
	for _, arch := range o.Archs {
		s.Arch = append(s.Arch, arch.Name())
	}
	if s.Block == (gpu.Dim{}) && kernel.Bound.MaxThreads > 0 {
		s.Block = gpu.Dim{kernel.Bound.MaxThreads}
	}
	return s.YAML(), nil
}

// rebase rewrites the relative paths in flags for a compiler that runs in dir, as a job's does.
func rebase(flags []string, dir string) (rebased []string) {
	for _, o := range cflags.Split(flags) {
		if o.Is(cflags.Headers) && fspath.Exists(o.Value) && !filepath.IsAbs(o.Value) {
			o.Words = o.With(relative(dir, o.Value))
		}
		rebased = append(append(rebased, o.Words[0]), rebase(o.Words[1:], dir)...) // the value may be another program's flag
	}
	return rebased
}

// relative gives path as seen from dir.
func relative(dir, path string) string {
	dir, _ = filepath.Abs(dir)
	path, _ = filepath.Abs(path)
	if rel, err := filepath.Rel(dir, path); err == nil {
		return rel
	}
	return path
}
