package header

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
)

// otherTargets span each vendor's architectures, as an #if in a source is likely to divide them.
var otherTargets = map[gpu.Vendor][]string{gpu.NVIDIA: {"sm_75", "sm_90", "sm_120"}, gpu.AMD: {"gfx90a", "gfx1030"}}

// serves reports whether m is the macro of a choice that has a source.
func (m *Macro) serves(c winners.Choice) bool {
	return c.Unit != nil && m.Name == MacroName(c.Study.Macro, c.Study.Symbol)
}

// suitOtherTargets raises the max-threads that untuned targets keep to the most that the source gives on any
// of a few others. The tuned target's may be too small to launch with elsewhere, as after `tune apply`.
func (m *Macro) suitOtherTargets(ctx context.Context, pool *compile.Pool, c winners.Choice) (warnings []string) {
	if m.MaxThreads == "" || isLiteral(m.home, m.MaxThreads) {
		return nil
	}
	allowed := func(k *compile.Kernel) int { return cmp.Or(k.Bound.MaxThreads, math.MaxInt) }
	names := otherTargets[c.Unit.Arch.Vendor()]
	others := make([]winners.Choice, len(names))
	var opening sync.WaitGroup
	for i, name := range names {
		opening.Go(func() {
			spec, err := winners.Spec(c.Study, c.Candidate.Params, c.Unit.Compiler)
			if spec.Arch, _ = gpu.Lookup(name); err == nil {
				// A source that does not compile for a target needs no bound there.
				if unit, err := pool.Open(ctx, spec); err == nil {
					others[i] = winners.Choice{Unit: unit, Kernel: unit.Baseline.Kernel(c.Kernel.Signature)}
				}
			}
		})
	}
	opening.Wait()
	for _, other := range others {
		if other.Kernel == nil || allowed(other.Kernel) <= allowed(c.Kernel) {
			continue
		}
		if declarations, err := other.Unit.Declarations(ctx, other.Kernel); err == nil {
			m.MaxThreads, c.Kernel = ownArguments(primary(declarations))[0], other.Kernel
			warnings = []string{fmt.Sprintf("%s: the source's own max-threads depends on the architecture, so every untuned one gets that of %s, the largest found",
				c.Study.Kernel, other.Unit.Arch.Name())}
		}
	}
	return warnings
}

// isLiteral reports whether a declaration spells out its max-threads, with no part left to the preprocessor.
func isLiteral(d compile.Declaration, maxThreads string) bool {
	text, _ := os.ReadFile(d.File) // what cannot be read is not known to be literal
	lines := strings.Split(string(text), "\n")
	if d.FirstLine < 1 || d.LastLine > len(lines) {
		return false
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	head := squeeze(strings.Join(lines[d.FirstLine-1:d.LastLine], ""))
	return !strings.Contains(head, "#") && regexp.MustCompile(`__launch_bounds__\(`+regexp.QuoteMeta(squeeze(maxThreads))+`[,)]`).MatchString(head)
}
