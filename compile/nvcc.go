package compile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// nvcc is the dialect of CUDA C++.
type nvcc struct {
	pool          *Pool
	path, version string
	input         Input
	flags         nvccFlags
	// linked are the other units of a relocatable build.
	linked []*Module
}

var nvccVersion = regexp.MustCompile(`Cuda compilation tools, release [\d.]+, V([\d.]+)`)

func newNVCC(ctx context.Context, p *Pool, u *Unit) (*nvcc, error) {
	var err error
	if u.Compiler, u.CompilerVersion, err = p.findNVCC(ctx, u.Compiler); err != nil {
		return nil, err
	}
	flags, err := parseNVCCFlags(u.Flags, u.Arch)
	if err != nil {
		return nil, fault.Input(err)
	}
	flags.relocatable = flags.relocatable || len(u.Link) > 0
	u.Arch, u.VirtualArch = flags.arch, flags.virtual
	for _, warning := range flags.warnings {
		u.warnf("%s", warning)
	}
	n := &nvcc{pool: p, path: u.Compiler, version: u.CompilerVersion, input: u.Input, flags: flags}
	n.linked, err = n.compileLinked(ctx, u.Link)
	return n, err
}

// findNVCC gives the path and version of the named nvcc, or of the usual one if the name is empty.
func (p *Pool) findNVCC(ctx context.Context, name string) (path, version string, err error) {
	if name == "" {
		path, err = toolchain.CUDA("nvcc", "")
	} else {
		path, err = toolchain.Named(name)
	}
	if err != nil {
		return "", "", err
	}
	banner, err := p.version(ctx, path)
	if err != nil {
		return "", "", err
	}
	m := nvccVersion.FindStringSubmatch(banner)
	if m == nil {
		return "", "", fault.Inputf("%s is not nvcc, which CUDA C++ for an sm_ architecture needs: give --compiler the toolkit's nvcc", path)
	}
	return path, "nvcc " + m[1], nil
}

func (n *nvcc) run(w *workspace, args ...string) (string, error) {
	log, err := w.run(n.input.Dir, nil, n.path, slices.Concat(n.flags.arguments(), args)...)
	if err != nil && strings.Contains(log, "Unsupported gpu architecture") {
		return log, fault.Inputf("%s cannot compile for %s: choose another --arch, or another toolkit with --compiler", n.version, n.flags.arch.Name())
	}
	return log, err
}

func (n *nvcc) preprocess(ctx context.Context, include ...string) (src []byte, err error) {
	err = n.pool.work(ctx, func(w *workspace) error {
		args := []string{"-E", "-x", "cu", n.input.Source, "-o", w.path("unit.cup")}
		for _, path := range include {
			args = append(args, "-include", path)
		}
		if _, err := n.run(w, args...); err != nil {
			return err
		}
		src, err = os.ReadFile(w.path("unit.cup"))
		return err
	})
	return src, err
}

func (n *nvcc) key(d draft, more ...string) string {
	// nvcc takes flags from these variables too.
	environment := []string{n.version, os.Getenv("NVCC_PREPEND_FLAGS"), os.Getenv("NVCC_APPEND_FLAGS"), os.Getenv("NVCC_CCBIN")}
	for _, path := range n.flags.files {
		if !filepath.IsAbs(path) {
			path = filepath.Join(n.input.Dir, path)
		}
		text, _ := os.ReadFile(path) // nvcc has refused one that cannot be read
		environment = append(environment, string(text))
	}
	return d.key(slices.Concat(environment, n.flags.arguments(), more)...)
}

// toCubin compiles d to unit.cubin, and keeps unit.ptx, which alone records min-blocks.
func (n *nvcc) toCubin(w *workspace, d draft) (string, error) {
	if err := d.write(w.path("unit.cup")); err != nil {
		return "", err
	}
	return n.run(w, "-cubin", "-Xptxas", "-v", "--keep", "--keep-dir", w.dir, w.path("unit.cup"), "-o", w.path("unit.cubin"))
}

func (n *nvcc) compile(ctx context.Context, d draft) (*Module, error) {
	var linked []string
	for _, m := range n.linked {
		linked = append(linked, m.Key)
	}
	return n.pool.cached(ctx, n.key(d, linked...), func(w *workspace) (*Module, error) {
		log, err := n.toCubin(w, d)
		if err != nil {
			return nil, err
		}
		cubin := w.path("unit.cubin")
		if n.flags.relocatable {
			if cubin, log, err = n.link(w, log); err != nil {
				return nil, err
			}
		}
		image, err := os.ReadFile(cubin)
		if err != nil {
			return nil, err
		}
		ptx, err := os.ReadFile(w.path("unit.ptx"))
		if err != nil {
			return nil, err
		}
		return nvidiaModule(image, ptx, log, n.flags.relocatable)
	})
}

// A bound cannot stand beside __maxnreg__, so it replaces that too.
func (*nvcc) isBound(a attribute) bool { return a.name == "launch_bounds" || a.name == "maxnreg" }

// To nvcc a zero argument is the same as none, which lets the third, the cluster size, be kept.
func (n *nvcc) spell(b gpu.Bound, old []attribute) string {
	if args := n.arguments(old); len(args) > 2 {
		return fmt.Sprintf("__attribute__((launch_bounds(%d, %d, %s)))", b.MaxThreads, b.MinResident, args[2])
	}
	if b.IsZero() || slices.ContainsFunc(old, func(a attribute) bool { return a.name == "block_size" }) {
		return ""
	}
	return "__attribute__((launch_bounds(" + b.Arguments() + ")))"
}

func (*nvcc) arguments(attributes []attribute) []string {
	for _, a := range attributes {
		if a.name == "launch_bounds" {
			return a.args
		}
	}
	return nil
}
