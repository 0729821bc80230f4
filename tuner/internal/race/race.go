package race

import (
	"math"
	"slices"
)

const (
	// MinRounds is the fewest that give a 95% interval.
	MinRounds = 6
	// Before them and from earlyRounds on, a code drops out only when its best sample is behind the
	// leader's worst by earlySlack over the square of the rounds.
	earlyRounds = 2
	earlySlack  = 0.2
	// Baseline is the baseline's number among the entrants.
	Baseline = 0
)

// Race is rounds of the codes that could still win. Entrants go by their number.
type Race struct {
	rules  Rules
	rounds [][]Times // by entrant
	out    []bool
	// Settled is set once more rounds would not change which code to confirm.
	Settled bool
}

// New starts a race of that many entrants, the baseline among them.
func New(rules Rules, entrants int) *Race {
	return &Race{rules: rules, rounds: make([][]Times, entrants), out: make([]bool, entrants)}
}

// Running gives the entrants that the next round must time. The baseline always is the first, to show drift
// and to hold each workload against.
func (r *Race) Running() []int {
	var running []int
	for i, out := range r.out {
		if !out {
			running = append(running, i)
		}
	}
	return running
}

// Rounds is how many there have been.
func (r *Race) Rounds() int { return len(r.rounds[Baseline]) }

// Withdraw takes out an entrant that failed, or that was not confirmed.
func (r *Race) Withdraw(entrant int) { r.out[entrant] = true }

// Add takes a round, with a sample for each of Running in that order, or nil for one that failed.
func (r *Race) Add(round []Times) {
	for i, entrant := range r.Running() {
		if round[i] == nil {
			r.Withdraw(entrant)
		} else {
			r.rounds[entrant] = append(r.rounds[entrant], round[i])
		}
	}
	leader, n := r.Fastest(r.Running()), r.Rounds()
	// The longer that two codes take to tell apart, the less it matters which is chosen.
	tie := r.rules.Margin(TieMargin * float64(n) / MinRounds)
	r.Settled = n >= MinRounds
	for _, entrant := range r.Running() {
		switch lost := r.lost(entrant, leader); {
		case entrant != Baseline && (lost || n >= MinRounds && !r.MayGain(entrant)):
			r.out[entrant] = true
		case !lost && r.behind(entrant, leader).High > tie:
			r.Settled = false
		}
	}
	r.Settled = r.Settled || n >= MinRounds && len(r.Running()) == 1
}

func (r *Race) lost(entrant, leader int) bool {
	n, margin := r.Rounds(), r.rules.Margin(TieMargin)
	if n >= MinRounds {
		return r.behind(entrant, leader).Low > margin
	}
	own, lead := r.weighted(entrant), r.weighted(leader)
	// Either code's own range shows the noise as well as the baseline's does.
	noise := 2 * max(r.rules.Spread, slices.Max(own)-slices.Min(own))
	return n >= earlyRounds && slices.Min(own) > slices.Max(lead)*(margin+earlySlack/float64(n*n))+noise
}

func (r *Race) weighted(entrant int) []float64 {
	out := make([]float64, len(r.rounds[entrant]))
	for i, t := range r.rounds[entrant] {
		out[i] = r.rules.Weighted(t)
	}
	return out
}

func (r *Race) behind(entrant, other int) Interval {
	return Median(r.rules.over(r.rounds[entrant], r.rounds[other]))
}

// Gain is the baseline's time over an entrant's, which must have run.
func (r *Race) Gain(entrant int) Interval { return r.behind(Baseline, entrant) }

// MayGain reports whether an entrant seems worth a change, or has yet to show that it is not.
func (r *Race) MayGain(entrant int) bool {
	gain := r.Gain(entrant)
	return gain.Mid > r.rules.Margin(MinGain) || gain.High > r.rules.sureMargin()
}

// Slowed gives a workload that an entrant slows by more than WorkloadTolerance, or -1.
func (r *Race) Slowed(entrant int) int { return r.rules.slowed(r.rounds[entrant], r.rounds[Baseline]) }

// Fastest gives the entrant with the lowest median among those that slow no workload, or else the baseline.
func (r *Race) Fastest(among []int) int {
	best, bestMS := Baseline, math.Inf(1)
	for _, entrant := range among {
		if ms := Median(r.weighted(entrant)).Mid; ms < bestMS && r.Slowed(entrant) < 0 {
			best, bestMS = entrant, ms
		}
	}
	return best
}

// Beats reports whether a is clearly faster than b. Both are still running.
func (r *Race) Beats(a, b int) bool { return r.behind(b, a).Low > r.rules.Margin(TieMargin) }

// Ties reports whether the rounds give no reason to prefer the leader to another entrant. Where noise is too
// large to prove a difference, one of more than MinGain between the medians still is a reason.
func (r *Race) Ties(entrant, leader int) bool {
	return !r.Beats(leader, entrant) && r.behind(entrant, leader).Mid <= r.rules.Margin(MinGain)
}
