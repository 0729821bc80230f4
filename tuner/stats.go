package tuner

import (
	"math"
	"slices"
)

// interval is a median with a range that holds the true one.
type interval struct{ median, low, high float64 }

// summarize gives the median and its interval at the given confidence, from the order of the values
// alone: times have long tails, and nothing here assumes a shape. With too few values for that
// confidence (under six at 95%), the interval is their whole range.
func summarize(values []float64, confidence float64) interval {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	// Leave out k values at each end, while the chance of k or fewer falling below the median stays small.
	k, logChance, tail := 0, -float64(n)*math.Ln2, 0.0
	for ; k < n/2; k++ {
		if tail += math.Exp(logChance); 2*tail > 1-confidence {
			break
		}
		logChance += math.Log(float64(n-k) / float64(k+1))
	}
	k = max(k-1, 0)
	return interval{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[k], sorted[n-1-k]}
}

// ratios gives a[i] / b[i] for the rounds that both took part in. Pairing cancels what drifts slowly.
func ratios(a, b []float64) []float64 {
	out := make([]float64, min(len(a), len(b)))
	for i := range out {
		out[i] = a[i] / b[i]
	}
	return out
}
