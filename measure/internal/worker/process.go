package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/proc"
	"lbtune/measure/internal/timing"
)

// driverStartLimit is long because a driver may have to wake every card of a large machine.
const driverStartLimit = 2 * time.Minute

// Process is the tuner's end of a worker.
type Process struct {
	vendor  gpu.Vendor
	cmd     *exec.Cmd
	pipes   [2]*os.File
	encoder *gob.Encoder
	decoder *gob.Decoder
	log     proc.Tail
	ended   chan struct{}
	// contexts is set once the worker has been told to make its context.
	contexts      *atomic.Int32
	used, stopped bool
}

// Start starts a worker and waits for its list of devices, which is never empty.
func Start(ctx context.Context, vendor gpu.Vendor) (*Process, []timing.Device, error) {
	p := &Process{log: proc.Tail{Limit: timing.LogBytes}, ended: make(chan struct{})}
	if err := p.spawn(vendor); err != nil {
		return nil, nil, fmt.Errorf("starting the GPU worker: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, driverStartLimit, fault.Devicef("the GPU driver did not answer in %s: check that nvidia-smi or rocm-smi does", driverStartLimit))
	defer cancel()
	r, err := p.exchange(ctx, nil)
	if err != nil {
		p.Stop()
		return nil, nil, err
	}
	p.vendor = r.Vendor
	return p, r.Devices, nil
}

func (p *Process) spawn(vendor gpu.Vendor) error {
	workerReads, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer workerReads.Close()
	replies, workerWrites, err := os.Pipe()
	if err != nil {
		requests.Close()
		return err
	}
	defer workerWrites.Close()
	p.pipes, p.encoder, p.decoder = [2]*os.File{requests, replies}, gob.NewEncoder(requests), gob.NewDecoder(replies)

	p.cmd = exec.Command(proc.Self)
	p.cmd.Args = []string{"tune-worker"}
	p.cmd.Env = append(os.Environ(), workerVariable+"="+string(vendor),
		"CUDA_DEVICE_MAX_CONNECTIONS=1",                   // one stream needs one queue, and each takes time to make
		"CUDA_LAUNCH_BLOCKING=0", "HIP_LAUNCH_BLOCKING=0") // a blocking launch would be timed with its latency
	p.cmd.ExtraFiles = []*os.File{workerReads, workerWrites}
	p.cmd.Stderr, p.cmd.WaitDelay = &p.log, time.Second
	// In a group of its own, it leaves Ctrl-C to the tuner.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that started the child, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if started <- err; err == nil {
			_ = p.cmd.Wait() // ProcessState tells how it ended
			close(p.ended)
		}
	}()
	if err := <-started; err != nil {
		return errors.Join(err, requests.Close(), replies.Close())
	}
	return nil
}

// Vendor is that of the driver which the worker found.
func (p *Process) Vendor() gpu.Vendor { return p.vendor }

// ID is the worker's process ID.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Stopped reports whether the worker has ended or is nil, and so must be replaced.
func (p *Process) Stopped() bool { return p == nil || p.stopped }

// Used reports whether the worker has had workloads.
func (p *Process) Used() bool { return p.used }

// MakeContext has the worker make its context, unless it has one, and does not wait. contexts counts this
// process's workers that have one on that GPU.
func (p *Process) MakeContext(s Settings, contexts *atomic.Int32) {
	if p.contexts == nil {
		p.contexts = contexts
		contexts.Add(1)
		p.post(request{Op: opStart, Settings: s})
	}
}

// Load replaces the worker's workloads and forgets its codes.
func (p *Process) Load(ctx context.Context, workloads []configs.Workload) error {
	_, err := p.call(ctx, request{Op: opLoad, Workloads: workloads})
	p.used = true
	return err
}

// Prepare loads a code, runs it on each workload and checks its output. The first to succeed is the reference.
func (p *Process) Prepare(ctx context.Context, code timing.Code) (timing.Trial, error) {
	r, err := p.call(ctx, request{Op: opPrepare, Code: code})
	return r.Trial, err
}

// Sample times one launch of a prepared code. notice is a sentence for the user, or empty.
func (p *Process) Sample(ctx context.Context, key string, workload int) (s timing.Sample, notice string, err error) {
	r, err := p.call(ctx, request{Op: opSample, Key: key, Workload: workload, Workers: int(p.contexts.Load())})
	return r.Sample, r.Notice, err
}

// Release unloads a code, and does not wait.
func (p *Process) Release(key string) { p.post(request{Op: opRelease, Key: key}) }

// post sends a request that has no reply. If the worker is dead, the next call finds out.
func (p *Process) post(q request) { _ = p.encoder.Encode(q) }

// call sends a request and waits for its reply. A worker that dies while it runs a code is that code's Failure.
func (p *Process) call(ctx context.Context, q request) (reply, error) {
	r, err := p.exchange(ctx, &q)
	if errors.Is(err, errDied) && q.Op != opLoad {
		err = &timing.Failure{Kind: timing.Crashed, Message: err.Error(), Transient: errors.Is(err, errKilled)}
	}
	if r.Unusable {
		p.Stop()
	}
	if failure, ok := errors.AsType[*timing.Failure](err); ok && p.stopped {
		failure.Log = p.log.String()
	}
	return r, err
}

var (
	errDied   = fault.Devicef("the GPU worker died")
	errKilled = errors.New("it was killed from outside, as happens when memory runs out")
)

func (p *Process) exchange(ctx context.Context, q *request) (r reply, err error) {
	if ctx.Err() != nil {
		return r, context.Cause(ctx)
	}
	spare := context.AfterFunc(ctx, p.kill)
	if q != nil {
		p.post(*q)
	}
	err = p.decoder.Decode(&r)
	if !spare() {
		p.Stop()
		return reply{}, context.Cause(ctx)
	}
	if err != nil {
		p.Stop()
		// A process's status is settled before its pipes close, so this SIGKILL was not Stop's.
		if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGKILL && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return reply{}, fmt.Errorf("%w: %w", errDied, errKilled)
		}
		words, _, _ := strings.Cut(strings.TrimSpace(p.log.String()), "\n")
		if words == "" {
			words = p.cmd.ProcessState.String()
		}
		return reply{}, fmt.Errorf("%w: %s", errDied, words)
	}
	return r, r.err()
}

func (p *Process) kill() {
	_ = p.cmd.Process.Kill() // it may be dead already
	p.pipes[1].Close()
}

// Stop kills the worker, which is quicker than the driver's own way out, and waits until the GPU is free.
// It does nothing to one that is Stopped.
func (p *Process) Stop() {
	if p.Stopped() {
		return
	}
	p.stopped = true
	p.kill()
	<-p.ended
	p.pipes[0].Close()
	if p.contexts != nil {
		p.contexts.Add(-1)
	}
}
