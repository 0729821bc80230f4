package search

import (
	"math"
	"slices"
	"testing"
)

// explore makes that many proposals on a bowl whose lowest point is at 700 on each long axis.
func explore(seed uint64, proposals int) (points []string, best float64) {
	s := New([]int{1000, 1000, 24, 5}, func(Point) bool { return true }, seed)
	best = math.Inf(1)
	for range proposals {
		p := s.Propose()
		score := math.Hypot(float64(p[0]-700), float64(p[1]-700)) + float64(p[2]+p[3])
		s.Tell(p, score)
		points, best = append(points, p.key()), min(best, score)
	}
	return points, best
}

func TestASeedFixesTheSearchOnLongAxes(t *testing.T) {
	first, _ := explore(7, 150)
	again, _ := explore(7, 150)
	other, _ := explore(8, 150)
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Error("the points do not follow from the seed")
	}
}

func TestProposalsCloseInOnTheBest(t *testing.T) {
	sum := 0.0
	for seed := range uint64(10) {
		_, best := explore(seed, 200)
		sum += best
	}
	if sum/10 > 30 { // 200 points drawn at random come within about 50
		t.Errorf("the best point was %g from the lowest, on average", sum/10)
	}
}
