package tuner

import (
	"cmp"
	"slices"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/results"
	"lbtune/tuner/internal/race"
)

// hopelessInProgram is how many times the best code's time a spilling one must take for those that spill more to be left
// untimed. Each would cost a slow run of the whole program.
const hopelessInProgram = 1.5

// kernelTrial is one kernel's part in a trial.
type kernelTrial struct {
	*member
	study *results.Study
	// replayed tells whether a replay has timed its candidates.
	replayed bool
	codes    map[string]*trialCode // by code hash
	samples  []results.Sample

	finalist *results.Candidate
	decision race.Decision
	// excluded says why the kernel left the trial.
	excluded string
}

// trialCode is the runs of one machine code, each the total time of its launches.
type trialCode struct {
	screened, confirmed []float64
	// identical tells whether the program last read back the usual bytes with it.
	identical bool
	// suspected tells whether the last run with it failed.
	suspected bool
}

// newKernelTrial gives nil for a study that has nothing to try.
func newKernelTrial(m *member, s *results.Study) *kernelTrial {
	if m == nil || !needsTrial(s) {
		return nil
	}
	k := &kernelTrial{member: m, study: s, replayed: s.Device != nil, codes: map[string]*trialCode{}}
	if len(k.rivals()) == 0 {
		return nil
	}
	return k
}

func needsTrial(s *results.Study) bool {
	return s.Verdict != nil && s.Baseline() != nil && slices.Contains([]results.Kind{results.Improved, results.Open, results.Shortlist}, s.Verdict.Kind)
}

func (k *kernelTrial) codeOf(c *results.Candidate) *trialCode {
	k.codes[c.CodeHash] = cmp.Or(k.codes[c.CodeHash], &trialCode{})
	return k.codes[c.CodeHash]
}

// rivals are the usable candidates whose code is not the baseline's, the most preferred first.
func (k *kernelTrial) rivals() []*results.Candidate {
	var rivals []*results.Candidate
	own := k.study.Baseline().CodeHash
	for i := range k.study.Candidates {
		if c := &k.study.Candidates[i]; c.Status == results.OK && c.CodeHash != own && !c.Has(results.Pruned) {
			rivals = append(rivals, c)
		}
	}
	slices.SortFunc(rivals, preference{arch: k.Unit.Arch, stated: k.Kernel.Bound.MaxThreads, block: guard.Largest(k.Launches).Block.Count()}.compare)
	return rivals
}

// toScreen gives the candidate with that bound if it may run while codes are screened. A replayed kernel's only rides
// along, to spare a build.
func (k *kernelTrial) toScreen(bound gpu.Bound) *results.Candidate {
	i := slices.IndexFunc(k.study.Candidates, func(c results.Candidate) bool { return !c.Baseline && c.Bound == bound })
	if i < 0 {
		return nil
	}
	c := &k.study.Candidates[i]
	if c.Status != results.OK || c.Has(results.Pruned) || k.replayed && (c.Output != results.Identical || c.TimeMS > 2*k.study.Baseline().TimeMS) {
		return nil
	}
	return c
}

func (k *kernelTrial) awaits(c *results.Candidate) bool {
	return !k.replayed && c.CodeHash != k.study.Baseline().CodeHash && len(k.codeOf(c).screened) == 0
}

func (k *kernelTrial) screened() bool {
	return !k.replayed && slices.ContainsFunc(k.rivals(), func(c *results.Candidate) bool { return !k.awaits(c) })
}

// untimed counts the bounds that got no run, or only one that the machine failed.
func (k *kernelTrial) untimed() (awaiting, lost int) {
	for _, c := range k.rivals() {
		if k.awaits(c) {
			awaiting++
		}
	}
	for _, c := range k.study.Candidates {
		if c.Has(results.Transient) {
			lost++
		}
	}
	return awaiting, lost
}

func (k *kernelTrial) baselineRuns() []float64 { return k.codeOf(k.study.Baseline()).confirmed }

