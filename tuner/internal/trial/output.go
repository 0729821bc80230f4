package trial

import (
	"maps"
	"slices"
)

// Output is what a kernel wrote at some of its launches. Equal keys are the same launch in any two runs.
type Output map[string]Written

// Written is what one launch wrote.
type Written struct {
	// Digests are two lists of one for each allocation that changed, in rising order: of what it holds now, and of the change.
	// Either that repeats is proof.
	Digests [2][]uint64
	// Partial is set if they cover only a sample of it.
	Partial bool
}

// comparison is how a kernel's output compares with that of the source as written, from the best to the worst.
type comparison int

const (
	unchanged comparison = iota // neither wrote anything
	same
	unsure
	differs
)

// compare holds one run's output against that of others. What differs among those others proves nothing.
func compare(k *Kernel, o Outcome, others []Run) (worst comparison) {
	if missesALaunch(k, o, others) {
		worst = unsure
	}
	for launch, got := range o.Output[k] {
		var ways [len(got.Digests)]comparison
		for way := range ways {
			var want [][]uint64
			for _, r := range others {
				if w, ok := r.Output[k][launch]; ok {
					want = append(want, w.Digests[way])
				}
			}
			ways[way] = compareDigests(got.Digests[way], want)
		}
		switch {
		case !slices.Contains(ways[:], same):
			worst = max(worst, slices.Max(ways[:]))
		case got.Partial, ways[0] == differs: // the other bytes may be those of earlier launches, or may never have been set
			worst = max(worst, unsure)
		default:
			worst = max(worst, same)
		}
	}
	return worst
}

// missesALaunch reports whether a run lacks a launch that all the others have.
func missesALaunch(k *Kernel, o Outcome, others []Run) bool {
	if len(others) == 0 {
		return false
	}
	for launch := range others[0].Output[k] {
		lacks := func(r Run) bool { _, ok := r.Output[k][launch]; return !ok }
		if lacks(Run{Outcome: o}) && !slices.ContainsFunc(others, lacks) {
			return true
		}
	}
	return false
}

func compareDigests(got []uint64, want [][]uint64) comparison {
	if len(want) == 0 {
		return unchanged
	}
	repeats := !slices.ContainsFunc(want, func(w []uint64) bool { return !slices.Equal(w, want[0]) })
	lacks := func(digest uint64) bool {
		return !slices.Contains(got, digest) && !slices.ContainsFunc(want, func(w []uint64) bool { return !slices.Contains(w, digest) })
	}
	switch {
	case repeats && !slices.Equal(got, want[0]), slices.ContainsFunc(want[0], lacks):
		return differs
	case !repeats:
		return unsure
	case len(got) > 0:
		return same
	}
	return unchanged
}

func (t *Trial) asWritten() []Run {
	return slices.DeleteFunc(slices.Clone(t.History), func(r Run) bool { return len(r.Lineup) > 0 })
}

// Identical reports whether a kernel's output repeats, and was the same in a run with an entrant's code.
func (t *Trial) Identical(k *Kernel, e *Entrant) bool {
	written := t.asWritten()
	if k.codeOf(e) == k.Code {
		return len(written) > 1 && compare(k, written[0].Outcome, written[1:]) == same
	}
	return slices.ContainsFunc(t.History, func(r Run) bool {
		return k.codeOf(r.Lineup[k]) == k.codeOf(e) && compare(k, r.Outcome, written) == same
	})
}

// exact reports whether every kernel must write what it does as written. Others may read what an inexact one wrote.
func (l Lineup) exact() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(l)), func(e *Entrant) bool { return e != nil && e.Inexact })
}

// compareApart gives the exact winners a run without the inexact ones, if one of them has only differed beside those. It
// reports whether it did.
func (t *Trial) compareApart(reference Lineup, live []*Contest) (ran bool, err error) {
	winners := reference.with(nil)
	for _, c := range live {
		if c.Winner() != nil {
			winners[c.kernel] = c.Winner()
		}
	}
	maps.DeleteFunc(winners, func(k *Kernel, e *Entrant) bool {
		return e.Inexact || slices.ContainsFunc(t.History, func(r Run) bool {
			return r.Lineup[k] == e && (r.Lineup.exact() || compare(k, r.Outcome, t.asWritten()) != differs)
		})
	})
	if len(winners) == 0 || !t.allows(1) {
		return false, nil
	}
	return true, t.play(Lineup{}, winners, true)
}
