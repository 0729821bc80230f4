package tuner

import (
	"context"
	"slices"

	"lbtune/results"
)

// resume takes over the candidates of a stored study with the same key. Their stored times only decide
// which of them are finalists: those are timed afresh.
func (r *run) resume(ctx context.Context) error {
	stored, err := r.Store.FindStudy(ctx, r.study.Key)
	if err != nil || stored == nil {
		return err
	}
	r.study.ID, r.study.Started = stored.ID, stored.Started
	if stored.Winner() != nil {
		r.earlier = stored.Verdict
	}
	screens, err := r.storedScreens(ctx, stored)
	if err != nil {
		return err
	}
	for i := range stored.Candidates {
		c := &stored.Candidates[i]
		r.candidates = append(r.candidates, c)
		if c.Baseline {
			continue
		}
		pt := r.plan.locate(c)
		r.plan.claim(pt)
		if r.field == nil {
			continue
		}
		launches, err := r.plan.launches(c.Params)
		if err != nil {
			return err
		}
		if c.Status == results.OK && len(c.Timings) > 0 {
			r.field.restore(r.codeKey(c, launches), c, screens[c.ID])
		}
	}
	for _, c := range r.candidates {
		if !c.Baseline && !r.pending(c) {
			r.learn(r.plan.locate(c), c)
		}
	}
	if r.field != nil && len(screens) > 0 {
		r.warnf("This study goes on from an earlier run%s. Only finalists are timed afresh; the other rows keep their earlier times.",
			otherCard(stored.Device, r.study.Device))
	}
	return nil
}

func otherCard(then, now *results.Device) string {
	if then.UUID == now.UUID {
		return ""
	}
	return " on another card"
}

// pending reports whether a stored candidate was built and still awaits its first run.
func (r *run) pending(c *results.Candidate) bool {
	return r.field != nil && !c.Baseline && c.Status == results.OK && len(c.Timings) == 0 && !c.Has(results.Pruned)
}

// storedScreens gives each screened code's time beside the baseline's that was taken last before it,
// so that no two cards' or nights' times are ever compared.
func (r *run) storedScreens(ctx context.Context, stored *results.Study) (map[int64]screen, error) {
	samples, err := r.Store.Samples(ctx, stored.ID)
	screens, baseline := map[int64]screen{}, make(times, len(stored.Workloads))
	for _, s := range samples {
		w := slices.IndexFunc(stored.Workloads, func(w results.Workload) bool { return w.Name == s.Workload })
		switch {
		case s.Phase != results.Screen || s.Discarded != "" || w < 0:
		case s.Candidate == stored.Candidates[0].ID:
			baseline[w] = s.MS
		default:
			if screens[s.Candidate].own == nil {
				screens[s.Candidate] = screen{make(times, len(baseline)), make(times, len(baseline))}
			}
			screens[s.Candidate].own[w], screens[s.Candidate].baseline[w] = s.MS, baseline[w]
		}
	}
	return screens, err
}
