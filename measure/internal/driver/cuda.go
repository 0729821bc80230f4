package driver

import (
	"cmp"
	_ "embed" // for the helper kernels
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"lbtune/gpu"
	"lbtune/internal/native"
	"lbtune/measure/internal/timing"
)

// HelperPTX has the worker's own kernels.
//
//go:embed cuda.ptx
var HelperPTX string

// cuda is the CUDA driver, from 11.4 on.
type cuda struct {
	api
	hashKernel, watchKernel Function
	// table has room for the pieces of one hash launch, and after them their sums.
	table Pointer
	// undo has the calls that Reset makes, last first, and firstLimits the value that each changed limit had.
	undo        []func() error
	firstLimits map[uintptr]uintptr
}

// Numbers from cuda.h.
const (
	cudaMultiprocessors  = 16 // CU_DEVICE_ATTRIBUTE_
	cudaL2Bytes          = 38
	cudaCapabilityMajor  = 75
	cudaCapabilityMinor  = 76
	cudaLocalBytes       = 3 // CU_FUNC_ATTRIBUTE_
	cudaMaxDynamicShared = 8
	cudaStackLimit       = 0 // CU_LIMIT_
)

const (
	hashBatch   = 1 << 15
	hashThreads = 512
	pieceBytes  = int(unsafe.Sizeof(Piece{}))
)

func (*cuda) Vendor() gpu.Vendor { return gpu.NVIDIA }

func (c *cuda) Devices() (devices []timing.Device, err error) {
	if c.library, err = native.Open("libcuda.so.1"); err != nil {
		return nil, fmt.Errorf("no NVIDIA driver is installed (%w)", err)
	}
	c.spell, c.describe = func(name string) string { return name }, c.describeError
	devices, err = c.list(c.complete)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.code == codeNoDevice {
		return nil, errors.New("the NVIDIA driver finds no GPU" + hiddenBy("CUDA_VISIBLE_DEVICES"))
	} else if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver does not start: %w", err)
	}
	return devices, nil
}

// hiddenBy names the first of the variables that is set, since it may be why no GPU is seen.
func hiddenBy(variables ...string) string {
	for _, name := range variables {
		if value, ok := os.LookupEnv(name); ok {
			return fmt.Sprintf(" (%s is %q)", name, value)
		}
	}
	return ""
}

func (c *cuda) describeError(code uintptr) string {
	text := func(name string) string {
		var address uintptr
		if f, ok := c.library.Find(name); ok {
			f.Call(code, uintptr(unsafe.Pointer(&address)))
		}
		return native.String(address)
	}
	if name := text("cuGetErrorName"); name != "" {
		return fmt.Sprintf("%s (%s)", text("cuGetErrorString"), name)
	}
	return fmt.Sprintf("CUDA error %d", code)
}

func (c *cuda) complete(d *timing.Device, handle uintptr) error {
	var id [16]byte
	idErr := c.call("cuDeviceGetUuid_v2", uintptr(unsafe.Pointer(&id)), handle)
	major, majorErr := c.get("cuDeviceGetAttribute", cudaCapabilityMajor, handle)
	minor, minorErr := c.get("cuDeviceGetAttribute", cudaCapabilityMinor, handle)
	count, countErr := c.get("cuDeviceGetAttribute", cudaMultiprocessors, handle)
	version, versionErr := c.get("cuDriverGetVersion")
	d.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	d.Arch, d.Multiprocessors = fmt.Sprintf("sm_%d%d", major, minor), int(count)
	d.Driver = fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10)
	if release, err := os.ReadFile("/sys/module/nvidia/version"); err == nil {
		d.Driver = fmt.Sprintf("%s (%s)", strings.TrimSpace(string(release)), d.Driver)
	}
	return cmp.Or(idErr, majorErr, minorErr, countErr, versionErr)
}

