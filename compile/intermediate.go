package compile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/nvidia"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/fault"
)

// Language is what a source is written in.
type Language string

// The languages.
const (
	CXX  Language = "C++" // CUDA or HIP
	PTX  Language = "PTX"
	LLVM Language = "LLVM IR"
	// Caught is what `tune app` saved of a compilation that a program made at run time.
	Caught Language = "a run-time compilation"
)

// LanguageOf tells a source's language by its extension.
func LanguageOf(source string) Language {
	switch name := strings.ToLower(source); {
	case strings.HasSuffix(name, ".ptx"):
		return PTX
	case strings.HasSuffix(name, ".ll"), strings.HasSuffix(name, ".bc"):
		return LLVM
	case strings.HasSuffix(name, compilation.Extension):
		return Caught
	}
	return CXX
}

// KeepsRegisterLimit reports whether a kernel's MaxRegisters stays beside a bound. PTX's .maxnreg does,
// since setmaxnreg may rely on it.
func (u *Unit) KeepsRegisterLimit() bool {
	if c, ok := u.frontend.(*nvidia.Caught); ok {
		return c.KeepsRegisterLimit()
	}
	return !u.isCXX() && u.Arch.Vendor() == gpu.NVIDIA
}

// Rewrite gives the text of a PTX or LLVM IR unit with the variants written in, and the module that this text compiles to.
func (u *Unit) Rewrite(ctx context.Context, variants Variants) ([]byte, *Module, error) {
	if u.isCXX() {
		return nil, nil, fault.Inputf("%s is C++, which takes its bounds from a header or a patch", u.Source)
	}
	d, err := u.draftWith(ctx, variants)
	if err != nil {
		return nil, nil, err
	}
	m, err := u.frontend.Compile(ctx, d)
	return d.Bytes(), m, err
}

// AsPTX gives a CUDA C++ unit as the PTX of its baseline, whose bounds are built by ptxas alone, with nvcc's
// options. That is quicker, but it is not the code that the source gives, since the front end reads a bound too.
// Both units have the same Baseline. Any other unit gives an error that is errors.ErrUnsupported.
func (u *Unit) AsPTX(ctx context.Context) (*Unit, error) {
	_, nvcc := u.nvcc()
	if nvcc == nil {
		return nil, fmt.Errorf("%s is not compiled by nvcc: %w", u.Source, errors.ErrUnsupported)
	}
	p := u.baselinePTX
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.text == nil {
		var err error
		if p.frontend, p.text, err = nvcc.PTX(ctx, u.text, &tool.Request{Input: u.Input, Arch: u.Arch}); err != nil {
			return nil, err
		}
	}
	ptx := *u
	ptx.frontend, ptx.text = p.frontend, p.text
	return &ptx, nil
}

// baselinePTX is read at its first use. Indexing it is slow in a large unit, and each kernel's levers ask for it.
type baselinePTX struct {
	mu       sync.Mutex
	frontend *nvidia.PTX
	text     *draft.Text
}
