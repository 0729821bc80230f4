package tuner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"lbtune/internal/phrase"
	"lbtune/results"
	"lbtune/tuner/internal/field"
)

// Levers are those that are tried after the launch bounds. One that lowers the largest block further than may be written
// is a bound too, and so results.MaxBlock is always tried.
type Levers []results.Lever

// lever is a way to go beyond the best bound.
type lever struct {
	name results.Lever
	// noun is what one of its variants is called.
	noun string
	// after is the lever whose winner it must beat on the bench, if that has one. Otherwise it must beat the best bound.
	after results.Lever
	// leastGain is what it must gain on that, if more than leastFurtherGain.
	leastGain float64
	// propose has the stage try variants. It says instead why it has none, or none that may win.
	propose func(context.Context, *stage) (whyNone string, err error)
	// won, if set, adds to the answer of a stage that has a winner.
	won func(context.Context, *stage, *results.Candidate) error
	// reason says what a winner changes.
	reason func(*results.Study, *results.Candidate) string
}

// levers are in the order in which they are tried.
var levers = []lever{maxBlockLever, blockLever, registersLever}

// AllLevers gives those that can be asked for.
func AllLevers() (all Levers) {
	for _, l := range levers {
		if l.name != results.MaxBlock {
			all = append(all, l.name)
		}
	}
	return all
}

func leverNamed(name results.Lever) lever {
	return levers[slices.IndexFunc(levers, func(l lever) bool { return l.name == name })]
}

// leastFurtherGain is what a lever must gain on the best bound. It is more than a bound must gain, since a cap ties
// the source to a newer nvcc, and a smaller max-threads needs the user's word.
const leastFurtherGain = 0.02

func (l lever) least() float64 { return max(l.leastGain, leastFurtherGain) }

// further tries the levers of a study whose bounds have their verdict.
type further struct {
	source *source
	record *record
	clock  *field.Clock
	// building ends when there is only time left for a verdict.
	building context.Context
	// bench is nil where nothing is timed.
	bench Bench
	// written is the row that speed-ups are given against, and best that of the best bound, with whose parameters config builds.
	written, best *results.Candidate
	config        *config
	opened        opened
}

// goFurther gives the study an answer for each of the task's levers. A lever that fails says so, and leaves the verdict
// on the bounds as it is.
func (t *Tuner) goFurther(ctx context.Context, s *source, r *record, verdict *results.Verdict) error {
	asked := slices.Clone(s.task.Levers)
	if slices.ContainsFunc(r.rows, s.lowers) {
		asked = append(asked, results.MaxBlock)
	}
	if len(asked) == 0 {
		return nil
	}
	var background sync.WaitGroup
	defer background.Wait()
	x := &further{source: s, record: r, clock: field.NewClock(s.task.Deadline, t.Stop), bench: t.Bench, written: r.rows[slices.IndexFunc(r.rows, s.isReference)]}
	if x.best = x.written; verdict.Kind == results.Improved {
		x.best = r.rows[slices.IndexFunc(r.rows, func(c *results.Candidate) bool { return c.ID == verdict.Winner })]
	}
	building, stop := x.clock.Searching(ctx, &background)
	defer stop(nil)
	x.building = building
	refusal, winners := x.open(), map[results.Lever]*results.Candidate{}
	for _, l := range levers {
		if !slices.Contains(asked, l.name) {
			continue
		}
		started, st, err := time.Now(), &stage{further: x, against: cmp.Or(winners[l.after], x.best), answer: results.Further{Lever: l.name}}, refusal
		if err == nil {
			winners[l.name], err = st.run(ctx, l)
		}
		if err != nil {
			st.answer = results.Further{Lever: l.name, Reason: "No answer: " + err.Error()}
		}
		st.answer.Reason = phrase.Sentence(st.answer.Reason)
		r.study.Further = slices.Insert(r.study.Further, 0, st.answer)
		r.log.Info("lever ended", "lever", l.name, "speedup", st.answer.Speedup, "seconds", time.Since(started).Seconds(), "reason", st.answer.Reason)
	}
	return context.Cause(ctx)
}

func (x *further) open() error {
	s := x.source
	if !s.visible() || s.task.PassBound != nil {
		return errors.New("a command workload is given only launch bounds; describe or capture the launch")
	}
	if x.config = s.written; s.changesParams(x.best) {
		launches, err := s.grid.Launches(x.best.Params)
		if err != nil {
			return err
		}
		x.config = s.newConfig(x.building, x.best.Params, launches)
	}
	var err error
	x.opened, err = x.config.open()
	return err
}

// bounds gives the usable rows that have the best one's parameters.
func (x *further) bounds() []*results.Candidate {
	return slices.DeleteFunc(slices.Clone(x.record.rows), func(c *results.Candidate) bool {
		return c.Status != results.OK && c != x.written || c.Resources == nil || c.Params.String() != x.best.Params.String()
	})
}

// addFurther takes a lever's row, in the place of any that an earlier run made for the same variant. A bound has its row already.
func (r *record) addFurther(ctx context.Context, c *results.Candidate) (*results.Candidate, error) {
	same := func(old *results.Candidate) bool {
		return !old.Baseline && old.Variant() == c.Variant() && old.Params.String() == c.Params.String()
	}
	if i := slices.IndexFunc(r.rows, same); i >= 0 {
		return r.rows[i], nil
	}
	if i := slices.IndexFunc(r.further, same); i >= 0 {
		c.ID, r.further[i] = r.further[i].ID, c
	} else {
		r.further = append(r.further, c)
	}
	return c, r.save(ctx, c)
}
