package tuner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/results"
)

// shortlistLength is how many candidates an untimed study recommends.
const shortlistLength = 6

// decide gives the verdict on the candidates that the search left.
func (r *run) decide(ctx context.Context) (*results.Verdict, error) {
	baseline := r.candidates[0]
	r.warnOfIdleParams()
	if r.field == nil {
		if r.noEffect() {
			return &results.Verdict{Kind: results.NoEffect, Winner: baseline.ID, Reason: r.reasonNoEffect()}, nil
		}
		list := r.shortlist()
		verdict := &results.Verdict{Kind: results.Shortlist, Reason: r.reasonShortlist(list)}
		for _, c := range list {
			verdict.Shortlist = append(verdict.Shortlist, c.ID)
		}
		return verdict, nil
	}
	winner, c, err := r.contest(ctx)
	if err = errors.Join(err, r.flush(ctx)); err != nil {
		return nil, err
	}
	verdict := &results.Verdict{Kind: results.Keep, Winner: baseline.ID, Speedup: 1, SpeedupLow: 1, SpeedupHigh: 1}
	switch {
	case c.holds:
		verdict = &results.Verdict{Kind: results.Improved, Winner: winner.ID, Reason: r.reasonImproved(winner),
			Speedup: c.speedup.median, SpeedupLow: c.speedup.low, SpeedupHigh: c.speedup.high}
		r.warnOfWinner(winner)
	case winner != nil && c.rounds < firstLook, r.unheard():
		return nil, r.clock.cause()
	case r.noEffect():
		verdict.Kind, verdict.Reason = results.NoEffect, r.reasonNoEffect()
	default:
		verdict.Reason = r.reasonKeep(winner, c)
	}
	r.warnOfSlowReplay(baseline)
	return verdict, nil
}

// unheard reports whether time kept a finalist, or every code but the baseline's, from being timed.
func (r *run) unheard() bool {
	f := r.field
	return slices.ContainsFunc(f.contenders, func(e *entry) bool { return len(e.raced) == 0 }) && !r.clock.allows(4*firstLook) ||
		r.cutShort && len(f.entries) == 1 && r.forgotten == 0
}

// contest races the finalists and confirms the one chosen, which is nil if none looked better than the
// baseline. If a finalist fails on the way, those that it pushed out get their turn in a new race.
func (r *run) contest(ctx context.Context) (winner *results.Candidate, c confirmation, err error) {
	f := r.field
	if err := f.checkLevel(ctx); err != nil {
		return nil, c, err
	}
	for {
		if winner, c, err = r.heat(ctx); err != nil || !slices.ContainsFunc(f.contenders, (*entry).failed) {
			return winner, c, err
		}
		f.reopen()
	}
}

func (r *run) heat(ctx context.Context) (*results.Candidate, confirmation, error) {
	f := r.field
	if err := r.revive(ctx); err != nil {
		return nil, confirmation{}, err
	}
	err := f.race(ctx, func(round int) error {
		r.report("racing", round, 0)
		return r.flush(ctx)
	})
	if err != nil {
		return nil, confirmation{}, err
	}
	r.log.Info("race ended", "codes", len(f.contenders)+1, "rounds", len(f.baseline.raced), "after", time.Since(r.clock.started))
	winner := r.choose()
	if winner == nil {
		return nil, confirmation{}, nil
	}
	r.report("confirming", 0, 0)
	c, err := f.confirm(ctx, f.entryOf[winner])
	return winner, c, err
}

// revive loads the finalists that the bench does not hold, as after a resume. Their builds mostly come from
// the cache, but not on another machine, so they are made at once.
func (r *run) revive(ctx context.Context) error {
	q := newQueue(r)
	building, stop := context.WithCancel(ctx)
	defer q.close()
	defer stop()
	absent := slices.DeleteFunc(slices.Clone(r.field.contenders), func(e *entry) bool { return e.loaded })
	for _, e := range absent {
		q.push(building, request{point: r.plan.locate(e.candidates[0])})
	}
	for _, e := range absent {
		if e.out = !r.clock.allows(4 * firstLook); e.out {
			continue // and unheard tells
		}
		b, _ := q.pop()
		if b.err != nil {
			return b.err
		}
		if e.out = b.code.Key != e.code.Key; e.out {
			continue // the compiler did not repeat itself
		}
		if _, err := r.field.prepare(ctx, e, b.code); err != nil {
			return err
		}
	}
	return nil
}

