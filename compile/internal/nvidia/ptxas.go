package nvidia

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/code"
	"lbtune/internal/fault"
)

// Ptxas assembles PTX, whether the user's own or llc's.
type Ptxas struct {
	path, dir string
	// Version reads like "ptxas 13.0.88".
	Version string
	Flags   []string
}

// NewPtxas takes the flags that say how to assemble.
func NewPtxas(ctx context.Context, p *tool.Pool, u *tool.Request, path string, flags []string) (*Ptxas, error) {
	banner, err := p.Version(ctx, path)
	if err != nil {
		return nil, err
	}
	m := nvccVersion.FindStringSubmatch(banner)
	if m == nil {
		return nil, fault.Inputf("%s is not ptxas, which PTX needs: give --compiler the toolkit's ptxas or nvcc", path)
	}
	a := &Ptxas{path: path, Version: "ptxas " + m[1], dir: u.Dir, Flags: assemblerFlags(flags)}
	if slices.ContainsFunc(a.Flags, func(flag string) bool { return strings.Contains(flag, "-maxrregcount") }) {
		u.Warn(flagWarnings["-maxrregcount"])
	}
	return a, nil
}

// Assemble builds the workspace's unit.ptx.
func (a *Ptxas) Assemble(w *tool.Workspace, arch gpu.Arch) (*code.Module, error) {
	args := append(slices.Clone(a.Flags), "-v", "--gpu-name", arch.Name(), w.Path("unit.ptx"), "-o", w.Path("unit.cubin"))
	log, err := w.Run(a.dir, nil, a.path, args...)
	if err != nil && strings.Contains(log, "is not defined for option 'gpu-name'") {
		return nil, fault.Inputf("%s cannot assemble for %s: choose another --arch, or another toolkit with --compiler", a.Version, arch.Name())
	}
	if err != nil {
		return nil, err
	}
	m, _, err := output{w.Path("unit.cubin"), w.Path("unit.ptx"), log, arch, a.Flags, false}.read()
	if err != nil {
		return nil, err
	}
	requiredAsBound(m)
	return m, nil
}

// requiredAsBound lets .reqntid do the work of .maxntid, which may not stand beside it.
func requiredAsBound(m *code.Module) {
	for _, k := range m.Kernels {
		if k.RequiredBlock != (gpu.Dim{}) {
			k.Bound.MaxThreads = k.RequiredBlock.Count()
		}
	}
}

// AssemblerBound gives what is left to write of b once .reqntid has fixed the kernel's max-threads.
func AssemblerBound(k *code.Kernel, b gpu.Bound) (gpu.Bound, error) {
	if k.RequiredBlock == (gpu.Dim{}) {
		return b, nil
	}
	if b.MaxThreads != k.RequiredBlock.Count() {
		return b, &tool.Error{Summary: fmt.Sprintf("%s requires a block of %s, so its max-threads can only be %d", k.Name, k.RequiredBlock, k.RequiredBlock.Count())}
	}
	return gpu.Bound{MinResident: b.MinResident}, nil
}

// assemblerFlags leaves out the output and the architecture.
func assemblerFlags(flags []string) (kept []string) {
	dropped := []string{"-o", "--output-file", "-arch", "--gpu-name"}
	for _, o := range cflags.SplitOther(flags, append(dropped, "-Xptxas")) {
		switch {
		case o.Name == "-Xptxas":
			kept = append(kept, strings.Split(o.Value, ",")...)
		case !slices.Contains(dropped, o.Name):
			kept = append(kept, o.Words...)
		}
	}
	return kept
}

// Identity tells this assembler from another of the same version.
func (a *Ptxas) Identity() string { return tool.Stamp(a.path) }
