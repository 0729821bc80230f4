// Package plan decides what a study or a program's kernels spend: which variants are built, which of them share a compile,
// and how the time is divided. It works on plain numbers that do not depend on the machine's load, and builds nothing.
package plan

import "time"

// Cost is what a unit's device code takes to compile on a usual machine: the Whole compile, and the Assembly by ptxas alone.
type Cost struct{ Whole, Assembly time.Duration }

// CostOf works a cost out from the sizes of the preprocessed text and of the machine code. A measured time would give one
// unit other candidates on a busy machine. The rates are those of nvcc 13.0 on units of 2 to 8 MB with 14 to 442 KiB of code.
func CostOf(textBytes, codeBytes int) Cost {
	const parsing, translating, assembling = 250 * time.Nanosecond, 2 * time.Microsecond, 5 * time.Microsecond // for each byte
	assembly := time.Duration(codeBytes) * assembling
	return Cost{time.Duration(textBytes)*parsing + time.Duration(codeBytes)*translating + assembly, assembly}
}

// Slow reports whether a unit's candidates are rationed. The whole compile, with its preprocessing and its host code,
// takes two to three times as long as its device code.
func (c Cost) Slow() bool { return c.Whole >= 1200*time.Millisecond }

// assemblyPart is the part of a compile that ptxas takes.
func (c Cost) assemblyPart() float64 {
	return min(max(c.Assembly.Seconds(), 1e-3)/c.Whole.Seconds(), 1)
}

// MostCaps is how many compiles a kernel gets for register caps.
func (c Cost) MostCaps() int {
	if c.Slow() {
		return mostSlowCaps
	}
	return 6
}

const (
	mostSlowCaps = 2
	// MostBatches is how many compiles a slow unit gets for its bounds. With the baseline, the estimates and the modules
	// for the trial, the whole comes to about ten.
	MostBatches = 7
	// estimateCompiles is what its estimates may cost, in compiles.
	estimateCompiles = 1.0
	// leverAllowance is what batches for the levers alone may cost. No build of ours compiles host code, and ten
	// compiles of any unit spend at least that on it.
	leverAllowance = 7500 * time.Millisecond
	// capAssemblies is how many more modules a trial needs where the program must time the caps.
	capAssemblies = 4
)

// ration is what a slow unit can afford.
type ration struct {
	// bounds is its batches for bounds, and withLevers those and the ones for levers alone.
	bounds, withLevers int
	// programTimesCaps tells whether a kernel that cannot be replayed gets caps.
	programTimesCaps bool
}

// ration counts about one compile for each batch, and one assembly for each module of the trial.
func (c Cost) ration(unreplayedCaps bool) ration {
	r := ration{bounds: MostBatches - int(2*c.assemblyPart())}
	allowance := leverAllowance
	if unreplayedCaps {
		allowance -= capAssemblies * c.Assembly
		r.programTimesCaps = allowance >= 0
	}
	r.withLevers = r.bounds + min(int(max(allowance, 0)/max(c.Whole, 1)), mostSlowCaps)
	return r
}
