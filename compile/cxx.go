package compile

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// dialect is what differs between the compilers of CUDA and HIP C++.
type dialect interface {
	// preprocess gives the device side's text, with the given files included before the source.
	preprocess(ctx context.Context, include ...string) ([]byte, error)
	compile(ctx context.Context, d draft) (*Module, error)
	// isBound reports whether a is a launch bound, or something that a bound must replace.
	isBound(a attribute) bool
	// spell writes b as preprocessed text, keeping whatever else the old attributes said.
	spell(b gpu.Bound, old []attribute) string
	// arguments gives the expressions that a declaration's attributes pass to __launch_bounds__.
	arguments(attributes []attribute) []string
}

// cxx is the front end for C++. After preprocessing, macros are gone, __global__ and any bound are plain
// attributes, and library headers are in the same text, so one rewrite serves every way of declaring a
// kernel. Editing PTX instead would be quicker, but gives other code: the front end reads the bound too.
type cxx struct {
	dialect
	text  *text
	sites func() []*site

	mu      sync.Mutex
	located map[string][]*site // by kernel signature
}

func (c *cxx) read(ctx context.Context) (*text, error) {
	src, err := c.preprocess(ctx)
	if err != nil {
		return nil, err
	}
	c.text, c.located = newText(src), map[string][]*site{}
	c.sites = sync.OnceValue(func() []*site { return findSites(src) })
	go c.sites() // while the baseline compiles
	return c.text, nil
}

// apply rewrites every declaration of k, since the compiler merges their bounds argument by argument.
func (c *cxx) apply(ctx context.Context, k *Kernel, b gpu.Bound) ([]edit, error) {
	sites, err := c.locate(ctx, k)
	var edits []edit
	for _, s := range sites {
		edits = append(edits, c.bind(s, b)...)
	}
	return edits, err
}

func (c *cxx) bind(s *site, b gpu.Bound) []edit {
	return s.replace(c.isBound, c.spell(b, s.attributes))
}

// locate gives the declarations of k, in the order of the text.
func (c *cxx) locate(ctx context.Context, k *Kernel) ([]*site, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sites, ok := c.located[k.Signature]; ok {
		return sites, nil
	}
	name := symbol.Identifier(k.Symbol)
	sites := slices.DeleteFunc(slices.Clone(c.sites()), func(s *site) bool { return s.mention(name) < 0 })
	if len(sites) == 0 {
		sites = c.sites()
	}
	if len(sites) > 1 {
		var err error
		if sites, err = c.probe(ctx, k, sites); err != nil {
			return nil, err
		}
	}
	if len(sites) == 0 {
		return nil, &Error{Summary: fmt.Sprintf("no declaration of %s takes a bound", k.Name)}
	}
	c.located[k.Signature] = sites
	return sites, nil
}

// probe asks the compiler which of the suspects declare k, and not an overload or a namesake. Each gets
// its own number as max-threads, and k comes out with the number of the declaration that prevails. That
// one is then left unmarked, so that the next shows, until k has no number.
func (c *cxx) probe(ctx context.Context, k *Kernel, suspects []*site) ([]*site, error) {
	found := map[*site]bool{}
	for len(found) < len(suspects) {
		var edits []edit
		for i, s := range suspects {
			mark := gpu.Bound{MaxThreads: i + 1}
			if found[s] {
				mark = gpu.Bound{}
			}
			edits = append(edits, c.bind(s, mark)...)
		}
		m, err := c.compile(ctx, draft{c.text, edits})
		if err != nil {
			return nil, fmt.Errorf("find the declarations of %s: %w", k.Name, err)
		}
		marked := m.Kernel(k.Signature)
		if marked == nil {
			break
		}
		i := marked.Bound.MaxThreads - 1
		if i < 0 || i >= len(suspects) || found[suspects[i]] {
			break
		}
		found[suspects[i]] = true
	}
	return slices.DeleteFunc(slices.Clone(suspects), func(s *site) bool { return !found[s] }), nil
}
