package compile

import (
	"context"
	"slices"
	"strings"

	"lbtune/compile/internal/cxx"
	"lbtune/compile/internal/llvm"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
)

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
func (u *Unit) Declarations(ctx context.Context, k *Kernel) ([]Declaration, error) {
	c, err := u.cxx()
	if err != nil {
		return nil, err
	}
	sites, err := c.Locate(ctx, k)
	var out []Declaration
	for _, s := range sites {
		out = append(out, u.declaration(c, s))
	}
	return out, err
}

// Namesakes gives the declarations of every kernel with k's name. Unlike Declarations it compiles nothing.
func (u *Unit) Namesakes(k *Kernel) (found []Declaration) {
	if c, ok := u.frontend.(*cxx.Source); ok {
		name := symbol.Identifier(k.Symbol)
		for _, s := range c.Sites() {
			if s.Mentions(name) {
				found = append(found, u.declaration(c, s))
			}
		}
	}
	return found
}

func (u *Unit) declaration(c *cxx.Source, s *cxx.Site) Declaration {
	at := s.Place(u.Dir)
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

// isCXX reports whether the source is CUDA or HIP C++, and not a compiler's intermediate code.
func (u *Unit) isCXX() bool {
	_, ok := u.frontend.(*cxx.Source)
	return ok
}

func (u *Unit) cxx() (*cxx.Source, error) {
	if !u.isCXX() {
		return nil, fault.Inputf("%s is not C++ source, so it cannot take a header or a patch: use `tune export --format`", u.Source)
	}
	return u.frontend.(*cxx.Source), nil
}

// Params gives the parameters of k, a kernel of the baseline, with their C++ types and names where the
// symbol or the source tells them.
func (u *Unit) Params(ctx context.Context, k *Kernel) ([]Param, error) {
	params := slices.Clone(k.Params)
	if c, ok := u.frontend.(*cxx.Source); ok {
		sites, err := c.Locate(ctx, k)
		if err != nil {
			return nil, err
		}
		for _, s := range sites {
			if written := s.Parameters(symbol.Identifier(k.Symbol)); len(written) == len(params) {
				for i := range params {
					if p := written[i]; p.Name != "" || params[i].Name == "" {
						params[i].Type, params[i].Name = p.Type, p.Name
					}
				}
			}
		}
	}
	if l, ok := u.frontend.(*llvm.Source); ok {
		l.Describe(k.Symbol, params)
	}
	// The symbol knows better, where it is mangled: it has seen through typedefs and templates.
	if types := symbol.ParameterTypes(k.Symbol); len(types) == len(params) {
		for i := range params {
			params[i].Type = types[i]
		}
	}
	return params, nil
}
