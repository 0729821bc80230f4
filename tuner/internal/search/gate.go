package search

import "math"

const (
	// gateEvidence is how many timed codes must agree before another is passed over.
	gateEvidence = 4
	// gateMargin is how much slower than the best they must all have been.
	gateMargin = 1.3
)

// SpillGate saves timings in a search that cannot afford every point. Spills sometimes win, so it
// learns from the codes timed so far how much spilling this kernel can bear. The zero value is ready.
type SpillGate struct {
	// bands holds, for each power of two of spilling, how many codes were timed and the best score.
	bands [64]struct {
		timed int
		best  float64
	}
}

func band(spill int) int { return int(math.Ceil(math.Log2(float64(spill + 1)))) }

// Observe records a timed code.
func (g *SpillGate) Observe(spill int, score float64) {
	b := &g.bands[band(spill)]
	if b.timed++; b.timed == 1 || score < b.best {
		b.best = score
	}
}

// Hopeless reports whether every timed code that spills about as much, or more, was far from the best.
func (g *SpillGate) Hopeless(spill int) bool {
	best, similar, timed := math.Inf(1), math.Inf(1), 0
	for i, b := range g.bands {
		if b.timed > 0 {
			best = min(best, b.best)
		}
		if b.timed > 0 && i > 0 && i >= band(spill)-1 {
			similar = min(similar, b.best)
			if i <= band(spill) {
				timed += b.timed
			}
		}
	}
	return spill > 0 && timed >= gateEvidence && similar > gateMargin*best
}
