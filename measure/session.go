package measure

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure/internal/command"
	"lbtune/measure/internal/worker"
)

// Session times codes on a set of workloads. It is safe for concurrent use, and does one thing at a time.
type Session struct {
	device Device

	mu        sync.Mutex
	runner    runner
	workloads int
	prepared  map[string]bool
	closed    bool
}

// runner is a way of running workloads: on a card, or by the user's commands.
type runner interface {
	Load(context.Context, []configs.Workload) error
	Prepare(context.Context, Code) (Trial, error)
	Sample(ctx context.Context, key string, workload int) (Sample, error)
	Release(key string)
	Close() error
}

var errClosed = errors.New("the measuring session is closed")

// Open starts a worker on a GPU. It returns once the device is known, and start-up goes on behind.
func Open(ctx context.Context, options Options) (*Session, error) {
	c, err := openCard(ctx, options)
	if err != nil {
		return nil, err
	}
	return &Session{device: c.device, runner: c}, nil
}

// OpenCommands gives a session for command workloads, which needs no GPU or driver of its own. Of the
// options it uses Timeout.
func OpenCommands(options Options) *Session {
	return &Session{runner: command.New(options.Timeout)}
}

// Devices lists the GPUs of the first vendor that has any.
func Devices(ctx context.Context) ([]Device, error) {
	p, devices, err := worker.Start(ctx, "")
	if err != nil {
		return nil, err
	}
	p.Stop()
	return devices, nil
}

// Device gives the session's GPU. It is the zero Device for commands.
func (s *Session) Device() Device { return s.device }

// Load replaces the session's workloads and forgets its codes. It waits while another tuner holds the GPU.
// With no workloads it holds the GPU and leaves no process on it.
func (s *Session) Load(ctx context.Context, workloads []configs.Workload) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.workloads, s.prepared = 0, map[string]bool{}
	if err := s.runner.Load(ctx, workloads); err != nil {
		return err
	}
	s.workloads = len(workloads)
	return nil
}

// Leave forgets the workloads and codes, and lets other tuners have the GPU until the next Load.
func (s *Session) Leave() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workloads, s.prepared = 0, map[string]bool{}
	if c, ok := s.runner.(*card); ok {
		return c.Close()
	}
	return nil
}

// Prepare runs a code once on each workload and checks its output. The first code to succeed after Load
// is the baseline: it runs twice, and is the reference. A code that fails or is Wrong cannot be sampled.
func (s *Session) Prepare(ctx context.Context, code Code) (Trial, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return Trial{}, errClosed
	case s.workloads == 0:
		return Trial{}, errors.New("no workload is loaded")
	case len(code.Launches) > 0 && len(code.Launches) != s.workloads:
		return Trial{}, fmt.Errorf("code %s has %d launches for %d workloads", code.Key, len(code.Launches), s.workloads)
	}
	s.release(code.Key)
	trial, err := s.runner.Prepare(ctx, code)
	if err != nil || trial.Output == Wrong {
		s.runner.Release(code.Key)
		return trial, err
	}
	s.prepared[code.Key] = true
	return trial, nil
}

// Sample times one run of a prepared code on the workload with that index.
func (s *Session) Sample(ctx context.Context, key string, workload int) (Sample, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return Sample{}, errClosed
	case !s.prepared[key]:
		return Sample{}, fmt.Errorf("code %s is not prepared", key)
	case workload < 0 || workload >= s.workloads:
		return Sample{}, fmt.Errorf("there is no workload %d among %d", workload, s.workloads)
	}
	return s.runner.Sample(ctx, key, workload)
}

// TimeEmpty gives the time of an empty kernel on each launch, in the place of the session's workloads. It gives none on AMD,
// which has no portable form in which to embed a kernel.
func (s *Session) TimeEmpty(ctx context.Context, launches []gpu.Launch) (ms []float64, err error) {
	const key, samples = "empty", 3
	if arch, err := gpu.Lookup(s.device.Arch); err != nil || arch.Vendor() != gpu.NVIDIA {
		return nil, err
	}
	var workloads []configs.Workload
	for i, l := range launches {
		workloads = append(workloads, configs.Workload{Name: fmt.Sprint("empty kernel ", i+1), Launch: l})
	}
	if err := s.Load(ctx, workloads); err != nil {
		return nil, err
	}
	trial, err := s.Prepare(ctx, Code{Key: key, Image: []byte(HelperPTX()), Symbol: "lbtune_empty"})
	for i := 0; err == nil && i < samples*len(launches); i++ {
		var sample Sample
		sample, err = s.Sample(ctx, key, i/samples)
		trial.MS[i/samples] = min(trial.MS[i/samples], sample.MS)
	}
	if err != nil {
		return nil, err
	}
	return trial.MS, nil
}

// Release frees a code. The baseline stays the reference even when it is released.
func (s *Session) Release(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(key)
}

func (s *Session) release(key string) {
	if s.prepared[key] {
		delete(s.prepared, key)
		s.runner.Release(key)
	}
}

// Close ends the workers and waits until they have let go of the GPU.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed, s.prepared = true, nil
	return s.runner.Close()
}
