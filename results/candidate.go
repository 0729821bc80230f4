package results

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"lbtune/gpu"
)

// Candidate is one bound, with one choice of the job's parameters. A study holds each such pair once,
// and the baseline besides. A further candidate also has a register cap or a block.
type Candidate struct {
	// ID is the store's, unique in the database. IDs rise in the order that candidates were tried.
	ID int64
	// Bound is, for the baseline, the source's own.
	Bound    gpu.Bound
	Params   Params
	Baseline bool
	// MaxRegisters, unless zero, is the argument of a __maxnreg__ that stands in the place of a bound.
	MaxRegisters int
	// Block, unless all zeros, takes the place of the launch's own, with a grid that keeps the same threads.
	Block gpu.Dim

	Status Status
	Notes  []Note
	// Detail explains the status and the notes: the guard's arithmetic, or the failure in one line.
	Detail string
	// Log is the compiler's or the command's whole output, kept when it failed.
	Log string

	// Resources and Occupancy are nil where no code was built. Occupancy is for the largest block.
	Resources *gpu.Resources
	Occupancy *gpu.Occupancy
	// CodeHash is equal for equal machine code. Such candidates share their timings.
	CodeHash string

	Output Output
	// Timings has one entry a workload, in the study's order, or none if the code was not timed.
	Timings []Timing
	// TimeMS is the weighted time over the workloads, with its 95% interval. It is zero if not timed.
	TimeMS, LowMS, HighMS float64
}

// Variant gives what the candidate changes in the kernel and its launch.
func (c *Candidate) Variant() gpu.Variant {
	return gpu.Variant{Bound: c.Bound, MaxRegisters: c.MaxRegisters, Block: c.Block}
}

// Has reports whether the guard made that note.
func (c *Candidate) Has(n Note) bool { return slices.Contains(c.Notes, n) }

// Params are the values of a job's tunable parameters, by name.
type Params map[string]int64

// String gives "A=1 B=2", in the order of the names.
func (p Params) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, fmt.Sprintf("%s=%d", name, p[name]))
	}
	return strings.Join(pairs, " ")
}

// Status says whether a candidate can be used.
type Status string

// The statuses. Only OK can win or be exported.
const (
	OK           Status = "ok"
	Ignored      Status = "ignored"
	Unreachable  Status = "unreachable"
	Unsafe       Status = "unsafe"
	CompileError Status = "compile-error"
	LaunchError  Status = "launch-error"
	WrongOutput  Status = "wrong-output"
	Crashed      Status = "crashed"
	Timeout      Status = "timeout"
)

// Note is a finding of the guard that does not rule a candidate out.
type Note string

// The notes.
const (
	Spills          Note = "spills"
	OverConstrained Note = "over-constrained"
	OccupancyLoss   Note = "occupancy-loss"
	// CompilerRemark marks code of which ptxas said that it will be slow.
	CompilerRemark Note = "compiler-remark"
	// Pruned marks a candidate that spills too much to be worth timing.
	Pruned Note = "pruned"
	// Transient marks a failure that was the machine's, such as a full disk. A rerun tries the candidate again.
	Transient Note = "transient"
)

// Output is how a candidate's output compares with the baseline's. It is empty if the code never ran.
type Output string

// The outcomes of the output check.
const (
	Identical       Output = "identical"
	WithinTolerance Output = "within-tolerance"
	Wrong           Output = "wrong"
	Unchecked       Output = "unchecked"
)

// Timing sums up the samples of one code on one workload.
type Timing struct {
	Workload string
	// LowMS and HighMS are the median's 95% interval; under six samples, the extremes.
	MedianMS, LowMS, HighMS float64
	Samples                 int
}

// Phase is the part of a run that a sample belongs to.
type Phase string

// The phases.
const (
	Screen  Phase = "screen"  // a code's first run, which also checks its output
	Race    Phase = "race"    // interleaved rounds among the codes still in contention
	Confirm Phase = "confirm" // fresh rounds of the winner against the baseline
	// InProgram is a kernel's total time in one run of its program.
	InProgram Phase = "program"
	// Beyond is any sample of a launch that was taken for a lever beyond the bound.
	Beyond Phase = "further"
)

// Sample is one raw measurement.
type Sample struct {
	// Candidate is the ID of the candidate that stood for its code.
	Candidate int64
	Workload  string
	Phase     Phase
	MS        float64
	// Device is the UUID of the card.
	Device string
	// Discarded says why the sample was not used, such as throttling. It is empty for a good one.
	Discarded string
}
