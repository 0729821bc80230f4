package driver

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"lbtune/gpu"
	"lbtune/internal/native"
	"lbtune/measure/internal/timing"
)

// api holds what CUDA and HIP do alike. Its methods use CUDA's names, which spell turns into the vendor's.
type api struct {
	library   native.Library
	spell     func(name string) string
	describe  func(code uintptr) string
	functions map[string]native.Function

	device uintptr
	events [2]uintptr
	pinned []byte
	// gate is pinned host memory: a word that opens the gate, and gateLimit in nanoseconds.
	gate []uint32
	// hold enqueues a wait for the gate.
	hold func() error
}

// call calls a function of the driver. A Go pointer must become a uintptr in the argument list itself.
//
//go:uintptrescapes
func (a *api) call(name string, args ...uintptr) error {
	f, ok := a.functions[name]
	if !ok {
		if f, ok = a.library.Find(a.spell(name)); !ok {
			return &Error{call: a.spell(name), code: -1, meaning: "the driver is too old and lacks the function"}
		}
		if a.functions == nil {
			a.functions = map[string]native.Function{}
		}
		a.functions[name] = f
	}
	if code := int32(f.Call(args...)); code != 0 {
		return &Error{call: a.spell(name), code: int(code), meaning: a.describe(uintptr(code))}
	}
	return nil
}

// get calls a function that gives its result through its first argument, and has up to three more.
//
//go:uintptrescapes
func (a *api) get(name string, args ...uintptr) (uintptr, error) {
	var result uintptr // a narrower result fills its low bytes
	var rest [3]uintptr
	copy(rest[:], args)
	err := a.call(name, uintptr(unsafe.Pointer(&result)), rest[0], rest[1], rest[2])
	return result, err
}

// text calls a function that fills a buffer with text about a device.
func (a *api) text(name string, device uintptr) (string, error) {
	var buffer [256]byte
	err := a.call(name, uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)), device)
	text, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(text), err
}

// list describes every device. complete fills in what the vendors tell differently.
func (a *api) list(complete func(d *timing.Device, handle uintptr) error) ([]timing.Device, error) {
	if err := a.call("cuInit", 0); err != nil {
		return nil, err
	}
	count, err := a.get("cuDeviceGetCount")
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return nil, &Error{call: a.spell("cuDeviceGetCount"), code: codeNoDevice, meaning: "no device"}
	}
	devices := make([]timing.Device, count)
	for i := range devices {
		handle, err := a.get("cuDeviceGet", uintptr(i))
		if err != nil {
			return nil, err
		}
		name, nameErr := a.text("cuDeviceGetName", handle)
		size, sizeErr := a.get("cuDeviceTotalMem_v2", handle)
		devices[i] = timing.Device{Index: i, Name: name, MemoryBytes: int64(size)}
		if err := cmp.Or(nameErr, sizeErr, complete(&devices[i], handle)); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func (a *api) createEvents(flags uintptr) (err error) {
	for i := range a.events {
		if a.events[i], err = a.get("cuEventCreate", flags); err != nil {
			return err
		}
	}
	return nil
}

// allocatePinned makes the staging memory and the gate.
func (a *api) allocatePinned() error {
	const mappedToDevice, gateBytes = 2, 8
	host, err := a.get("cuMemHostAlloc", StagingBytes+gateBytes, mappedToDevice)
	if err != nil {
		return err
	}
	a.pinned, a.gate = native.Slice[byte](host, StagingBytes), native.Slice[uint32](host+StagingBytes, 2)
	a.gate[1] = uint32(gateLimit.Nanoseconds())
	return nil
}

func (a *api) Staging() []byte    { return a.pinned }
func (a *api) Synchronize() error { return a.call("cuCtxSynchronize") }

func (a *api) FreeBytes() (int64, error) {
	var total uint64
	free, err := a.get("cuMemGetInfo_v2", uintptr(unsafe.Pointer(&total)))
	return int64(free), err
}

func (a *api) Alloc(size int64) (Pointer, error) {
	p, err := a.get("cuMemAlloc_v2", uintptr(size))
	return Pointer(p), err
}

// Free and UnloadModule fail only in a poisoned context, which the next call reports.
func (a *api) Free(p Pointer)        { _ = a.call("cuMemFree_v2", uintptr(p)) }
func (a *api) UnloadModule(m Module) { _ = a.call("cuModuleUnload", uintptr(m)) }

func (a *api) Upload(to Pointer, from []byte) error {
	return a.call("cuMemcpyHtoD_v2", uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)))
}

