package report

import (
	"lbtune/gpu"
	"lbtune/internal/jsonout"
	"lbtune/results"
)

// jsonLevers is part of a verdict.
type jsonLevers struct {
	Further   []jsonGain   `json:"further"`
	NoFurther []jsonNoGain `json:"no_further"`
	WhyNoGain *string      `json:"why_no_gain"`
}

type jsonGain struct {
	Lever        results.Lever `json:"lever"`
	MaxRegisters *int          `json:"max_registers"`
	Block        *gpu.Dim      `json:"block"`
	Grid         *gpu.Dim      `json:"grid"`
	jsonBound
	Speedup       float64         `json:"speedup"`
	SpeedupLow    float64         `json:"speedup_low"`
	SpeedupHigh   float64         `json:"speedup_high"`
	Runs          *int            `json:"runs"`
	ReplaySpeedup *float64        `json:"replay_speedup"`
	Reason        string          `json:"reason"`
	Winner        int64           `json:"winner"`
	FromBlock     *gpu.Dim        `json:"from_block"`
	Grids         []jsonGrids     `json:"grids"`
	Launches      []results.Place `json:"launches"`
}

type jsonGrids struct {
	From gpu.Dim `json:"from"`
	To   gpu.Dim `json:"to"`
}

type jsonNoGain struct {
	Lever  results.Lever `json:"lever"`
	Reason string        `json:"reason"`
}

type jsonFurtherCandidate struct {
	MaxRegisters *int     `json:"max_registers"`
	Block        *gpu.Dim `json:"block"`
	*jsonCandidate
}

func leversJSON(s *results.Study) jsonLevers {
	out := jsonLevers{[]jsonGain{}, []jsonNoGain{}, jsonout.OrNull(whyNoGain(s))}
	for _, g := range gainsOf(s) {
		c := g.winner
		entry := jsonGain{
			Lever: g.Lever, MaxRegisters: jsonout.OrNull(c.MaxRegisters), Block: dimJSON(c.Block), jsonBound: boundJSON(s.Vendor, c.Bound),
			Speedup: g.Speedup, SpeedupLow: g.SpeedupLow, SpeedupHigh: g.SpeedupHigh, Runs: jsonout.OrNull(g.Runs), ReplaySpeedup: jsonout.OrNull(g.ReplaySpeedup),
			Reason: g.Reason, Winner: c.ID, FromBlock: dimJSON(g.FromBlock), Grids: []jsonGrids{}, Launches: orEmpty(g.Sites),
		}
		for _, from := range g.FromGrids {
			entry.Grids = append(entry.Grids, jsonGrids{from, g.gridFor(from)})
			entry.Grid = &entry.Grids[0].To
		}
		out.Further = append(out.Further, entry)
	}
	for _, f := range s.Further {
		if f.Winner == 0 {
			out.NoFurther = append(out.NoFurther, jsonNoGain{f.Lever, f.Reason})
		}
	}
	return out
}

func furtherCandidatesJSON(s *results.Study) []jsonFurtherCandidate {
	list := []jsonFurtherCandidate{}
	for i := range s.FurtherCandidates {
		c := &s.FurtherCandidates[i]
		list = append(list, jsonFurtherCandidate{jsonout.OrNull(c.MaxRegisters), dimJSON(c.Block), candidateJSON(s.Vendor, c)})
	}
	return list
}
