// Package timing holds the types that measure shares with its parts, and gives to its callers under the same names.
package timing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fault"
)

// ErrNoDevice matches the errors that mean that there is no GPU to time on. Their text says why.
// They match [gpu.ErrDevice] too.
var ErrNoDevice = errors.New("no GPU")

// NoDevice makes an error that matches ErrNoDevice.
func NoDevice(why string) error { return fault.Device(fault.Mark(errors.New(why), ErrNoDevice)) }

// Device is a GPU.
type Device struct {
	Index      int
	Name, UUID string
	// Arch is the compiler's name for it, with an AMD GPU's modes: sm_90, or gfx942:sramecc+:xnack-.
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

// Refuse makes the Failure of a code that cannot be launched.
func Refuse(format string, args ...any) error {
	return &Failure{Kind: LaunchError, Message: fmt.Sprintf(format, args...)}
}

// LogBytes is the most that a Failure's Log holds.
const LogBytes = 64 << 10

// Note adds a finding to a trial. The gravest outcome stands, and Detail tells of the findings that share it.
func Note(t *Trial, output Output, detail string) {
	const mostFindings = 3
	order := []Output{"", Identical, WithinTolerance, Unchecked, Wrong}
	switch graver := slices.Index(order, output) - slices.Index(order, t.Output); {
	case graver > 0, graver == 0 && t.Detail == "":
		t.Output, t.Detail = output, detail
	case graver == 0 && !strings.Contains(t.Detail, detail) && strings.Count(t.Detail, "; ") < mostFindings-1:
		t.Detail += "; " + detail
	}
}

// Limit is the default time limit of a run.
type Limit struct {
	Baseline time.Duration
	// Other codes get the least, plus a multiple of what the baseline took.
	Least    time.Duration
	Multiple float64
}

// For gives the time that one run may take. The baseline has its own limit in every run, not only its first.
func (l Limit) For(chosen time.Duration, isBaseline bool, baselineMS float64) time.Duration {
	switch {
	case chosen > 0:
		return chosen
	case isBaseline:
		return l.Baseline
	}
	return (l.Least + time.Duration(l.Multiple*baselineMS*float64(time.Millisecond))).Round(100 * time.Millisecond)
}
