package capture

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"lbtune/internal/fault"
)

// mostReaders bounds the memory of Verify on a machine with many processors.
const mostReaders = 16

func (c *Capture) chunkPath(h Hash) string {
	return filepath.Join(filepath.Dir(c.Path), DataFolder, h.String())
}

func (c *Capture) chunkSizes() map[Hash]int {
	sizes := map[Hash]int{}
	for _, r := range c.Regions {
		for i := range r.Before {
			sizes[r.Before[i]], sizes[r.After[i]] = r.chunkSize(i), r.chunkSize(i)
		}
	}
	return sizes
}

func (c *Capture) checkPresent() error {
	for hash, size := range c.chunkSizes() {
		if info, err := os.Stat(c.chunkPath(hash)); err != nil || info.Size() != int64(size) {
			return fault.Inputf("%s is incomplete, since %s is missing or truncated: keep the %s folder beside it, or %s",
				c.Path, c.chunkPath(hash), DataFolder, recapture)
		}
	}
	return nil
}

// Verify reads every chunk and checks it against its name.
func (c *Capture) Verify() error {
	buffers := sync.Pool{New: func() any { return new([ChunkBytes]byte) }}
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), mostReaders))
	for hash, size := range c.chunkSizes() {
		group.Go(func() error {
			buffer := buffers.Get().(*[ChunkBytes]byte)
			defer buffers.Put(buffer)
			err := c.read(hash, buffer[:size], 0)
			if err == nil && Sum(buffer[:size]) != hash {
				err = c.damaged(fmt.Errorf("%s has changed", c.chunkPath(hash)))
			}
			return err
		})
	}
	return group.Wait()
}

func (c *Capture) read(h Hash, into []byte, offset int64) error {
	f, err := os.Open(c.chunkPath(h))
	if err != nil {
		return c.damaged(err)
	}
	defer f.Close()
	if _, err := f.ReadAt(into, offset); err != nil {
		return c.damaged(fmt.Errorf("%s: %w", f.Name(), err))
	}
	return nil
}

func (c *Capture) damaged(cause error) error {
	return fault.Inputf("%s is damaged (%w): %s", c.Path, cause, recapture)
}

// Before reads a region as the kernel found it.
func (c *Capture) Before(r *Region) io.ReaderAt { return contents{c, r.Before, int64(r.Size)} }

// After reads a region as the kernel left it.
func (c *Capture) After(r *Region) io.ReaderAt { return contents{c, r.After, int64(r.Size)} }

type contents struct {
	capture *Capture
	chunks  []Hash
	size    int64
}

func (c contents) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		if offset < 0 || offset >= c.size {
			return n, io.EOF
		}
		within := offset % ChunkBytes
		part := min(int64(len(p)-n), ChunkBytes-within, c.size-offset)
		if err := c.capture.read(c.chunks[offset/ChunkBytes], p[n:][:part], within); err != nil {
			return n, err
		}
		n, offset = n+int(part), offset+part
	}
	return n, nil
}
