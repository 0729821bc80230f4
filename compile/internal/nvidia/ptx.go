package nvidia

import (
	"bytes"
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// PTX is the front end for PTX, where the directives are the source and editing them is exact.
type PTX struct {
	pool      *tool.Pool
	unit      *tool.Request
	assembler *Ptxas
	// PTXText is set by Read.
	*PTXText
}

// NewPTX finds ptxas.
func NewPTX(ctx context.Context, p *tool.Pool, u *tool.Request) (*PTX, error) {
	if u.Arch.Vendor() != gpu.NVIDIA {
		return nil, fault.Inputf("%s is PTX, which only NVIDIA GPUs run: choose an sm_ architecture, not %s", u.Source, u.Arch.Name())
	}
	var err error
	if u.Compiler != "" {
		if u.Compiler, err = toolchain.Named(u.Compiler); err != nil {
			return nil, err
		}
	}
	if !strings.Contains(filepath.Base(u.Compiler), "ptxas") {
		if u.Compiler, err = toolchain.CUDA("ptxas", u.Compiler); err != nil {
			return nil, err
		}
	}
	assembler, err := NewPtxas(ctx, p, u, u.Compiler, u.Flags)
	if err != nil {
		return nil, err
	}
	u.CompilerVersion = assembler.Version
	return &PTX{pool: p, unit: u, assembler: assembler}, nil
}

var ptxTarget = regexp.MustCompile(`\.target\s+sm_(\w+)`)

// Read reads the source and checks its target.
func (p *PTX) Read(context.Context) (*draft.Text, error) {
	src, err := tool.ReadIntermediate(p.unit.Source)
	if err != nil {
		return nil, err
	}
	return p.index(src)
}

func (p *PTX) index(src []byte) (*draft.Text, error) {
	p.PTXText = indexPTX(bytes.TrimRight(src, "\x00")) // NVRTC's output is often saved with its terminator
	target := ptxTarget.FindStringSubmatch(p.blanked)
	if target == nil {
		return nil, fault.Inputf("%s has no .target directive, so it is not PTX: write it with `nvcc -ptx`, as plain text", p.unit.Source)
	}
	u, name := p.unit, target[1]
	if capability(name) > capability(strings.TrimPrefix(u.Arch.Name(), "sm_")) {
		return nil, fault.Inputf("%s targets sm_%s and cannot be assembled for the older %s: change --arch, or write PTX for that", u.Source, name, u.Arch.Name())
	}
	if variant, err := gpu.Lookup("sm_" + name); err == nil && gpu.Chip(variant.Name()) == u.Arch.Name() {
		u.Arch = variant
	}
	u.VirtualArch = "compute_" + name
	return p.Text, nil
}

// KeepsRegisterLimit holds, since setmaxnreg may rely on a .maxnreg.
func (*PTX) KeepsRegisterLimit() bool { return true }

// Describe adds nothing, since PTX gives its parameters only sizes.
func (*PTX) Describe(context.Context, *code.Kernel, []code.Param) error { return nil }

// Hash identifies a text as this assembler and its flags see it.
func (p *PTX) Hash(t *draft.Text) string {
	return t.Hash(append([]string{p.assembler.Version, p.unit.Arch.Name()}, p.assembler.Flags...)...)
}

// Compile assembles d.
func (p *PTX) Compile(ctx context.Context, d draft.Draft) (*code.Module, error) {
	a, arch := p.assembler, p.unit.Arch
	return p.pool.Cached(ctx, d.Key(p.Hash(d.Text), a.Identity()), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.ptx")); err != nil {
			return nil, err
		}
		m, err := a.Assemble(w, arch)
		return m, tool.RenameInError(err, w.Path("unit.ptx"), p.unit.Source)
	})
}