func (a *api) Download(to []byte, from Pointer) error {
	return a.call("cuMemcpyDtoH_v2", uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)))
}

func (a *api) Copy(to, from Pointer, size int64) error {
	return a.call("cuMemcpyDtoDAsync_v2", uintptr(to), uintptr(from), uintptr(size), 0)
}

func (a *api) Set(p Piece, value byte) error {
	return a.call("cuMemsetD8Async", uintptr(p.At), uintptr(value), uintptr(p.Size), 0)
}

// terminated gives a pointer to a copy of text that ends in a zero byte.
func terminated[T string | []byte](text T) unsafe.Pointer {
	return unsafe.Pointer(&slices.Concat([]byte(text), []byte{0})[0])
}

func (a *api) LoadModule(image []byte) (Module, error) {
	m, err := a.get("cuModuleLoadData", uintptr(terminated(image)))
	return Module(m), err
}

func (a *api) Function(m Module, symbol string) (Function, error) {
	f, err := a.get("cuModuleGetFunction", uintptr(m), uintptr(terminated(symbol)))
	return Function(f), err
}

func (a *api) Variable(m Module, symbol string) (Piece, error) {
	var size int64
	p, err := a.get("cuModuleGetGlobal_v2", uintptr(unsafe.Pointer(&size)), uintptr(m), uintptr(terminated(symbol)))
	return Piece{At: Pointer(p), Size: size}, err
}

func (a *api) ResidentBlocks(f Function, l gpu.Launch) (int, error) {
	blocks, err := a.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", uintptr(f), uintptr(l.Block.Count()), uintptr(l.SharedBytes))
	return int(blocks), err
}

// pin gives the addresses of a kernel's parameters, in a list that is never empty.
func pin(pinner *runtime.Pinner, params [][]byte) []uintptr {
	addresses := make([]uintptr, len(params)+1)
	for i, p := range params {
		pinner.Pin(&p[0])
		addresses[i] = uintptr(unsafe.Pointer(&p[0]))
	}
	return addresses
}

func (a *api) Launch(f Function, l gpu.Launch, params [][]byte) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	addresses := pin(&pinner, params)
	name := "cuLaunchKernel"
	if l.Cooperative {
		name = "cuLaunchCooperativeKernel"
	}
	grid, block := l.Grid.Axes(), l.Block.Axes()
	return a.call(name, uintptr(f), uintptr(grid[0]), uintptr(grid[1]), uintptr(grid[2]),
		uintptr(block[0]), uintptr(block[1]), uintptr(block[2]), uintptr(l.SharedBytes), 0, uintptr(unsafe.Pointer(&addresses[0])), 0)
}

// Time holds the stream until both events and the launch are queued, so that the GPU meets them back to back.
func (a *api) Time(launch func() error) (float64, bool, error) {
	atomic.StoreUint32(&a.gate[0], 0)
	began := time.Now()
	err := cmp.Or(a.hold(), a.call("cuEventRecord", a.events[0], 0), launch(), a.call("cuEventRecord", a.events[1], 0))
	atomic.StoreUint32(&a.gate[0], 1)
	overdue := time.Since(began) - gateLimit
	if err != nil {
		return 0, false, err
	}
	if err := a.Synchronize(); err != nil {
		return 0, false, err
	}
	var ms float32
	err = a.call("cuEventElapsedTime", uintptr(unsafe.Pointer(&ms)), a.events[0], a.events[1])
	const harmlessShare = 0.001
	return float64(ms), overdue.Seconds()*1e3 > harmlessShare*float64(ms), err
}
