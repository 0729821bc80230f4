package worker

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"lbtune/internal/fault"
	"lbtune/measure/internal/compare"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/timing"
)

// reference is what the baseline showed of a workload, beside each chunk's expected checksum.
type reference struct {
	baselineMS float64
	// saved is the copy of the baseline's output, and savedSums its checksums.
	saved     []driver.Piece
	savedSums []uint64
	// variables has the checksums of the variables that the baseline wrote and the workload does not list.
	variables map[string]uint64
	// uncheckable says why an equal output proves nothing.
	uncheckable string
}

// observation is a launch and what it left behind.
type observation struct {
	ms        float64
	sums      []uint64
	variables map[string]uint64
}

// difference is the element of a region that is furthest from the baseline's.
type difference struct {
	compare.Difference
	region *region
	// unknown means that the memory differs and could not be compared.
	unknown bool
}

func (d difference) String() string {
	switch r := d.region; {
	case r.fence:
		return "it writes past the end of " + r.name
	case d.unknown:
		return r.name + " differs, and the GPU has no room for a copy to compare it with"
	case r.element == "":
		return fmt.Sprintf("%s at byte %d, read as %s, is %s against the baseline's %s", r.name, d.Offset, d.As, d.Got, d.Want)
	}
	return fmt.Sprintf("%s[%d] is %s against the baseline's %s", d.region.name, d.Offset/int64(d.As.Size()), d.Got, d.Want)
}

const (
	// selfMargin is how much further than the baseline from itself a code may stray.
	selfMargin = 8
	// loosest is the relative tolerance past which a check would mean nothing.
	loosest = 0.25
)

// try runs a new code on each workload and checks what it writes.
func (b *bench) try(c *loadedCode) (timing.Trial, error) {
	trial := timing.Trial{Output: timing.Identical, MS: make([]float64, len(b.workloads))}
	if err := b.trackSampled(); err != nil {
		return trial, err
	}
	examine := b.check
	if !b.hasReference {
		examine = b.makeReference
	}
	for i, w := range b.workloads {
		note := func(o timing.Output, detail string) { timing.Note(&trial, o, detail) }
		if len(b.workloads) > 1 {
			note = func(o timing.Output, detail string) { timing.Note(&trial, o, "workload "+w.name+": "+detail) }
		}
		ms, err := examine(c, i, note)
		if trial.MS[i], c.bestMS[i] = ms, ms; err != nil {
			return trial, err
		}
		if w.uncheckable != "" {
			note(timing.Unchecked, w.uncheckable)
		}
		if trial.Output == timing.Wrong {
			break
		}
	}
	intact, err := b.audit()
	if err == nil && !intact {
		if b.unusable = true; !b.hasReference {
			return trial, fault.Inputf("the kernel writes outside its workload's buffers: check the counts against the grid and the scalars")
		}
		timing.Note(&trial, timing.Wrong, "it writes outside its workload's buffers")
	}
	return trial, err
}

func (b *bench) observe(c *loadedCode, index int) (o observation, err error) {
	if o.ms, err = b.run(c, index); err != nil {
		return o, err
	}
	if o.variables, err = b.collectVariables(c, b.workloads[index]); err != nil {
		return o, err
	}
	o.sums, err = b.sums(b.workloads[index])
	return o, err
}

// makeReference runs the baseline twice: for the reference, and to see how far it differs from itself.
func (b *bench) makeReference(c *loadedCode, index int, note func(timing.Output, string)) (float64, error) {
	w := b.workloads[index]
	o, err := b.observe(c, index)
	if err != nil {
		return 0, err
	}
	if err := b.keep(w, o); err != nil {
		return 0, err
	}
	if o, err = b.observe(c, index); err != nil {
		return 0, err
	}
	w.baselineMS = o.ms
	differences, err := b.differences(w, o.sums, false)
	if err != nil {
		return 0, err
	}
	for _, d := range differences {
		if d.region.selfExcess = d.Excess; w.unsteady(d.region) {
			note(timing.Unchecked, fmt.Sprintf("two runs of the baseline gave different output (%s), so %s is not checked", d, d.region.name))
		} else {
			note(timing.WithinTolerance, fmt.Sprintf("two runs of the baseline gave different output (%s)%s", d, d.region.widening()))
		}
	}
	w.compareVariables(o.variables, note)
	if err := b.trackNew(w, o.sums); err != nil || w.replayed == nil {
		return o.ms, err
	}
	return o.ms, b.confirmReplay(c, index, note)
}

