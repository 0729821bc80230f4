package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"lbtune/gpu"
	"lbtune/tuner/internal/search"
)

// Shapes is the other blocks into which a kernel's launches can be cut, with no thread added or lost.
type Shapes struct {
	From gpu.Dim
	// Launches are those that have that block.
	Launches []gpu.Launch
	// sizes has the choices on each axis, in rising order.
	sizes [3][]int
	warp  int
}

// NewShapes keeps the block's size on each axis on which the kernel depends on it.
func NewShapes(arch gpu.Arch, from gpu.Dim, launches []gpu.Launch, dependence [3]string) *Shapes {
	s := &Shapes{From: from.Axes(), warp: arch.WarpSize()}
	s.Launches = slices.DeleteFunc(slices.Clone(launches), func(l gpu.Launch) bool { return l.Block.Axes() != s.From })
	for axis, own := range s.From {
		for size := 1; size <= [3]int{gpu.MaxBlockThreads, gpu.MaxBlockThreads, 64}[axis]; size++ {
			low, high := min(size, own), max(size, own)
			usual := isPowerOfTwo(size) || high%low == 0 && isPowerOfTwo(high/low)
			if size == own || usual && dependence[axis] == "" {
				s.sizes[axis] = append(s.sizes[axis], size)
			}
		}
	}
	return s
}

func isPowerOfTwo(n int) bool { return bits.OnesCount(uint(n)) == 1 }

// allows takes a block that fills every launch exactly, fills its warps as well as the present one, and does not
// cut rows so short that a warp's loads scatter.
func (s *Shapes) allows(block gpu.Dim) bool {
	const shortestRow = 4
	filled := func(d gpu.Dim) float64 { return float64(d.Count()) / float64((d.Count()+s.warp-1)/s.warp*s.warp) }
	return block != s.From && filled(block) >= filled(s.From) && block[0] >= min(s.From[0], shortestRow) &&
		!slices.ContainsFunc(s.Launches, func(l gpu.Launch) bool {
			_, ok := l.WithBlock(block)
			return !ok
		})
}

// BlockAt gives the block of a point.
func (s *Shapes) BlockAt(at search.Point) gpu.Dim {
	return gpu.Dim{s.sizes[0][at[0]], s.sizes[1][at[1]], s.sizes[2][at[2]]}
}

// NewSearch gives a search of the blocks.
func (s *Shapes) NewSearch() *search.Search {
	return search.New([]int{len(s.sizes[0]), len(s.sizes[1]), len(s.sizes[2])}, func(at search.Point) bool { return s.allows(s.BlockAt(at)) }, 0)
}

// All gives every point. The likeliest of each number of threads comes first, so that a short search has them all.
func (s *Shapes) All() (points []search.Point) {
	for sweep, at := s.NewSearch(), (search.Point)(nil); ; points = append(points, at) {
		if at = sweep.Sweep(); at == nil {
			break
		}
	}
	// Most kernels do well with 128 threads, in rows of a warp or more.
	oddness := func(at search.Point) float64 {
		block := s.BlockAt(at)
		row := math.Log2(float64(block[0]) / float64(s.warp))
		return math.Abs(math.Log2(float64(block.Count())/128)) + max(-2*row, row/2) + math.Log2(float64(block[2]))/4
	}
	slices.SortStableFunc(points, func(a, b search.Point) int { return cmp.Compare(oddness(a), oddness(b)) })
	var first, rest []search.Point
	seen := map[int]bool{}
	for _, at := range points {
		if threads := s.BlockAt(at).Count(); seen[threads] {
			rest = append(rest, at)
		} else {
			first, seen[threads] = append(first, at), true
		}
	}
	return append(first, rest...)
}

// Reshape gives launches with a block in the place of that of the first, which must fill each that has it.
func Reshape(launches []gpu.Launch, block gpu.Dim) []gpu.Launch {
	changed := slices.Clone(launches)
	for i, l := range launches {
		if l.Block.Axes() == launches[0].Block.Axes() {
			changed[i], _ = l.WithBlock(block)
		}
	}
	return changed
}
