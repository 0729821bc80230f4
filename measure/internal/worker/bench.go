package worker

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"lbtune/configs"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// A bound that spills everything can be thirty times slower than the baseline and still be right.
var launchLimit = timing.Limit{Baseline: 2 * time.Minute, Least: 2 * time.Second, Multiple: 50}

// bench is everything that a worker keeps on its GPU.
type bench struct {
	driver.Driver
	Settings
	// overrun tells the tuner of a launch that is still running at its time limit.
	overrun func(*timing.Failure)
	// monitor waits for the card's monitor to start, and gives nil if there is none.
	monitor func() *driver.Monitor
	// flush is written before each launch to empty the cache.
	flush driver.Piece

	workloads    []*workload
	allocations  []driver.Pointer
	codes        map[string]*loadedCode
	hasReference bool
	// cached is the workload whose data the last launch left in the cache.
	cached *workload
	// unwatched is set when there have been launches whose writes nobody looked at.
	unwatched bool
	// unusable is set when the context or the reference is lost.
	unusable bool
}

func (b *bench) start(d driver.Driver, s Settings) (err error) {
	b.Driver, b.Settings = d, s
	if err := d.Start(s.Device.Index); err != nil {
		return err
	}
	b.monitor = sync.OnceValue(func() *driver.Monitor { return driver.OpenMonitor(d, s.Device.UUID) })
	go b.monitor()
	if s.WarmCache {
		return nil
	}
	if b.flush.Size, err = d.FlushBytes(); err != nil {
		return err
	}
	b.flush.Size = cmp.Or(s.FlushBytes, b.flush.Size)
	b.flush.At, err = d.Alloc(b.flush.Size)
	return err
}

func (b *bench) load(workloads []configs.Workload) error {
	for key := range b.codes {
		b.release(key)
	}
	for _, p := range b.allocations {
		b.Free(p)
	}
	b.workloads, b.allocations, b.codes = nil, nil, map[string]*loadedCode{}
	b.hasReference, b.unwatched = false, false
	if replayer, ok := b.Driver.(driver.Replayer); ok {
		if err := replayer.Reset(); err != nil {
			return err
		}
	}
	// Everything is allocated before anything is filled, so that what does not fit is refused at once.
	for _, c := range workloads {
		build := b.describe
		if c.Capture != "" {
			build = b.replay
		}
		w, err := build(c)
		if err != nil {
			return err
		}
		b.workloads = append(b.workloads, w)
	}
	for _, w := range b.workloads {
		if err := b.initialise(w); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) release(key string) {
	if c := b.codes[key]; c != nil {
		b.unloadCode(c)
		delete(b.codes, key)
	}
}

func (b *bench) prepare(code timing.Code) (timing.Trial, error) {
	c, err := b.loadCode(code)
	if err != nil {
		return timing.Trial{}, err
	}
	trial, err := b.try(c)
	if err != nil || trial.Output == timing.Wrong {
		b.unloadCode(c)
		return trial, err
	}
	b.codes[code.Key], b.hasReference = c, true
	return trial, nil
}

// sample times one launch. workers is how many of the card's processes are the tuner's.
func (b *bench) sample(c *loadedCode, index, workers int) (s timing.Sample, notice string, err error) {
	b.unwatched = true
	if w := b.workloads[index]; b.WarmCache && b.cached != w {
		if _, err := b.run(c, index); err != nil {
			return s, "", err
		}
	}
	if s.MS, err = b.run(c, index); err != nil {
		return s, "", err
	}
	if m := b.monitor(); m != nil {
		s.Disturbed, notice = m.Judge(s.MS, c.bestMS[index], workers)
	}
	c.bestMS[index] = min(c.bestMS[index], s.MS)
	return s, notice, nil
}

// run restores a workload, launches a code on it and gives the time.
func (b *bench) run(c *loadedCode, index int) (float64, error) {
	ms, late, err := b.runOnce(c, index)
	if err == nil && late {
		// The first launch may have written what is not restored yet.
		if _, err = b.collectVariables(c, b.workloads[index]); err == nil {
			if err = b.refillUntracked(b.workloads[index]); err == nil {
				ms, _, err = b.runOnce(c, index)
			}
		}
	}
	if err != nil {
		return 0, fmt.Errorf("workload %s: %w", b.workloads[index].name, err)
	}
	return ms, nil
}

func (b *bench) runOnce(c *loadedCode, index int) (ms float64, late bool, err error) {
	w := b.workloads[index]
	if err := cmp.Or(b.restore(w), b.setVariables(c, w)); err != nil {
		return 0, false, err
	}
	if b.cached = w; b.flush.Size > 0 {
		if err := b.Set(b.flush, 0); err != nil {
			return 0, false, err
		}
	}
	allowed := launchLimit.For(b.Timeout, c.isBaseline, w.baselineMS)
	watchdog := time.AfterFunc(allowed, func() {
		b.overrun(&timing.Failure{Kind: timing.Timeout, Message: fmt.Sprintf("workload %s: the kernel was still running after %s", w.name, allowed)})
	})
	ms, late, err = b.Time(func() error {
		if w.replayed != nil {
			return w.replayed.Run(c.function, c.launches[index], c.params)
		}
		return b.Launch(c.function, c.launches[index], w.params)
	})
	if !watchdog.Stop() {
		time.Sleep(time.Hour) // the watchdog has answered, and the tuner is killing this process
	}
	return ms, late, err
}
