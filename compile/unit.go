package compile

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

// Unit is an opened translation unit. It is safe for concurrent use.
type Unit struct {
	// Spec has absolute paths and the compiler that was found. Its Arch gains a suffix where the flags
	// ask for one, as sm_90a for sm_90.
	Spec
	// CompilerVersion reads like "nvcc 13.0.88".
	CompilerVersion string
	// VirtualArch is what the front end compiles for, such as compute_90. It is empty on AMD.
	VirtualArch string
	// SourceHash covers the source, its headers, the linked units, the flags and the compiler's version.
	SourceHash string
	// Warnings say how the flags limit what tuning can tell.
	Warnings []string
	// Baseline is the source as written.
	Baseline *Module
	// Read is what the unit was opened from.
	Read *Reading
	// Syntax answers the questions about C++.
	Syntax

	frontend frontend
	text     *draft.Text
	// shortcut is nil unless the source is HIP, and nvcc unless it is CUDA C++.
	shortcut *amd.Shortcut
	nvcc     *nvidia.NVCC
	// asPTX gives the baseline as PTX. It is nil for HIP and LLVM IR.
	asPTX func(context.Context) (*nvidia.PTXText, error)
}

// Build is one kernel in the module that was compiled for it.
type Build struct {
	Module *Module
	Kernel *Kernel
}

// Find gives the one kernel that name stands for. A name may leave out namespaces, template arguments
// and parameters where that is not ambiguous. The empty name stands for a unit's only kernel.
func (u *Unit) Find(name string) (*Kernel, error) {
	all, source := u.Baseline.Kernels, filepath.Base(u.Source)
	found := u.withDefaults(name, u.Baseline.Match(name))
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(all) == 0:
		return nil, fault.Inputf("%s has no kernel for %s: a template kernel must be launched or instantiated in the file", source, u.Arch.Name())
	case len(found) == 0 && u.Baseline.Unlinked != "":
		return nil, fault.Inputf("%s has no kernel %q that links. %s", source, name, u.Baseline.Unlinked)
	case len(found) == 0:
		return nil, fault.Inputf("%s has no kernel %q; choose among:%s", source, name, listKernels(all))
	case name == "":
		return nil, fault.Inputf("%s has %d kernels; name one:%s", source, len(found), listKernels(found))
	}
	return nil, fault.Inputf("%q is ambiguous in %s; choose among:%s", name, source, listKernels(found))
}

// Build compiles the unit with a bound or a cap written on k, a kernel of the baseline. When the compiler refuses, crashes
// or overruns, the error is an *Error. Any other error is the machine's, and the same call may succeed later.
func (u *Unit) Build(ctx context.Context, k *Kernel, with gpu.Varying) (Build, error) {
	v := with.Variant().Code()
	if v == k.Variant() && k.MaxResident == 0 {
		return Build{u.Baseline, k}, nil
	}
	m, err := u.compile(ctx, k, v)
	if err != nil {
		return Build{}, err
	}
	built := m.Kernel(k.Signature)
	switch {
	case built == nil:
		return Build{}, &Error{Summary: fmt.Sprintf("%s is missing from the compiler's output", k.Name), Log: m.Log}
	case v.MaxRegisters > 0 && built.MaxRegisters != v.MaxRegisters:
		return Build{}, &Error{Summary: fmt.Sprintf("the cap of %d registers did not take effect on %s", v.MaxRegisters, k.Name), Log: m.Log}
	case v.MaxRegisters == 0 && !arrived(v.Bound, built.Bound):
		return Build{}, &Error{Summary: fmt.Sprintf("the bound did not take effect: the code has %s, not %s", built.Bound, v.Bound), Log: m.Log}
	}
	return Build{m, built}, nil
}

func (u *Unit) compile(ctx context.Context, k *Kernel, v gpu.Variant) (*Module, error) {
	if u.shortcut != nil && v.MaxRegisters == 0 {
		if m, err := u.shortcut.Build(ctx, amd.Bounds{k: v.Bound}); !errors.Is(err, amd.ErrNoShortcut) {
			return m, err
		}
	}
	edits, err := u.edits(ctx, k, v)
	if err != nil {
		return nil, err
	}
	return u.frontend.Compile(ctx, u.text.With(edits...))
}

// edits gives those that put a variant's bound or cap on k.
func (u *Unit) edits(ctx context.Context, k *Kernel, v gpu.Variant) ([]draft.Edit, error) {
	if why := u.TakesNoCap(k); why != "" && v.MaxRegisters > 0 {
		return nil, &Error{Summary: why}
	}
	return u.frontend.Apply(ctx, k, v)
}

// Params gives the parameters of k, a kernel of the baseline, with their C++ types and names where the
// symbol or the source tells them.
func (u *Unit) Params(ctx context.Context, k *Kernel) ([]Param, error) {
	params := slices.Clone(k.Params)
	err := u.frontend.Describe(ctx, k, params)
	// The symbol knows better, where it is mangled: it has seen through typedefs and templates.
	if types := symbol.ParameterTypes(k.Symbol); len(types) == len(params) {
		for i := range params {
			params[i].Type = types[i]
		}
	}
	return params, err
}

// Variants gives some kernels of a baseline a bound or a cap each.
type Variants = map[*Kernel]gpu.Variant

// draftWith gives a PTX or LLVM IR source with the variants on kernels of the baseline.
func (u *Unit) draftWith(ctx context.Context, variants Variants) (draft.Draft, error) {
	d := u.text.With()
	for _, k := range u.Baseline.Kernels {
		if v, ok := variants[k]; ok && v != k.Bound.Variant() {
			edits, err := u.edits(ctx, k, v)
			if err != nil {
				return d, err
			}
			d.Edits = append(d.Edits, edits...)
		}
	}
	return d, nil
}

// arrived reports whether the code has the bound asked for. A min-threads of zero leaves the source's
// alone, and one of 1 reads back as none.
func arrived(asked, got gpu.Bound) bool {
	if asked.MinThreads == 0 || asked.MinThreads == 1 && got.MinThreads == 0 {
		asked.MinThreads = got.MinThreads
	}
	return asked == got
}

func listKernels(kernels []*Kernel) string {
	const most = 40
	var b strings.Builder
	for _, k := range kernels[:min(len(kernels), most)] {
		b.WriteString("\n  " + k.Name)
	}
	if len(kernels) > most {
		fmt.Fprintf(&b, "\n  and %d more", len(kernels)-most)
	}
	return b.String()
}
