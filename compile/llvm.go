package compile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// llvm is the front end for LLVM IR as a compiler hands it to the back end: llc runs, and opt does not.
type llvm struct {
	pool *Pool
	unit *Unit
	// installed are the llcs to choose from, and llc the one chosen.
	installed []llc
	llc       llc
	flags     []string
	ir        *irModule
	// assembler finishes NVIDIA's code, and linker AMD's.
	assembler *ptxas
	linker    string
}

var triples = map[gpu.Vendor]string{gpu.NVIDIA: "nvptx64-nvidia-cuda", gpu.AMD: "amdgcn-amd-amdhsa"}

func newLLVM(ctx context.Context, p *Pool, u *Unit) (*llvm, error) {
	installed, err := p.findLLCs(ctx, u.Compiler)
	if err != nil {
		return nil, err
	}
	l := &llvm{pool: p, unit: u, installed: installed}
	dropped := []string{"-o", "-mcpu", "--mcpu", "-filetype", "--filetype"}
	forPtxas := []string{"-Xptxas", "-maxrregcount", "--maxrregcount"}
	var assemblerFlags []string
	for _, o := range splitFlags(u.Flags, slices.Concat(dropped, forPtxas)) {
		switch {
		case slices.Contains(forPtxas, o.name):
			assemblerFlags = append(assemblerFlags, o.words...)
		case !slices.Contains(dropped, o.name):
			l.flags = append(l.flags, o.words...)
		}
	}
	if u.Arch.Vendor() == gpu.NVIDIA {
		path, err := toolchain.CUDA("ptxas", "")
		if err != nil {
			return nil, err
		}
		if l.assembler, err = newPtxas(ctx, p, u, path, assemblerFlags); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// read settles on the first llc that has the processor and compiles the source. If none compiles it, the
// newest one's refusal is the one to show.
func (l *llvm) read(ctx context.Context) (*text, error) {
	src, err := readIntermediate(l.unit.Source)
	if err != nil {
		return nil, err
	}
	var versions []string
	var refusal error
	newest := 0
	for _, l.llc = range l.installed {
		versions = append(versions, l.llc.version)
		t, err := l.try(ctx, src)
		if refused, ok := errors.AsType[*Error](err); ok && !refused.TimedOut {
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
func (l *llvm) try(ctx context.Context, src []byte) (*text, error) {
	known := false
	err := l.pool.work(ctx, func(w *workspace) (err error) {
		if known = l.llc.knows(w, triples[l.unit.Arch.Vendor()], l.processor()); known && isBitcode(src) {
			src, err = l.llc.disassemble(w, src)
		}
		return cmp.Or(context.Cause(ctx), renameInError(err, "unit.bc", l.unit.Source))
	})
	if err != nil || !known {
		return nil, err
	}
	l.ir = parseIR(src)
	if err := l.checkTarget(); err != nil {
		return nil, err
	}
	u := l.unit
	u.Compiler, u.CompilerVersion = l.llc.path, l.llc.version
	if l.assembler != nil {
		u.CompilerVersion += ", " + l.assembler.version
		u.VirtualArch = "compute_" + strings.TrimPrefix(u.Arch.Name(), "sm_")
	} else if l.linker, err = l.llc.companion("ld.lld", "lld"); err != nil {
		return nil, err
	}
	t := newText(src)
	if _, err := l.compile(ctx, draft{text: t}); err != nil {
		return nil, err
	}
	if l.assembler != nil && l.llc.major < firstNVVMAttributeLLVM && strings.Contains(l.ir.text, `"`+nvvmThreads+`"`) {
		u.warnf("%s may ignore the source's %q attribute; LLVM %d and later honour it.", l.llc.version, nvvmThreads, firstNVVMAttributeLLVM)
	}
	return t, nil
}

func isBitcode(src []byte) bool {
	return bytes.HasPrefix(src, []byte("BC\xc0\xde")) || bytes.HasPrefix(src, []byte("\xde\xc0\x17\x0b"))
}

func (l *llvm) processor() string {
	processor, _, _ := strings.Cut(l.unit.Arch.Name(), ":")
	return processor
}

// checkTarget refuses IR for another machine. An AMDGPU function's own processor prevails over llc's flag.
func (l *llvm) checkTarget() error {
	source, arch, triple := l.unit.Source, l.unit.Arch, l.ir.triple
	machine, _, _ := strings.Cut(triples[arch.Vendor()], "-")
	switch {
	case triple == "":
		return fault.Inputf("%s names no target: if it is LLVM IR for %s, add the line: target triple = %q", source, arch.Name(), triples[arch.Vendor()])
	case !strings.HasPrefix(triple, machine) || arch.Vendor() == gpu.AMD && !strings.Contains(triple, "amdhsa"):
		return fault.Inputf("%s is IR for %s, and %s needs %s: choose a matching --arch, or emit the device side's IR",
			source, triple, arch.Name(), triples[arch.Vendor()])
	}
	for _, m := range amdProcessor.FindAllStringSubmatch(l.ir.text, -1) {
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

func (l *llvm) apply(_ context.Context, k *Kernel, b gpu.Bound) ([]edit, error) {
	f := l.ir.functions[k.Symbol]
	if f == nil {
		return nil, &Error{Summary: fmt.Sprintf("the definition of %s was not found: llc may have renamed it, so give it a plain name", k.Name)}
	}
	rest, err := assemblerBound(k, b)
	if l.assembler != nil {
		return l.ir.setNVPTX(f, rest, l.llc.major), err
	}
	return l.ir.setAMD(f, b), err
}

// arguments are llc's. The user's flags come last, so that their features prevail.
func (l *llvm) arguments() []string {
	args := []string{"-mcpu=" + l.processor()}
	if l.assembler == nil {
		args = append(args, "-filetype=obj")
		for _, feature := range strings.Split(l.unit.Arch.Name(), ":")[1:] { // xnack- is -xnack to llc
			args = append(args, "-mattr="+feature[len(feature)-1:]+feature[:len(feature)-1])
		}
	} else if m := ptxFeature.FindStringSubmatch(l.ir.text); m != nil { // NVPTX takes the version from the flag alone
		args = append(args, "-mattr="+m[1])
	}
	return append(args, l.flags...)
}

func (l *llvm) compile(ctx context.Context, d draft) (*Module, error) {
	args := l.arguments()
	settings := append([]string{l.llc.path, l.unit.CompilerVersion}, args...)
	if l.assembler != nil {
		settings = append(settings, l.assembler.flags...)
	}
	return l.pool.cached(ctx, d.key(settings...), func(w *workspace) (*Module, error) {
		if err := d.write(w.path("unit.ll")); err != nil {
			return nil, err
		}
		output := w.path("unit.o")
		if l.assembler != nil {
			output = w.path("unit.ptx")
		}
		log, err := w.run(l.unit.Dir, nil, l.llc.path, append(args, w.path("unit.ll"), "-o", output)...)
		if err != nil {
			return nil, renameInError(err, w.path("unit.ll"), l.unit.Source)
		}
		if l.assembler != nil {
			m, err := l.assembler.assemble(w, l.unit.Arch)
			return m, explainUndefined(err)
		}
		if _, err := w.run("", nil, l.linker, "-shared", "--no-undefined", output, "-o", w.path("unit.co")); err != nil {
			return nil, explainUndefined(err)
		}
		edited := parseIR(d.bytes())
		return readAMDOutput(w, log, func(symbol string) irLimits { return edited.amdLimits(symbol, 0) })
	})
}

var undefinedSymbol = regexp.MustCompile(`Unresolved extern|undefined (\w+ )?symbol`)

func explainUndefined(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && undefinedSymbol.MatchString(refusal.Log) {
		refusal.Summary += "; link the device libraries into the IR first, with llvm-link"
	}
	return err
}
