package inject

import (
	"lbtune/gpu"
	"lbtune/internal/capture"
)

// Reshape gives the launches of a kernel that have one block another, over the same threads.
type Reshape struct {
	Symbol   string
	From, To gpu.Dim
}

// Undo gives the launches that r changed the shape that the program asked for, so that they can be matched with another
// run's. It reports whether r reached every launch that it was meant for.
func (s *Survey) Undo(r Reshape) (reached bool) {
	missed := false
	for _, k := range s.Kernels {
		for i, series := range k.Series {
			switch asked, ok := series.Launch().WithBlock(r.From); {
			case k.Symbol != r.Symbol:
			case series.Block == r.From.Axes():
				missed = true
			case series.Block == r.To.Axes() && ok:
				k.Series[i].Shape, reached = capture.Shape(asked), true
			}
		}
	}
	return reached && !missed
}
