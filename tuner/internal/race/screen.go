package race

import (
	"cmp"
	"slices"
)

const (
	// screenSlack is how far behind the best a code may be and still enter the race.
	screenSlack = 1.25
	// timerMS is what a timer can add to one sample.
	timerMS = 0.002
	// One sample puts a code out only if it takes this many times the baseline's slowest, and this much longer.
	hopelessRatio, hopelessMS = 8, 15
	// MaxEntrants bounds the codes in a race, and so the length of a round.
	MaxEntrants = 32
)

// Pair is a sample of a code, and the baseline's time at that moment.
type Pair struct{ Own, Baseline Times }

// Screen is the few samples of a code from before the race.
type Screen []Pair

// Step is what to do with a screened code.
type Step int

// The steps.
const (
	Stay     Step = iota // it enters the race
	Resample             // too much would rest on its samples: take another, and sift again
	Leave                // it cannot win
)

// Hopeless reports whether one sample is so far beyond any noise that a second would be wasted.
func (r Rules) Hopeless(sample Times) bool {
	ms, slowest := r.Weighted(sample), r.Usual+r.Spread
	return ms > hopelessRatio*slowest && ms > slowest+hopelessMS
}

func (r Rules) scores(s Screen) []float64 {
	out := make([]float64, len(s))
	for i, p := range s {
		out[i] = r.Weighted(p.Own) / r.Weighted(p.Baseline)
	}
	return out
}

// Score is a code's time over the baseline's, by its best sample: a disturbance only ever adds time.
func (r Rules) Score(s Screen) float64 { return slices.Min(r.scores(s)) }

// Sift gives a step for each code. A code leaves only if two of its samples are far behind two of the best
// code's, or three where its samples or the baseline's have been far apart.
func (r Rules) Sift(codes []Screen) []Step {
	order := make([]int, len(codes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.Score(codes[a]), r.Score(codes[b])) })

	// The pace is the best that a code has shown twice, or once while nobody's place rests on it.
	pace, pacer := 1.0, -1
	for i, s := range codes {
		scores := slices.Sorted(slices.Values(r.scores(s)))
		// A code that slows some workload cannot win, so it must not set the pace.
		if shown := scores[min(1, len(s)-1)]; shown < pace && slices.Max(ratios(s[0].Own, s[0].Baseline)) <= 1+WorkloadTolerance {
			pace, pacer = shown, i
		}
	}
	steps, noise := make([]Step, len(codes)), (timerMS+2*r.Spread)/r.Usual
	for rank, i := range order {
		scores := r.scores(codes[i])
		best, needed := slices.Min(scores), 2
		if slices.Max(scores) > best*screenSlack || 1+r.Spread/r.Usual > screenSlack {
			needed = 3
		}
		switch {
		case rank < MaxEntrants && best <= pace*screenSlack+noise:
		case len(scores) < needed:
			steps[i] = Resample
		case pacer >= 0 && len(codes[pacer]) == 1:
			steps[pacer] = Resample
		default:
			steps[i] = Leave
		}
	}
	return steps
}
