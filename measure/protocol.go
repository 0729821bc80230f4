package measure

import (
	"errors"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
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

type settings struct {
	Device    Device
	Timeout   time.Duration
	WarmCache bool
}

type request struct {
	Op        op
	Settings  settings
	Workloads []configs.Workload
	Code      Code
	Key       string
	Workload  int
	// Workers is how many of the processes on the card are the tuner's own.
	Workers int
}

type reply struct {
	Vendor  gpu.Vendor
	Devices []Device
	Trial   Trial
	Sample  Sample
	// Notice is a sentence for the user.
	Notice string
	// Spoiled means that the worker can no longer be trusted.
	Spoiled bool

	Failure                      *Failure
	Error                        string
	Input, NoDevice, FreshWorker bool
}

// errFreshWorker matches a failure to load that another process might not meet, such as a taken address.
var errFreshWorker = errors.New("a fresh worker may succeed")

type needsFreshWorker struct{ error }

func (needsFreshWorker) Is(target error) bool { return target == errFreshWorker }

func (r *reply) setError(err error) {
	if err != nil && !errors.As(err, &r.Failure) {
		r.Error = err.Error()
		r.Input, r.NoDevice, r.FreshWorker = fault.IsInput(err), errors.Is(err, ErrNoDevice), errors.Is(err, errFreshWorker)
	}
}

func (r *reply) err() error {
	switch {
	case r.Failure != nil:
		return r.Failure
	case r.Error == "":
		return nil
	case r.Input:
		return fault.Input(errors.New(r.Error))
	case r.NoDevice:
		return noDevice(r.Error)
	case r.FreshWorker:
		return needsFreshWorker{errors.New(r.Error)}
	}
	return errors.New(r.Error)
}
