package compile

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"lbtune/internal/fault"
)

// Declaration is one place where C++ source declares a kernel.
type Declaration struct {
	// File is an absolute path. Line is that of __global__, and the declaration's head runs from
	// FirstLine to LastLine. For a kernel that a macro generates, they are where the macro is used.
	File                      string
	Line, FirstLine, LastLine int
	// Bound is the arguments of its __launch_bounds__, with macros expanded.
	Bound []string
	// TemplateParams is empty unless this declares a primary template.
	TemplateParams []TemplateParam
}

// TemplateParam is a parameter of a kernel template.
type TemplateParam struct {
	// Name is empty for an unnamed parameter.
	Name string
	Pack bool
}

// Declarations gives the declarations of k, a kernel of the baseline, in the order that the compiler
// reads them. It may need to compile. A source that is not C++ is bad input.
func (u *Unit) Declarations(ctx context.Context, k *Kernel) ([]Declaration, error) {
	c, err := u.cxx()
	if err != nil {
		return nil, err
	}
	sites, err := c.locate(ctx, k)
	var out []Declaration
	for _, s := range sites {
		out = append(out, u.declaration(c, s))
	}
	return out, err
}

func (u *Unit) declaration(c *cxx, s *site) Declaration {
	global := s.head.list[s.global]
	d := Declaration{File: global.file, Line: global.line, FirstLine: global.line, LastLine: global.line, Bound: c.arguments(s.attributes)}
	if !filepath.IsAbs(d.File) {
		d.File = filepath.Join(u.Dir, d.File)
	}
	d.File = filepath.Clean(d.File)
	for _, t := range s.head.list {
		if t.file == global.file {
			d.FirstLine, d.LastLine = min(d.FirstLine, t.line), max(d.LastLine, t.line)
		}
	}
	for _, p := range s.templateParameters() {
		typ, name := declared(p)
		d.TemplateParams = append(d.TemplateParams, TemplateParam{name, strings.HasSuffix(typ, "...")})
	}
	return d
}

// IsCXX reports whether the source is CUDA or HIP C++, and not a compiler's intermediate code.
func (u *Unit) IsCXX() bool {
	_, ok := u.frontend.(*cxx)
	return ok
}

func (u *Unit) cxx() (*cxx, error) {
	if !u.IsCXX() {
		return nil, fault.Inputf("%s is not C++ source, so it cannot take a header or a patch: use `tune export --format`", u.Source)
	}
	return u.frontend.(*cxx), nil
}

// Params gives the parameters of k, a kernel of the baseline, with their C++ types and names where the
// symbol or the source tells them.
func (u *Unit) Params(ctx context.Context, k *Kernel) ([]Param, error) {
	params := slices.Clone(k.Params)
	if c, ok := u.frontend.(*cxx); ok {
		sites, err := c.locate(ctx, k)
		if err != nil {
			return nil, err
		}
		for _, s := range sites {
			if written := s.parameters(k.BaseName()); len(written) == len(params) {
				for i := range params {
					if typ, name := declared(written[i]); name != "" || params[i].Name == "" {
						params[i].Type, params[i].Name = typ, name
					}
				}
			}
		}
	}
	// The symbol knows better, where it is mangled: it has seen through typedefs and templates.
	if types := parameterTypes(k.Symbol); len(types) == len(params) {
		for i := range params {
			params[i].Type = types[i]
		}
	}
	return params, nil
}

func parameterTypes(symbol string) []string {
	typed, ok := parseSymbol(symbol).(*demangle.Typed)
	if !ok {
		return nil
	}
	function, ok := typed.Type.(*demangle.FunctionType)
	if !ok {
		return nil
	}
	var types []string
	for _, arg := range flattenPacks(function.Args) {
		types = append(types, spellNode(arg))
	}
	return types
}

// TemplateArg is an argument of a kernel's instantiation.
type TemplateArg struct {
	// Text is as the demangler prints it, such as "unsigned int" or "24".
	Text string
	// Value is the number of an argument that is an integer, a bool or an enumerator, and else empty.
	Value string
}

// TemplateArgs gives the arguments that k was instantiated with, packs spread out.
func (k *Kernel) TemplateArgs() []TemplateArg {
	typed, ok := parseSymbol(k.Symbol).(*demangle.Typed)
	if !ok {
		return nil
	}
	template, ok := typed.Name.(*demangle.Template)
	if !ok {
		return nil
	}
	var args []TemplateArg
	for _, node := range flattenPacks(template.Args) {
		arg := TemplateArg{Text: spellNode(node)}
		if literal, ok := node.(*demangle.Literal); ok {
			arg.Value = literal.Val
			if literal.Neg {
				arg.Value = "-" + arg.Value
			}
		}
		args = append(args, arg)
	}
	return args
}

func flattenPacks(nodes []demangle.AST) []demangle.AST {
	var flat []demangle.AST
	for _, node := range nodes {
		switch pack := node.(type) {
		case *demangle.ArgumentPack:
			flat = append(flat, flattenPacks(pack.Args)...)
		case *demangle.ExprList:
			flat = append(flat, flattenPacks(pack.Exprs)...)
		default:
			flat = append(flat, node)
		}
	}
	return flat
}
