package configs

import "lbtune/gpu"

// Workload is one way of running a kernel, with every expression worked out. It is a described launch
// unless Capture or Command is set.
type Workload struct {
	Name string
	// Weight is the workload's share in a candidate's time. A job's weights add up to 1.
	Weight float64
	Launch gpu.Launch
	// Args are the kernel's parameters, in order.
	Args []Arg
	// Symbols are __constant__ and __device__ variables, set before the launch. Each has a Count.
	Symbols []Arg
	// Tolerance is how far an output may stray from the baseline's. Nil takes a default for each type.
	Tolerance *Tolerance

	// Capture is the path of a captured launch to replay.
	Capture string
	// Command runs the user's own build and program.
	Command *Command

	// Where is "file:line", for messages.
	Where string
}

// Arg is a scalar, a buffer or a symbol.
type Arg struct {
	Name string
	Type Type
	// Count is the elements of a buffer or symbol. It is zero for a scalar.
	Count int64
	// Value is a scalar's bytes, little-endian.
	Value []byte
	// Data is what a buffer or symbol holds before the launch.
	Data Data
	// Unchecked leaves a scratch buffer out of the output check.
	Unchecked bool

	// Where is "file:line", for messages.
	Where string
}

// Tolerance admits a value x against the baseline's b when |x - b| <= Absolute + Relative * |b|.
type Tolerance struct {
	Relative, Absolute float64
}

// Command is a workload that the user's own commands build, run and time.
type Command struct {
	// Build, Run and Check are shell commands. Build and Check may be empty.
	Build, Run, Check string
	// Pattern is a regular expression whose first group is the time in the output of Run.
	Pattern string
	// UnitMS is the milliseconds in one unit of that time.
	UnitMS float64
	// Dir is where the commands run.
	Dir string
}

// Runs reports whether there is anything to time. A workload that gives only its block is compiled and
// judged, but not run.
func (w Workload) Runs() bool {
	return w.Capture != "" || w.Command != nil || w.Launch.Grid != gpu.Dim{}
}
