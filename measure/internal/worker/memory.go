package worker

import (
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/internal/fault"
	"lbtune/measure/internal/driver"
	"lbtune/measure/internal/replay"
)

// chunkBytes is the grain at which memory is hashed, restored and compared.
const chunkBytes = 256 << 10

// workload is the worker's view of one way to run a kernel: memory, and the bytes of the parameters.
type workload struct {
	name      string
	launch    gpu.Launch
	params    [][]byte
	regions   []*region
	tolerance *configs.Tolerance
	// replayed is set for a captured launch.
	replayed *replay.Workload

	chunks []*chunk
	// restores put back the chunks that have a backup, and refills are the tracked chunks that have none.
	restores []transfer
	refills  []*chunk
	reference
}

// region is a range of device memory with one name and type.
type region struct {
	driver.Piece
	name, where string
	// element is empty for memory of unknown type.
	element configs.Type
	// source gives the first contents, to several goroutines at once. Nil means zeros.
	source io.ReaderAt
	// origin is the captured region that this one stands for, if any.
	origin *capture.Region
	// variable marks a module's variable. Each module has its own, so the region is copied into it before a
	// launch, and back before a check.
	variable bool
	// unchecked memory may hold anything afterwards. A fence lies after a buffer, and nothing may write it.
	unchecked, fence bool

	// selfExcess is the excess by which the baseline differs from itself.
	selfExcess float64
}

type chunk struct {
	driver.Piece
	region *region
	offset int64
	// initial and expected are the checksums before and after the baseline's launch.
	initial, expected uint64
	// tracked chunks are restored before every launch.
	tracked bool
	// saved holds the baseline's output, if that differs from the first contents and there was room.
	saved driver.Pointer
}

type transfer struct {
	to, from driver.Pointer
	size     int64
}

// allocate gives memory that lasts until the next load. what and where name it when it does not fit.
func (b *bench) allocate(size int64, what, where string) (driver.Pointer, error) {
	p, err := b.Alloc(size)
	if driver.OutOfMemory(err) || size > b.Device.MemoryBytes {
		free, _ := b.FreeBytes() // only for the message
		return 0, fault.Inputf("%s: %s needs %s, and the %s has %s left of %s: make the workloads smaller", where, what,
			humanize.IBytes(uint64(size)), b.Device.Name, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(b.Device.MemoryBytes)))
	}
	if err == nil {
		b.allocations = append(b.allocations, p)
	}
	return p, err
}

// spare gives room for a copy of each chunk, or nothing if that would leave the kernels short of memory.
func (b *bench) spare(chunks []*chunk) []driver.Pointer {
	const alignment, mostHeadroom = 256, 2 << 30
	places := make([]driver.Pointer, len(chunks))
	var size int64
	for i, c := range chunks {
		places[i] = driver.Pointer(size)
		size += (c.Size + alignment - 1) / alignment * alignment
	}
	if free, err := b.FreeBytes(); err != nil || size == 0 || free-size < min(b.Device.MemoryBytes/8, mostHeadroom) {
		return nil
	}
	base, err := b.allocate(size, "", "")
	if err != nil {
		return nil
	}
	for i := range places {
		places[i] += base
	}
	return places
}

// initialise cuts a new workload into chunks and gives them their first contents.
func (b *bench) initialise(w *workload) error {
	for _, r := range w.regions {
		for offset := int64(0); offset < r.Size; offset += chunkBytes {
			w.chunks = append(w.chunks, &chunk{Piece: driver.Piece{At: r.At + driver.Pointer(offset), Size: min(chunkBytes, r.Size-offset)}, region: r, offset: offset})
		}
	}
	if err := b.fill(w.chunks); err != nil {
		return err
	}
	sums, err := b.sums(w)
	for i, sum := range sums {
		w.chunks[i].initial = sum
	}
	return err
}

func (b *bench) sums(w *workload) ([]uint64, error) {
	pieces := make([]driver.Piece, len(w.chunks))
	for i, c := range w.chunks {
		pieces[i] = c.Piece
	}
	return b.Hash(pieces)
}

// where picks the chunks that pass a test of their checksum.
func (w *workload) where(sums []uint64, test func(c *chunk, sum uint64) bool) []*chunk {
	var chunks []*chunk
	for i, c := range w.chunks {
		if test(c, sums[i]) {
			chunks = append(chunks, c)
		}
	}
	return chunks
}

func changed(c *chunk, sum uint64) bool   { return sum != c.initial }
func untracked(c *chunk, sum uint64) bool { return sum != c.initial && !c.tracked }

// slot is the i-th chunk-sized part of the staging memory, cut to fit c.
func (b *bench) slot(i int, c *chunk) []byte { return b.Staging()[i*chunkBytes:][:c.Size] }

func (c *chunk) readInitial(p []byte) error {
	if c.region.source == nil {
		clear(p)
		return nil
	}
	if n, err := c.region.source.ReadAt(p, c.offset); n < len(p) {
		return fmt.Errorf("filling %s: %w", c.region.name, err)
	}
	return nil
}

// inParallel calls f for each chunk, on all processors.
func inParallel(chunks []*chunk, f func(i int, c *chunk) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range chunks {
		group.Go(func() error { return f(i, c) })
	}
	return group.Wait()
}

// fill gives chunks their first contents, from their source.
func (b *bench) fill(chunks []*chunk) error {
	var sourced []*chunk
	for _, c := range chunks {
		if c.region.source != nil {
			sourced = append(sourced, c)
		} else if err := b.Set(c.Piece, 0); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(sourced, driver.StagingBytes/chunkBytes) {
		if err := inParallel(batch, func(i int, c *chunk) error { return c.readInitial(b.slot(i, c)) }); err != nil {
			return err
		}
		for i, c := range batch {
			if err := b.Upload(c.At, b.slot(i, c)); err != nil {
				return err
			}
		}
	}
	return nil
}

// track puts back chunks that a kernel has written, and has them restored from now on: from backups, or
// from their source if there are none.
func (b *bench) track(w *workload, chunks []*chunk, backups []driver.Pointer) error {
	if err := b.fill(chunks); err != nil {
		return err
	}
	for _, c := range chunks {
		c.tracked = true
	}
	if backups == nil {
		w.refills = append(w.refills, chunks...)
		return nil
	}
	for _, t := range transfers(chunks, backups) {
		w.restores = append(w.restores, t)
		if err := b.Copy(t.from, t.to, t.size); err != nil {
			return err
		}
	}
	return nil
}

// trackNew tracks whichever further chunks have changed.
func (b *bench) trackNew(w *workload, sums []uint64) error {
	chunks := w.where(sums, untracked)
	if len(chunks) == 0 {
		return nil
	}
	return b.track(w, chunks, b.spare(chunks))
}

// transfers lists the copies from places to chunks, with neighbours joined.
func transfers(chunks []*chunk, places []driver.Pointer) []transfer {
	var list []transfer
	for i, c := range chunks {
		if i > 0 && c.region == chunks[i-1].region && c.offset == chunks[i-1].offset+chunkBytes {
			list[len(list)-1].size += c.Size
		} else {
			list = append(list, transfer{to: c.At, from: places[i], size: c.Size})
		}
	}
	return list
}

// restore puts back the tracked chunks.
func (b *bench) restore(w *workload) error {
	for _, t := range w.restores {
		if err := b.Copy(t.to, t.from, t.size); err != nil {
			return err
		}
	}
	return b.fill(w.refills)
}
