package field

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
	// LevelSamples of the baseline set the level that later ones are held against.
	LevelSamples = 3
	// The baseline has drifted when it is off its level by this part of it, and by more than timer noise.
	driftPart = 0.05
	driftMS   = 0.002
	// checkInterval is the least time between two looks at the baseline during the search.
	checkInterval = time.Second

	// Drifted is why a sample was discarded while the baseline was off its level.
	Drifted = "the baseline's time drifted"
)

// level is how fast the baseline has lately been.
type level struct {
	times   race.Times
	checked time.Time
	// since holds the entries screened since the baseline was last seen at this level.
	since []*Entry
}

// EnterReference adds the candidate that the others are timed against. It is the first to enter.
func (f *Field) EnterReference(ctx context.Context, code measure.Code, c *results.Candidate) error {
	e, _ := f.Join(code.Key, c)
	// In a resumed study other bounds may have brought its code already. It stands first for its samples.
	e.Candidates = append([]*results.Candidate{c}, e.Candidates[:len(e.Candidates)-1]...)
	f.changed = append(f.changed, e)
	f.Baseline, f.Contenders = e, slices.DeleteFunc(f.Contenders, func(other *Entry) bool { return other == e })
	if _, err := f.Prepare(ctx, e, code); err != nil {
		return err
	}
	started := time.Now()
	err := f.setLevel(ctx)
	f.Clock.Learn(time.Since(started) / LevelSamples)
	return err
}

// Enter adds a candidate to the field, and screens its code if that is new.
func (f *Field) Enter(ctx context.Context, code measure.Code, c *results.Candidate) error {
	e, isNew := f.Join(code.Key, c)
	if f.changed = append(f.changed, e); !isNew {
		return nil
	}
	first, err := f.Prepare(ctx, e, code)
	if first == nil {
		return err
	}
	if f.Rules.Hopeless(first) {
		for w, ms := range first {
			f.record(e, w, results.Screen, ms, "")
		}
		e.Screen = race.Screen{{Own: first, Baseline: f.level.times}}
		f.Release(e)
		return nil
	}
	if err := f.screen(ctx, e); err != nil || e.Failed() {
		return err
	}
	f.Contenders, f.level.since = append(f.Contenders, e), append(f.level.since, e)
	if len(f.level.since) >= race.MaxEntrants || time.Since(f.level.checked) > max(checkInterval, 10*f.Clock.SampleCost) {
		return f.CheckLevel(ctx)
	}
	return nil
}

// Restore adds a candidate that an earlier run screened. Of those that share a code, one has the screen.
func (f *Field) Restore(key string, c *results.Candidate, s race.Screen) {
	if e, _ := f.Join(key, c); len(s) > 0 && len(e.Screen) == 0 {
		e.Screen, e.output = s, c.Output
		f.Contenders = append(f.Contenders, e)
	}
}

// screen takes one more sample of e.
func (f *Field) screen(ctx context.Context, e *Entry) error {
	t, err := f.sample(ctx, e, results.Screen)
	if t != nil {
		e.Screen = append(e.Screen, race.Pair{Own: t, Baseline: f.level.times})
	}
	return err
}

func (f *Field) setLevel(ctx context.Context) error {
	var rounds []race.Times
	for range LevelSamples {
		t, err := f.sample(ctx, f.Baseline, results.Screen)
		if err != nil {
			return err
		}
		rounds = append(rounds, t)
	}
	weighted := f.Rules.Weighted
	slices.SortFunc(rounds, func(a, b race.Times) int { return cmp.Compare(weighted(a), weighted(b)) })
	f.level.times, f.level.checked = rounds[LevelSamples/2], time.Now()
	f.Rules.Usual, f.Rules.Spread = weighted(f.level.times), weighted(rounds[LevelSamples-1])-weighted(rounds[0])
	f.Baseline.Screen = race.Screen{{Own: f.level.times, Baseline: f.level.times}}
	return nil
}

