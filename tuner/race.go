package tuner

import (
	"context"
	"math"
	"slices"
	"time"

	"lbtune/results"
)

// The thresholds of the race and the confirmation.
const (
	// minGain is the least speed-up over the baseline that is worth a change,
	minGain = 0.01
	// and tieMargin the least by which one candidate beats another.
	tieMargin = 0.005
	// noiseMS is a difference that two copies of one code can show, from where each was loaded.
	noiseMS = 0.0003
	// workloadTolerance is how much a winner may slow any one workload.
	workloadTolerance = 0.02

	// minRaceRounds is the fewest that give a 95% interval. Before them, an entry is dropped only when its
	// best sample is behind the leader's worst by earlySlack over the square of the rounds.
	minRaceRounds = 6
	maxRaceRounds = 40
	earlySlack    = 0.2

	// The confirmation looks at its samples after firstLook rounds, the fewest that give an interval
	// of that confidence, and again at each doubling up to lastLook. The six looks together let noise
	// through in under 1 of 100 studies.
	confirmConfidence = 0.998
	firstLook         = 10
	lastLook          = 320
	// patience is how long either goes on past its fewest rounds for the sake of a close call.
	patience = 10 * time.Second
)

// round samples each entry once, in a new order, and gives the times in the order of entries, the
// baseline first. A round in which the baseline was off its level is run again, once.
func (f *field) round(ctx context.Context, entries []*entry, phase results.Phase) ([]times, error) {
	for again := false; ; again = true {
		round, from := make([]times, len(entries)), len(f.samples)
		for _, i := range f.random.Perm(len(entries)) {
			if entries[i].failure != nil {
				continue
			}
			var err error
			if round[i], err = f.sample(ctx, entries[i], phase); err != nil {
				return nil, err
			}
		}
		if !f.offLevel(round[0]) {
			return round, nil
		}
		if again || !f.clock.allows(len(entries)+2*firstLook) {
			// The new level is kept. Rounds are compared only within themselves, so it does no harm.
			f.level.times = round[0]
			return round, nil
		}
		for i := range f.samples[from:] {
			f.samples[from+i].Discarded = drifted
		}
		f.retaken[drifted] += len(f.samples) - from
	}
}

// race runs interleaved rounds until one code leads or those left are tied. It calls after each round.
func (f *field) race(ctx context.Context, after func(round int) error) error {
	for n, started := 1, time.Now(); n <= maxRaceRounds; n++ {
		running := f.running()
		if n > 1 && !f.clock.allows(len(running)+2*firstLook) {
			break
		}
		round, err := f.round(ctx, running, results.Race)
		if err != nil {
			return err
		}
		for i, e := range running {
			if e.failure == nil {
				e.raced = append(e.raced, round[i])
			}
		}
		settled := f.dropLosers()
		if err := after(n); err != nil {
			return err
		}
		if n >= minRaceRounds && (settled || time.Since(started) > patience) {
			break
		}
	}
	return nil
}

// running gives the baseline and the contenders that are still in the race.
func (f *field) running() []*entry {
	return slices.DeleteFunc(append([]*entry{f.baseline}, f.contenders...), func(e *entry) bool { return e.out })
}

// dropLosers takes out those clearly behind the leader, and reports whether the rest are known to tie with it.
func (f *field) dropLosers() (settled bool) {
	leader := f.fastest(f.running())
	lead := f.weightedRounds(leader.raced)
	n, margin := float64(len(lead)), f.margin(tieMargin)
	settled = true
	for _, e := range f.running() {
		own := f.weightedRounds(e.raced)
		behind := summarize(ratios(own, lead), 0.95)
		lost := behind.low > margin
		if n < minRaceRounds {
			lost = slices.Min(own) > slices.Max(lead)*(margin+earlySlack/(n*n))+2*f.level.spread
		}
		// The baseline stays, to show drift and to hold each workload against.
		e.out = lost && e != f.baseline
		settled = settled && (lost || behind.high <= margin)
	}
	return settled
}

// margin gives the ratio of times beyond which a difference is both the given part and more than noise.
func (f *field) margin(part float64) float64 {
	return 1 + max(part, noiseMS/f.weighted(f.level.times))
}

// fastest gives the entry with the lowest median among those that slow no workload, or else the baseline.
func (f *field) fastest(entries []*entry) *entry {
	best, bestMS := f.baseline, math.Inf(1)
	for _, e := range entries {
		if ms := summarize(f.weightedRounds(e.raced), 0.95).median; ms < bestMS && f.slowed(e.raced, f.baseline.raced) < 0 {
			best, bestMS = e, ms
		}
	}
	return best
}

// slowed gives a workload on which own is slower than the baseline by more than the tolerance, or -1.
func (f *field) slowed(own, baseline []times) int {
	for w := range f.workloads {
		usual := column(baseline, w)
		if summarize(ratios(column(own, w), usual), 0.95).median > 1+max(workloadTolerance, noiseMS/usual[0]) {
			return w
		}
	}
	return -1
}

// clearlyFaster reports whether a, which is still in the race, has beaten b.
func (f *field) clearlyFaster(a, b *entry) bool {
	if b.out || len(b.raced) == 0 {
		return true
	}
	return summarize(ratios(f.weightedRounds(b.raced), f.weightedRounds(a.raced)), 0.95).low > f.margin(tieMargin)
}

// confirmation is the winner against the baseline on fresh samples.
type confirmation struct {
	speedup interval
	holds   bool
	// rounds is under firstLook if time ran out or the winner failed. Slowed is as the method's.
	rounds, slowed int
}

// confirm times e against the baseline again, since the best of many noisy medians flatters itself.
func (f *field) confirm(ctx context.Context, e *entry) (confirmation, error) {
	pair, c := []*entry{f.baseline, e}, confirmation{slowed: -1}
	var baseline []times
	for look, started := firstLook, time.Now(); f.clock.allows(len(pair)); {
		round, err := f.round(ctx, pair, results.Confirm)
		if err != nil || e.failure != nil {
			return confirmation{slowed: -1}, err
		}
		baseline, e.confirmed = append(baseline, round[0]), append(e.confirmed, round[1])
		f.baseline.confirmed = append(f.baseline.confirmed, round[0])
		if len(baseline) < look {
			continue
		}
		gains := ratios(f.weightedRounds(baseline), f.weightedRounds(e.confirmed))
		strict := summarize(gains, confirmConfidence)
		c = confirmation{speedup: summarize(gains, 0.95), rounds: look, slowed: f.slowed(e.confirmed, baseline)}
		c.holds = strict.low > f.margin(minGain) && c.slowed < 0
		if look *= 2; c.holds || strict.high <= f.margin(minGain) || look > lastLook || time.Since(started) > patience {
			break
		}
	}
	return c, nil
}
