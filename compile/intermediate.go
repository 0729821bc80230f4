package compile

import (
	"context"
	"strings"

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

// ExportCommand is the command that writes the winners of a source in that language.
func (l Language) ExportCommand() string {
	return "tune export" + map[Language]string{PTX: " --format ptx", LLVM: " --format llvm", Caught: " --format json"}[l]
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
