package measure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
	"lbtune/measure/internal/worker"
)

// card runs workloads on one GPU. It remembers enough to bring a new worker to where a dead one was.
type card struct {
	options Options
	device  Device
	lock    *cardLock
	// entered tells whether the lock counts this session.
	entered bool
	// lanes has one with no workloads while the first worker waits for them.
	lanes []*lane
	codes map[string]Code
	told  map[string]bool
	// baseline outlives its release, since a new worker needs it for the reference.
	baseline         *Code
	baselineReleased bool
}

// lane is a worker and its workloads. Described launches share a lane. Each capture has its own, since the
// captures of one program claim the same addresses.
type lane struct {
	workloads []configs.Workload
	// indexes are the workloads' places in the session's list.
	indexes []int
	process *worker.Process
	// holds has the keys of the codes that this process has prepared.
	holds map[string]bool
}

func openCard(ctx context.Context, options Options) (*card, error) {
	p, devices, err := worker.Start(ctx, options.vendor)
	if err != nil {
		return nil, err
	}
	if options.Device < 0 || options.Device >= len(devices) {
		p.Stop()
		return nil, fault.Inputf("there is no GPU %d: choose from 0 to %d", options.Device, len(devices)-1)
	}
	c := &card{options: options, device: devices[options.Device], lanes: []*lane{{process: p}}, told: map[string]bool{}}
	c.options.vendor = p.Vendor()
	c.lock = lockFor(c.device.UUID)
	// Even making a context would disturb a tuner that is timing.
	c.enter()
	if got, _ := c.lock.try(); got { // Load reports a lock that cannot be taken
		c.start(p)
	}
	return c, nil
}

func (c *card) enter() {
	if !c.entered {
		c.entered = true
		c.lock.enter()
	}
}

func (c *card) start(p *worker.Process) {
	p.MakeContext(worker.Settings{Device: c.device, Timeout: c.options.Timeout, WarmCache: c.options.WarmCache, FlushBytes: c.options.flushBytes}, &c.lock.workers)
}

func (c *card) tell(sentence string) {
	if sentence != "" && c.options.Notify != nil && !c.told[sentence] {
		c.told[sentence] = true
		c.options.Notify(sentence)
	}
}

func (c *card) Load(ctx context.Context, workloads []configs.Workload) error {
	lanes, err := divide(workloads)
	if err != nil {
		return err
	}
	c.enter()
	err = c.lock.wait(ctx, func() {
		c.tell(fmt.Sprintf("waiting for GPU %d (%s), on which another tuner is timing", c.device.Index, c.device.Name))
	})
	if err != nil {
		return err
	}
	c.lock.turn.Lock()
	defer c.lock.turn.Unlock()
	// A context takes long to make, so the workers are kept. All let go of their memory before any takes more.
	for i, l := range c.lanes {
		if i < len(lanes) && !l.process.Stopped() && (!l.process.Used() || l.process.Load(ctx, nil) == nil) {
			lanes[i].process = l.process
		} else {
			l.process.Stop()
		}
	}
	c.lanes, c.baseline, c.codes = lanes, nil, map[string]Code{}
	var group errgroup.Group
	for _, l := range lanes {
		group.Go(func() error { return c.fill(ctx, l) })
	}
	return group.Wait()
}

func divide(workloads []configs.Workload) ([]*lane, error) {
	lanes := []*lane{{}}
	for i, w := range workloads {
		l := lanes[0]
		switch {
		case w.Command != nil:
			return nil, fault.Inputf("%s: workload %s runs commands, so it cannot share a job with launches: give it a job of its own", w.Where, w.Name)
		case w.Capture != "":
			l = &lane{}
			lanes = append(lanes, l)
		}
		l.workloads, l.indexes = append(l.workloads, w), append(l.indexes, i)
	}
	if len(lanes[0].workloads) == 0 {
		return lanes[1:], nil
	}
	return lanes, nil
}

