package compile

import (
	"context"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/internal/fault"
	"lbtune/internal/includes"
	"lbtune/internal/symbol"
)

// Syntax is what a unit's C++ says of its kernels: their declarations, lambdas and template arguments, and what a
// header's macros make of them. A unit in another language has no declarations, and asking for one is bad input.
type Syntax struct {
	// source is nil for another language.
	source  *cxx.Source
	input   Input
	kernels []*Kernel
	sight   func() *includes.Sight
}

// isCXX reports whether the source is CUDA or HIP C++, and not a compiler's intermediate code.
func (x *Syntax) isCXX() bool { return x.source != nil }

func (x *Syntax) cxx() (*cxx.Source, error) {
	if !x.isCXX() {
		return nil, fault.Inputf("%s is not C++ source, so it cannot take a header or a patch: use `%s`", x.input.Source, LanguageOf(x.input.Source).ExportCommand())
	}
	return x.source, nil
}

// Declaration is one place where C++ source declares a kernel.
type Declaration struct {
	// File is an absolute path. Line is that of __global__, and the declaration's head runs from
	// FirstLine to LastLine. For a kernel that a macro generates, they are where the macro is used.
	File                      string
	Line, FirstLine, LastLine int
	// Lines are those of the head that the compiler read, so none is in a branch that an #if skips.
	Lines []int
	// Defines is set where the kernel's body follows, and Static where no other unit can link to it.
	Defines, Static bool
	// Bound is the arguments of its __launch_bounds__, with macros expanded.
	Bound []string
	// BoundLine is the line of that bound, or of a register limit in its place. It is zero if there is neither.
	BoundLine int
	// TemplateParams is empty unless this declares a primary template.
	TemplateParams []TemplateParam
}

// TemplateParam is a parameter of a kernel template.
type TemplateParam struct {
	// Name is empty for an unnamed parameter.
	Name string
	// IsType tells a type from a value or a template.
	IsType, Pack bool
	// Parenthesized is set where the name stands inside the type, as in "float (*op)(float)".
	Parenthesized bool
}

// Declarations gives the declarations of k, a kernel of the baseline, in the order that the compiler
// reads them. It may need to compile. A source that is not C++ is bad input.
func (x *Syntax) Declarations(ctx context.Context, k *Kernel) ([]Declaration, error) {
	c, err := x.cxx()
	if err != nil {
		return nil, err
	}
	sites, err := c.Locate(ctx, k)
	var out []Declaration
	for _, s := range sites {
		out = append(out, x.declaration(c, s))
	}
	return out, err
}

// Namesakes gives the declarations of every kernel with k's name. Unlike Declarations it compiles nothing.
func (x *Syntax) Namesakes(k *Kernel) (found []Declaration) {
	if c := x.source; c != nil {
		name := symbol.Identifier(k.Symbol)
		for _, s := range c.Sites() {
			if s.Mentions(name) {
				found = append(found, x.declaration(c, s))
			}
		}
	}
	return found
}

// withDefaults picks, from several kernels that a name may stand for, the one that has its template's default arguments
// where the name has none. Without such a one it gives them all.
func (x *Syntax) withDefaults(name string, found []*Kernel) []*Kernel {
	open, isTemplate := strings.CutSuffix(strings.TrimSpace(name), ">")
	if !isTemplate || len(found) < 2 || !x.isCXX() {
		return found
	}
	if !strings.HasSuffix(open, "<") {
		open += ","
	}
	for _, s := range x.source.Sites() {
		defaults := s.TemplateDefaults()
		for i := 0; i < len(defaults) && s.Mentions(symbol.Identifier(found[0].Symbol)); i++ {
			if whole := (&Module{Kernels: found}).Match(open + strings.Join(defaults[i:], ",") + ">"); len(whole) == 1 {
				return whole
			}
		}
	}
	return found
}

func (x *Syntax) declaration(c *cxx.Source, s *cxx.Site) Declaration {
	at := s.Place(x.input.Dir)
	d := Declaration{File: at.File, Line: at.Line, FirstLine: at.FirstLine, LastLine: at.LastLine, Lines: s.Lines(),
		Defines: s.Defines, Static: slices.Contains(s.Words(), "static"), Bound: c.Arguments(s.Attributes), TemplateParams: templateParams(s)}
	if slices.ContainsFunc(s.Attributes, c.IsBound) {
		d.BoundLine = s.LineOf(c.IsBound)
	}
	return d
}

func templateParams(s *cxx.Site) (params []TemplateParam) {
	for _, p := range s.TemplateParameters() {
		kind, pack := strings.CutSuffix(strings.ReplaceAll(p.Type, " ", ""), "...")
		params = append(params, TemplateParam{p.Name, kind == "class" || kind == "typename", pack, strings.Contains(kind, "(*)") || strings.Contains(kind, "(&)")})
	}
	return params
}
