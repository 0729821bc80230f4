// Package llvm compiles LLVM IR with llc, and hands the result to the vendor's assembler or linker.
package llvm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/nvidia"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/cflags"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// Source is the front end for LLVM IR as a compiler hands it to the back end: llc runs, and opt does not.
type Source struct {
	pool *tool.Pool
	unit *tool.Request
	// installed are the llcs to choose from, and llc the one chosen.
	installed []llc
	llc       llc
	flags     []string
	ir        *ir.Module
	// assembler finishes NVIDIA's code, and linker AMD's.
	assembler *nvidia.Ptxas
	linker    string
}

var triples = map[gpu.Vendor]string{gpu.NVIDIA: "nvptx64-nvidia-cuda", gpu.AMD: "amdgcn-amd-amdhsa"}

// New finds the tools and reads the flags.
func New(ctx context.Context, p *tool.Pool, u *tool.Request) (*Source, error) {
	installed, err := findLLCs(ctx, p, u.Compiler)
	if err != nil {
		return nil, err
	}
	l := &Source{pool: p, unit: u, installed: installed}
	dropped := []string{"-o", "-mcpu", "--mcpu", "-filetype", "--filetype"}
	forPtxas := []string{"-Xptxas", "-maxrregcount", "--maxrregcount"}
	var assemblerFlags []string
	for _, o := range cflags.SplitOther(u.Flags, slices.Concat(dropped, forPtxas)) {
		switch {
		case slices.Contains(forPtxas, o.Name):
			assemblerFlags = append(assemblerFlags, o.Words...)
		case !slices.Contains(dropped, o.Name):
			l.flags = append(l.flags, o.Words...)
		}
	}
	if u.Arch.Vendor() == gpu.NVIDIA {
		path, err := toolchain.CUDA("ptxas", "")
		if err != nil {
			return nil, err
		}
		if l.assembler, err = nvidia.NewPtxas(ctx, p, u, path, assemblerFlags); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Read settles on the first llc that has the processor and compiles the source. If none compiles it, the
// newest one's refusal is the one to show.
func (l *Source) Read(ctx context.Context) (*draft.Text, error) {
	src, err := tool.ReadIntermediate(l.unit.Source)
	if err != nil {
		return nil, err
	}
	var versions []string
	var refusal error
	newest := 0
	for _, l.llc = range l.installed {
		versions = append(versions, l.llc.version)
		t, err := l.try(ctx, src)
		if refused, ok := errors.AsType[*tool.Error](err); ok && !refused.TimedOut {
			if l.llc.major > newest {
				refusal, newest = err, l.llc.major
			}
		} else if t != nil || err != nil {
			return t, err
		}
	}
	return nil, cmp.Or(refusal, fault.Inputf("no llc knows %s (tried %s): install a newer LLVM, or name its llc with --compiler",
		l.processor(), strings.Join(slices.Compact(versions), ", ")))
}

// try compiles the source with l.llc. It gives nil if that lacks the processor.
func (l *Source) try(ctx context.Context, src []byte) (*draft.Text, error) {
	known, err := tool.Do(ctx, l.pool, func(w *tool.Workspace) (known bool, err error) {
		if known = l.llc.knows(w, triples[l.unit.Arch.Vendor()], l.processor()); known && isBitcode(src) {
			src, err = l.llc.disassemble(w, src)
		}
		return known, cmp.Or(context.Cause(ctx), tool.RenameInError(err, "unit.bc", l.unit.Source))
	})
	if err != nil || !known {
		return nil, err
	}
	l.ir = ir.Parse(src)
	if err := l.checkTarget(); err != nil {
		return nil, err
	}
	u := l.unit
	u.Compiler, u.CompilerVersion = l.llc.path, l.llc.version
	if l.assembler != nil {
		u.CompilerVersion += ", " + l.assembler.Version
		u.VirtualArch = "compute_" + strings.TrimPrefix(u.Arch.Name(), "sm_")
	} else if l.linker, err = l.llc.companion("ld.lld", "lld"); err != nil {
		return nil, err
	}
	t := draft.NewText(src)
	if _, err := l.Compile(ctx, t.With()); err != nil {
		return nil, err
	}
	if l.assembler != nil && l.llc.major < ir.FirstNVVMAttributeLLVM && strings.Contains(l.ir.Text, `"`+ir.NVVMThreads+`"`) {
		u.Warn(fmt.Sprintf("%s may ignore the source's %q attribute; LLVM %d and later honour it.", l.llc.version, ir.NVVMThreads, ir.FirstNVVMAttributeLLVM))
	}
	return t, nil
}

func isBitcode(src []byte) bool {
	return bytes.HasPrefix(src, []byte("BC\xc0\xde")) || bytes.HasPrefix(src, []byte("\xde\xc0\x17\x0b"))
}

func (l *Source) processor() string {
	processor, _, _ := strings.Cut(l.unit.Arch.Name(), ":")
	return processor
}

// checkTarget refuses IR for another machine. An AMDGPU function's own processor prevails over llc's flag.
func (l *Source) checkTarget() error {
	source, arch, triple := l.unit.Source, l.unit.Arch, l.ir.Triple
	machine, _, _ := strings.Cut(triples[arch.Vendor()], "-")
	switch {
	case triple == "":
		return fault.Inputf("%s names no target: if it is LLVM IR for %s, add the line: target triple = %q", source, arch.Name(), triples[arch.Vendor()])
	case !strings.HasPrefix(triple, machine) || arch.Vendor() == gpu.AMD && !strings.Contains(triple, "amdhsa"):
		return fault.Inputf("%s is IR for %s, and %s needs %s: choose a matching --arch, or emit the device side's IR",
			source, triple, arch.Name(), triples[arch.Vendor()])
	}
	for _, m := range amdProcessor.FindAllStringSubmatch(l.ir.Text, -1) {
		if m[1] != l.processor() {
			return fault.Inputf("%s was made for %s, not %s: use --arch %[2]s, or emit the IR again", source, m[1], l.processor())
		}
	}
	return nil
}

var (
	amdProcessor = regexp.MustCompile(`"target-cpu"="(gfx[^"]*)"`)
	ptxFeature   = regexp.MustCompile(`"target-features"="[^"]*(\+ptx\d+)`)
)

// Apply rewrites the attributes of k. It takes no cap.
func (l *Source) Apply(_ context.Context, k *code.Kernel, v gpu.Variant) ([]draft.Edit, error) {
	f := l.ir.Functions[k.Symbol]
	if f == nil {
		return nil, &tool.Error{Summary: fmt.Sprintf("the definition of %s was not found: llc may have renamed it, so give it a plain name", k.Name)}
	}
	rest, err := nvidia.AssemblerBound(k, v.Bound)
	if l.assembler != nil {
		return l.ir.SetNVPTX(f, rest, l.llc.major), err
	}
	return l.ir.SetAMD(f, v.Bound), err
}

// arguments are llc's. The user's flags come last, so that their features prevail.
func (l *Source) arguments() []string {
	args := []string{"-mcpu=" + l.processor()}
	if l.assembler == nil {
		args = append(args, "-filetype=obj")
		if strings.HasSuffix(l.processor(), "-generic") {
			args = append(args, "--amdhsa-code-object-version=6") // the first that has generic targets
		}
		for _, feature := range strings.Split(l.unit.Arch.Name(), ":")[1:] { // xnack- is -xnack to llc
			args = append(args, "-mattr="+feature[len(feature)-1:]+feature[:len(feature)-1])
		}
	} else if m := ptxFeature.FindStringSubmatch(l.ir.Text); m != nil { // NVPTX takes the version from the flag alone
		args = append(args, "-mattr="+m[1])
	}
	return append(args, l.flags...)
}

// Describe gives params the names and types that the definition of a kernel tells.
func (l *Source) Describe(_ context.Context, k *code.Kernel, params []code.Param) error {
	l.ir.Functions[k.Symbol].Describe(params)
	return nil
}

// KeepsRegisterLimit holds for NVPTX, where the limit becomes a .maxnreg.
func (l *Source) KeepsRegisterLimit() bool { return l.assembler != nil }

// Hash identifies a text as these tools and their flags see it.
func (l *Source) Hash(t *draft.Text) string {
	settings := append([]string{l.llc.path, l.unit.CompilerVersion}, l.arguments()...)
	if l.assembler != nil {
		settings = append(settings, l.assembler.Flags...)
	}
	return t.Hash(settings...)
}

// Compile runs llc, and then ptxas or the linker.
func (l *Source) Compile(ctx context.Context, d draft.Draft) (*code.Module, error) {
	identity := tool.Stamp(l.llc.path, l.linker)
	if l.assembler != nil {
		identity += l.assembler.Identity()
	}
	return l.pool.Cached(ctx, d.Key(l.Hash(d.Text), identity), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.ll")); err != nil {
			return nil, err
		}
		output := w.Path("unit.o")
		if l.assembler != nil {
			output = w.Path("unit.ptx")
		}
		log, err := w.Run(l.unit.Dir, nil, l.llc.path, append(l.arguments(), w.Path("unit.ll"), "-o", output)...)
		if err != nil {
			return nil, tool.RenameInError(err, w.Path("unit.ll"), l.unit.Source)
		}
		if l.assembler != nil {
			m, err := l.assembler.Assemble(w, l.unit.Arch)
			return m, explainUndefined(err)
		}
		if _, err := w.Run("", nil, l.linker, "-shared", "--no-undefined", output, "-o", w.Path("unit.co")); err != nil {
			return nil, explainUndefined(err)
		}
		edited := ir.Parse(d.Bytes())
		return amd.Output{
			Log:   log,
			Asked: func(symbol string) *code.Kernel { return edited.AMDLimits(symbol, 0) },
			MachineIR: func() error {
				args := slices.DeleteFunc(l.arguments(), func(arg string) bool { return arg == "-filetype=obj" })
				_, err := w.Run(l.unit.Dir, nil, l.llc.path, append(args, amd.StopAtMachineIR, w.Path("unit.ll"), "-o", w.Path("unit.mir"))...)
				return err
			},
		}.Read(w)
	})
}

var undefinedSymbol = regexp.MustCompile(`Unresolved extern|undefined (\w+ )?symbol`)

func explainUndefined(err error) error {
	if refusal, ok := errors.AsType[*tool.Error](err); ok && undefinedSymbol.MatchString(refusal.Log) {
		refusal.Summary += "; link the device libraries into the IR first, with llvm-link"
	}
	return err
}
