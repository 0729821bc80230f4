// Package search chooses which points of a grid to try: all in order, at random, or where goptuna's TPE
// expects the lowest score. It never lists the grid, never repeats a point, and knows nothing of kernels.
package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	// maxCounted is the largest grid that is walked to count its valid points.
	maxCounted = 1 << 21
	// maxDraws is how many random cells are tried before a grid is taken to have no point left.
	maxDraws = 1 << 18
)

// Point has one index an axis.
type Point []int

func (p Point) key() string { return fmt.Sprint([]int(p)) }

// Search hands out the valid points of a grid. It is not safe for concurrent use.
type Search struct {
	sizes  []int
	valid  func(Point) bool
	random *rand.Rand
	taken  map[string]bool
	count  int   // of valid points, or -1
	cursor Point // where Sweep goes on; nil at the end
	model  *model
}

// New makes a search over a grid with the given axis sizes. Neighbouring indexes should be alike.
func New(sizes []int, valid func(Point) bool, seed uint64) *Search {
	s := &Search{sizes: sizes, valid: valid, random: rand.New(rand.NewPCG(seed, 0)), taken: map[string]bool{}, model: newModel(sizes, seed)}
	cells := 1
	for _, size := range sizes {
		cells = min(cells*size, maxCounted+1)
	}
	if cells == 0 {
		return s
	}
	s.cursor = make(Point, len(sizes))
	if cells > maxCounted {
		s.count = -1
		return s
	}
	for p := make(Point, len(sizes)); p != nil; p = s.advance(p) {
		if valid(p) {
			s.count++
		}
	}
	return s
}

// Remaining gives how many valid points are not yet taken, or false if the grid is too large to count.
func (s *Search) Remaining() (int, bool) { return s.count - len(s.taken), s.count >= 0 }

// advance steps p like an odometer, the last axis fastest, and gives nil after the last cell.
func (s *Search) advance(p Point) Point {
	for axis := len(p) - 1; axis >= 0; axis-- {
		if p[axis]++; p[axis] < s.sizes[axis] {
			return p
		}
		p[axis] = 0
	}
	return nil
}

// Take claims p, and reports whether it was valid and free.
func (s *Search) Take(p Point) bool {
	if !s.valid(p) || s.taken[p.key()] {
		return false
	}
	s.taken[p.key()] = true
	return true
}

// Sweep takes the next free point in order. Like Random and Propose, it gives nil when there is none.
func (s *Search) Sweep() Point {
	for ; s.cursor != nil; s.cursor = s.advance(s.cursor) {
		if s.Take(s.cursor) {
			return slices.Clone(s.cursor)
		}
	}
	return nil
}

// Random takes a free point at random.
func (s *Search) Random() Point {
	left, counted := s.Remaining()
	if counted && left == 0 {
		return nil
	}
	p := make(Point, len(s.sizes))
	for range maxDraws {
		for axis, size := range s.sizes {
			p[axis] = s.random.IntN(size)
		}
		if s.Take(p) {
			return p
		}
	}
	if counted {
		return s.Sweep()
	}
	return nil
}

// Tell records the score of a taken point. Lower is better, and +Inf is a point that failed.
func (s *Search) Tell(p Point, score float64) { s.model.tell(p, score) }

// Propose takes a promising point. TPE judges each axis alone and soon repeats itself, so its suggestion
// moves to the nearest free point, and every other proposal is a neighbour of one of the best instead.
func (s *Search) Propose() Point {
	if !s.model.ready() {
		return s.Random()
	}
	var from Point
	if len(s.taken)%2 == 0 {
		from = s.model.leader(s.random)
	} else {
		from = s.model.suggest(s.random)
	}
	if p := s.near(from); p != nil {
		return p
	}
	return s.Random()
}

// near takes the first free point among ever longer random walks from p.
func (s *Search) near(from Point) Point {
	const triesAnAxis = 6
	for steps := range 2*len(from) + 1 {
		for range triesAnAxis * len(from) {
			p := slices.Clone(from)
			for range steps {
				s.step(p)
			}
			if s.Take(p) {
				return p
			}
		}
	}
	return nil
}

// step moves one axis, most often to a neighbouring index.
func (s *Search) step(p Point) {
	axis := s.random.IntN(len(p))
	if s.random.IntN(3) == 0 {
		p[axis] = s.random.IntN(s.sizes[axis])
	} else {
		p[axis] = min(max(p[axis]+2*s.random.IntN(2)-1, 0), s.sizes[axis]-1)
	}
}
