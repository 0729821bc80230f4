// Package measure runs compiled kernels on workloads, times them and checks their output against the
// baseline's. It assumes 64-bit, little-endian Linux.
//
// A worker process owns the GPU, so that a crash or a hang costs one candidate. It loads the CUDA driver or
// the HIP runtime at run time.
//
// Importing this package lets the importing program act as that worker. The worker is the running executable
// started again with LBTUNE_WORKER in its environment: it serves from an init function and never reaches main.
// A command workload's supervisor is started in the same way. So the init functions of the program's other
// packages may run in those processes too, and should have no effect outside their own.
package measure

import (
	"time"

	"lbtune/gpu"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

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
	// flushBytes lets tests on an emulator write less to empty the cache.
	flushBytes int64
}

// HelperPTX gives the module that has lbtune_hash, the kernel with which device memory is hashed on NVIDIA's GPUs.
func HelperPTX() string { return driver.HelperPTX }

// ErrNoDevice matches the errors that mean that there is no GPU to time on. Their text says why.
// They match [gpu.ErrDevice] too.
var ErrNoDevice = timing.ErrNoDevice

type (
	// Device is a GPU: its Index, Name, UUID, Arch, Driver, Multiprocessors and MemoryBytes.
	Device = timing.Device
	// Code is one build of the kernel, named by its Key. A GPU needs its Image, Symbol and Globals, and takes
	// Launches in place of the workloads' own. A command workload gets its Env and Header.
	Code = timing.Code
	// Trial is a code's first run on each workload: its Output, the Detail of that, and the times in MS.
	Trial = timing.Trial
	// Output is how a code's output compares with the baseline's.
	Output = timing.Output
	// Sample is one timed run, in MS. Disturbed says why it should be taken again, and is empty for a good one.
	Sample = timing.Sample
	// Failure is an error that costs one code, and is returned as a pointer. It has a Kind, a Message of one
	// line and a Log. It is Transient if the cause was the machine's, so that a later try may succeed.
	Failure = timing.Failure
	// FailureKind says how a code failed.
	FailureKind = timing.FailureKind
)

// The outcomes of the output check.
const (
	Identical       = timing.Identical
	WithinTolerance = timing.WithinTolerance
	Unchecked       = timing.Unchecked
	Wrong           = timing.Wrong
)

// The kinds of failure.
const (
	LaunchError = timing.LaunchError
	Crashed     = timing.Crashed
	Timeout     = timing.Timeout
	BuildError  = timing.BuildError
)
