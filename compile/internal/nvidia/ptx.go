package nvidia

import (
	"bytes"
	"context"
	"fmt"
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
	// directives is where each kernel's stand, between its parameters and its body, in blanked.
	directives map[string]draft.Span
	// blanked is the text with spaces for its comments.
	blanked []byte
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
	if !strings.Contains(u.Compiler[strings.LastIndex(u.Compiler, "/")+1:], "ptxas") {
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

var (
	ptxTarget     = regexp.MustCompile(`\.target\s+sm_(\w+)`)
	ptxUnread     = regexp.MustCompile(`(?s)"[^"\n]*"|//[^\n]*|/\*.*?\*/`)
	ptxDefinition = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\([^)]*\))?((?:\.pragma[^;]*;|[^{;])*)\{`)
	ptxBound      = regexp.MustCompile(`\s*\.(?:maxntid|minnctapersm)\s+\w+(?:\s*,\s*\w+)*`)
)

// Read reads the source and checks its target.
func (p *PTX) Read(context.Context) (*draft.Text, error) {
	src, err := tool.ReadIntermediate(p.unit.Source)
	if err != nil {
		return nil, err
	}
	return p.index(src)
}

func (p *PTX) index(src []byte) (*draft.Text, error) {
	src = bytes.TrimRight(src, "\x00") // NVRTC's output is often saved with its terminator
	p.blanked, p.directives = indexPTX(src)
	target := ptxTarget.FindSubmatch(p.blanked)
	if target == nil {
		return nil, fault.Inputf("%s has no .target directive, so it is not PTX: write it with `nvcc -ptx`, as plain text", p.unit.Source)
	}
	u, name := p.unit, string(target[1])
	if capability(name) > capability(strings.TrimPrefix(u.Arch.Name(), "sm_")) {
		return nil, fault.Inputf("%s targets sm_%s and cannot be assembled for the older %s: change --arch, or write PTX for that", u.Source, name, u.Arch.Name())
	}
	if variant, err := gpu.Lookup("sm_" + name); err == nil && gpu.Chip(variant.Name()) == u.Arch.Name() {
		u.Arch = variant
	}
	u.VirtualArch = "compute_" + name
	return draft.NewText(src), nil
}

func indexPTX(src []byte) (blanked []byte, directives map[string]draft.Span) {
	blanked = ptxUnread.ReplaceAllFunc(src, func(b []byte) []byte { return bytes.Repeat([]byte{' '}, len(b)) })
	directives = map[string]draft.Span{}
	for _, i := range ptxDefinition.FindAllSubmatchIndex(blanked, -1) {
		directives[string(blanked[i[2]:i[3]])] = draft.Span{Start: i[4], End: i[5]}
	}
	return blanked, directives
}

// Apply rewrites the directives of k.
func (p *PTX) Apply(_ context.Context, k *code.Kernel, b gpu.Bound) ([]draft.Edit, error) {
	at, ok := p.directives[k.Symbol]
	if !ok {
		return nil, &tool.Error{Summary: fmt.Sprintf("the .entry of %s was not found", k.Name)}
	}
	b, err := AssemblerBound(k, b)
	var added string
	if b.MaxThreads > 0 {
		added = fmt.Sprintf(".maxntid %d, 1, 1\n", b.MaxThreads)
	}
	if b.MinResident > 0 {
		added += fmt.Sprintf(".minnctapersm %d\n", b.MinResident)
	}
	if p.blanked[at.End-1] != '\n' {
		added = "\n" + added
	}
	edits := []draft.Edit{draft.Replace(at.End, at.End, added)}
	for _, i := range ptxBound.FindAllIndex(p.blanked[at.Start:at.End], -1) {
		edits = append(edits, draft.Replace(at.Start+i[0], at.Start+i[1], ""))
	}
	return edits, err
}

var ptxRegisterLimit = regexp.MustCompile(`\.maxnreg\s+\w+`)

// DropRegisterLimit gives the edits that take .maxnreg off k, which Apply leaves. They do not overlap Apply's.
func (p *PTX) DropRegisterLimit(k *code.Kernel) (edits []draft.Edit) {
	at := p.directives[k.Symbol]
	for _, i := range ptxRegisterLimit.FindAllIndex(p.blanked[at.Start:at.End], -1) {
		edits = append(edits, draft.Replace(at.Start+i[0], at.Start+i[1], ""))
	}
	return edits
}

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
