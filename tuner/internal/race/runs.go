package race

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// FewestRuns of each code give an interval.
	FewestRuns = 2
	// runConfidence is that of the interval which must lie past MinGain for a code to be faster.
	runConfidence = 0.999
	// unseenNoise, over the number of runs of a code, is added to the noise that the runs show. A few runs
	// can agree closely by chance.
	unseenNoise = 0.02
	// MinorGain is the most that may be missed where it would save less than TieMargin of the program's time. Among
	// many such codes one is often near sureGain, and would keep the whole program running.
	MinorGain = 0.03
)

// Runs compares a code with the baseline by the total time of its launches in whole runs of a program, which
// should alternate. The launches of one process share its clocks and its layout of memory, so only the
// differences between runs show the noise. A run sums many launches and few runs can be had, so this is
// Student's test on the logarithms, where a Confirmation would count rounds won.
type Runs struct{ Baseline, Own []float64 }

// Gain is the baseline's time over the code's. With one run of either, the interval is only that figure.
func (r Runs) Gain() Interval { return r.gain(0.95) }

func (r Runs) gain(confidence float64) Interval {
	baseline, baselineSquares := logMean(r.Baseline)
	own, ownSquares := logMean(r.Own)
	a, b, reach := float64(len(r.Baseline)), float64(len(r.Own)), 0.0
	if min(a, b) >= FewestRuns {
		unseen, freedom := unseenNoise/min(a, b), a+b-2
		variance := (baselineSquares + ownSquares + unseen*unseen) / freedom
		reach = distuv.StudentsT{Sigma: math.Sqrt(variance * (1/a + 1/b)), Nu: freedom}.Quantile((1 + confidence) / 2)
	}
	return Interval{math.Exp(baseline - own), math.Exp(baseline - own - reach), math.Exp(baseline - own + reach)}
}

// logMean gives the mean of the logarithms, and the sum of their squared distances from it.
func logMean(values []float64) (mean, squares float64) {
	logs := make([]float64, len(values))
	for i, v := range values {
		logs[i] = math.Log(v)
	}
	return stat.Mean(logs, nil), stat.PopVariance(logs, nil) * float64(len(logs))
}

// Decision is the answer so far, for a baseline that takes that share of the program's time.
func (r Runs) Decision(share float64) Decision {
	if min(len(r.Baseline), len(r.Own)) < FewestRuns {
		return Undecided
	}
	switch gain := r.Gain(); {
	case r.gain(runConfidence).Low > 1+MinGain:
		return Faster
	case gain.High <= 1+sureGain && gain.Low <= 1+MinGain, gain.High <= 1+MinorGain && share*MinorGain <= TieMargin:
		return NoFaster
	}
	return Undecided
}

// Lead sifts codes of which each has had a run or two. It gives those that are tied for the lead and may gain on the
// baseline, and those that should first have another run, since they are behind by no more than runs have differed.
func Lead(baseline []float64, codes [][]float64) (leaders, again []int) {
	noise, best := slices.Max(baseline)/slices.Min(baseline)-1, math.Inf(1)
	for _, runs := range codes {
		noise, best = max(noise, slices.Max(runs)/slices.Min(runs)-1), min(best, slices.Min(runs))
	}
	mayGain := func(ms float64) bool { return ms*(1+MinGain) < slices.Min(baseline)*(1+2*noise) }
	for i, runs := range codes {
		switch ms := slices.Min(runs); {
		case !mayGain(ms):
		case ms <= best*(1+TieMargin):
			leaders = append(leaders, i)
		case len(runs) == 1 && ms <= best*(1+3*noise):
			again = append(again, i)
		}
	}
	return leaders, again
}