// observe records a run.
func (k *kernelTrial) observe(c *results.Candidate, ms float64, phase results.Phase) {
	code := k.codeOf(c)
	switch {
	case phase == results.InProgram:
		code.confirmed = append(code.confirmed, ms)
	case k.replayed:
		return
	default:
		code.screened = append(code.screened, ms)
		k.prune(c)
	}
	k.samples = append(k.samples, results.Sample{Candidate: c.ID, Workload: programWorkload, Phase: results.InProgram, MS: ms})
}

// prune gives up on the codes that spill more than one which is hopeless.
func (k *kernelTrial) prune(slow *results.Candidate) {
	best := slices.Min(k.baselineRuns())
	if slow.Has(results.Spills) && slices.Min(k.codeOf(slow).screened) > hopelessInProgram*best {
		for _, c := range k.rivals() {
			if k.awaits(c) && c.Resources.Spill() > slow.Resources.Spill() {
				c.Notes = append(c.Notes, results.Pruned)
			}
		}
	}
}

// fail gives every candidate with c's code the failure.
func (k *kernelTrial) fail(c *results.Candidate, why failure) {
	for i := range k.study.Candidates {
		if other := &k.study.Candidates[i]; other == c || other.CodeHash == c.CodeHash && other.CodeHash != k.study.Baseline().CodeHash {
			why.applyTo(other)
		}
	}
	if c == k.finalist {
		k.study.Warnings = append(k.study.Warnings, finalistFailed(c))
		k.finalist, k.decision = nil, race.Undecided
	}
}

// lead gives the screened candidates that are tied for the lead, and those that are near enough to need another run.
func (k *kernelTrial) lead() (leaders, near []*results.Candidate) {
	timed := slices.DeleteFunc(k.rivals(), func(c *results.Candidate) bool { return len(k.codeOf(c).screened) == 0 })
	if len(timed) == 0 {
		return nil, nil
	}
	var runs [][]float64
	for _, c := range timed {
		runs = append(runs, k.codeOf(c).screened)
	}
	tied, again := race.Lead(k.baselineRuns(), runs)
	for _, i := range tied {
		leaders = append(leaders, timed[i])
	}
	for _, i := range again {
		near = append(near, timed[i])
	}
	return leaders, near
}

// chooseFinalist takes the replay's winner, or else of the leaders the most preferred that need not beat another of them.
func (k *kernelTrial) chooseFinalist() {
	if k.finalist != nil {
		return
	}
	var leaders []*results.Candidate
	if k.replayed {
		leaders = k.replayLeaders()
	} else {
		leaders, _ = k.lead()
	}
	for _, c := range leaders {
		if !slices.ContainsFunc(leaders, func(other *results.Candidate) bool { return other.CodeHash != c.CodeHash && mustBeat(c, other) }) {
			k.finalist = c
			return
		}
	}
}

func (k *kernelTrial) replayLeaders() []*results.Candidate {
	if winner := k.study.Winner(); winner != nil && !winner.Baseline && winner.Status == results.OK {
		return []*results.Candidate{winner}
	}
	best := k.study.Baseline().TimeMS / (1 + race.MinGain)
	gaining := slices.DeleteFunc(k.rivals(), func(c *results.Candidate) bool { return c.TimeMS == 0 || c.TimeMS >= best })
	for _, c := range gaining {
		best = min(best, c.TimeMS)
	}
	return slices.DeleteFunc(gaining, func(c *results.Candidate) bool { return c.TimeMS > best*(1+race.TieMargin) })
}

// runs are the finalist's fresh runs, and the baseline's.
func (k *kernelTrial) runs() race.Runs {
	return race.Runs{Baseline: k.baselineRuns(), Own: k.codeOf(k.finalist).confirmed}
}

// decide gives the latest decision that the runs have reached.
func (k *kernelTrial) decide() race.Decision {
	k.decision = cmp.Or(k.runs().Decision(k.Share), k.decision)
	return k.decision
}
