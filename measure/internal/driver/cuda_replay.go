package driver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize"

	"lbtune/internal/capture"
	"lbtune/internal/fault"
)

const (
	// pageBytes is the granularity of physical memory, on the device and on the host.
	pageBytes = 2 << 20
	// reserveBytes is the alignment at which the driver gives the address that is asked for.
	reserveBytes = 32 << 20
)

// Numbers and layouts from cuda.h.
const (
	cudaAllocationPinned = 1 // CU_MEM_ALLOCATION_TYPE_
	cudaOnDevice         = 1 // CU_MEM_LOCATION_TYPE_
	cudaOnHostNode       = 3
	cudaReadWrite        = 3 // CU_MEM_ACCESS_FLAGS_PROT_
	cudaCooperative      = 2 // CU_LAUNCH_ATTRIBUTE_
)

type (
	cudaLocation   struct{ kind, id int32 }
	cudaAllocation struct {
		kind, handleTypes int32
		location          cudaLocation
		_                 [2]uint64
	}
	cudaAccess struct {
		location cudaLocation
		flags    int32
	}
	cudaLaunchAttribute struct {
		id    uint64
		value [64]byte
	}
	cudaLaunchConfig struct {
		grid, block    [3]uint32
		sharedBytes    uint32
		stream         uintptr
		attributes     *cudaLaunchAttribute
		attributeCount uint32
	}
)

// ErrAddressTaken matches a failure of MapRegions that another process may not meet.
var ErrAddressTaken = errors.New("the address is taken")

// span is a range of addresses that holds regions of the device, of the host, or of both.
type span struct {
	start, end   uint64
	device, host bool
}

// spans covers the regions other than globals, which are sorted, with the fewest ranges of that alignment.
// Ranges that only touch are joined if their memory is of one sort, or if joinAll is set.
func spans(regions []capture.Region, alignment uint64, joinAll bool) []span {
	var list []span
	for _, r := range regions {
		if r.Kind == capture.Global {
			continue
		}
		s := span{r.Address &^ (alignment - 1), (r.Address + r.Size + alignment - 1) &^ (alignment - 1), r.Kind != capture.Host, r.Kind == capture.Host}
		if n := len(list) - 1; n >= 0 && (s.start < list[n].end || s.start == list[n].end && (joinAll || s.host == list[n].host)) {
			list[n] = span{list[n].start, s.end, list[n].device || s.device, list[n].host || s.host}
		} else {
			list = append(list, s)
		}
	}
	return list
}

// MapRegions puts zeroed memory at the regions' addresses. Managed memory becomes device memory.
func (c *cuda) MapRegions(regions []capture.Region) error {
	for _, s := range spans(regions, reserveBytes, true) {
		var got uint64
		if err := c.call("cuMemAddressReserve", uintptr(unsafe.Pointer(&got)), uintptr(s.end-s.start), 0, uintptr(s.start), 0); err != nil {
			return fmt.Errorf("reserving the program's addresses from %#x: %w", s.start, err)
		}
		if c.onReset("cuMemAddressFree", uintptr(got), uintptr(s.end-s.start)); got != s.start {
			return fault.Mark(fmt.Errorf("the program's addresses from %#x to %#x are in use in the process that replays the capture: run the same command again", s.start, s.end), ErrAddressTaken)
		}
	}
	for _, s := range spans(regions, pageBytes, false) {
		err := c.mapSpan(s)
		if OutOfMemory(err) {
			return fmt.Errorf("there is no room for %s more of the captured memory: free the GPU, or capture fewer --launches", humanize.IBytes(s.end-s.start))
		} else if err != nil {
			return fmt.Errorf("mapping memory at the program's address %#x: %w", s.start, err)
		}
	}
	return nil
}

func (c *cuda) mapSpan(s span) error {
	if s.device && s.host {
		return errors.New("the program's pinned host memory and its device memory share a 2 MiB page, which a replay cannot map: use a command workload")
	}
	device := cudaLocation{cudaOnDevice, int32(c.device)}
	allocation, access := cudaAllocation{kind: cudaAllocationPinned, location: device}, cudaAccess{device, cudaReadWrite}
	if s.host {
		allocation.location = cudaLocation{kind: cudaOnHostNode}
	}
	start, size := uintptr(s.start), uintptr(s.end-s.start)
	handle, err := c.get("cuMemCreate", size, uintptr(unsafe.Pointer(&allocation)), 0)
	if err != nil {
		return err
	}
	c.onReset("cuMemRelease", handle)
	if err := c.call("cuMemMap", start, size, 0, handle, 0); err != nil {
		return err
	}
	c.onReset("cuMemUnmap", start, size)
	return cmp.Or(c.call("cuMemSetAccess", start, size, uintptr(unsafe.Pointer(&access)), 1), c.Set(Piece{At: Pointer(start), Size: int64(size)}, 0))
}

