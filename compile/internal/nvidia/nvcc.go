// Package nvidia compiles CUDA C++ with nvcc and PTX with ptxas, and reads what they make.
package nvidia

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/fspath"
	"lbtune/internal/once"
	"lbtune/internal/toolchain"
)

// NVCC is the dialect of CUDA C++.
type NVCC struct {
	pool          *tool.Pool
	path, version string
	input         tool.Input
	flags         nvccFlags
	plan          plan
	// linked are the other units of a relocatable build.
	linked []linkedUnit
	// unassuming has the PTX for each virtual architecture, which all the unit's kernels ask for.
	unassuming *once.Map[string, *PTXText]
}

var nvccVersion = regexp.MustCompile(`Cuda compilation tools, release [\d.]+, V([\d.]+)`)

// NewNVCC finds the compiler, reads the flags and compiles the linked units.
func NewNVCC(ctx context.Context, p *tool.Pool, u *tool.Request) (*NVCC, error) {
	var err error
	if u.Compiler, u.CompilerVersion, err = findNVCC(ctx, p, u.Compiler); err != nil {
		return nil, err
	}
	spelled, err := spellTargets(ctx, p, u.Dir, cflags.NVCC.Add(u.Flags), u.Compiler)
	if err != nil {
		return nil, tool.BlameSource(u.Source, err)
	}
	flags, err := parseNVCCFlags(spelled, u.Arch)
	if err != nil {
		return nil, fault.Input(err)
	}
	flags.relocatable = flags.relocatable || len(u.Link) > 0
	u.Arch, u.VirtualArch, u.Relocatable, u.Built = flags.arch, flags.virtual, flags.relocatable, flags.built
	u.AlsoMade = slices.DeleteFunc(targetsFrom(spelled, u.VirtualArch), func(name string) bool { return name == u.Arch.Name() })
	u.Warn(flags.warnings...)
	n := &NVCC{pool: p, path: u.Compiler, version: u.CompilerVersion, input: u.Input, flags: flags, unassuming: &once.Map[string, *PTXText]{}}
	if n.plan, err = tool.Do(ctx, p, n.askForPlan); err != nil {
		return nil, tool.BlameSource(u.Source, err)
	}
	n.linked, err = n.compileLinked(ctx, u.Link)
	return n, err
}

// findNVCC gives the path and version of the named nvcc, or of the usual one if the name is empty.
func findNVCC(ctx context.Context, p *tool.Pool, name string) (path, version string, err error) {
	if name == "" {
		path, err = toolchain.CUDA("nvcc", "")
	} else {
		path, err = toolchain.Named(name)
	}
	if err != nil {
		return "", "", err
	}
	banner, err := p.Version(ctx, path)
	if err != nil {
		return "", "", err
	}
	m := nvccVersion.FindStringSubmatch(banner)
	if m == nil {
		return "", "", fault.Inputf("%s is not nvcc, which CUDA C++ for an sm_ architecture needs: give --compiler the toolkit's nvcc", path)
	}
	return path, "nvcc " + m[1], nil
}

func (n *NVCC) run(w *tool.Workspace, args ...string) (string, error) {
	log, err := w.Run(n.input.Dir, cflags.NVCC.Cleared(), n.path, slices.Concat(n.flags.arguments(), args)...)
	if err != nil && strings.Contains(log, "Unsupported gpu architecture") {
		return log, fault.Inputf("%s cannot compile for %s: choose another --arch, or another toolkit with --compiler", n.version, n.flags.arch.Name())
	}
	return log, err
}

// Preprocess runs nvcc -E.
func (n *NVCC) Preprocess(ctx context.Context, include ...string) ([]byte, error) {
	args := []string{"-E", "-x", "cu", n.input.Source}
	for _, path := range include {
		args = append(args, "-include", path)
	}
	return tool.Do(ctx, n.pool, func(w *tool.Workspace) ([]byte, error) { return n.write(w, "unit.cup", args...) })
}

// write runs nvcc for a file of the workspace, and gives what that then holds.
func (n *NVCC) write(w *tool.Workspace, output string, args ...string) ([]byte, error) {
	if _, err := n.run(w, append(args, "-o", w.Path(output))...); err != nil {
		return nil, err
	}
	return os.ReadFile(w.Path(output))
}

// toPTX runs the front end alone on d.
func (n *NVCC) toPTX(w *tool.Workspace, d draft.Draft, more ...string) ([]byte, error) {
	if err := d.Write(w.Path("unit.cup")); err != nil {
		return nil, err
	}
	return n.write(w, "unit.ptx", append(more, "-ptx", w.Path("unit.cup"))...)
}

