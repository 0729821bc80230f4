package compile

import (
	"context"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
)

// Language is what a source is written in.
type Language string

// The languages.
const (
	CXX  Language = "C++" // CUDA or HIP
	PTX  Language = "PTX"
	LLVM Language = "LLVM IR"
)

// LanguageOf tells a source's language by its extension.
func LanguageOf(source string) Language {
	switch name := strings.ToLower(source); {
	case strings.HasSuffix(name, ".ptx"):
		return PTX
	case strings.HasSuffix(name, ".ll"), strings.HasSuffix(name, ".bc"):
		return LLVM
	}
	return CXX
}

// KeepsRegisterLimit reports whether a kernel's MaxRegisters stays beside a bound. PTX's .maxnreg does,
// since setmaxnreg may rely on it.
func (u *Unit) KeepsRegisterLimit() bool { return !u.isCXX() && u.Arch.Vendor() == gpu.NVIDIA }

// Rewrite gives the text of a PTX or LLVM IR unit with a bound on each of the given kernels of the
// baseline, and the module that this text compiles to.
func (u *Unit) Rewrite(ctx context.Context, bounds map[*Kernel]gpu.Bound) ([]byte, *Module, error) {
	if u.isCXX() {
		return nil, nil, fault.Inputf("%s is C++, which takes its bounds from a header or a patch", u.Source)
	}
	d := u.text.With()
	for _, k := range u.Baseline.Kernels {
		if b, ok := bounds[k]; ok && b != k.Bound {
			edits, err := u.frontend.Apply(ctx, k, b)
			if err != nil {
				return nil, nil, err
			}
			d.Edits = append(d.Edits, edits...)
		}
	}
	m, err := u.frontend.Compile(ctx, d)
	return d.Bytes(), m, err
}
