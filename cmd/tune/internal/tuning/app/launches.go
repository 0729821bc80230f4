package app

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"lbtune/cmd/tune/internal/inject"
	"lbtune/gpu"
	"lbtune/internal/capture"
)

const (
	// alikeRatio is how far apart the durations of two launches may be for one to stand for the other.
	alikeRatio = 3
	// leastLaunchShare is the part of a kernel's time below which a sort of launch gets no capture of its own.
	leastLaunchShare = 0.02
	// A first launch meets cold caches, and may take this much longer than those that repeat it.
	coldRatio, coldTime = 1.5, 20 * time.Microsecond
)

// representative is a launch to capture.
type representative struct {
	shape capture.Shape
	// later is how many launches of that shape come before it. A program's first steps are often unlike the
	// rest, so the like launch after early others is only a reserve.
	later, early int64
	// mean is its duration, and stands is the GPU time of all the launches that it stands for.
	mean, stands time.Duration
	// start is when the first like launch began.
	start time.Duration
}

// distance is below one for launches that a bound should affect alike.
func (r representative) distance(other representative) float64 {
	d := math.Abs(math.Log(float64(r.mean)/float64(other.mean))) / math.Log(alikeRatio)
	if a, b := r.shape, other.shape; a.Block != b.Block || a.SharedBytes != b.SharedBytes || a.Cooperative != b.Cooperative {
		d++
	}
	return d
}

// representatives picks up to most of the sorts of launch, each unlike the others.
func representatives(sorts []representative, total time.Duration, most int) []representative {
	var picks []representative
	for _, s := range sorts {
		covered := slices.ContainsFunc(picks, func(p representative) bool { return p.distance(s) < 1 })
		if len(picks) == 0 || len(picks) < most && !covered && s.stands.Seconds() >= leastLaunchShare*total.Seconds() {
			picks = append(picks, s)
		}
	}
	return picks
}

// weights gives each pick the time of the sorts nearest to it. A candidate's time is a weighted sum of
// durations, so a weight is that time in launches of the pick, and the sum is the time of a mean launch.
func weights(picks, sorts []representative) []float64 {
	list, sum := make([]float64, len(picks)), 0.0
	for _, s := range sorts {
		nearest := slices.MinFunc(picks, func(a, b representative) int { return cmp.Compare(a.distance(s), b.distance(s)) })
		launches := s.stands.Seconds() / nearest.mean.Seconds()
		list[slices.Index(picks, nearest)] += launches
		sum += launches
	}
	for i := range list {
		list[i] /= sum
	}
	return list
}

// sortsOfLaunch joins launches that differ only in their grid and within a power of two of duration. Each
// sort is stood for by the heaviest of its early bins, so that the capturing run is short, and the heaviest sort comes first. Graph nodes are left out.
func sortsOfLaunch(k *inject.Kernel) []representative {
	var bins []representative
	for _, s := range k.Series {
		for _, b := range s.Bins {
			if !s.Graph {
				bins = append(bins, representative{s.Shape, b.Later, earliestLike(s, b), b.Mean(), b.Time, b.Start})
			}
		}
	}
	heaviestFirst := func(a, b representative) int { return cmp.Compare(b.stands, a.stands) }
	slices.SortStableFunc(bins, heaviestFirst)
	if len(bins) > 0 {
		first := slices.MinFunc(bins, func(a, b representative) int { return cmp.Compare(a.start, b.start) }).start
		slices.SortStableFunc(bins, func(a, b representative) int {
			return cmp.Compare((a.start-first)/time.Second, (b.start-first)/time.Second)
		})
	}

	type key struct {
		shape capture.Shape
		order int
	}
	var sorts []representative
	places := map[key]int{}
	for _, b := range bins {
		id := key{b.shape, bits.Len64(uint64(b.mean))}
		id.shape.Grid = gpu.Dim{}
		if place, ok := places[id]; ok {
			sorts[place].stands += b.stands
		} else {
			places[id], sorts = len(sorts), append(sorts, b)
		}
	}
	slices.SortStableFunc(sorts, heaviestFirst)
	return sorts
}

// earliestLike prefers the very first launch of a series to the bin's own. A program that repeats a launch to
// time it leaves the output as it was, and only the first has an output to check.
func earliestLike(s inject.Series, b inject.Bin) int64 {
	for _, first := range s.Bins {
		slow, fast := max(first.Mean(), b.Mean()), min(first.Mean(), b.Mean())
		if first.First == 0 && (slow.Seconds() <= coldRatio*fast.Seconds() || first.Mean() > b.Mean() && slow-fast <= coldTime) {
			return 0
		}
	}
	return b.First
}

// launchesSeen gives each block and shared size that a kernel ran with, at its largest grid.
func launchesSeen(k *inject.Kernel) []gpu.Launch {
	largest := map[gpu.Launch]gpu.Launch{}
	for _, s := range k.Series {
		key := s.Launch()
		key.Grid = gpu.Dim{}
		if known, ok := largest[key]; !ok || s.Grid.Count() > known.Grid.Count() {
			largest[key] = s.Launch()
		}
	}
	return slices.SortedFunc(maps.Values(largest), func(a, b gpu.Launch) int {
		return cmp.Or(b.Block.Count()-a.Block.Count(), slices.Compare(a.Block[:], b.Block[:]), b.SharedBytes-a.SharedBytes, b.Grid.Count()-a.Grid.Count())
	})
}

// everyLaunch gives each block and grid that a kernel ran with, the heaviest first.
func everyLaunch(k *inject.Kernel) []gpu.Launch {
	times := map[gpu.Launch]time.Duration{}
	for _, s := range k.Series {
		times[s.Launch()] += 0 // even if none of its launches finished
		for _, b := range s.Bins {
			times[s.Launch()] += b.Time
		}
	}
	return slices.SortedFunc(maps.Keys(times), func(a, b gpu.Launch) int {
		return cmp.Or(cmp.Compare(times[b], times[a]), slices.Compare(a.Grid[:], b.Grid[:]))
	})
}
