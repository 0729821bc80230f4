package check

import (
	"fmt"
	"slices"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// studyOf finds a kernel's study, or gives nil. One that built this very code counts wherever its source was, since a
// header's kernel is compiled in many units. A later study counts before an earlier one.
func studyOf(studies []results.Study, source string, arch gpu.Arch, k *compile.Kernel) *results.Study {
	var sameSource *results.Study
	for i := range slices.Backward(studies) {
		s := &studies[i]
		if gpu.Chip(s.Arch) != gpu.Chip(arch.Name()) || s.Verdict != nil && s.Verdict.Kind == results.Failed || !isOf(s, k) {
			continue
		}
		if candidateWith(s, k) != nil {
			return s
		}
		if sameSource == nil && lock.Absolute(s.Build.Source) == source {
			sameSource = s
		}
	}
	return sameSource
}

// isOf reports whether a study is of a kernel. Under Kokkos and RAJA a new bound gives the kernel a new symbol.
func isOf(s *results.Study, k *compile.Kernel) bool {
	if loop, ok := symbol.LoopOf(k.Symbol); ok {
		studied, _ := symbol.LoopOf(s.Symbol)
		return loop.SameWork(studied)
	}
	return symbol.Signature(s.Symbol) == k.Signature
}

func candidateWith(s *results.Study, k *compile.Kernel) *results.Candidate {
	for _, list := range [][]results.Candidate{s.Candidates, s.FurtherCandidates} {
		for i, c := range list {
			if c.CodeHash == k.CodeHash && c.Lever() != results.Block { // that was timed on other launches
				return &list[i]
			}
		}
	}
	// Another type around the same work can change the order of instructions.
	if symbol.HasWrapper(k.Symbol) || symbol.Signature(s.Symbol) != k.Signature {
		if g := s.Best(func(g results.Gain) bool { return g.KeepsLaunches() && winners.SameResources(k, g.Candidate) }); g != nil {
			return g.Candidate
		}
		if winner := s.Winner(); winner != nil && winners.SameResources(k, winner) {
			return winner
		}
	}
	return nil
}

// tunedLaunches gives the study's launches. A job's parameters may change them, and the study has those of its baseline.
func (s *subject) tunedLaunches() []gpu.Launch {
	if s.study == nil {
		return nil
	}
	if baseline := s.study.Baseline(); baseline != nil && len(baseline.Params) > 0 && baseline.CodeHash != s.kernel.CodeHash {
		return nil
	}
	return slices.DeleteFunc(s.study.Launches(), func(l gpu.Launch) bool { return l.Block == gpu.Dim{} })
}

// gridFits reports whether every block of every tuned launch is resident at once, so that room for more would gain nothing.
func (s *subject) gridFits() bool {
	return s.launchedInStudy && s.study.Device != nil && !slices.ContainsFunc(s.launches, func(l gpu.Launch) bool {
		return l.Grid == gpu.Dim{} || l.Grid.Count() > s.arch.Occupancy(s.kernel.Resources, l).Blocks*s.study.Device.Multiprocessors
	})
}

// timedCode gives the study's candidate with the kernel's present code, or nil unless the study decided by timing.
func (s *subject) timedCode() *results.Candidate {
	if s.study == nil || s.study.Winner() == nil {
		return nil
	}
	if s.study.Best(results.Gain.KeepsLaunches) == nil && (!s.study.Timed() || s.study.Verdict.Kind == results.Open) {
		return nil
	}
	return candidateWith(s.study, s.kernel)
}

// measuredWin says that the kernel's present code was measured to win, or nothing if it was not.
func (s *subject) measuredWin() string {
	present := s.timedCode()
	if present == nil {
		return ""
	}
	if g := s.study.Best(func(g results.Gain) bool { return g.KeepsLaunches() && g.Candidate.CodeHash == present.CodeHash }); g != nil {
		return fmt.Sprintf("this code was measured to be %.2fx faster than the source was (study %d)", g.Speedup, s.study.ID)
	}
	if present.CodeHash != s.study.Winner().CodeHash || s.study.Verdict.Kind == results.Open {
		return ""
	}
	if s.study.Best(winners.IsBound) != nil {
		return fmt.Sprintf("this code was measured, and no bound that allows its largest block was faster (study %d)", s.study.ID)
	}
	return fmt.Sprintf("this code was measured, and no other bound was faster (study %d)", s.study.ID)
}

// measuredCure names what was measured to beat the kernel's present code and may be written, if anything was.
func (s *subject) measuredCure() string {
	present := s.timedCode()
	if g := gainWithBoundOf(s.study, s.kernel); present == nil && g != nil { // another bound might undo that
		return fmt.Sprintf("tune it again before you change the bound, which was measured to be %.2fx faster in study %d, with code that has since changed", g.Speedup, s.study.ID)
	}
	if present == nil {
		return ""
	}
	faster := func(c *results.Candidate) bool { return c.TimeMS > 0 && c.TimeMS < present.TimeMS }
	switch g, kept := s.study.Written(), s.study.Winner(); {
	case g == nil && kept.Baseline && kept.CodeHash != present.CodeHash && faster(kept):
		return fmt.Sprintf("go back to the bound that the source had in study %d, %s, which was measured to be faster", s.study.ID, kept.Bound)
	case g == nil || g.Candidate.CodeHash == present.CodeHash || g.Lever == "" && !faster(g.Candidate):
		return ""
	case s.study.NoPatch != "":
		return fmt.Sprintf("give it %s by hand, which was measured to be fastest; `tune report --study %d` has the line", spelling.Label(g.Candidate.Variant()), s.study.ID)
	default:
		return fmt.Sprintf("run `tune apply --write --study %d`, which writes what was measured to be fastest, %s", s.study.ID, spelling.Label(g.Candidate.Variant()))
	}
}

// gainWithBoundOf gives the gain that a study, which may be nil, measured under the bound that k has, or nil.
func gainWithBoundOf(s *results.Study, k *compile.Kernel) *results.Gain {
	if s == nil {
		return nil
	}
	return s.Best(func(g results.Gain) bool { return g.KeepsLaunches() && g.Candidate.Variant() == k.Variant() })
}

// siblingsWin says that another instantiation of the kernel's template was measured to gain by the bound that the kernel has,
// or nothing. Under Kokkos and RAJA the template is the user's, around the call.
func (s *subject) siblingsWin(studies []results.Study) string {
	loop, isLoop := symbol.LoopOf(s.kernel.Symbol)
	for i := range slices.Backward(studies) {
		other := &studies[i]
		g := gainWithBoundOf(other, s.kernel)
		if g == nil || gpu.Chip(other.Arch) != gpu.Chip(s.arch.Name()) || isOf(other, s.kernel) {
			continue
		}
		studied, _ := symbol.LoopOf(other.Symbol)
		if isLoop && loop.SameSource(studied) ||
			!isLoop && symbol.Family(other.Symbol) == symbol.Family(s.kernel.Symbol) && len(symbol.TemplateArgs(other.Symbol)) > 0 {
			return fmt.Sprintf("%s was measured to be %.2fx faster with this bound (study %d)", fit.Name(other.Kernel, longestName), g.Speedup, other.ID)
		}
	}
	return ""
}

// spareSibling keeps the kernel's cures from undoing what another instantiation has gained by the same bound.
func (s *subject) spareSibling() {
	for i := range s.checked.Findings {
		if f := &s.checked.Findings[i]; s.siblingWon != "" && !f.Accepted && f.Cure != nowAccepted && s.measuredCure() == "" {
			f.Cure += ". Change this instantiation alone, since " + s.siblingWon
		}
	}
}
