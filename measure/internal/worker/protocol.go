package worker

import (
	"errors"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// A worker reads requests from descriptor 3 and writes replies to descriptor 4, both as gob. Its first
// reply is unasked and lists the devices. Both ends are one executable, so the format needs no version.

// workerVariable marks a process as a worker. Its value is the vendor, which may be empty.
const workerVariable = "LBTUNE_WORKER"

type op int

const (
	opStart op = iota // has no reply: a failure answers the next request
	opLoad
	opPrepare
	opSample
	opRelease // has no reply
)

// Settings say which GPU a worker takes, and how it times.
type Settings struct {
	Device    timing.Device
	Timeout   time.Duration
	WarmCache bool
	// FlushBytes, unless zero, is written to empty the cache, in the place of what the GPU needs.
	FlushBytes int64
}

type request struct {
	Op        op
	Settings  Settings
	Workloads []configs.Workload
	Code      timing.Code
	Key       string
	Workload  int
	// Workers is how many of the processes on the card are the tuner's own.
	Workers int
}

type reply struct {
	Vendor  gpu.Vendor
	Devices []timing.Device
	Trial   timing.Trial
	Sample  timing.Sample
	// Notice is a sentence for the user.
	Notice string
	// Unusable means that the worker can no longer be trusted.
	Unusable bool

	Failure                       *timing.Failure
	Error                         string
	Input, NoDevice, AddressTaken bool
}

func (r *reply) setError(err error) {
	if err != nil && !errors.As(err, &r.Failure) {
		r.Error = err.Error()
		r.Input, r.NoDevice, r.AddressTaken = fault.IsInput(err), errors.Is(err, timing.ErrNoDevice), errors.Is(err, driver.ErrAddressTaken)
	}
}

func (r *reply) err() error {
	switch {
	case r.Failure != nil:
		return r.Failure
	case r.Error == "":
		return nil
	case r.AddressTaken:
		return fault.Input(fault.Mark(errors.New(r.Error), driver.ErrAddressTaken))
	case r.Input:
		return fault.Input(errors.New(r.Error))
	case r.NoDevice:
		return timing.NoDevice(r.Error)
	}
	return fault.Device(errors.New(r.Error))
}
