package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/order"
	"lbtune/results"
)

const (
	// A study with more than mostRows rows shows its best keptRows.
	mostRows, keptRows = 80, 36
	// A sweep of up to smallSweep candidates, or up to fewBounds bounds of a row, is spelled out.
	smallSweep, fewBounds = 64, 3
)

// code is the candidates that share machine code, parameters and status: one row of a table.
type code struct {
	// Candidate stands for them all: the winner or the baseline, if either is among them.
	*results.Candidate
	members []*results.Candidate
	rank    int // place in the shortlist
}

// codesOf groups a study's candidates, best first.
func codesOf(s *results.Study, winner *results.Candidate) []*code {
	type identity struct {
		hash, params string
		status       results.Status
	}
	ranks := map[int64]int{}
	if s.Verdict != nil {
		for i, id := range s.Verdict.Shortlist {
			ranks[id] = i - len(s.Verdict.Shortlist) // below the zero of those not listed
		}
	}
	var codes []*code
	index := map[identity]*code{}
	for i := range s.Candidates {
		c := &s.Candidates[i]
		id := identity{c.CodeHash, c.Params.String(), c.Status}
		if c.CodeHash == "" && (c.Resources != nil || c.TimeMS > 0) {
			id.hash = strconv.Itoa(i) // built, but not known to equal another
		}
		group := index[id]
		if group == nil {
			group = &code{Candidate: c}
			index[id], codes = group, append(codes, group)
		}
		if c == winner || group.Candidate != winner && (c.Baseline || group.TimeMS == 0 && c.TimeMS > 0 && !group.Baseline) {
			group.Candidate = c
		}
		group.members, group.rank = append(group.members, c), min(group.rank, ranks[c.ID])
	}
	slices.SortFunc(codes, compareCodes)
	return codes
}

func compareCodes(a, b *code) int {
	if first := cmp.Or(order.FalseFirst(a.Status != results.OK, b.Status != results.OK),
		order.FalseFirst(a.TimeMS == 0, b.TimeMS == 0), cmp.Compare(a.TimeMS, b.TimeMS), cmp.Compare(a.rank, b.rank)); first != 0 {
		return first
	}
	x, y := valueOf(a.Resources), valueOf(b.Resources)
	return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(x.Spill(), y.Spill()), cmp.Compare(y.Registers, x.Registers), cmp.Compare(a.ID, b.ID))
}

// best cuts a long list of codes. Those of the given candidates stay.
func best(codes []*code, keep ...*results.Candidate) []*code {
	if len(codes) <= mostRows {
		return codes
	}
	kept := slices.Clone(codes[:keptRows])
	for _, c := range codes[keptRows:] {
		if slices.ContainsFunc(c.members, func(m *results.Candidate) bool { return slices.Contains(keep, m) }) {
			kept = append(kept, c)
		}
	}
	return kept
}

const (
	// Under leastChange, two times are the same for any use.
	leastChange = 0.01
	// Few samples give no 95% interval. One is believed from roughChange, two from half of that, and so on.
	roughChange = 0.05
)

// differs reports whether c's time is told apart from the baseline's.
func differs(c, baseline *results.Candidate) bool {
	least := max(leastChange, roughChange/float64(max(min(samplesOf(c), samplesOf(baseline)), 1)))
	return math.Abs(baseline.TimeMS/c.TimeMS-1) >= least && (c.LowMS > baseline.HighMS || c.HighMS < baseline.LowMS)
}

// samplesOf is the fewest samples that any workload has.
func samplesOf(c *results.Candidate) int {
	if len(c.Timings) == 0 {
		return 0
	}
	return slices.MinFunc(c.Timings, func(a, b results.Timing) int { return cmp.Compare(a.Samples, b.Samples) }).Samples
}

func compareBounds(a, b gpu.Bound) int {
	return cmp.Or(cmp.Compare(a.MaxThreads, b.MaxThreads), cmp.Compare(a.MinResident, b.MinResident), cmp.Compare(a.MinThreads, b.MinThreads))
}

// speller writes lists of a study's bounds.
type speller struct {
	// threads is every max-threads tried, in order. It is nil in a small sweep, which gets no ranges.
	threads []int
}

func newSpeller(s *results.Study) speller {
	if len(s.Candidates) <= smallSweep {
		return speller{}
	}
	var threads []int
	for i := range s.Candidates {
		t := s.Candidates[i].Bound.MaxThreads
		if at, found := slices.BinarySearch(threads, t); !found {
			threads = slices.Insert(threads, at, t)
		}
	}
	return speller{threads}
}

// span is a rectangle of bounds.
type span struct{ first, last gpu.Bound }

// spell lists the candidates' bounds. A range such as (256..512,1..3) stands for exactly the
// max-threads that the study tried between its ends, with each of those second arguments.
func (sp speller) spell(candidates []*results.Candidate) string {
	var spans []span
	for _, c := range candidates {
		spans = append(spans, span{c.Bound, c.Bound})
	}
	slices.SortFunc(spans, func(a, b span) int { return compareBounds(a.first, b.first) })
	spans = slices.Compact(spans)
	if sp.threads != nil && len(spans) > fewBounds {
		spans = merge(merge(spans, sp.continuesThreads), continuesResident)
	}
	words := make([]string, len(spans))
	for i, s := range spans {
		words[i] = s.String()
	}
	return strings.Join(words, " ")
}

// merge adds each span to an earlier one that it continues.
func merge(spans []span, continues func(a, b span) bool) []span {
	var out []span
	for _, s := range spans {
		i := slices.IndexFunc(out, func(o span) bool {
			return o.first.MaxThreads > 0 && o.first.MinThreads == 0 && s.first.MinThreads == 0 && continues(o, s)
		})
		if i < 0 {
			out = append(out, s)
		} else {
			out[i].last = s.last
		}
	}
	return out
}

func (sp speller) continuesThreads(a, b span) bool {
	at, _ := slices.BinarySearch(sp.threads, b.first.MaxThreads)
	return a.last.MinResident == b.first.MinResident && at > 0 && sp.threads[at-1] == a.last.MaxThreads
}

func continuesResident(a, b span) bool {
	return a.first.MaxThreads == b.first.MaxThreads && a.last.MaxThreads == b.last.MaxThreads &&
		a.last.MinResident > 0 && a.last.MinResident+1 == b.first.MinResident
}

func (s span) String() string {
	if s.first == s.last {
		return s.first.String()
	}
	between := func(low, high int) string {
		if low == high {
			return strconv.Itoa(low)
		}
		return strconv.Itoa(low) + ".." + strconv.Itoa(high)
	}
	text := between(s.first.MaxThreads, s.last.MaxThreads)
	if s.first.MinResident > 0 {
		text += "," + between(s.first.MinResident, s.last.MinResident)
	}
	return "(" + text + ")"
}
