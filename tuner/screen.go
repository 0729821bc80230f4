package tuner

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"lbtune/internal/order"
	"lbtune/measure"
	"lbtune/results"
)

const (
	// A first run this many times the baseline's, and this much longer, is not worth a second.
	hopelessRatio = 3
	hopelessMS    = 15
	// A code whose one sample is this far behind the best does not enter the race.
	screenSlack = 1.25
	// maxContenders bounds the codes held on the GPU, and so the length of a round.
	maxContenders = 32

	// levelSamples of the baseline set the level that later ones are held against.
	levelSamples = 3
	// The baseline has drifted when it is off its level by this part of it, and by more than timer noise.
	driftPart = 0.05
	driftMS   = 0.002
	// checkInterval is the least time between two looks at the baseline during the search.
	checkInterval = time.Second

	drifted = "the baseline's time drifted"
)

// screen is a code's time in the search, beside the baseline's at that moment.
type screen struct{ own, baseline times }

// level is how fast the baseline has lately been.
type level struct {
	times times
	// spread is the range of the samples that set it, weighted.
	spread  float64
	checked time.Time
	// since holds the entries screened since the baseline was last seen at this level.
	since []*entry
}

// enter adds a candidate to the field, and screens its code if that is new. The first is the baseline.
func (f *field) enter(ctx context.Context, code measure.Code, c *results.Candidate) error {
	e, isNew := f.join(code.Key, c)
	f.changed = append(f.changed, e)
	if c.Baseline {
		return f.enterBaseline(ctx, e, code)
	}
	if !isNew {
		return nil
	}
	first, err := f.prepare(ctx, e, code)
	if first == nil {
		return err
	}
	if ms, usual := f.weighted(first), f.weighted(f.level.times); ms > hopelessRatio*usual && ms > usual+hopelessMS {
		for w, ms := range first {
			f.record(e, w, results.Screen, ms, "")
		}
		e.screen = screen{first, f.level.times}
		f.release(e)
		return nil
	}
	if err := f.screen(ctx, e); err != nil || e.failure != nil {
		return err
	}
	f.contenders, f.level.since = append(f.contenders, e), append(f.level.since, e)
	if len(f.level.since) >= maxContenders || time.Since(f.level.checked) > max(checkInterval, 10*f.clock.sampleCost) {
		return f.checkLevel(ctx)
	}
	return nil
}

func (f *field) enterBaseline(ctx context.Context, e *entry, code measure.Code) error {
	// In a resumed study other bounds may have brought its code already. It stands first for its samples.
	slices.SortStableFunc(e.candidates, func(a, b *results.Candidate) int { return order.FalseFirst(!a.Baseline, !b.Baseline) })
	f.baseline, f.contenders = e, slices.DeleteFunc(f.contenders, func(other *entry) bool { return other == e })
	if _, err := f.prepare(ctx, e, code); err != nil {
		return err
	}
	started := time.Now()
	err := f.setLevel(ctx)
	f.clock.learn(time.Since(started) / levelSamples)
	return err
}

// restore adds a candidate that an earlier run screened. Of those that share a code, one has the screen.
func (f *field) restore(key string, c *results.Candidate, s screen) {
	if e, _ := f.join(key, c); s.own != nil && e.screen.own == nil && !slices.Contains(s.baseline, 0) {
		e.screen, e.output = s, c.Output
		f.contenders = append(f.contenders, e)
	}
}

func (f *field) screen(ctx context.Context, e *entry) error {
	t, err := f.sample(ctx, e, results.Screen)
	e.screen = screen{t, f.level.times}
	return err
}

// score is a screened entry's time over the baseline's.
func (f *field) score(e *entry) float64 {
	return f.weighted(e.screen.own) / f.weighted(e.screen.baseline)
}

func (f *field) setLevel(ctx context.Context) error {
	var rounds []times
	for range levelSamples {
		t, err := f.sample(ctx, f.baseline, results.Screen)
		if err != nil {
			return err
		}
		rounds = append(rounds, t)
	}
	slices.SortFunc(rounds, func(a, b times) int { return cmp.Compare(f.weighted(a), f.weighted(b)) })
	f.level.times, f.level.checked = rounds[levelSamples/2], time.Now()
	f.level.spread = f.weighted(rounds[levelSamples-1]) - f.weighted(rounds[0])
	f.baseline.screen = screen{f.level.times, f.level.times}
	return nil
}

// offLevel reports whether a time of the baseline's is too far from the level to be noise.
func (f *field) offLevel(t times) bool {
	usual := f.weighted(f.level.times)
	return math.Abs(f.weighted(t)-usual) > max(driftPart*usual, driftMS, 3*f.level.spread)
}

// checkLevel looks at the baseline, screens the latest codes again if it has moved, and then lets go of
// those that cannot win.
func (f *field) checkLevel(ctx context.Context) error {
	t, err := f.sample(ctx, f.baseline, results.Screen)
	if err != nil {
		return err
	}
	if before := f.level.times; f.offLevel(t) {
		if err := f.setLevel(ctx); err != nil {
			return err
		}
		for _, e := range f.level.since {
			if e.loaded && f.offLevel(before) && f.clock.allows(2*firstLook) {
				f.retaken[drifted]++
				if err := f.screen(ctx, e); err != nil {
					return err
				}
			}
		}
	}
	f.level.since, f.level.checked = nil, time.Now()
	f.trim()
	return nil
}

// reopen forgets the race and picks the contenders anew from all that were screened.
func (f *field) reopen() {
	f.contenders = nil
	for _, key := range slices.Sorted(maps.Keys(f.entries)) {
		e := f.entries[key]
		if e.raced, e.confirmed, e.out = nil, nil, e.failed(); e != f.baseline && e.screen.own != nil {
			f.contenders = append(f.contenders, e)
		}
	}
	f.trim()
}

// forgetLosers drops the entries that cannot win.
func (f *field) forgetLosers() {
	f.trim()
	maps.DeleteFunc(f.entries, func(_ string, e *entry) bool { return e != f.baseline && !slices.Contains(f.contenders, e) })
	maps.DeleteFunc(f.entryOf, func(_ *results.Candidate, e *entry) bool { return f.entries[e.code.Key] == nil })
}

func (f *field) trim() {
	f.contenders = slices.DeleteFunc(f.contenders, (*entry).failed)
	slices.SortStableFunc(f.contenders, func(a, b *entry) int { return cmp.Compare(f.score(a), f.score(b)) })
	// A code that slows some workload cannot win, so it must not set the pace.
	slowest := func(e *entry) float64 { return slices.Max(ratios(e.screen.own, e.screen.baseline)) }
	best := 1.0
	for _, e := range f.contenders {
		if slowest(e) <= 1+workloadTolerance {
			best = min(best, f.score(e))
		}
	}
	noise := (driftMS + 2*f.level.spread) / f.weighted(f.level.times)
	kept := 0
	f.contenders = slices.DeleteFunc(f.contenders, func(e *entry) bool {
		if kept < maxContenders && f.score(e) <= best*screenSlack+noise {
			kept++
			return false
		}
		f.release(e)
		return true
	})
}
