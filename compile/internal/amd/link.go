package amd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/ir"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
	"lbtune/internal/fault"
	"lbtune/internal/order"
	"lbtune/internal/symbol"
)

type linkedUnit struct {
	compiler *HIPCC
	bitcode  *code.Module
}

// compileLinked compiles the other units of a -fgpu-rdc build to bitcode, which no bound of this unit changes.
func (h *HIPCC) compileLinked(ctx context.Context, inputs []tool.Input) ([]linkedUnit, error) {
	units := make([]linkedUnit, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	for i, in := range inputs {
		other := *h
		other.input, other.flags = in, parseHIPFlags(in.Flags)
		// The name keeps one unit's bitcode the same for all that link it, and the count parts those of one name.
		name := filepath.Base(in.Source)
		namesakes := slices.DeleteFunc(slices.Clone(inputs[:i]), func(o tool.Input) bool { return filepath.Base(o.Source) != name })
		other.flags.relocatable, other.cuid = true, fmt.Sprintf("%x_%d", name, len(namesakes))
		group.Go(func() (err error) {
			units[i].compiler = &other
			units[i].bitcode, err = other.toBitcode(ctx)
			return tool.BlameSource(in.Source, err)
		})
	}
	return units, group.Wait()
}

func (h *HIPCC) toBitcode(ctx context.Context) (*code.Module, error) {
	src, err := h.Preprocess(ctx)
	if err != nil {
		return nil, err
	}
	d := draft.NewText(src).With()
	return h.pool.Cached(ctx, h.key(d, "unlinked"), func(w *tool.Workspace) (*code.Module, error) {
		if err := d.Write(w.Path("unit.hip")); err != nil {
			return nil, err
		}
		if _, err := h.toObject(w); err != nil {
			return nil, err
		}
		image, err := os.ReadFile(w.Path("unit.co"))
		return &code.Module{Image: image}, err
	})
}

var undefinedSymbol = regexp.MustCompile(`(?m)\bundefined (?:\w+ )?symbol: (.*)`)

// read gives the module of the workspace's unit.co, whose IR is own. Under -fgpu-rdc the machine code is made only by the
// link, from all the units at once, so the image is the whole program's and the kernels are this unit's.
func (h *HIPCC) read(w *tool.Workspace, own *ir.Module, o Output) (*code.Module, error) {
	if !h.flags.relocatable {
		return o.Read(w)
	}
	// Of a template's instantiation in several units the linker keeps the first, which must be the one with the bound.
	args := []string{"--hip-link", "--no-gpu-bundle-output", w.Path("unit.o")}
	if err := os.Rename(w.Path("unit.co"), w.Path("unit.o")); err != nil {
		return nil, fault.Toolf("the compiler wrote no bitcode: %w\n%s", err, o.Log)
	}
	for i, other := range h.linked {
		path := w.Path(fmt.Sprintf("other%d.o", i))
		if err := os.WriteFile(path, other.bitcode.Image, 0o644); err != nil {
			return nil, err
		}
		args = append(args, path)
	}
	link := func(output string, lldFlags ...string) (string, error) {
		for _, flag := range lldFlags {
			args = append(args, "-Xoffload-linker", flag)
		}
		return h.run(w, append(args, "-o", w.Path(output))...)
	}
	log, err := link("unit.co")
	var undefined []string
	for _, match := range undefinedSymbol.FindAllStringSubmatch(log, -1) {
		undefined = append(undefined, match[1])
	}
	if err != nil && undefined != nil { // the kernels that need no other unit are whole all the same
		log, err = link("unit.co", "--noinhibit-exec")
	}
	if err != nil {
		return nil, err
	}
	o.Log += log
	o.MachineIR = func() error {
		if _, err := link("unit.mir", "--lto-emit-asm", "--lto-partitions=1", "-mllvm="+StopAtMachineIR); err != nil {
			return err
		}
		_ = os.Rename(w.Path("unit.mir.lto.s"), w.Path("unit.mir")) // older linkers add no suffix
		return nil
	}
	m, err := o.Read(w)
	if err != nil {
		return nil, err
	}
	return m, keepOwn(m, own, order.Distinct(undefined))
}

// keepOwn leaves m the kernels that the unit defines. If the link lacked symbols, those that need another unit go too.
func keepOwn(m *code.Module, own *ir.Module, undefined []string) error {
	var broken []string
	m.Kernels = slices.DeleteFunc(m.Kernels, func(k *code.Kernel) bool {
		if own.Functions[k.Symbol] == nil {
			return true
		}
		isBroken := len(undefined) > 0 && own.NeedsAnotherModule(k.Symbol)
		if isBroken {
			broken = append(broken, k.Name)
		}
		return isBroken
	})
	code.NameKernels(m.Kernels)
	for name, variable := range m.Globals { // of static variables with one name, this unit's has that name
		if plain := symbol.Signature(variable); name != plain && own.HasVariable(variable) {
			delete(m.Globals, name)
			m.Globals[m.Globals[plain]], m.Globals[plain] = m.Globals[plain], variable
		}
	}
	if broken == nil {
		return nil
	}
	m.Unlinked = fmt.Sprintf("No linked source defines %s, so these kernels are left out: %s. Name the source with --link, or give the build with --build.",
		strings.Join(undefined, ", "), strings.Join(broken, ", "))
	if len(m.Kernels) == 0 {
		return &tool.Error{Summary: m.Unlinked}
	}
	return nil
}
