package report

import (
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// limit gives what holds the kernel back in its launch, unless another block has already won.
func (v *view) limit() *results.Limit {
	if _, block := v.Gain(results.Block); block != nil || valueOf(v.Application).Limit == (results.Limit{}) {
		return nil
	}
	return &v.Application.Limit
}

// limitsOf says which launches hold a program back, if they have enough of its time to be named before its winners.
func limitsOf(views []*view) (lines []string) {
	const leastShare = 0.1
	for _, tooMany := range []bool{true, false} {
		limited := filter(latestOfEachKernel(views), func(v *view) bool { return v.limit() != nil && v.limit().TooManyBlocks() == tooMany })
		if shareOf(limited) >= leastShare && len(lines) == 0 {
			what := map[bool]string{true: "Blocks that are too small limit %s. ", false: "Grids that leave most of the GPU idle limit %s. "}[tooMany]
			lines = append(lines, fmt.Sprintf(what, withShare(limited))+limited[0].limitSentences(len(limited) > 1))
			limited[0].limitSaid = true
		}
	}
	return lines
}

// limitSentences give the measurement, and where the user can change the launch.
func (v *view) limitSentences(amongOthers bool) string {
	l, whose := v.limit(), "Its launch"
	if amongOthers {
		whose = "The first one's launch"
	}
	where := "where it is launched"
	if len(v.Blocks.Sites) > 0 {
		where = "at " + site(v.Study, v.Blocks.Sites[0])
	} else if v.Lambda.File != "" {
		where = "at " + site(v.Study, v.Lambda)
	}
	scale := unitFor(l.KernelMS)
	text := fmt.Sprintf("%s of %d blocks of %s takes %s, and an empty kernel's %s", whose, l.Grid.Count(), l.Block, scale.format(l.KernelMS), scale.format(l.EmptyMS))
	if !l.TooManyBlocks() {
		return fmt.Sprintf("%s. That fills %d of %d multiprocessors: split its work among more blocks %s, and tune again.", text, l.Grid.Count(), l.Multiprocessors, where)
	}
	cure := fmt.Sprintf("Launch larger blocks %s", where)
	if loop, _ := symbol.LoopOf(v.Symbol); strings.Contains(loop.Policy, "MDRangePolicy") {
		cure = fmt.Sprintf("Give the MDRangePolicy %s a larger tile, as the argument after its bounds", where)
		if strings.Contains(loop.Policy, fmt.Sprint("Rank<", strings.Count(l.Larger.String(), "x")+1)) { // with more indices than a block has axes, the two differ
			cure += ", such as " + tile(l.Larger)
		}
	}
	return fmt.Sprintf("%s, or %s in blocks of %s. %s, and tune again.", text, scale.format(l.LargerMS), l.Larger, cure)
}

// tile writes a block as Kokkos takes it.
func tile(block gpu.Dim) string { return "{" + strings.ReplaceAll(block.String(), "x", ", ") + "}" }
