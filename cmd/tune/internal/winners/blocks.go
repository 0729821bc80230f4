package winners

import (
	"slices"

	"lbtune/cmd/tune/internal/source"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// ForPatch accepts the gains that a patch is to have. That is another block only where launches are to be edited, or where
// they have it already, so that a later patch keeps the bound that goes with it.
func ForPatch(studies []results.Study, editLaunches bool) func(results.Gain) bool {
	written := map[*results.Candidate]bool{}
	for i := range studies {
		if _, c := studies[i].Gain(results.Block); c != nil {
			written[c] = editLaunches || hasItsBlock(&studies[i])
		}
	}
	return func(g results.Gain) bool { return g.KeepsLaunches() || written[g.Candidate] }
}

// hasItsBlock reports whether a patch has given the source's launches the block that won.
func hasItsBlock(s *results.Study) bool {
	f, c := s.Gain(results.Block)
	return c != nil && slices.ContainsFunc(f.Sites, func(at results.Place) bool {
		file, err := source.Read(at.File)
		return err == nil && slices.ContainsFunc(file.Relaunches(), func(r source.Relaunch) bool {
			return r.Kernel == symbol.Identifier(s.Symbol) && r.From == f.FromBlock.Axes() && r.To == c.Block.Axes()
		})
	})
}

// AsLaunched gives the studies as they bear on the source now. One whose block has been written has the new launches, and
// that block's code for its winner. The times of its other codes were of launches that are gone.
func AsLaunched(studies []results.Study) []results.Study {
	studies = slices.Clone(studies)
	for i := range studies {
		s := &studies[i]
		if !hasItsBlock(s) || s.Baseline() == nil {
			continue
		}
		f, c := s.Gain(results.Block)
		s.Workloads, s.Blocks.Seen = slices.Clone(s.Workloads), 0
		for j, w := range s.Workloads {
			if changed, ok := w.Launch.WithBlock(c.Block); ok && w.Launch.Block.Axes() == f.FromBlock.Axes() {
				s.Workloads[j].Launch = changed
			}
		}
		winner := *c
		winner.Block = gpu.Dim{}
		s.Candidates, s.FurtherCandidates, s.Further = []results.Candidate{winner, *s.Baseline()}, nil, nil
		s.Verdict = &results.Verdict{Kind: results.Improved, Winner: c.ID, Speedup: f.Speedup, SpeedupLow: f.SpeedupLow, SpeedupHigh: f.SpeedupHigh}
	}
	return studies
}
