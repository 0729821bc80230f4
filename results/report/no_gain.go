package report

import (
	"fmt"
	"math"
	"slices"

	"lbtune/results"
)

// whyNoGain says in one line what was measured of a kernel that nothing made faster. It is empty for any other.
func whyNoGain(s *results.Study) string {
	baseline := s.Baseline()
	if s.Verdict == nil || baseline == nil || s.Verdict.Kind != results.Keep && s.Verdict.Kind != results.NoEffect || len(s.Gains()) > 0 {
		return ""
	}
	spread := codeSpread(s, baseline)
	if failed := slices.IndexFunc(s.Candidates, failedToRun); failed >= 0 && spread == "" { // nothing was learnt of the kernel itself
		return fmt.Sprintf("every other code that was run failed, as %s did (%s)", label(&s.Candidates[failed]), s.Candidates[failed].Status)
	}
	return join("; ", gridFill(s), shortLaunch(baseline), spread)
}

func failedToRun(c results.Candidate) bool {
	return c.CodeHash != "" && (c.Status == results.Crashed || c.Status == results.Timeout || c.Status == results.WrongOutput)
}

// gridFill speaks only of grids that have fewer blocks than the GPU has multiprocessors.
func gridFill(s *results.Study) string {
	blocks := 0
	for _, w := range s.Workloads {
		if w.Launch.Grid[0] == 0 {
			return ""
		}
		blocks = max(blocks, w.Launch.Grid.Count())
	}
	if all := valueOf(s.Device).Multiprocessors; blocks > 0 && blocks < all {
		return fmt.Sprintf("the grid fills %d of %d multiprocessors", blocks, all)
	}
	return ""
}

func shortLaunch(baseline *results.Candidate) string {
	const shortMS = 0.01
	if baseline.TimeMS > 0 && baseline.TimeMS < shortMS {
		return "a launch takes only " + duration(baseline.TimeMS)
	}
	return ""
}

// codeSpread compares the other codes that were timed with the baseline's.
func codeSpread(s *results.Study, baseline *results.Candidate) string {
	if s.Verdict.Kind == results.NoEffect {
		return "every bound gives one code"
	}
	ratios := map[string]float64{}
	for _, c := range s.Candidates {
		if key := c.CodeHash + c.Params.String(); c.Status == results.OK && c.TimeMS > 0 && baseline.TimeMS > 0 && c.CodeHash != "" &&
			key != baseline.CodeHash+baseline.Params.String() {
			ratios[key] = c.TimeMS / baseline.TimeMS
		}
	}
	if len(ratios) == 0 {
		return ""
	}
	least, most := math.Inf(1), 0.0
	for _, ratio := range ratios {
		least, most = min(least, ratio), max(most, ratio)
	}
	apart := max(most, 1)/min(least, 1) - 1
	switch trial := valueOf(s.Application).InProgram; {
	case apart <= 3*leastChange:
		return fmt.Sprintf("the %d codes timed run within %.0f%%", len(ratios)+1, max(math.Ceil(100*apart), 1))
	case trial != nil:
		return fmt.Sprintf("the best of the other codes gave %s in the program", times(trial.Speedup))
	case least >= 1+leastChange:
		return fmt.Sprintf("every other code timed is slower, by %.0f%% or more", math.Floor(100*(least-1)))
	case least > 1-leastChange:
		return fmt.Sprintf("the fastest of the other codes is within 1%% of the source's, and the slowest takes %.2f times as long", most)
	}
	return fmt.Sprintf("the fastest of the other codes seemed to give %s, which was not confirmed", times(1/least))
}
