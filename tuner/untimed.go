package tuner

import (
	"cmp"
	"context"
	"slices"

	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/results"
)

// shortlistLength is how many candidates an untimed study recommends.
const shortlistLength = 6

// untimed is the judge of a study without a bench. It predicts no time.
type untimed struct{ record *record }

func (untimed) load(context.Context) error                  { return nil }
func (untimed) restore(context.Context, *source) error      { return nil }
func (untimed) awaits(*results.Candidate) bool              { return false }
func (untimed) admit(context.Context, *source, built) error { return nil }
func (untimed) warnings() []string                          { return nil }

func (untimed) forget() func(*results.Candidate) bool {
	return func(*results.Candidate) bool { return false }
}

func (u untimed) decide(_ context.Context, s *source) (*results.Verdict, error) {
	why := reasons{u.record.baseline()}
	if s.noEffect(u.record) {
		return &results.Verdict{Kind: results.NoEffect, Winner: why.baseline.ID, Reason: why.noEffect()}, nil
	}
	list := shortlist(s, u.record.rows)
	verdict := &results.Verdict{Kind: results.Shortlist, Reason: why.shortlist(list)}
	if cause := guard.TakesNoBound(s.kernel); cause != "" {
		verdict.Reason = why.keep("%s", cause)
	}
	for _, c := range list {
		verdict.Shortlist = append(verdict.Shortlist, c.ID)
	}
	return verdict, nil
}

// shortlist gives one candidate for each code worth timing: those that spill least first, and the
// over-constrained last.
func shortlist(s *source, rows []*results.Candidate) []*results.Candidate {
	list := slices.DeleteFunc(slices.Clone(rows[1:]), func(c *results.Candidate) bool { return c.Status != results.OK || c.Resources == nil })
	slices.SortStableFunc(list, func(a, b *results.Candidate) int {
		return cmp.Or(
			order.FalseFirst(a.Has(results.OverConstrained), b.Has(results.OverConstrained)),
			a.Resources.Spill()-b.Resources.Spill(),
			s.preference().Compare(a, b),
		)
	})
	seen := map[string]bool{rows[0].CodeHash: s.reference.IsZero()}
	list = slices.DeleteFunc(list, func(c *results.Candidate) bool {
		defer func() { seen[c.CodeHash] = true }()
		return seen[c.CodeHash]
	})
	return list[:min(len(list), shortlistLength)]
}

// noEffect reports whether bounds were tried and all gave the baseline's code.
func (s *source) noEffect(r *record) bool {
	differs := func(c *results.Candidate) bool {
		return c.CodeHash == "" || c.CodeHash != r.baseline().CodeHash || s.changesParams(c)
	}
	usable := func(c *results.Candidate) bool { return c.Status == results.OK }
	return s.reference.IsZero() && r.forgotten == 0 && !r.cutShort && slices.ContainsFunc(r.rows[1:], usable) &&
		!slices.ContainsFunc(r.rows, differs) && s.grid.Left(-1) == 0
}

func (untimed) outclassed(*source, int) bool { return false }
