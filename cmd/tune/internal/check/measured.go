package check

import (
	"fmt"
	"slices"

	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// studyOf finds a kernel's study, or gives nil. One that built this very code counts wherever its source was, since a
// header's kernel is compiled in many units. A later study counts before an earlier one.
func studyOf(studies []results.Study, source string, arch gpu.Arch, k *compile.Kernel) *results.Study {
	var sameSource *results.Study
	for i := range slices.Backward(studies) {
		s := &studies[i]
		if gpu.Chip(s.Arch) != gpu.Chip(arch.Name()) || s.Verdict != nil && s.Verdict.Kind == results.Failed || symbol.Signature(s.Symbol) != k.Signature {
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

func candidateWith(s *results.Study, k *compile.Kernel) *results.Candidate {
	for _, list := range [][]results.Candidate{s.Candidates, s.FurtherCandidates} {
		for i, c := range list {
			if c.CodeHash == k.CodeHash && c.Lever() != results.Block { // that was timed on other launches
				return &list[i]
			}
		}
	}
	if winner := s.Winner(); winner != nil && symbol.HasWrapper(k.Symbol) && winners.SameResources(k, winner) {
		return winner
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

// timedWinner gives the study's winner and its candidate with the kernel's present code, or nil if they were not timed.
func (s *subject) timedWinner() (winner, present *results.Candidate) {
	if s.study == nil || s.study.Winner() == nil || !s.study.Timed() || s.study.Verdict.Kind == results.Open {
		return nil, nil
	}
	return s.study.Winner(), candidateWith(s.study, s.kernel)
}

// measuredWin says that the kernel's present code was measured to be the fastest, or nothing if it was not.
func (s *subject) measuredWin() string {
	if s.study != nil {
		if f, c := s.study.Gain(results.Registers); c != nil && c.CodeHash == s.kernel.CodeHash {
			return fmt.Sprintf("this code was measured to be %.2fx faster than the source was (study %d)", f.Speedup, s.study.ID)
		}
	}
	winner, present := s.timedWinner()
	switch {
	case present == nil || present.CodeHash != winner.CodeHash:
		return ""
	case s.study.Verdict.Kind == results.Improved:
		return fmt.Sprintf("this code was measured to be %.2fx faster than the source was (study %d)", s.study.Verdict.Speedup, s.study.ID)
	}
	return fmt.Sprintf("this code was measured, and no other bound was faster (study %d)", s.study.ID)
}

// measuredCure names the bound that was measured to beat the kernel's present code, if one was.
func (s *subject) measuredCure() string {
	winner, present := s.timedWinner()
	if present != nil {
		if _, c := s.study.Gain(results.Registers); c != nil && c.CodeHash != present.CodeHash {
			return fmt.Sprintf("run `tune apply --write --study %d`, for the cap that was measured to be fastest, __maxnreg__(%d)", s.study.ID, c.MaxRegisters)
		}
	}
	if present == nil || present.CodeHash == winner.CodeHash || present.TimeMS == 0 || winner.TimeMS == 0 || present.TimeMS <= winner.TimeMS {
		return ""
	}
	if winner.Baseline {
		return fmt.Sprintf("go back to the bound that the source had in study %d, %s, which was measured to be faster", s.study.ID, winner.Bound)
	}
	return fmt.Sprintf("run `tune apply --write --study %d`, which writes the bound that was measured to be fastest, %s", s.study.ID, winner.Bound)
}