func (c *cuda) onReset(name string, args ...uintptr) {
	c.undo = append(c.undo, func() error { return c.call(name, args...) })
}

// Reset undoes MapRegions, and gives the context the limits that it began with.
func (c *cuda) Reset() error {
	err := c.Synchronize()                    // cuMemUnmap does not wait for work on the memory
	_ = c.call("cuCtxResetPersistingL2Cache") // older GPUs have no such lines
	for _, undo := range slices.Backward(c.undo) {
		err = cmp.Or(err, undo())
	}
	for id, first := range c.firstLimits {
		err = cmp.Or(err, c.setLimit(id, first))
	}
	c.undo = nil
	return err
}

// SetLimits gives the context the limits that the program had.
func (c *cuda) SetLimits(limits map[int]uint64) error {
	for id, want := range limits {
		if err := c.setLimit(uintptr(id), uintptr(want)); err != nil {
			return fmt.Errorf("setting CUlimit %d to the program's %d: %w", id, want, err)
		}
	}
	return nil
}

func (c *cuda) setLimit(id, want uintptr) error {
	have, err := c.get("cuCtxGetLimit", id)
	if err != nil || have == want {
		return err
	}
	if _, changed := c.firstLimits[id]; !changed {
		c.firstLimits[id] = have
	}
	return c.call("cuCtxSetLimit", id, want)
}

// SetAttributes gives a function what the program had set on its own. Attributes that the source fixes
// cannot be set, and are equal already.
func (c *cuda) SetAttributes(f Function, launch *capture.Capture) error {
	for _, id := range slices.Sorted(maps.Keys(launch.FunctionAttributes)) {
		want := launch.FunctionAttributes[id]
		if have, err := c.get("cuFuncGetAttribute", uintptr(id), uintptr(f)); err != nil || int(int32(have)) != want {
			if err := c.call("cuFuncSetAttribute", uintptr(f), uintptr(id), uintptr(want)); err != nil {
				return fmt.Errorf("setting CUfunction_attribute %d to the program's %d: %w", id, want, err)
			}
		}
	}
	if launch.CacheConfig == 0 {
		return nil
	}
	return c.call("cuFuncSetCacheConfig", uintptr(f), uintptr(launch.CacheConfig))
}

// ParameterSizes gives the bytes of each of a kernel's parameters.
func (c *cuda) ParameterSizes(f Function) (sizes []int) {
	for {
		var offset, size int
		if c.call("cuFuncGetParamInfo", uintptr(f), uintptr(len(sizes)), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size))) != nil {
			return sizes
		}
		sizes = append(sizes, size)
	}
}

// Replay starts a captured launch, with its attributes if it had any.
func (c *cuda) Replay(f Function, p *capture.Capture, params [][]byte) error {
	if len(p.LaunchAttributes) == 0 {
		return c.Launch(f, p.Launch(), params)
	}
	var attributes []cudaLaunchAttribute
	for id, value := range p.LaunchAttributes {
		attributes = append(attributes, cudaLaunchAttribute{id: uint64(id)})
		copy(attributes[len(attributes)-1].value[:], value)
	}
	if p.Cooperative {
		attributes = append(attributes, cudaLaunchAttribute{cudaCooperative, [64]byte{1}})
	}
	config := cudaLaunchConfig{sharedBytes: uint32(p.SharedBytes), attributes: &attributes[0], attributeCount: uint32(len(attributes))}
	for axis := range config.grid {
		config.grid[axis], config.block[axis] = uint32(p.Grid[axis]), uint32(p.Block[axis])
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&attributes[0])
	addresses := pin(&pinner, params)
	return c.call("cuLaunchKernelEx", uintptr(unsafe.Pointer(&config)), uintptr(f), uintptr(unsafe.Pointer(&addresses[0])), 0)
}
