package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// Levers says what is tried after the launch bounds.
type Levers struct {
	// Registers is __maxnreg__ in the place of the bound, and Block other block shapes over the same threads.
	Registers, Block bool
}

// leastFurtherGain is what a lever must gain on the best bound. It is more than a bound must gain, since a cap ties
// the source to a newer nvcc, and a block needs a change to host code.
const leastFurtherGain = 0.02

// boundsDeadline keeps a quarter of the time for the levers.
func (l Levers) boundsDeadline(deadline time.Time) time.Time {
	if l == (Levers{}) || deadline.IsZero() {
		return deadline
	}
	return deadline.Add(-max(time.Until(deadline), 0) / 4)
}

// further tries the levers of a study whose bounds have their verdict.
type further struct {
	source *source
	record *record
	clock  *clock
	// building ends when there is only time left for a verdict.
	building context.Context
	// bench is nil where nothing is timed.
	bench Bench
	// written is the row that speed-ups are given against, best that of the best bound, and variant has best's parameters.
	written, best *results.Candidate
	variant       *variant
	opened        opened
}

// goFurther gives the study an answer for each of the task's levers. A lever that fails says so, and leaves the verdict
// on the bounds as it is.
func (t *Tuner) goFurther(ctx context.Context, s *source, r *record, j judge, verdict *results.Verdict) error {
	if s.task.Levers == (Levers{}) {
		return nil
	}
	var background sync.WaitGroup
	defer background.Wait()
	x := &further{source: s, record: r, clock: newClock(s.task.Deadline, t.Stop), bench: t.Bench, written: r.rows[slices.IndexFunc(r.rows, s.isReference)]}
	if x.best = x.written; verdict.Kind == results.Improved {
		x.best = r.rows[slices.IndexFunc(r.rows, func(c *results.Candidate) bool { return c.ID == verdict.Winner })]
	}
	if timed, ok := j.(*timed); ok {
		timed.field.releaseAll()
	}
	building, stop := x.clock.searching(ctx, &background)
	defer stop(nil)
	x.building = building
	refusal := x.open()

	try := func(lever results.Lever, stage func(context.Context) (results.Further, error)) {
		started, f, err := time.Now(), results.Further{}, refusal
		if err == nil {
			f, err = stage(ctx)
		}
		if err != nil {
			f = results.Further{Reason: "No answer: " + err.Error()}
		}
		f.Lever, f.Reason = lever, sentence(f.Reason)
		r.study.Further = slices.Insert(r.study.Further, 0, f)
		r.log.Info("lever ended", "lever", lever, "speedup", f.Speedup, "seconds", time.Since(started).Seconds(), "reason", f.Reason)
	}
	var caps func() ([]built, error)
	if s.task.Levers.Registers && refusal == nil { // they compile while the GPU times blocks
		caps = sync.OnceValues(x.buildCaps)
		background.Go(func() { _, _ = caps() })
	}
	if s.task.Levers.Block {
		try(results.Block, x.tryBlocks)
	}
	if s.task.Levers.Registers {
		try(results.Registers, func(ctx context.Context) (results.Further, error) { return x.tryCaps(ctx, caps) })
	}
	return context.Cause(ctx)
}

func (x *further) open() error {
	s := x.source
	if !s.visible() || s.task.PassBound != nil {
		return errors.New("a command workload is given only launch bounds; describe or capture the launch")
	}
	if x.variant = s.written; s.changesParams(x.best) {
		launches, err := s.plan.launches(x.best.Params)
		if err != nil {
			return err
		}
		x.variant = s.newVariant(x.building, x.best.Params, launches)
	}
	var err error
	x.opened, err = x.variant.open()
	return err
}

// bounds gives the usable rows that have the best one's parameters.
func (x *further) bounds() []*results.Candidate {
	return slices.DeleteFunc(slices.Clone(x.record.rows), func(c *results.Candidate) bool {
		return c.Status != results.OK && c != x.written || c.Resources == nil || c.Params.String() != x.best.Params.String()
	})
}

// buildAll builds and judges points side by side.
func (x *further) buildAll(points []point) ([]built, error) {
	all, errs := make([]built, len(points)), make([]error, len(points))
	var building sync.WaitGroup
	for i, pt := range points {
		building.Go(func() {
			pt.params = x.best.Params
			all[i] = x.source.build(x.building, x.variant, pt, false)
			errs[i] = all[i].err
		})
	}
	building.Wait()
	return all, cmp.Or(context.Cause(x.building), cmp.Or(errs...))
}

// addFurther takes a lever's row, in the place of any that an earlier run made for the same choice.
func (r *record) addFurther(ctx context.Context, c *results.Candidate) error {
	i := slices.IndexFunc(r.further, func(old *results.Candidate) bool {
		return old.Bound == c.Bound && old.MaxRegisters == c.MaxRegisters && old.Block == c.Block && old.Params.String() == c.Params.String()
	})
	if i >= 0 {
		c.ID, r.further[i] = r.further[i].ID, c
	} else {
		r.further = append(r.further, c)
	}
	return r.save(ctx, c)
}

// stage times one lever's candidates against the best bound.
type stage struct {
	*further
	field *field
}

