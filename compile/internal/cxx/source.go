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
	// BindEach gives the edits that put bounds on the kernels of one declaration. Instantiations are told apart by the
	// max-threads that the source gives them, which is the key of the map and zero for none. Any others get no useful bound.
	BindEach(s *Site, bounds map[int]gpu.Bound) []draft.Edit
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
func (c *Source) Apply(ctx context.Context, k *code.Kernel, b gpu.Bound) ([]draft.Edit, error) {
	sites, err := c.Locate(ctx, k)
	var edits []draft.Edit
	for _, s := range sites {
		edits = append(edits, c.Bind(s, b)...)
	}
	return edits, err
}

// Bind gives the edits that put b on one declaration.
func (c *Source) Bind(s *Site, b gpu.Bound) []draft.Edit {
	return s.Replace(c.IsBound, c.Spell(b, s.Attributes))
}

// ByMaxThreads writes a bound's two arguments as expressions that choose among bounds by own, the source's expression
// for max-threads. A value that the map lacks keeps its max-threads, and has zero for the second argument.
func ByMaxThreads(own string, bounds map[int]gpu.Bound) (threads, resident string) {
	for _, t := range slices.Sorted(maps.Keys(bounds)) {
		threads += fmt.Sprintf("(%s) == %d ? %d : ", own, t, bounds[t].MaxThreads)
		resident += fmt.Sprintf("(%s) == %d ? %d : ", own, t, bounds[t].MinResident)
	}
	return threads + "(" + own + ")", resident + "0"
}
