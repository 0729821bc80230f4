package results

import "lbtune/gpu"

// Lever is a way to make a kernel faster, other than its launch bound.
type Lever string

// The levers.
const (
	MaxBlock  Lever = "max-block" // a bound that lowers the largest block further than may be written
	Registers Lever = "registers" // __maxnreg__ in the place of the bound
	Block     Lever = "block"     // another block shape over the same threads
)

// LeastBlockGain is what another block must gain to be offered, since it needs a change to host code.
const LeastBlockGain = 0.03

// Further is what one lever gave beyond the best launch bound.
type Further struct {
	Lever Lever `json:"lever"`
	// Winner is the ID of the candidate that beat the best bound on fresh samples, or zero if none did.
	Winner int64 `json:"winner,omitempty"`
	// Speedup is the baseline's time over the winner's, with its 95% interval.
	Speedup     float64 `json:"speedup,omitempty"`
	SpeedupLow  float64 `json:"speedup_low,omitempty"`
	SpeedupHigh float64 `json:"speedup_high,omitempty"`
	// Runs is how many runs of the program that figure rests on. Where there were any, ReplaySpeedup is the figure
	// of the kernel alone, if it was replayed.
	Runs          int     `json:"runs,omitempty"`
	ReplaySpeedup float64 `json:"replay_speedup,omitempty"`
	// Reason is a sentence or two: what the winner changes, or why there is none.
	Reason string `json:"reason"`
	// Advice says what to write for the winner, where the program compiles the kernel at run time.
	Advice string `json:"advice,omitempty"`

	// FromBlock is the block of the launches that are to get the winner's, and FromGrids are their grids, the heaviest first.
	FromBlock gpu.Dim   `json:"from_block,omitzero"`
	FromGrids []gpu.Dim `json:"from_grids,omitempty"`
	// Sites are where the kernel is launched, as far as that was found.
	Sites []Place `json:"sites,omitempty"`
	// Relaunch is how a patch can give them the winner's block. It is nil if that was not examined.
	Relaunch *Relaunch `json:"relaunch,omitempty"`
}

func (f Further) isOffered() bool {
	return f.Winner != 0 && (f.Lever != Block || f.Speedup >= 1+LeastBlockGain)
}

// Lever gives the lever that c tries, or nothing if it is a bound alone.
func (c *Candidate) Lever() Lever {
	switch {
	case c.Block != gpu.Dim{}:
		return Block
	case c.MaxRegisters > 0:
		return Registers
	}
	return ""
}

// Gain gives what a lever gained beyond the best bound, and its candidate. Both are nil if it gained nothing.
func (s *Study) Gain(lever Lever) (*Further, *Candidate) {
	for i := range s.Further {
		if f := &s.Further[i]; f.Lever == lever && f.isOffered() && s.Verdict != nil {
			return f, s.Candidate(f.Winner)
		}
	}
	return nil, nil
}