// fill gives the lane a worker that holds its workloads. What a used worker refuses is tried in a new one, since a context that
// has run kernels no longer takes every limit.
func (c *card) fill(ctx context.Context, l *lane) (err error) {
	const tries = 4
	for range tries {
		if l.process.Stopped() {
			if l.process, _, err = worker.Start(ctx, c.options.vendor); err != nil {
				// The GPU was there before, so this is a failure and no reason to go on without timing.
				if errors.Is(err, ErrNoDevice) {
					return fault.Devicef("the GPU can no longer be found: %s", err.Error())
				}
				return err
			}
		}
		c.start(l.process)
		l.holds = map[string]bool{}
		used := l.process.Used()
		if err = l.process.Load(ctx, l.workloads); err == nil {
			return nil
		}
		l.process.Stop()
		if !used && !errors.Is(err, driver.ErrAddressTaken) || ctx.Err() != nil {
			break
		}
	}
	return err
}

// revive replaces the lane's worker if it has ended.
func (c *card) revive(ctx context.Context, l *lane) error {
	if !l.process.Stopped() {
		return nil
	}
	if err := c.fill(ctx, l); err != nil || c.baseline == nil {
		return err
	}
	_, err := l.prepare(ctx, *c.baseline)
	if failure, ok := errors.AsType[*Failure](err); ok {
		l.process.Stop()
		return fault.Devicef("the baseline failed in a new worker, though it had run before: %s", failure.Message)
	}
	if c.baselineReleased {
		l.release(c.baseline.Key)
	}
	return err
}

func (c *card) Prepare(ctx context.Context, code Code) (Trial, error) {
	c.lock.turn.Lock()
	defer c.lock.turn.Unlock()
	whole := Trial{}
	for _, l := range c.lanes {
		whole.MS = append(whole.MS, make([]float64, len(l.indexes))...)
	}
	for _, l := range c.lanes {
		if err := c.revive(ctx, l); err != nil {
			return Trial{}, err
		}
		part, err := l.prepare(ctx, code)
		if err != nil {
			if c.baseline == nil {
				c.stopLanes() // they may hold half a reference
			}
			return Trial{}, err
		}
		for i, ms := range part.MS {
			whole.MS[l.indexes[i]] = ms
		}
		if timing.Note(&whole, part.Output, part.Detail); whole.Output == Wrong {
			return whole, nil
		}
	}
	if c.codes[code.Key] = code; c.baseline == nil {
		c.baseline, c.baselineReleased = &code, false
	}
	return whole, nil
}

func (c *card) Sample(ctx context.Context, key string, workload int) (Sample, error) {
	c.lock.turn.Lock()
	defer c.lock.turn.Unlock()
	l, place := c.find(workload)
	if err := c.revive(ctx, l); err != nil {
		return Sample{}, err
	}
	if !l.holds[key] {
		trial, err := l.prepare(ctx, c.codes[key])
		if err != nil {
			return Sample{}, err
		}
		if trial.Output == Wrong {
			return Sample{}, &Failure{Kind: Crashed, Message: "its output matched the baseline's at first, and differed when it ran again in a new worker: " + trial.Detail}
		}
	}
	sample, notice, err := l.process.Sample(ctx, key, place)
	c.tell(notice)
	return sample, err
}

func (c *card) find(workload int) (*lane, int) {
	for _, l := range c.lanes {
		if place := slices.Index(l.indexes, workload); place >= 0 {
			return l, place
		}
	}
	panic("measure: a workload has no lane")
}

func (c *card) Release(key string) {
	delete(c.codes, key)
	if c.baseline != nil && c.baseline.Key == key {
		c.baselineReleased = true
	}
	for _, l := range c.lanes {
		l.release(key)
	}
}

func (c *card) stopLanes() {
	for _, l := range c.lanes {
		l.process.Stop()
	}
}

// Close ends the workers, and lets other tuners have the card. A later Load takes it again.
func (c *card) Close() error {
	if c.stopLanes(); !c.entered {
		return nil
	}
	c.entered = false
	return c.lock.leave()
}

func (l *lane) prepare(ctx context.Context, code Code) (Trial, error) {
	if all := code.Launches; len(all) > 0 {
		code.Launches = make([]gpu.Launch, len(l.indexes))
		for i, index := range l.indexes {
			code.Launches[i] = all[index]
		}
	}
	trial, err := l.process.Prepare(ctx, code)
	if err == nil && trial.Output != Wrong {
		l.holds[code.Key] = true
	}
	return trial, err
}

func (l *lane) release(key string) {
	if l.holds[key] && l.process != nil {
		l.process.Release(key)
	}
	delete(l.holds, key)
}
