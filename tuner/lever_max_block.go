package tuner

import (
	"context"
	"fmt"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
)

// maxBlockLever times the bounds that allow a smaller block than a patch must. The verdict leaves them out, since a patch
// has them only with the user's word, but `tune exec` checks each launch and so may use them.
var maxBlockLever = lever{name: results.MaxBlock, noun: "bound with a smaller largest block", propose: proposeLowering, reason: loweringReason}

func proposeLowering(ctx context.Context, st *stage) (string, error) {
	var variants []gpu.Variant
	for _, c := range st.bounds() {
		if st.source.lowers(c) {
			variants = append(variants, c.Variant())
		}
	}
	return "", st.try(ctx, variants, nil)
}

func loweringReason(s *results.Study, winner *results.Candidate) string {
	return fmt.Sprintf("With %s, %s.", label(winner), reasons{s.Baseline()}.change(winner))
}

// leastBlock gives the largest block that a patch of a kernel must allow.
func leastBlock(arch gpu.Arch, k *compile.Kernel, blocks results.Blocks) int {
	return blocks.Least(guard.MostThreads(arch, k.Bound, k.Resources))
}

// lowers reports whether a usable bound allows a smaller block than a patch must.
func (s *source) lowers(c *results.Candidate) bool {
	return c.Status == results.OK && c.Resources != nil && guard.MostThreads(s.arch, c.Bound, *c.Resources) < s.least
}
