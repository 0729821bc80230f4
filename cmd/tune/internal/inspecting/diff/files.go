package diff

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/internal/symbol"
)

// Options narrow a comparison of files.
type Options struct {
	Tools disasm.Tools
	// Kernel is a name as `tune run` takes it. Empty means every kernel.
	Kernel string
	// Arch lists the architectures to compare. Empty means all.
	Arch []string
}

// Files compares all the machine code in two files.
func Files(ctx context.Context, before, after string, o Options) (*Report, error) {
	var objects [2][]disasm.Object
	paths := [2]string{before, after}
	for side, path := range paths {
		var err error
		if objects[side], err = o.Tools.Extract(ctx, path); err != nil {
			return nil, err
		}
	}
	step := progress.Count(ctx, "comparing machine code", len(objects[0])+len(objects[1]))
	defer step.End()
	var kernels [2][][]*kernel
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for side, path := range paths {
		kernels[side] = make([][]*kernel, len(objects[side]))
		for i, object := range objects[side] {
			group.Go(func() (err error) {
				defer step.Advance()
				if kernels[side][i], err = o.read(ctx, object); err != nil {
					return fmt.Errorf("%s (%s): %w", path, object.Arch, err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := &Report{before, after, pairUp(slices.Concat(kernels[0]...), slices.Concat(kernels[1]...))}
	if len(report.Kernels) == 0 {
		return nil, o.nothingFound(report, slices.Concat(objects[0], objects[1]))
	}
	return report, nil
}

func (o Options) nothingFound(r *Report, objects []disasm.Object) error {
	var archs []string
	for _, object := range objects {
		archs = append(archs, object.Arch)
	}
	slices.Sort(archs)
	switch {
	case !slices.ContainsFunc(archs, o.wants):
		return fault.Inputf("%s and %s hold no code for %s: choose --arch among %s",
			r.Before, r.After, strings.Join(o.Arch, ", "), strings.Join(slices.Compact(archs), ", "))
	case o.Kernel != "":
		return fault.Inputf("neither %s nor %s has a kernel %q: leave out --kernel to list them", r.Before, r.After, o.Kernel)
	}
	return fault.Inputf("neither %s nor %s has a kernel: compare the linked programs", r.Before, r.After)
}

// wants takes sm_90a for sm_90, and gfx90a for gfx90a:xnack-, but not a mode that is set the other way.
func (o Options) wants(arch string) bool {
	return len(o.Arch) == 0 || slices.ContainsFunc(o.Arch, func(name string) bool {
		wanted, _ := gpu.Lookup(name)
		if have, _ := gpu.Lookup(arch); wanted != nil && have != nil && wanted.Vendor() == gpu.AMD {
			return gpu.Runs(wanted, have)
		}
		return gpu.Chip(strings.ToLower(strings.TrimSpace(name))) == gpu.Chip(arch)
	})
}

func (o Options) read(ctx context.Context, object disasm.Object) ([]*kernel, error) {
	if !o.wants(object.Arch) {
		return nil, nil
	}
	module, err := readModule(object)
	if err != nil {
		return nil, fault.Input(err)
	}
	wanted := module.Match(o.Kernel)
	if len(wanted) == 0 {
		return nil, nil
	}
	listing, err := o.Tools.Disassemble(ctx, object.Image)
	if err != nil {
		return nil, err
	}
	kernels := make([]*kernel, len(wanted))
	for i, k := range wanted {
		if kernels[i], err = newKernel(k, object.Arch+listing.Suffix, listing); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

func readModule(object disasm.Object) (*compile.Module, error) {
	switch {
	case !disasm.Reads(object.Arch):
		return nil, errors.New("code older than sm_70 is not read: name the newer architectures with --arch")
	case strings.HasPrefix(object.Arch, "sm_"):
		return compile.ReadCubin(object.Image)
	}
	return compile.ReadCodeObject(object.Image)
}

func newKernel(k *compile.Kernel, arch string, listing *disasm.Listing) (*kernel, error) {
	functions, err := listing.Reach(k)
	if err != nil {
		return nil, err
	}
	var code []disasm.Instruction
	for _, f := range functions {
		code = append(append(code, f.Code...), f.Constants...)
	}
	return &kernel{
		name: symbol.Unversioned(k.Name), arch: arch,
		signature: symbol.Unversioned(k.Signature), unqualified: symbol.Unversioned(symbol.Name(k.Symbol)),
		maxThreads: k.Bound.MaxThreads, resources: k.Resources, code: code,
	}, nil
}
