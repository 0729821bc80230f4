package compile

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// ptxas assembles PTX, whether the user's own or llc's.
type ptxas struct {
	path, version string
	dir           string
	flags         []string
}

func newPtxas(ctx context.Context, p *Pool, u *Unit, path string, flags []string) (*ptxas, error) {
	banner, err := p.version(ctx, path)
	if err != nil {
		return nil, err
	}
	m := nvccVersion.FindStringSubmatch(banner)
	if m == nil {
		return nil, fault.Inputf("%s is not ptxas, which PTX needs: give --compiler the toolkit's ptxas or nvcc", path)
	}
	a := &ptxas{path: path, version: "ptxas " + m[1], dir: u.Dir}
	dropped := []string{"-o", "--output-file", "-arch", "--gpu-name"}
	for _, o := range splitFlags(flags, append(dropped, "-Xptxas")) {
		switch {
		case o.name == "-Xptxas":
			a.flags = append(a.flags, strings.Split(o.value, ",")...)
		case !slices.Contains(dropped, o.name):
			a.flags = append(a.flags, o.words...)
		}
	}
	if slices.ContainsFunc(a.flags, func(flag string) bool { return strings.Contains(flag, "-maxrregcount") }) {
		u.warnf("%s", maxrregcountWarning)
	}
	return a, nil
}

// assemble builds the workspace's unit.ptx.
func (a *ptxas) assemble(w *workspace, arch gpu.Arch) (*Module, error) {
	args := append(slices.Clone(a.flags), "-v", "--gpu-name", arch.Name(), w.path("unit.ptx"), "-o", w.path("unit.cubin"))
	log, err := w.run(a.dir, nil, a.path, args...)
	if err != nil && strings.Contains(log, "is not defined for option 'gpu-name'") {
		return nil, fault.Inputf("%s cannot assemble for %s: choose another --arch, or another toolkit with --compiler", a.version, arch.Name())
	}
	if err != nil {
		return nil, err
	}
	image, err := os.ReadFile(w.path("unit.cubin"))
	if err != nil {
		return nil, err
	}
	ptx, err := os.ReadFile(w.path("unit.ptx"))
	if err != nil {
		return nil, err
	}
	m, err := nvidiaModule(image, ptx, log, false)
	if err != nil {
		return nil, err
	}
	for _, k := range m.Kernels {
		if k.RequiredBlock != (gpu.Dim{}) { // .reqntid does the work of .maxntid, which may not stand beside it
			k.Bound.MaxThreads = k.RequiredBlock.Count()
		}
	}
	return m, nil
}

// assemblerBound gives what is left to write of b once .reqntid has fixed the kernel's max-threads.
func assemblerBound(k *Kernel, b gpu.Bound) (gpu.Bound, error) {
	if k.RequiredBlock == (gpu.Dim{}) {
		return b, nil
	}
	if b.MaxThreads != k.RequiredBlock.Count() {
		return b, &Error{Summary: fmt.Sprintf("%s requires a block of %s, so its max-threads can only be %d", k.Name, k.RequiredBlock, k.RequiredBlock.Count())}
	}
	return gpu.Bound{MinResident: b.MinResident}, nil
}

// ptx is the front end for PTX, where the directives are the source and editing them is exact.
type ptx struct {
	pool      *Pool
	unit      *Unit
	assembler *ptxas
	// directives is where each kernel's stand, between its parameters and its body, in blanked.
	directives map[string]span
	// blanked is the text with spaces for its comments.
	blanked []byte
}

func newPTX(ctx context.Context, p *Pool, u *Unit) (*ptx, error) {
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
	assembler, err := newPtxas(ctx, p, u, u.Compiler, u.Flags)
	if err != nil {
		return nil, err
	}
	u.CompilerVersion = assembler.version
	return &ptx{pool: p, unit: u, assembler: assembler}, nil
}

var (
	ptxTarget     = regexp.MustCompile(`\.target\s+sm_(\w+)`)
	ptxUnread     = regexp.MustCompile(`(?s)"[^"\n]*"|//[^\n]*|/\*.*?\*/`)
	ptxDefinition = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\([^)]*\))?((?:\.pragma[^;]*;|[^{;])*)\{`)
	ptxBound      = regexp.MustCompile(`\s*\.(?:maxntid|minnctapersm)\s+\w+(?:\s*,\s*\w+)*`)
)

func (p *ptx) read(context.Context) (*text, error) {
	src, err := readIntermediate(p.unit.Source)
	if err != nil {
		return nil, err
	}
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
	return newText(src), nil
}

func indexPTX(src []byte) (blanked []byte, directives map[string]span) {
	blanked = ptxUnread.ReplaceAllFunc(src, func(b []byte) []byte { return bytes.Repeat([]byte{' '}, len(b)) })
	directives = map[string]span{}
	for _, i := range ptxDefinition.FindAllSubmatchIndex(blanked, -1) {
		directives[string(blanked[i[2]:i[3]])] = span{i[4], i[5]}
	}
	return blanked, directives
}

func (p *ptx) apply(_ context.Context, k *Kernel, b gpu.Bound) ([]edit, error) {
	at, ok := p.directives[k.Symbol]
	if !ok {
		return nil, &Error{Summary: fmt.Sprintf("the .entry of %s was not found", k.Name)}
	}
	b, err := assemblerBound(k, b)
	var added string
	if b.MaxThreads > 0 {
		added = fmt.Sprintf(".maxntid %d, 1, 1\n", b.MaxThreads)
	}
	if b.MinResident > 0 {
		added += fmt.Sprintf(".minnctapersm %d\n", b.MinResident)
	}
	if p.blanked[at.end-1] != '\n' {
		added = "\n" + added
	}
	edits := []edit{{at.end, at.end, added}}
	for _, i := range ptxBound.FindAllIndex(p.blanked[at.start:at.end], -1) {
		edits = append(edits, edit{at.start + i[0], at.start + i[1], ""})
	}
	return edits, err
}

func (p *ptx) compile(ctx context.Context, d draft) (*Module, error) {
	a, arch := p.assembler, p.unit.Arch
	return p.pool.cached(ctx, d.key(append([]string{a.version, arch.Name()}, a.flags...)...), func(w *workspace) (*Module, error) {
		if err := d.write(w.path("unit.ptx")); err != nil {
			return nil, err
		}
		m, err := a.assemble(w, arch)
		return m, renameInError(err, w.path("unit.ptx"), p.unit.Source)
	})
}
