// Package driver calls the CUDA driver or the HIP runtime, which it loads at run time. It assumes one context in
// the process, used from one locked thread, and so belongs in a worker.
package driver

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"lbtune/gpu"
	"lbtune/internal/capture"
	"lbtune/measure/internal/timing"
)

// Driver is a vendor's way to a GPU. All work goes to one stream, in order, from one thread.
type Driver interface {
	Vendor() gpu.Vendor
	Devices() ([]timing.Device, error)
	// Start makes a context on a device. The methods below need one.
	Start(index int) error
	Synchronize() error

	FreeBytes() (int64, error)
	// FlushBytes is how much must be written to push everything else out of the cache.
	FlushBytes() (int64, error)
	Alloc(size int64) (Pointer, error)
	Free(Pointer)
	// Staging is pinned host memory of StagingBytes, which Hash may overwrite.
	Staging() []byte
	Upload(to Pointer, from []byte) error
	Download(to []byte, from Pointer) error
	Copy(to, from Pointer, size int64) error
	Set(p Piece, value byte) error
	// Hash gives a checksum of each piece.
	Hash([]Piece) ([]uint64, error)

	LoadModule(image []byte) (Module, error)
	UnloadModule(Module)
	Function(m Module, symbol string) (Function, error)
	Variable(m Module, symbol string) (Piece, error)
	// Configure does beforehand whatever a launch would otherwise do within its timed interval.
	Configure(Function, gpu.Launch) error
	// ResidentBlocks is how many blocks of a launch one multiprocessor holds.
	ResidentBlocks(Function, gpu.Launch) (int, error)
	Launch(f Function, l gpu.Launch, params [][]byte) error
	// Time runs what launch enqueues between two events. It is late if the interval holds a wait for the host.
	Time(launch func() error) (ms float64, late bool, err error)
}

// Replayer is a Driver that can put a captured launch back as the program made it. Only CUDA's is one.
type Replayer interface {
	Driver
	MapRegions([]capture.Region) error
	SetLimits(map[int]uint64) error
	Reset() error
	SetAttributes(Function, *capture.Capture) error
	ParameterSizes(Function) []int
	Replay(f Function, launch *capture.Capture, params [][]byte) error
}

var _ Replayer = (*cuda)(nil)

type (
	// Pointer is an address on the device.
	Pointer uintptr
	// Module is a loaded image.
	Module uintptr
	// Function is a kernel of a module.
	Function uintptr
)

// Piece is a range of device memory. The hash kernel reads this layout.
type Piece struct {
	At   Pointer
	Size int64
}

const (
	// StagingBytes is the size of a driver's Staging.
	StagingBytes = 8 << 20
	// gateLimit ends the hold on the stream, so that a launch which waits for the GPU cannot deadlock.
	gateLimit = 20 * time.Millisecond
)

// Find gives the vendor's driver, or for no vendor the first that has a device.
func Find(vendor gpu.Vendor) (Driver, []timing.Device, error) {
	var reasons []string
	for _, d := range []Driver{&cuda{}, &hip{}} {
		if vendor != "" && vendor != d.Vendor() {
			continue
		}
		devices, err := d.Devices()
		if err == nil {
			return d, devices, nil
		}
		reasons = append(reasons, err.Error())
	}
	if len(reasons) == 0 {
		return nil, nil, fmt.Errorf("unknown GPU vendor %q", vendor)
	}
	return nil, nil, timing.NoDevice(strings.Join(reasons, ", and "))
}

// Error is a call that the driver refused.
type Error struct {
	call string
	code int
	// meaning is the driver's name and words for the code.
	meaning string
}

func (e *Error) Error() string { return e.meaning + " in " + e.call }

// OutOfMemory reports whether the driver refused a call for want of memory.
func OutOfMemory(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.code == codeOutOfMemory
}

// The error codes that matter, which CUDA and HIP number alike.
const (
	codeOutOfMemory = 2
	codeNoDevice    = 100
)
