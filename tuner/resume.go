package tuner

import (
	"cmp"
	"context"
	"slices"

	"lbtune/internal/fault"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// claim keeps other tuners off the study until release. A second one is refused and not kept waiting, since it
// may hold the GPU that the first is waiting for.
func (r *record) claim(ctx context.Context) error {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	release, err := r.store.Claim(ctx, r.study.Key, func(holder string) {
		refuse(fault.Inputf("%s: %s is tuning %s for %s in this database; wait until it ends (`tune status` shows how far it is), or name another --db",
			cmp.Or(r.task.Job, r.task.Spec.Source), holder, r.study.Kernel, r.study.Arch))
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	r.release = release
	return nil
}

// resume takes over the rows of a stored study with the same key. One that the machine failed is as if it had not run.
func (r *record) resume(ctx context.Context) error {
	stored, err := r.store.FindStudy(ctx, r.study.Key)
	if err != nil || stored == nil || r.task.Outdated != nil && r.task.Outdated(stored) {
		return err
	}
	r.study.ID, r.study.Started = stored.ID, stored.Started
	if stored.Winner() != nil && stored.Timed() {
		r.earlier = stored
	}
	for _, c := range stored.Candidates {
		if r.earlier != nil && (c.TimeMS > 0 || c.Baseline) {
			r.held[c.ID] = nil
		}
		if c.Has(results.Transient) {
			c.Status, c.Notes, c.Timings = results.OK, nil, nil
		}
		r.rows = append(r.rows, &c)
	}
	for _, c := range stored.FurtherCandidates {
		if r.further = append(r.further, &c); r.earlier != nil {
			r.held[c.ID] = nil
		}
	}
	if stored.Timed() && r.study.Device != nil {
		card := ""
		if stored.Device.UUID != r.study.Device.UUID {
			card = " on another card"
		}
		r.warnf("This study goes on from an earlier run%s. Only finalists are timed afresh; the other rows keep their earlier times.", card)
	}
	return nil
}

// storedScreens gives each screened code's samples beside the reference's that was taken last before each,
// so that no two cards' or nights' times are ever compared.
func (r *record) storedScreens(ctx context.Context, reference int64) (map[int64]race.Screen, error) {
	samples, err := r.store.Samples(ctx, r.study.ID)
	workloads := r.study.Workloads
	screens, baseline, own := map[int64]race.Screen{}, make(race.Times, len(workloads)), race.Times(nil)
	for _, s := range samples {
		w := slices.IndexFunc(workloads, func(w results.Workload) bool { return w.Name == s.Workload })
		switch {
		case s.Phase != results.Screen || s.Discarded != "" || w < 0:
		case s.Candidate == reference:
			baseline[w] = s.MS
		default: // a sample's workloads are stored in order
			if own = append(own[:min(w, len(own)):min(w, len(own))], s.MS); len(own) == len(workloads) && !slices.Contains(baseline, 0) {
				screens[s.Candidate] = append(screens[s.Candidate], race.Pair{Own: own, Baseline: slices.Clone(baseline)})
			}
		}
	}
	return screens, err
}
