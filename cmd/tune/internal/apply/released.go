package apply

import (
	"context"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/internal/symbol"
)

// examineNumberedLambda allows for a patch from the first release, which picked a lambda by a number made from its type.
// A wrapper changes that number. So the change takes that test over where only its own target has it, and otherwise
// goes by number too, so that the other targets keep their bounds.
func (c *change) examineNumberedLambda(ctx context.Context) error {
	head := c.homeHead()
	if head == nil || !slices.ContainsFunc(head.Branches, func(b source.Branch) bool { return strings.Contains(b.Attribute, spell.KeyTest) }) {
		return nil
	}
	old, err := spell.Condition(ctx, c.Unit, c.Kernel, c.home.TemplateParams, spell.BuiltIn)
	if err != nil {
		return err
	}
	elsewhere := slices.ContainsFunc(head.Branches, func(b source.Branch) bool {
		return !c.target.IsTestedBy(b.If) && spell.Parse(b.Attribute, c.home.TemplateParams).Has(old.Tests)
	})
	if elsewhere {
		c.lambdas, c.instantiation = nil, old
		return nil
	}
	// Lambdas that look alike share a number, whose test must then stay for the others.
	for _, k := range c.Unit.Baseline.Kernels {
		if k != c.Kernel && k.Bound == c.Kernel.Bound && symbol.Family(k.Symbol) == symbol.Family(c.Kernel.Symbol) {
			if other, err := spell.Condition(ctx, c.Unit, k, c.home.TemplateParams, spell.BuiltIn); err != nil || slices.Equal(other.Tests, old.Tests) {
				return err
			}
		}
	}
	c.firstRelease = old.Tests
	return nil
}

func (c *change) hasReleasedPatch() bool {
	head := c.homeHead()
	return head != nil && head.Form == source.Patched
}

// homeHead reads the declaration that the bound belongs on. Where it cannot, it gives nil, and the editor says why.
func (c *change) homeHead() *source.Head {
	f, err := source.Read(c.home.File)
	if err != nil {
		return nil
	}
	head, err := c.readHead(f, c.home)
	if err != nil {
		return nil
	}
	return head
}