// choose gives the candidate to confirm: of those tied for the lead that the guard's notes let win, the
// one most preferred. It gives nil if none of them seems enough of a gain.
func (r *run) choose() *results.Candidate {
	f := r.field
	var eligible []*results.Candidate
	var entries []*entry
	for _, e := range f.running() {
		for _, c := range e.candidates {
			if e != f.baseline && f.slowed(e.raced, f.baseline.raced) < 0 && r.earnsItsNotes(c, e) {
				eligible, entries = append(eligible, c), append(entries, e)
			}
		}
	}
	leader := f.fastest(entries)
	eligible = slices.DeleteFunc(eligible, func(c *results.Candidate) bool {
		e := f.entryOf[c]
		gain := summarize(ratios(f.weightedRounds(f.baseline.raced), f.weightedRounds(e.raced)), 0.95)
		return gain.median <= f.margin(minGain) || f.clearlyFaster(leader, e)
	})
	if len(eligible) == 0 {
		return nil
	}
	return slices.MinFunc(eligible, r.preference)
}

// earnsItsNotes applies the guard's conditions: spills must clearly beat the best code without them, and
// lost occupancy the same max-threads alone.
func (r *run) earnsItsNotes(c *results.Candidate, e *entry) bool {
	f := r.field
	for _, rival := range f.running() {
		for _, other := range rival.candidates {
			mustBeat := c.Has(results.Spills) && !other.Has(results.Spills) && f.slowed(rival.raced, f.baseline.raced) < 0 ||
				c.Has(results.OccupancyLoss) && other.Bound == oneArgument(c.Bound) && other.Params.String() == c.Params.String()
			if mustBeat && rival != e && !f.clearlyFaster(e, rival) {
				return false
			}
		}
	}
	return true
}

// preference orders candidates that are equally fast: the baseline, its parameters, the one-argument form,
// no bound, and then the bound that constrains least. The last keys only make the order the same in every run.
func (r *run) preference(a, b *results.Candidate) int {
	changed := func(c *results.Candidate) bool { return c.Params.String() != r.written.params.String() }
	return cmp.Or(
		order.FalseFirst(!a.Baseline, !b.Baseline),
		order.FalseFirst(changed(a), changed(b)),
		order.FalseFirst(a.Bound.MinResident > 0, b.Bound.MinResident > 0),
		order.FalseFirst(a.Bound.IsZero(), b.Bound.IsZero()),
		r.arch.RegisterCap(b.Bound)-r.arch.RegisterCap(a.Bound),
		a.Bound.MaxThreads-b.Bound.MaxThreads,
		a.Bound.MinResident-b.Bound.MinResident,
		a.Bound.MinThreads-b.Bound.MinThreads,
		cmp.Compare(a.Params.String(), b.Params.String()),
	)
}

// noEffect reports whether bounds were tried and all gave the baseline's code.
func (r *run) noEffect() bool {
	differs := func(c *results.Candidate) bool {
		return c.CodeHash == "" || c.CodeHash != r.candidates[0].CodeHash || c.Params.String() != r.written.params.String()
	}
	usable := func(c *results.Candidate) bool { return c.Status == results.OK }
	return r.forgotten == 0 && slices.ContainsFunc(r.candidates[1:], usable) && !slices.ContainsFunc(r.candidates, differs) && r.plan.left(-1) == 0
}

// shortlist gives one candidate for each code worth timing: those that spill least first, and the
// over-constrained last. Nothing here predicts a time.
func (r *run) shortlist() []*results.Candidate {
	list := slices.DeleteFunc(slices.Clone(r.candidates[1:]), func(c *results.Candidate) bool { return c.Status != results.OK || c.Resources == nil })
	block := guard.Largest(r.written.launches).Block.Count()
	slices.SortStableFunc(list, func(a, b *results.Candidate) int {
		return cmp.Or(
			order.FalseFirst(a.Has(results.OverConstrained), b.Has(results.OverConstrained)),
			a.Resources.Spill()-b.Resources.Spill(),
			order.FalseFirst(a.Bound.MaxThreads != block, b.Bound.MaxThreads != block),
			r.preference(a, b),
		)
	})
	seen := map[string]bool{r.candidates[0].CodeHash: true}
	list = slices.DeleteFunc(list, func(c *results.Candidate) bool {
		defer func() { seen[c.CodeHash] = true }()
		return seen[c.CodeHash]
	})
	return list[:min(len(list), shortlistLength)]
}
