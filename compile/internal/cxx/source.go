// Package cxx finds the declarations of kernels in preprocessed CUDA or HIP C++, and writes bounds on them.
// It knows C++ only as far as brackets: which kernel a declaration belongs to is for the compiler to say.
package cxx

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// Dialect is what differs between the compilers of CUDA and HIP C++.
type Dialect interface {
	// Preprocess gives the device side's text, with the given files included before the source.
	Preprocess(ctx context.Context, include ...string) ([]byte, error)
	// PreprocessHost gives the host side's text.
	PreprocessHost(ctx context.Context) ([]byte, error)
	// HostAssembly optimises a host text, through the cache, and gives what keep leaves of its assembly. Device gives
	// the device side's text, for a compiler that names some kernels only there.
	HostAssembly(ctx context.Context, host []byte, device func() (*draft.Text, error), keep func([]byte) []byte) ([]byte, error)
	// Hash identifies a text as this compiler and its flags see it.
	Hash(t *draft.Text) string
	Compile(ctx context.Context, d draft.Draft) (*code.Module, error)
	// Asked runs only the front end, and gives the kernels with their names and what the source asks of them.
	Asked(ctx context.Context, t *draft.Text) (*code.Module, error)
	// IsBound reports whether a is a launch bound, or something that a bound must replace.
	IsBound(a Attribute) bool
	// Spell writes b as preprocessed text, keeping whatever else the old attributes said.
	Spell(b gpu.Bound, old []Attribute) string
	// SpellEach is Spell for two expressions, of which the second may come to zero for none.
	SpellEach(threads, resident string, old []Attribute) string
	// Arguments gives the expressions that a declaration's attributes pass to __launch_bounds__.
	Arguments(attributes []Attribute) []string
}

// Source is the front end for C++. After preprocessing, macros are gone, __global__ and any bound are plain
// attributes, and library headers are in the same text, so one rewrite serves every way of declaring a
// kernel. Editing PTX instead would be quicker, but gives other code: the front end reads the bound too.
type Source struct {
	Dialect
	// Text, Sites and Outline are set by Read.
	Text    *draft.Text
	Sites   func() []*Site
	Outline func() *Outline

	mu sync.Mutex
	// probed has the declarations that the compiler gave for each kernel's signature, once it has been asked.
	probed map[string][]*Site
}

// Read preprocesses the source.
func (c *Source) Read(ctx context.Context) (*draft.Text, error) {
	src, err := c.Preprocess(ctx)
	if err != nil {
		return nil, err
	}
	c.SetText(src)
	return c.Text, nil
}

// SetText puts preprocessed text in the place of what was read.
func (c *Source) SetText(src []byte) {
	c.Text, c.probed = draft.NewText(src), nil
	c.Sites = sync.OnceValue(func() []*Site { return FindSites(src) })
	c.Outline = sync.OnceValue(func() *Outline { return ReadOutline(src) })
}

// Apply rewrites every declaration of k, since the compiler merges their bounds argument by argument.
func (c *Source) Apply(ctx context.Context, k *code.Kernel, v gpu.Variant) ([]draft.Edit, error) {
	sites, err := c.Locate(ctx, k)
	var edits []draft.Edit
	for _, s := range sites {
		if v.MaxRegisters > 0 {
			edits = append(edits, c.Cap(s, v.MaxRegisters)...)
		} else {
			edits = append(edits, c.Bind(s, v.Bound)...)
		}
	}
	return edits, err
}

// Bind gives the edits that put b on one declaration.
func (c *Source) Bind(s *Site, b gpu.Bound) []draft.Edit {
	return s.Replace(c.IsBound, c.Spell(b, s.Attributes))
}

// BindEach gives the edits that put bounds on the kernels of one declaration. Instantiations are told apart by the
// max-threads that the source gives them, which is the key of the map and zero for none. Any others keep only their max-threads.
func (c *Source) BindEach(s *Site, bounds map[int]gpu.Bound) []draft.Edit {
	own, args := slices.Sorted(maps.Keys(bounds)), c.Arguments(s.Attributes)
	switch {
	case len(own) == 1:
		return c.Bind(s, bounds[own[0]])
	case len(args) == 0:
		return c.Bind(s, bounds[0])
	}
	var threads, resident string
	for _, t := range own {
		threads += fmt.Sprintf("(%s) == %d ? %d : ", args[0], t, bounds[t].MaxThreads)
		resident += fmt.Sprintf("(%s) == %d ? %d : ", args[0], t, bounds[t].MinResident)
	}
	return s.Replace(c.IsBound, c.SpellEach(threads+"("+args[0]+")", resident+"0", s.Attributes))
}

// Cap gives the edits that put __maxnreg__ on one declaration, in the place of any bound.
func (c *Source) Cap(s *Site, registers int) []draft.Edit {
	return s.Replace(c.IsBound, fmt.Sprintf("__attribute__((maxnreg(%d)))", registers))
}

// KeepsRegisterLimit is false, since a bound replaces a limit on registers.
func (*Source) KeepsRegisterLimit() bool { return false }

// Describe gives params the names and types that the declarations of k tell.
func (c *Source) Describe(ctx context.Context, k *code.Kernel, params []code.Param) error {
	sites, err := c.Locate(ctx, k)
	for _, s := range sites {
		if written := s.Parameters(symbol.Identifier(k.Symbol)); len(written) == len(params) {
			for i, p := range written {
				if p.Name != "" || params[i].Name == "" {
					params[i].Type, params[i].Name = p.Type, p.Name
				}
			}
		}
	}
	return err
}
