package race

import (
	"math"
	"slices"
)

// Interval is an estimate with a range that holds the true value at 95% confidence.
type Interval struct{ Mid, Low, High float64 }

// Median gives the median and its interval from the order of the values alone: times have long tails,
// and nothing here assumes a shape. Under six values, the interval is their whole range.
func Median(values []float64) Interval {
	const confidence = 0.95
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
	return Interval{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[k], sorted[n-1-k]}
}

// ratios gives a[i] / b[i] for the rounds that both took part in. Pairing cancels what drifts slowly.
func ratios(a, b []float64) []float64 {
	out := make([]float64, min(len(a), len(b)))
	for i := range out {
		out[i] = a[i] / b[i]
	}
	return out
}

// evidence is how much likelier that many wins are if a round is usually won than if it is a toss-up,
// averaged over a few meanings of "usually". If rounds are toss-ups or worse, the chance that it ever
// reaches x is at most 1/x (Ville's inequality), so it may be looked at after every round.
func evidence(wins, rounds int) float64 {
	sum := 0.0
	for _, c := range [...]struct{ chance, weight float64 }{{0.56, 0.1}, {0.65, 0.1}, {0.78, 0.1}, {0.9, 0.1}, {0.995, 0.6}} {
		sum += c.weight * math.Exp(float64(wins)*math.Log(2*c.chance)+float64(rounds-wins)*math.Log(2-2*c.chance))
	}
	return sum
}

func countOver(values []float64, limit float64) (n int) {
	for _, v := range values {
		if v > limit {
			n++
		}
	}
	return n
}