func (c *cuda) Start(index int) (err error) {
	c.firstLimits = map[uintptr]uintptr{}
	if c.device, err = c.get("cuDeviceGet", uintptr(index)); err != nil {
		return err
	}
	context, err := c.get("cuDevicePrimaryCtxRetain", c.device)
	if err != nil {
		return err
	}
	if err := cmp.Or(c.call("cuCtxSetCurrent", context), c.createEvents(0), c.allocatePinned()); err != nil {
		return err
	}
	helpers, err := c.LoadModule([]byte(HelperPTX))
	if err != nil {
		return fmt.Errorf("compiling the PTX of the output check: %w", err)
	}
	gateKernel, gateErr := c.Function(helpers, "lbtune_gate")
	gate, mapErr := c.get("cuMemHostGetDevicePointer_v2", uintptr(unsafe.Pointer(&c.gate[0])), 0)
	c.hold = func() error { return c.Launch(gateKernel, gpu.Launch{}, [][]byte{Pointer(gate).Bytes()}) }
	var hashErr, watchErr error
	c.watchKernel, watchErr = c.Function(helpers, "lbtune_watch")
	c.hashKernel, hashErr = c.Function(helpers, "lbtune_hash")
	c.table, err = c.Alloc(int64(hashBatch * (pieceBytes + 8)))
	return cmp.Or(gateErr, mapErr, hashErr, watchErr, err)
}

// Bytes gives the pointer as a kernel's parameter.
func (p Pointer) Bytes() []byte { return binary.LittleEndian.AppendUint64(nil, uint64(p)) }

func (c *cuda) FlushBytes() (int64, error) {
	size, err := c.get("cuDeviceGetAttribute", cudaL2Bytes, c.device)
	return 2 * int64(size), err
}

func (c *cuda) Hash(pieces []Piece) ([]uint64, error) {
	sums := make([]uint64, 0, len(pieces))
	out := c.table + Pointer(hashBatch*pieceBytes)
	for batch := range slices.Chunk(pieces, hashBatch) {
		table := c.pinned[:copy(c.pinned, unsafe.Slice((*byte)(unsafe.Pointer(&batch[0])), len(batch)*pieceBytes))]
		shape := gpu.Launch{Grid: gpu.Dim{len(batch)}, Block: gpu.Dim{hashThreads}}
		err := cmp.Or(c.Upload(c.table, table), c.Set(Piece{At: out, Size: int64(8 * len(batch))}, 0),
			c.Launch(c.hashKernel, shape, [][]byte{c.table.Bytes(), out.Bytes()}), c.Download(c.pinned[:8*len(batch)], out))
		if err != nil {
			return nil, err
		}
		for i := range batch {
			sums = append(sums, binary.LittleEndian.Uint64(c.pinned[8*i:]))
		}
	}
	return sums, nil
}

// timeSliced reports whether the GPU left this context for another during a few time slices. Unlike a
// count of processes, this holds in a sandbox that shows all of its processes as one.
func (c *cuda) timeSliced() bool {
	const watch, pause = 5 * time.Millisecond, 200 * time.Microsecond
	longest := c.pinned[:8]
	// A failure shows again at the next sample, which can report it.
	err := cmp.Or(c.Set(Piece{At: c.table, Size: 8}, 0),
		c.Launch(c.watchKernel, gpu.Launch{}, [][]byte{c.table.Bytes(), binary.LittleEndian.AppendUint64(nil, uint64(watch))}),
		c.Download(longest, c.table))
	return err == nil && time.Duration(binary.LittleEndian.Uint64(longest)) > pause
}

func (c *cuda) Configure(f Function, l gpu.Launch) error {
	allowed, allowedErr := c.get("cuFuncGetAttribute", cudaMaxDynamicShared, uintptr(f))
	local, localErr := c.get("cuFuncGetAttribute", cudaLocalBytes, uintptr(f))
	stack, stackErr := c.get("cuCtxGetLimit", cudaStackLimit)
	if err := cmp.Or(allowedErr, localErr, stackErr); err != nil {
		return err
	}
	if uintptr(l.SharedBytes) > allowed {
		if err := c.call("cuFuncSetAttribute", uintptr(f), cudaMaxDynamicShared, uintptr(l.SharedBytes)); err != nil {
			return fmt.Errorf("a block cannot have %d bytes of dynamic shared memory: %w", l.SharedBytes, err)
		}
	}
	// A launch that needs more local memory than any before it stops to reallocate.
	if local > stack {
		return c.setLimit(cudaStackLimit, local)
	}
	return nil
}
