package worker

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"lbtune/configs"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
	"lbtune/measure/internal/compare"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/replay"
	"lbtune/measure/internal/timing"
)

// replay maps the memory of a captured launch.
func (b *bench) replay(c configs.Workload) (*workload, error) {
	replayer, ok := b.Driver.(driver.Replayer)
	if !ok {
		return nil, fault.Inputf("%s: a capture holds a CUDA launch, which the %s cannot replay: use a command workload", c.Where, b.Device.Name)
	}
	launch, err := replay.Open(replayer, c.Capture)
	if err != nil {
		// If the GPU still answers, the trouble is with this capture, and another kind of workload may do.
		if !fault.IsInput(err) && b.Synchronize() == nil {
			err = fault.Inputf("%s cannot be replayed: %w", c.Capture, err)
		}
		return nil, err
	}
	w := &workload{name: c.Name, launch: launch.Launch(), tolerance: c.Tolerance, replayed: launch}
	for i := range launch.Regions {
		origin := &launch.Regions[i]
		r := &region{
			Piece: driver.Piece{At: driver.Pointer(origin.Address), Size: int64(origin.Size)},
			name:  origin.String(), where: c.Capture, source: launch.Before(origin), origin: origin,
		}
		if origin.Kind == capture.Global {
			r.name = symbol.Signature(origin.Name)
			if r.At, err = b.allocate(r.Size, r.name, r.where); err != nil {
				return nil, err
			}
		}
		w.regions = append(w.regions, r)
	}
	return w, nil
}

// bind readies a loaded code for the captured launch, or refuses one that does not fit it.
func (w *workload) bind(c *loadedCode, code timing.Code) error {
	binding, err := w.replayed.Bind(c.module, c.function, code)
	if err != nil {
		return err
	}
	c.params = binding.Params
	for _, r := range w.regions {
		if copied, ok := binding.Globals[r.origin]; ok {
			r.variable = copied
		}
	}
	return nil
}

// mostReplays is how often a baseline that misses the program's output gets to show that it is unsteady.
// A race that two launches happened to run alike usually shows in a few more.
const mostReplays = 6

// confirmReplay refuses a replay unless the baseline writes what the program's own launch wrote, to within
// what the baseline is allowed against itself. Whatever a capture missed shows here.
func (b *bench) confirmReplay(c *loadedCode, index int, note func(timing.Output, string)) error {
	w := b.workloads[index]
	if _, written := w.replayed.Bytes(); written == 0 && w.uncheckable != "" {
		w.uncheckable = "the captured launch changed no memory, so neither the replay nor the candidates can be checked"
	}
	for try := 1; ; try++ {
		o, err := b.observe(c, index)
		if err != nil {
			return err
		}
		if err := b.widen(w, o.sums, note); err != nil {
			return err
		}
		miss, err := b.againstProgram(w, o.sums, note)
		if err = cmp.Or(err, b.trackNew(w, o.sums)); err != nil || miss == "" {
			return err
		}
		if try == mostReplays {
			return timing.Refuse("the replay does not reproduce the program's own output: %s", miss)
		}
	}
}

// widen takes in how far a further launch of the baseline is from the reference.
func (b *bench) widen(w *workload, sums []uint64, note func(timing.Output, string)) error {
	differences, err := b.differences(w, sums, false)
	for _, d := range differences {
		known := w.unsteady(d.region)
		if d.region.selfExcess = max(d.region.selfExcess, d.Excess); !known && w.unsteady(d.region) {
			note(timing.Unchecked, d.region.name+" is not checked, since two runs of the baseline gave different output there")
		}
	}
	return err
}

// againstProgram compares the memory that either launch changed, and describes the first wrong value.
func (b *bench) againstProgram(w *workload, sums []uint64, note func(timing.Output, string)) (miss string, err error) {
	var suspects []*chunk
	for i, c := range w.chunks {
		origin, n := c.region.origin, c.offset/capture.ChunkBytes
		if (changed(c, sums[i]) || origin.Before[n] != origin.After[n]) && !w.unsteady(c.region) {
			suspects = append(suspects, c)
		}
	}
	noted := map[*region]bool{}
	for batch := range slices.Chunk(suspects, driver.StagingBytes/chunkBytes/2) {
		found, err := b.compareWithProgram(w, batch)
		if err != nil {
			return "", err
		}
		for _, d := range found {
			if d.region == nil {
				continue
			}
			text := strings.Replace(d.String(), "the baseline's", "the program's", 1)
			if w.wrong(d) {
				return text, nil
			}
			if !noted[d.region] {
				noted[d.region] = true
				note(timing.WithinTolerance, fmt.Sprintf("the replay is close to the program's output, not equal (%s)", text))
			}
		}
	}
	return "", nil
}

// compareWithProgram gives a difference for each chunk. That of an equal chunk has no region.
func (b *bench) compareWithProgram(w *workload, batch []*chunk) ([]difference, error) {
	for i, c := range batch {
		if err := b.Download(b.slot(2*i, c), c.At); err != nil {
			return nil, err
		}
	}
	found := make([]difference, len(batch))
	return found, inParallel(batch, func(i int, c *chunk) error {
		got, want := b.slot(2*i, c), b.slot(2*i+1, c)
		after := io.NewSectionReader(w.replayed.After(c.region.origin), c.offset, c.Size)
		if _, err := io.ReadFull(after, want); err != nil || bytes.Equal(got, want) {
			return err
		}
		found[i].Difference = compare.Worst(c.region.element, w.tolerance, got, want)
		found[i].region, found[i].Offset = c.region, found[i].Offset+c.offset
		return nil
	})
}
