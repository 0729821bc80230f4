package inject

import (
	"fmt"
	"os"
	"path/filepath"

	"lbtune/gpu"
	"lbtune/internal/capture"
)

// Reshape gives the launches of a kernel that have one block another, over the same threads.
type Reshape struct {
	Symbol   string
	From, To gpu.Dim
}

// writeReshapes writes what src/reshape.c reads.
func writeReshapes(folder string, reshapes []Reshape) error {
	if len(reshapes) == 0 {
		return nil
	}
	var text []byte
	for _, r := range reshapes {
		from, to := r.From.Axes(), r.To.Axes()
		text = fmt.Appendln(text, r.Symbol, from[0], from[1], from[2], to[0], to[1], to[2])
	}
	return os.WriteFile(filepath.Join(folder, "reshapes"), text, 0o600)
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
