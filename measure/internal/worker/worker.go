// Package worker is the process that owns a GPU, and the tuner's end of it. The worker keeps the workloads'
// memory, restores it before each launch, and checks what each code writes. Process is all that the tuner sees.
package worker

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"lbtune/gpu"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// A worker never leaves init, so any program that imports this package can serve as its own worker.
func init() {
	if vendor, ok := os.LookupEnv(workerVariable); ok {
		runtime.LockOSThread() // a context belongs to a thread
		// A scheduler signals every process of a job. The tuner still needs this one to wind down.
		signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		serve(gpu.Vendor(vendor))
		os.Exit(0)
	}
}

// serve answers requests until the tuner goes away.
func serve(vendor gpu.Vendor) {
	const requests, replies = 3, 4
	// A helper that the driver starts must not keep the pipes open.
	syscall.CloseOnExec(requests)
	syscall.CloseOnExec(replies)
	decoder, encoder := gob.NewDecoder(os.NewFile(requests, "requests")), gob.NewEncoder(os.NewFile(replies, "replies"))
	var sending sync.Mutex
	send := func(r reply, err error) {
		sending.Lock()
		defer sending.Unlock()
		if r.setError(err); encoder.Encode(r) != nil {
			os.Exit(1)
		}
	}

	d, devices, err := driver.Find(vendor)
	if err != nil {
		send(reply{}, err)
		return
	}
	send(reply{Vendor: d.Vendor(), Devices: devices}, nil)

	b := &bench{overrun: func(f *timing.Failure) { send(reply{Unusable: true}, f) }}
	var startErr error
	for {
		var q request
		switch {
		case decoder.Decode(&q) != nil:
			return
		case q.Op == opStart:
			startErr = b.start(d, q.Settings)
		case q.Op == opRelease:
			b.release(q.Key)
		case startErr != nil:
			send(reply{Unusable: true}, fmt.Errorf("starting on GPU %d: %w", b.Device.Index, startErr))
		default:
			send(b.answer(q))
		}
	}
}

func (b *bench) answer(q request) (r reply, err error) {
	switch q.Op {
	case opLoad:
		return r, b.load(q.Workloads)
	case opPrepare:
		r.Trial, err = b.prepare(q.Code)
	case opSample:
		r.Sample, r.Notice, err = b.sample(b.codes[q.Key], q.Workload, q.Workers)
	}
	if _, ok := errors.AsType[*driver.Error](err); ok {
		// A fault in a kernel poisons the context, and every later call repeats it. A refusal does not.
		failure := &timing.Failure{Kind: timing.LaunchError, Message: err.Error(), Transient: driver.OutOfMemory(err)}
		if b.Synchronize() != nil {
			failure.Kind, b.unusable = timing.Crashed, true
		}
		err = failure
	}
	r.Unusable = b.unusable
	return r, err
}