// offLevel reports whether a time of the baseline's is too far from the level to be noise.
func (f *Field) offLevel(t race.Times) bool {
	usual := f.Rules.Weighted(f.level.times)
	return math.Abs(f.Rules.Weighted(t)-usual) > max(driftPart*usual, driftMS, 3*f.Rules.Spread)
}

// CheckLevel looks at the baseline, screens the latest codes anew if it has moved, and then lets go of
// those that cannot win.
func (f *Field) CheckLevel(ctx context.Context) error {
	t, err := f.sample(ctx, f.Baseline, results.Screen)
	if err != nil {
		return err
	}
	if before := f.level.times; f.offLevel(t) {
		if err := f.setLevel(ctx); err != nil {
			return err
		}
		for _, e := range f.level.since {
			if e.Loaded && f.offLevel(before) && f.Clock.Allows(ConfirmSamples) {
				f.retaken[Drifted]++
				e.Screen = nil
				if err := f.screen(ctx, e); err != nil {
					return err
				}
			}
		}
	}
	f.level.since, f.level.checked = nil, time.Now()
	for again := f.Sift(); len(again) > 0 && f.Clock.Allows(len(again)+ConfirmSamples); again = f.Sift() {
		for _, e := range again {
			if err := f.screen(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// Sift lets go of the contenders that cannot win, and gives those of which it takes another sample to tell.
// One that the bench does not hold cannot give it, and is left to the race while there is room.
func (f *Field) Sift() (again []*Entry) {
	f.Contenders = slices.DeleteFunc(f.Contenders, func(e *Entry) bool { return e.Failed() || !e.Loaded && f.Rules.Hopeless(f.atLevel(e.Screen)) })
	slices.SortStableFunc(f.Contenders, func(a, b *Entry) int { return cmp.Compare(f.Rules.Score(a.Screen), f.Rules.Score(b.Screen)) })
	var screens []race.Screen
	for _, e := range f.Contenders {
		screens = append(screens, e.Screen)
	}
	var kept []*Entry
	for i, step := range f.Rules.Sift(screens) {
		switch e := f.Contenders[i]; {
		case step == race.Resample && e.Loaded:
			again, kept = append(again, e), append(kept, e)
		case step == race.Leave || len(kept) >= race.MaxEntrants && !e.Loaded:
			f.Release(e)
		default:
			kept = append(kept, e)
		}
	}
	f.Contenders = kept
	return again
}

// atLevel gives the times that a screened code would take now, on this card.
func (f *Field) atLevel(s race.Screen) race.Times {
	scaled := slices.Clone(f.level.times)
	for w := range scaled {
		scaled[w] *= f.Rules.Score(s)
	}
	return scaled
}

// Reopen forgets the race and picks the contenders anew from all that were screened.
func (f *Field) Reopen() {
	f.Contenders = nil
	for _, key := range slices.Sorted(maps.Keys(f.Entries)) {
		e := f.Entries[key]
		if e.rounds = nil; e != f.Baseline && len(e.Screen) > 0 {
			f.Contenders = append(f.Contenders, e)
		}
	}
	f.Sift()
}

// ForgetLosers drops the entries that cannot win.
func (f *Field) ForgetLosers() {
	f.Sift()
	maps.DeleteFunc(f.Entries, func(_ string, e *Entry) bool { return e != f.Baseline && !slices.Contains(f.Contenders, e) })
	maps.DeleteFunc(f.EntryOf, func(_ *results.Candidate, e *Entry) bool { return f.Entries[e.Code.Key] == nil })
}

// Shortlist keeps at most that many contenders, of those that were screened as no slower than the baseline.
func (f *Field) Shortlist(most int) {
	f.Sift()
	for i, e := range slices.Backward(f.Contenders) {
		if i >= most || f.Rules.Score(e.Screen) > 1 {
			f.Release(e)
			f.Contenders = f.Contenders[:i]
		}
	}
	f.level.since = nil
}