// newStage's field has the best bound for its baseline. It must be closed.
func (x *further) newStage(ctx context.Context) (*stage, error) {
	st := &stage{x, newField(x.bench, x.record.study.Workloads, x.clock)}
	b, err := x.rebuild(x.best)
	if err == nil {
		err = st.field.enterReference(ctx, b.code, b.candidate)
	}
	if lost, ok := errors.AsType[*baselineError](err); ok {
		err = fmt.Errorf("the best bound failed when it ran again (%s): %s", lost.status, lost.detail)
	}
	return st, err
}

// rebuild gives the code of a bound's row, with a copy of that row, so that the row keeps the times of its verdict.
func (x *further) rebuild(c *results.Candidate) (built, error) {
	v := x.variant
	if c == x.written {
		v = x.source.written
	}
	b := x.source.build(x.building, v, point{params: c.Params, bound: c.Bound}, c.Baseline)
	b.candidate.ID = c.ID
	return b, cmp.Or(context.Cause(x.building), b.err)
}

func (st *stage) close() { st.field.releaseAll() }

func (f *field) releaseAll() {
	for _, e := range f.entries {
		f.release(e)
	}
}

// admit stores a row and screens its code.
func (st *stage) admit(ctx context.Context, b built) error {
	c := b.candidate
	err := st.record.addFurther(ctx, c)
	if err == nil && c.Status == results.OK {
		err = cmp.Or(st.field.enter(ctx, b.code, c), st.flush(ctx))
	}
	st.log(c)
	return cmp.Or(err, context.Cause(st.building))
}

func (x *further) log(c *results.Candidate) {
	x.record.log.Info("candidate", "id", c.ID, "lever", label(c), "status", c.Status, "output", c.Output, "ms", c.TimeMS, "detail", c.Detail)
	x.record.report("trying "+string(c.Lever()), len(x.record.further), 0)
}

func (st *stage) flush(ctx context.Context) error {
	samples, changed := st.field.drain()
	for i := range samples {
		samples[i].Phase = results.Beyond
	}
	if len(samples) > 0 {
		if err := st.record.store.AddSamples(ctx, st.record.study.ID, samples); err != nil {
			return err
		}
	}
	return st.record.save(ctx, slices.DeleteFunc(changed, func(c *results.Candidate) bool { return c.Lever() == "" })...)
}

// score is a screened candidate's time over the best bound's. It reports false for one that has no time.
func (st *stage) score(c *results.Candidate) (float64, bool) {
	e := st.field.entryOf[c]
	if e == nil || e.failed() || len(e.screen) == 0 {
		return 0, false
	}
	return st.field.rules.Score(e.screen), true
}

// conclude races the screened candidates that may gain, and confirms the leader. Count is how many of them were
// timed, and noun what one is called.
func (st *stage) conclude(ctx context.Context, noun string, count int) (f results.Further, winner *results.Candidate, err error) {
	const mostFinalists = 8
	field := st.field
	field.sift()
	for i, e := range slices.Backward(field.contenders) {
		if i >= mostFinalists || field.rules.Score(e.screen) > 1 {
			field.release(e)
			field.contenders = field.contenders[:i]
		}
	}
	c := &contest{field: field, source: st.source, record: st.record, decision: race.NoFaster, afterRound: func(stage string, round int) error {
		st.record.report(stage, round, 0)
		return nil
	}}
	if field.level.since = nil; len(field.contenders) > 0 {
		err = c.run(ctx)
	}
	switch {
	case err != nil:
	case c.decision == race.Undecided:
		f.Reason = fmt.Sprintf("the samples ran out before any %s was shown to gain or not to; run it again with a longer --budget", noun)
	case c.decision == race.NoFaster || c.confirmation.Gain().Mid < 1+leastFurtherGain:
		f.Reason = fmt.Sprintf("no %s is faster than the best bound by %.0f%% or more (%d timed)", noun, 100*leastFurtherGain, count)
	default:
		var gain race.Interval
		gain, err = st.gainOverWritten(ctx, c)
		winner = c.challenger
		f = results.Further{Winner: winner.ID, Speedup: gain.Mid, SpeedupLow: gain.Low, SpeedupHigh: gain.High}
	}
	return f, winner, cmp.Or(err, st.flush(ctx))
}

// gainOverWritten times a confirmed challenger against the source as written, unless its confirmation was that.
func (st *stage) gainOverWritten(ctx context.Context, c *contest) (race.Interval, error) {
	if st.best == st.written {
		return c.confirmation.Gain(), nil
	}
	f := st.field
	b, err := st.rebuild(st.written)
	if err != nil {
		return race.Interval{}, err
	}
	written, _ := f.join(b.code.Key, b.candidate)
	if _, err := f.prepare(ctx, written, b.code); err != nil {
		return race.Interval{}, err
	}
	rounds := race.NewConfirmation(f.rules, 0)
	for rounds.Rounds() < race.MinRounds {
		round, err := f.round(ctx, []*entry{f.baseline, written, f.entryOf[c.challenger]}, results.Confirm)
		if err != nil || round[1] == nil || round[2] == nil {
			return race.Interval{}, cmp.Or(err, fmt.Errorf("%s or the source as written failed when they were timed together", label(c.challenger)))
		}
		rounds.Add(round[1], round[2])
	}
	return rounds.Gain(), nil
}

// spread keeps at most that many of a list, evenly spaced.
func spread[T any](list []T, most int) []T {
	if len(list) <= most {
		return list
	}
	kept := make([]T, most)
	for i := range kept {
		kept[i] = list[(2*i+1)*len(list)/(2*most)]
	}
	return kept
}