// settings are part of the source hash, and must stay as they are.
func (n *NVCC) settings(more ...string) []string {
	environment := []string{n.version, "", "", os.Getenv("NVCC_CCBIN")} // the flags of nvcc's other two variables are among the arguments
	for _, path := range n.flags.files {
		text, _ := os.ReadFile(fspath.Resolve(n.input.Dir, path)) // nvcc has refused one that cannot be read
		environment = append(environment, string(text))
	}
	return slices.Concat(environment, n.flags.arguments(), more)
}

// Hash covers the linked units too.
func (n *NVCC) Hash(t *draft.Text) string {
	var linked []string
	for _, other := range n.linked {
		linked = append(linked, other.hash)
	}
	return t.Hash(n.settings(linked...)...)
}

// toCubin compiles d to unit.cubin, and keeps unit.ptx, which alone records min-blocks.
func (n *NVCC) toCubin(w *tool.Workspace, d draft.Draft, more ...string) (string, error) {
	if err := d.Write(w.Path("unit.cup")); err != nil {
		return "", err
	}
	return n.run(w, append(more, "-cubin", "-Xptxas", "-v", "--keep", "--keep-dir", w.Dir, w.Path("unit.cup"), "-o", w.Path("unit.cubin"))...)
}

// key names what is made of d in the build cache.
func (n *NVCC) key(d draft.Draft, product string) string {
	return d.Key(n.Hash(d.Text), n.plan.identity, product)
}

// Compile builds preprocessed text, and links it where the code is relocatable.
func (n *NVCC) Compile(ctx context.Context, d draft.Draft) (*code.Module, error) {
	return n.pool.Cached(ctx, n.key(d, "cubin"), func(w *tool.Workspace) (*code.Module, error) {
		log, err := n.toCubin(w, d)
		if err != nil {
			return nil, err
		}
		m, ptx, err := n.readOutput(w, log)
		if err == nil && len(d.Edits) == 0 {
			err = errors.Join(n.pool.Store(n.key(d, "ptx"), &code.Module{Image: ptx}), n.pool.Store(n.key(d, "stub"), &code.Module{Image: readStub(w)}))
		}
		return m, err
	})
}

// Asked reads the PTX, which nvcc writes before anything holds a kernel to its bound.
func (n *NVCC) Asked(ctx context.Context, t *draft.Text) (*code.Module, error) {
	return n.pool.Cached(ctx, n.key(t.With(), "asked"), func(w *tool.Workspace) (*code.Module, error) {
		ptx, err := n.toPTX(w, t.With())
		m := &code.Module{Kernels: slices.Collect(maps.Values(readPTXEntries(ptx)))}
		code.NameKernels(m.Kernels)
		return m, err
	})
}

// readOutput reads the workspace's unit.cubin and unit.ptx.
func (n *NVCC) readOutput(w *tool.Workspace, log string) (m *code.Module, ptx []byte, err error) {
	cubin := w.Path("unit.cubin")
	if n.flags.relocatable {
		if cubin, log, err = n.link(w, log); err != nil {
			return nil, nil, err
		}
	}
	return output{cubin, w.Path("unit.ptx"), log, n.flags.arch, n.plan.ptxasFlags, n.flags.relocatable}.read()
}

// IsBound also takes __maxnreg__: a bound cannot stand beside it, and so replaces it.
func (*NVCC) IsBound(a cxx.Attribute) bool { return a.Name == "launch_bounds" || a.Name == "maxnreg" }

// Spell keeps the third argument, the cluster size. To nvcc a zero argument is the same as none.
func (n *NVCC) Spell(b gpu.Bound, old []cxx.Attribute) string {
	if args := n.Arguments(old); len(args) > 2 {
		return fmt.Sprintf("__attribute__((launch_bounds(%d, %d, %s)))", b.MaxThreads, b.MinResident, args[2])
	}
	if b.IsZero() || slices.ContainsFunc(old, func(a cxx.Attribute) bool { return a.Name == "block_size" }) {
		return ""
	}
	return "__attribute__((launch_bounds(" + b.Arguments() + ")))"
}

// SpellEach keeps the cluster size too.
func (n *NVCC) SpellEach(threads, blocks string, old []cxx.Attribute) string {
	args := n.Arguments(old)
	return "__attribute__((launch_bounds(" + strings.Join(append([]string{threads, blocks}, args[min(len(args), 2):]...), ", ") + ")))"
}

// Arguments gives those of __launch_bounds__.
func (*NVCC) Arguments(attributes []cxx.Attribute) []string {
	for _, a := range attributes {
		if a.Name == "launch_bounds" {
			return a.Args
		}
	}
	return nil
}
