package tuner

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"lbtune/measure"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

const (
	// levelSamples of the baseline set the level that later ones are held against.
	levelSamples = 3
	// The baseline has drifted when it is off its level by this part of it, and by more than timer noise.
	driftPart = 0.05
	driftMS   = 0.002
	// checkInterval is the least time between two looks at the baseline during the search.
	checkInterval = time.Second

	drifted = "the baseline's time drifted"
)

// level is how fast the baseline has lately been.
type level struct {
	times   race.Times
	checked time.Time
	// since holds the entries screened since the baseline was last seen at this level.
	since []*entry
}

// enterReference adds the candidate that the others are timed against. It is the first to enter.
func (f *field) enterReference(ctx context.Context, code measure.Code, c *results.Candidate) error {
	e, _ := f.join(code.Key, c)
	// In a resumed study other bounds may have brought its code already. It stands first for its samples.
	e.candidates = append([]*results.Candidate{c}, e.candidates[:len(e.candidates)-1]...)
	f.changed = append(f.changed, e)
	f.baseline, f.contenders = e, slices.DeleteFunc(f.contenders, func(other *entry) bool { return other == e })
	if _, err := f.prepare(ctx, e, code); err != nil {
		return err
	}
	started := time.Now()
	err := f.setLevel(ctx)
	f.clock.learn(time.Since(started) / levelSamples)
	return err
}

// enter adds a candidate to the field, and screens its code if that is new.
func (f *field) enter(ctx context.Context, code measure.Code, c *results.Candidate) error {
	e, isNew := f.join(code.Key, c)
	if f.changed = append(f.changed, e); !isNew {
		return nil
	}
	first, err := f.prepare(ctx, e, code)
	if first == nil {
		return err
	}
	if f.rules.Hopeless(first) {
		for w, ms := range first {
			f.record(e, w, results.Screen, ms, "")
		}
		e.screen = race.Screen{{Own: first, Baseline: f.level.times}}
		f.release(e)
		return nil
	}
	if err := f.screen(ctx, e); err != nil || e.failed() {
		return err
	}
	f.contenders, f.level.since = append(f.contenders, e), append(f.level.since, e)
	if len(f.level.since) >= race.MaxEntrants || time.Since(f.level.checked) > max(checkInterval, 10*f.clock.sampleCost) {
		return f.checkLevel(ctx)
	}
	return nil
}

// restore adds a candidate that an earlier run screened. Of those that share a code, one has the screen.
func (f *field) restore(key string, c *results.Candidate, s race.Screen) {
	if e, _ := f.join(key, c); len(s) > 0 && len(e.screen) == 0 {
		e.screen, e.output = s, c.Output
		f.contenders = append(f.contenders, e)
	}
}

// screen takes one more sample of e.
func (f *field) screen(ctx context.Context, e *entry) error {
	t, err := f.sample(ctx, e, results.Screen)
	if t != nil {
		e.screen = append(e.screen, race.Pair{Own: t, Baseline: f.level.times})
	}
	return err
}

func (f *field) setLevel(ctx context.Context) error {
	var rounds []race.Times
	for range levelSamples {
		t, err := f.sample(ctx, f.baseline, results.Screen)
		if err != nil {
			return err
		}
		rounds = append(rounds, t)
	}
	weighted := f.rules.Weighted
	slices.SortFunc(rounds, func(a, b race.Times) int { return cmp.Compare(weighted(a), weighted(b)) })
	f.level.times, f.level.checked = rounds[levelSamples/2], time.Now()
	f.rules.Usual, f.rules.Spread = weighted(f.level.times), weighted(rounds[levelSamples-1])-weighted(rounds[0])
	f.baseline.screen = race.Screen{{Own: f.level.times, Baseline: f.level.times}}
	return nil
}

// offLevel reports whether a time of the baseline's is too far from the level to be noise.
func (f *field) offLevel(t race.Times) bool {
	usual := f.rules.Weighted(f.level.times)
	return math.Abs(f.rules.Weighted(t)-usual) > max(driftPart*usual, driftMS, 3*f.rules.Spread)
}

// checkLevel looks at the baseline, screens the latest codes anew if it has moved, and then lets go of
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
			if e.loaded && f.offLevel(before) && f.clock.allows(confirmSamples) {
				f.retaken[drifted]++
				e.screen = nil
				if err := f.screen(ctx, e); err != nil {
					return err
				}
			}
		}
	}
	f.level.since, f.level.checked = nil, time.Now()
	for again := f.sift(); len(again) > 0 && f.clock.allows(len(again)+confirmSamples); again = f.sift() {
		for _, e := range again {
			if err := f.screen(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// sift lets go of the contenders that cannot win, and gives those of which it takes another sample to tell.
// One that the bench does not hold cannot give it, and is left to the race while there is room.
func (f *field) sift() (again []*entry) {
	f.contenders = slices.DeleteFunc(f.contenders, func(e *entry) bool { return e.failed() || !e.loaded && f.rules.Hopeless(f.atLevel(e.screen)) })
	slices.SortStableFunc(f.contenders, func(a, b *entry) int { return cmp.Compare(f.rules.Score(a.screen), f.rules.Score(b.screen)) })
	var screens []race.Screen
	for _, e := range f.contenders {
		screens = append(screens, e.screen)
	}
	var kept []*entry
	for i, step := range f.rules.Sift(screens) {
		switch e := f.contenders[i]; {
		case step == race.Resample && e.loaded:
			again, kept = append(again, e), append(kept, e)
		case step == race.Leave || len(kept) >= race.MaxEntrants && !e.loaded:
			f.release(e)
		default:
			kept = append(kept, e)
		}
	}
	f.contenders = kept
	return again
}

// atLevel gives the times that a screened code would take now, on this card.
func (f *field) atLevel(s race.Screen) race.Times {
	scaled := slices.Clone(f.level.times)
	for w := range scaled {
		scaled[w] *= f.rules.Score(s)
	}
	return scaled
}

// reopen forgets the race and picks the contenders anew from all that were screened.
func (f *field) reopen() {
	f.contenders = nil
	for _, key := range slices.Sorted(maps.Keys(f.entries)) {
		e := f.entries[key]
		if e.rounds = nil; e != f.baseline && len(e.screen) > 0 {
			f.contenders = append(f.contenders, e)
		}
	}
	f.sift()
}

// forgetLosers drops the entries that cannot win.
func (f *field) forgetLosers() {
	f.sift()
	maps.DeleteFunc(f.entries, func(_ string, e *entry) bool { return e != f.baseline && !slices.Contains(f.contenders, e) })
	maps.DeleteFunc(f.entryOf, func(_ *results.Candidate, e *entry) bool { return f.entries[e.code.Key] == nil })
}