// keep makes an observation the workload's reference.
func (b *bench) keep(w *workload, o observation) (err error) {
	for i, c := range w.chunks {
		if c.expected = o.sums[i]; c.region.fence && c.expected != c.initial {
			return fault.Inputf("%s: the kernel writes past the end of %s: raise its count, or check the grid and the scalars", c.region.where, c.region.name)
		}
	}
	w.variables = o.variables
	written := w.where(o.sums, changed)
	checked := w.where(o.sums, func(c *chunk, sum uint64) bool { return changed(c, sum) && !c.region.unchecked })
	if w.uncheckable, err = b.whyUncheckable(w, checked); err != nil {
		return err
	}
	// Backups come first when memory is short, since every sample needs them.
	backups := b.spare(written)
	if places := b.spare(checked); places != nil {
		for i, c := range checked {
			c.saved = places[i]
			w.saved = append(w.saved, driver.Piece{At: c.saved, Size: c.Size})
		}
		for _, t := range transfers(checked, places) {
			if err := b.Copy(t.from, t.to, t.size); err != nil {
				return err
			}
		}
	}
	if w.savedSums, err = b.Hash(w.saved); err != nil {
		return err
	}
	return b.track(w, written, backups)
}

// whyUncheckable says why the chunks that the baseline has just written cannot tell right from wrong, if so.
func (b *bench) whyUncheckable(w *workload, written []*chunk) (string, error) {
	if len(w.variables) > 0 {
		return "", nil
	}
	if len(written) == 0 {
		return "the kernel changes nothing in the buffers that are checked, so its output cannot be compared: make sure that its inputs are not all zeros", nil
	}
	for _, c := range written {
		if !c.region.element.IsFloat() {
			return "", nil
		}
		after, before := b.slot(0, c), b.slot(1, c)
		if err := cmp.Or(b.Download(after, c.At), c.readInitial(before)); err != nil || compare.WroteNumber(c.region.element, before, after) {
			return "", err
		}
	}
	return "the kernel writes only NaN and infinities, so its output cannot be compared: give it other inputs", nil
}

// check runs a code and compares its output with the reference.
func (b *bench) check(c *loadedCode, index int, note func(timing.Output, string)) (float64, error) {
	w := b.workloads[index]
	o, err := b.observe(c, index)
	if err != nil {
		return 0, err
	}
	differences, err := b.differences(w, o.sums, true)
	if err != nil {
		return 0, err
	}
	for _, d := range differences {
		switch r := d.region; {
		case w.wrong(d):
			note(timing.Wrong, d.String())
			// What only a wrong code writes is refilled once, and costs the others' samples nothing.
			return o.ms, b.fill(w.where(o.sums, untracked))
		case w.unsteady(r):
			note(timing.Unchecked, r.name+" is not checked, since two runs of the baseline gave different output there")
		case d.unknown:
			note(timing.Unchecked, d.String())
		default:
			note(timing.WithinTolerance, d.String()+r.widening())
		}
	}
	w.compareVariables(o.variables, note)
	return o.ms, b.trackNew(w, o.sums)
}

func (r *region) allowance() float64 { return max(1, selfMargin*r.selfExcess) }

func (r *region) widening() string {
	if r.allowance() == 1 {
		return ""
	}
	return fmt.Sprintf(", with the tolerance widened %.3g times to allow for how much the baseline's runs differ", r.allowance())
}

// unsteady reports whether the baseline differs so much from itself in r that nothing can be compared.
func (w *workload) unsteady(r *region) bool {
	return r.allowance() > 1 && (math.IsInf(r.selfExcess, 1) || r.allowance()*compare.RelativeTolerance(r.element, w.tolerance) > loosest)
}

