// Package measure runs compiled kernels on workloads, times them and checks their output against the
// baseline's. A worker process owns the GPU, so that a crash or a hang costs one candidate. The worker is
// the running executable started again, which this package's init recognises, and it loads the CUDA driver
// or the HIP runtime at run time. The package assumes 64-bit, little-endian Linux.
package measure

import (
	"errors"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
)

// ErrNoDevice matches the errors that mean that there is no GPU to time on. Their text says why.
// They match [gpu.ErrDevice] too.
var ErrNoDevice = errors.New("no GPU")

func noDevice(why string) error { return fault.Device(fault.Mark(errors.New(why), ErrNoDevice)) }

// Options choose a GPU and how it is timed.
type Options struct {
	// Device is the GPU's index.
	Device int
	// Timeout limits one launch, or one run of a command. Zero gives the baseline a long time, and the
	// others a generous multiple of what the baseline took.
	Timeout time.Duration
	// WarmCache leaves the L2 cache as an earlier launch left it.
	WarmCache bool
	// Notify is given sentences for the user, such as that the GPU is being waited for. It may be nil.
	Notify func(string)

	// vendor is empty for whichever GPU is there.
	vendor gpu.Vendor
}

// Device is a GPU.
type Device struct {
	Index      int
	Name, UUID string
	// Arch is the compiler's name for it, such as sm_90 or gfx942.
	Arch            string
	Driver          string
	Multiprocessors int
	MemoryBytes     int64
}

// Code is one build of the kernel.
type Code struct {
	// Key names the code in Sample and Release.
	Key string
	// Image is a cubin or an AMD code object, and Symbol the kernel in it.
	Image  []byte
	Symbol string
	// Launches is empty, or has one entry a workload that overrides the workload's own.
	Launches []gpu.Launch
	// Globals maps the names of the image's variables, as workloads spell them, to their symbols. Each is
	// put back before every launch, so list them all.
	Globals map[string]string

	// Env and Header carry the bound to a command workload: NAME=value pairs, and the text of the header.
	Env    []string
	Header []byte
}

// Output is how a code's output compares with the baseline's.
type Output string

// The outcomes of the output check.
const (
	Identical       Output = "identical"
	WithinTolerance Output = "within-tolerance"
	Unchecked       Output = "unchecked"
	Wrong           Output = "wrong"
)

// Trial is a code's first run on each workload.
type Trial struct {
	Output Output
	// Detail says where the output differs, or why it could not be checked.
	Detail string
	// MS has a time for each workload. Those after a wrong output are not run, and stay at zero.
	MS []float64
}

// Sample is one timed run.
type Sample struct {
	MS float64
	// Disturbed says why the sample should be taken again. It is empty for a good one.
	Disturbed string
}

// FailureKind says how a code failed.
type FailureKind string

// The kinds of failure.
const (
	LaunchError FailureKind = "launch-error"
	Crashed     FailureKind = "crashed"
	Timeout     FailureKind = "timeout"
	BuildError  FailureKind = "build-error"
)

// Failure is an error that costs one code. The session goes on with the others. It is returned as a pointer.
type Failure struct {
	Kind FailureKind
	// Message is one line. Log is what the worker or the command printed.
	Message, Log string
	// Transient is set when the cause was the machine's, such as a kill from outside or a full disk, so that
	// the code is worth trying again later.
	Transient bool
}

func (f *Failure) Error() string { return f.Message }

// patience is the default time limit of a run.
type patience struct {
	baseline time.Duration
	// Other codes get the least, plus a multiple of what the baseline took.
	least    time.Duration
	multiple float64
}

// limit gives the time that one run may take. baselineMS is zero for the baseline itself.
func (p patience) limit(chosen time.Duration, baselineMS float64) time.Duration {
	switch {
	case chosen > 0:
		return chosen
	case baselineMS == 0:
		return p.baseline
	}
	return (p.least + time.Duration(p.multiple*baselineMS*float64(time.Millisecond))).Round(100 * time.Millisecond)
}
