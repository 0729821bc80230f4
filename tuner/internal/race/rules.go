// Package race decides which of several codes is fastest, and whether it truly beats the baseline. It takes
// times that were observed side by side and returns decisions, and knows no GPU, clock, store or compiler.
//
// Codes pass through up to three stages. [Rules.Sift] drops those that are far behind on a sample or two. A
// [Race] runs the rest in rounds until one leads. A [Confirmation] then times the leader against the
// baseline afresh, since the best of many noisy medians flatters itself. Where an observation is a whole
// run of a program and only a few can be had, [Runs] confirms in its place.
package race

const (
	// MinGain is the least speed-up over the baseline that is worth a change.
	MinGain = 0.01
	// sureGain is the least that must not be missed. Between the two either answer will do, and without
	// such a gap a gain of exactly MinGain would be sampled for ever.
	sureGain = 0.02
	// TieMargin is the least by which one code beats another.
	TieMargin = 0.005
	// WorkloadTolerance is how much a winner may slow any one workload.
	WorkloadTolerance = 0.02
	// noiseMS is a difference that two copies of one code can show, from where each was loaded.
	noiseMS = 0.0003
)

// Times is one sample of a code: a time on each workload, in milliseconds.
type Times []float64

// Rules say how to weigh a study's times.
type Rules struct {
	// Weights has each workload's share in a code's time.
	Weights []float64
	// Usual is the baseline's weighted time, and Spread how far apart its samples have been.
	Usual, Spread float64
}

// Weighted gives the one time that codes are ranked by.
func (r Rules) Weighted(t Times) float64 {
	sum := 0.0
	for i, weight := range r.Weights {
		sum += weight * t[i]
	}
	return sum
}

// Margin gives the ratio of times beyond which a difference is both the given part and more than noise.
func (r Rules) Margin(part float64) float64 { return 1 + max(part, noiseMS/r.Usual) }

// sureMargin is as far past the margin of MinGain as sureGain is past MinGain.
func (r Rules) sureMargin() float64 { return r.Margin(MinGain) + sureGain - MinGain }

// Column gives the times on one workload.
func Column(rounds []Times, workload int) []float64 {
	out := make([]float64, len(rounds))
	for i, t := range rounds {
		out[i] = t[workload]
	}
	return out
}

// over gives a's weighted time over b's, round by round.
func (r Rules) over(a, b []Times) []float64 {
	out := make([]float64, min(len(a), len(b)))
	for i := range out {
		out[i] = r.Weighted(a[i]) / r.Weighted(b[i])
	}
	return out
}

// slowed gives a workload on which own is slower than the baseline by more than the tolerance, or -1.
// A lone workload is left to the comparison of weighted times.
func (r Rules) slowed(own, baseline []Times) int {
	if len(r.Weights) == 1 || len(own) == 0 {
		return -1
	}
	for w := range r.Weights {
		usual := Column(baseline, w)
		if Median(ratios(Column(own, w), usual)).Mid > 1+max(WorkloadTolerance, noiseMS/usual[0]) {
			return w
		}
	}
	return -1
}

// Decision is the answer to whether a code beats the baseline.
type Decision int

// The decisions.
const (
	Undecided Decision = iota // more samples are needed
	Faster                    // it gains more than MinGain
	NoFaster                  // it gains nothing that is worth a change
)