func (w *workload) wrong(d difference) bool {
	return d.region.fence || !d.unknown && !w.unsteady(d.region) && d.Excess > d.region.allowance()
}

func (w *workload) compareVariables(sums map[string]uint64, note func(timing.Output, string)) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(sums)), maps.Keys(w.variables))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if sums[name] != w.variables[name] {
			note(timing.Unchecked, fmt.Sprintf("variable %s differs from the baseline's first run, and has no type to compare by: list it under symbols", name))
		}
	}
}

// differences gives the worst difference from the reference in each region that has one. Only chunks whose
// checksums differ cross the bus. If stopAtWrong is set, it stops at the first that is wrong.
func (b *bench) differences(w *workload, sums []uint64, stopAtWrong bool) ([]difference, error) {
	differing := w.where(sums, func(c *chunk, sum uint64) bool {
		return sum != c.expected && !c.region.unchecked
	})
	var worst []difference
	for batch := range slices.Chunk(differing, driver.StagingBytes/chunkBytes/2) {
		found, err := b.compareChunks(w, batch)
		if err != nil {
			return nil, err
		}
		for _, d := range found {
			if stopAtWrong && w.wrong(d) {
				return []difference{d}, nil
			}
			if last := len(worst) - 1; last < 0 || worst[last].region != d.region {
				worst = append(worst, d)
			} else if d.Excess > worst[last].Excess {
				worst[last] = d
			}
		}
	}
	return worst, nil
}

func (b *bench) compareChunks(w *workload, batch []*chunk) ([]difference, error) {
	found := make([]difference, len(batch))
	for i, c := range batch {
		// A region that is not checked, or whose reference found no room, is known only to differ.
		if w.unsteady(c.region) || c.saved == 0 && c.expected != c.initial {
			found[i] = difference{Difference: compare.Difference{Excess: math.Inf(1)}, region: c.region, unknown: true}
			continue
		}
		if err := b.Download(b.slot(2*i, c), c.At); err != nil {
			return nil, err
		}
		if c.saved != 0 {
			if err := b.Download(b.slot(2*i+1, c), c.saved); err != nil {
				return nil, err
			}
		}
	}
	return found, inParallel(batch, func(i int, c *chunk) error {
		if found[i].unknown {
			return nil
		}
		got, want := b.slot(2*i, c), b.slot(2*i+1, c)
		if c.saved == 0 {
			if err := c.readInitial(want); err != nil {
				return err
			}
		}
		found[i].Difference = compare.Worst(c.region.element, w.tolerance, got, want)
		found[i].region, found[i].Offset = c.region, found[i].Offset+c.offset
		return nil
	})
}

// refillUntracked gives every changed chunk that is not tracked its first contents.
func (b *bench) refillUntracked(w *workload) error {
	sums, err := b.sums(w)
	if err != nil {
		return err
	}
	return b.fill(w.where(sums, untracked))
}

// trackSampled tracks what samples wrote beyond what their trials had, so that the next code is not blamed for it.
func (b *bench) trackSampled() error {
	if !b.unwatched {
		return nil
	}
	b.unwatched = false
	for _, w := range b.workloads {
		sums, err := b.sums(w)
		if err != nil {
			return err
		}
		if err := b.trackNew(w, sums); err != nil {
			return err
		}
	}
	return nil
}

// audit restores every workload, and reports whether all memory is then as it should be. It is not when a
// kernel has strayed into another workload, a backup or the reference.
func (b *bench) audit() (bool, error) {
	b.cached = nil
	for _, w := range b.workloads {
		if err := b.restore(w); err != nil {
			return false, err
		}
		sums, err := b.sums(w)
		if err != nil {
			return false, err
		}
		savedSums, err := b.Hash(w.saved)
		if err != nil || len(w.where(sums, changed)) > 0 || !slices.Equal(savedSums, w.savedSums) {
			return false, err
		}
	}
	return true, nil
}
