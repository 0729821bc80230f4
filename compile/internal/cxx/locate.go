package cxx

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/draft"
	"lbtune/compile/internal/tool"
	"lbtune/gpu"
	"lbtune/internal/code"
	"lbtune/internal/symbol"
)

// Locate gives the declarations of k, in the order of the text. Where overloads, namesakes or specialisations leave
// them in doubt, it asks the compiler's front end, for all of the unit's kernels at once.
func (c *Source) Locate(ctx context.Context, k *code.Kernel) ([]*Site, error) {
	sites, sure := c.suspects(symbol.Identifier(k.Symbol))
	if !sure {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.probed == nil {
			var err error
			if c.probed, err = c.probe(ctx); err != nil {
				return nil, fmt.Errorf("find the declarations of %s: %w", k.Name, err)
			}
		}
		sites = slices.DeleteFunc(sites, func(s *Site) bool { return !slices.Contains(c.probed[k.Signature], s) })
	}
	if len(sites) == 0 {
		return nil, &tool.Error{Summary: fmt.Sprintf("no declaration of %s takes a bound", k.Name)}
	}
	return sites, nil
}

// Surely gives the declarations of the kernel with an identifier, or none where only the compiler could tell.
func (c *Source) Surely(name string) []*Site {
	if sites, sure := c.suspects(name); sure {
		return sites
	}
	return nil
}

// suspects gives the sites that could declare a kernel with that identifier, and whether all surely do.
func (c *Source) suspects(name string) (sites []*Site, sure bool) {
	all := c.declarations()
	if sites = slices.DeleteFunc(slices.Clone(all), func(s *Site) bool { return !s.Mentions(name) }); len(sites) == 0 {
		return all, len(all) <= 1
	}
	bodies := 0
	for _, s := range sites {
		if s.Defines {
			bodies++
		}
		if bodies > 1 || s != sites[0] && s.entity(name) != sites[0].entity(name) {
			return sites, false
		}
	}
	return sites, true
}

// declarations gives the sites but for the explicit instantiations that have no bound, and so take their template's.
func (c *Source) declarations() []*Site {
	return slices.DeleteFunc(slices.Clone(c.Sites()), func(s *Site) bool {
		at := s.templateKeyword()
		return at >= 0 && !s.head.is(at+1, "<") && !slices.ContainsFunc(s.Attributes, c.IsBound)
	})
}

// templateKeyword gives the index of the word "template", or -1.
func (s *Site) templateKeyword() int {
	for i := range s.global {
		if s.head.is(i, "template") {
			return i
		}
	}
	return -1
}

// isParticular reports whether the site is a specialisation or an explicit instantiation.
func (s *Site) isParticular() bool {
	return s.templateKeyword() >= 0 && len(s.templateParameters()) == 0
}

// entity gives a text that two sites share only if they declare the same kernel or template.
func (s *Site) entity(name string) string {
	if s.isParticular() {
		return s.head.String()
	}
	qualifiers := ""
	for i := s.mention(name); i >= 3 && s.head.is(i-1, ":") && s.head.is(i-2, ":"); i -= 3 {
		qualifiers = s.head.word(i-3) + "::" + qualifiers
	}
	templateParams := s.TemplateParameters()
	parts := []string{s.scope + qualifiers, strconv.Itoa(len(templateParams))}
	for _, p := range slices.Concat(templateParams, s.Parameters(name)) {
		parts = append(parts, operand.ReplaceAllStringFunc(p.Type, func(word string) string {
			if i := slices.IndexFunc(templateParams, func(p Parameter) bool { return p.Name == word }); i >= 0 {
				return "$" + strconv.Itoa(i)
			}
			return strings.Replace(word, "typename", "class", 1)
		}))
	}
	return strings.Join(parts, ",")
}

// probe gives the declarations of each kernel that the text leaves in doubt, by signature. Each site gets its own
// number as max-threads, and a kernel comes out with the number of the declaration that prevails. Those are then left
// unmarked, so that the next show. It takes a round for each declaration of one kernel, however many kernels there are.
func (c *Source) probe(ctx context.Context) (map[string][]*Site, error) {
	sites, found, unmarked := c.declarations(), map[string][]*Site{}, map[*Site]bool{}
	for {
		var edits []draft.Edit
		for i, s := range sites {
			mark := gpu.Bound{MaxThreads: i + 1}
			if unmarked[s] {
				mark = gpu.Bound{}
			}
			edits = append(edits, c.Bind(s, mark)...)
		}
		m, err := c.Asked(ctx, draft.NewText(c.Text.With(edits...).Bytes()))
		if err != nil {
			return nil, err
		}
		var shown []*Site
		for _, k := range m.Kernels {
			i := k.Bound.MaxThreads - 1
			if i < 0 || i >= len(sites) || unmarked[sites[i]] {
				continue
			}
			found[k.Signature] = append(found[k.Signature], sites[i])
			if suspects, sure := c.suspects(symbol.Identifier(k.Symbol)); !sure && mayHaveMore(found[k.Signature], suspects) {
				shown = append(shown, sites[i])
			}
		}
		if len(shown) == 0 {
			return found, nil
		}
		// A template keeps its number until the instantiations that have a declaration of their own have shown it too.
		particular := slices.ContainsFunc(shown, (*Site).isParticular)
		for _, s := range shown {
			unmarked[s] = s.isParticular() || !particular
		}
	}
}

// mayHaveMore reports whether a kernel could have another of the suspects besides those found. It has one body, or
// a specialisation's and its template's.
func mayHaveMore(found, suspects []*Site) bool {
	defined := slices.ContainsFunc(found, func(s *Site) bool { return s.Defines && !s.isParticular() })
	return slices.ContainsFunc(suspects, func(s *Site) bool { return !slices.Contains(found, s) && (!s.Defines || !defined) })
}
