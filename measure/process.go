package measure

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"lbtune/gpu"
)

// driverStartLimit is long because a driver may have to wake every card of a large machine.
const driverStartLimit = 2 * time.Minute

// process is the tuner's end of a worker.
type process struct {
	vendor  gpu.Vendor
	cmd     *exec.Cmd
	pipes   [2]*os.File
	encoder *gob.Encoder
	decoder *gob.Decoder
	log     tail
	ended   chan struct{}
	// lock is set once the worker has been told to make its context.
	lock    *cardLock
	stopped bool
}

// startProcess starts a worker and waits for its list of devices, which is never empty.
func startProcess(ctx context.Context, vendor gpu.Vendor) (*process, []Device, error) {
	p := &process{ended: make(chan struct{})}
	if err := p.spawn(vendor); err != nil {
		return nil, nil, fmt.Errorf("starting the GPU worker: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, driverStartLimit, fmt.Errorf("the GPU driver did not answer in %s", driverStartLimit))
	defer cancel()
	r, err := p.exchange(ctx, nil)
	if err != nil {
		p.stop()
		return nil, nil, err
	}
	p.vendor = r.Vendor
	return p, r.Devices, nil
}

func (p *process) spawn(vendor gpu.Vendor) error {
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

	// This path still leads to the running program after an upgrade has replaced its file.
	p.cmd = exec.Command("/proc/self/exe")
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

// start has the worker make its context, unless it has one.
func (p *process) start(lock *cardLock, s settings) {
	if p.lock == nil {
		p.lock = lock
		lock.workers.Add(1)
		p.post(request{Op: opStart, Settings: s})
	}
}

// post sends a request that has no reply. If the worker is dead, the next call finds out.
func (p *process) post(q request) { _ = p.encoder.Encode(q) }

// call sends a request and waits for its reply. A worker that dies while it runs a code is that code's Failure.
func (p *process) call(ctx context.Context, q request) (reply, error) {
	r, err := p.exchange(ctx, &q)
	if errors.Is(err, errDied) && q.Op != opLoad {
		err = &Failure{Kind: Crashed, Message: err.Error()}
	}
	if r.Spoiled {
		p.stop()
	}
	if failure, ok := errors.AsType[*Failure](err); ok && p.stopped {
		failure.Log = p.log.String()
	}
	return r, err
}

var errDied = errors.New("the GPU worker died")

func (p *process) exchange(ctx context.Context, q *request) (r reply, err error) {
	if ctx.Err() != nil {
		return r, context.Cause(ctx)
	}
	spare := context.AfterFunc(ctx, p.kill)
	if q != nil {
		p.post(*q)
	}
	err = p.decoder.Decode(&r)
	if !spare() {
		p.stop()
		return reply{}, context.Cause(ctx)
	}
	if err != nil {
		p.stop()
		words, _, _ := strings.Cut(strings.TrimSpace(p.log.String()), "\n")
		if words == "" {
			words = p.cmd.ProcessState.String()
		}
		return reply{}, fmt.Errorf("%w: %s", errDied, words)
	}
	return r, r.err()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be dead already
	p.pipes[1].Close()
}

// stop kills the worker, which is quicker than the driver's own way out, and waits until the GPU is free.
func (p *process) stop() {
	if p.stopped {
		return
	}
	p.stopped = true
	p.kill()
	<-p.ended
	p.pipes[0].Close()
	if p.lock != nil {
		p.lock.workers.Add(-1)
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const tailBytes = 64 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-tailBytes):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
