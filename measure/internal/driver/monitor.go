package driver

import (
	"time"
	"unsafe"

	"lbtune/internal/native"
)

// Monitor tells whether something is slowing an NVIDIA card.
type Monitor struct {
	timeSliced func() bool
	// nvml is nil where NVML or the card in it cannot be found, as for a MIG slice.
	nvml *nvml
	// shared tells whether another process was on the card, as of the time counted.
	shared  bool
	counted time.Time
}

// nvml is one card in NVIDIA's management library.
type nvml struct {
	device             uintptr
	reasons, processes native.Function
}

// slowdowns are the bits of nvmlClocksEventReasons that disturb a sample. The software power cap is not
// among them: it is how a card runs any heavy kernel.
var slowdowns = []struct {
	bits  uint64
	cause string
}{
	{0x20 | 0x40, "the GPU was throttled for heat"},
	{0x80, "the GPU was throttled by its power supply"},
	{0x08, "the GPU was throttled by its hardware"},
}

// A sample is slow when it exceeds its code's best by this share and this many milliseconds.
const slowShare, slowMS = 0.03, 0.003

// Looking for other processes can take longer than a sample, so the answer is kept for a while.
const countEvery, countWhenSlowEvery = time.Second, 100 * time.Millisecond

// OpenMonitor gives nil for AMD.
func OpenMonitor(d Driver, uuid string) *Monitor {
	card, isNVIDIA := d.(*cuda)
	if !isNVIDIA {
		return nil
	}
	return &Monitor{timeSliced: card.timeSliced, nvml: openNVML(uuid)}
}

func openNVML(uuid string) *nvml {
	library, err := native.Open("libnvidia-ml.so.1")
	if err != nil {
		return nil
	}
	start, hasStart := library.Find("nvmlInit_v2")
	find, hasFind := library.Find("nvmlDeviceGetHandleByUUID")
	reasons, hasReasons := library.Find("nvmlDeviceGetCurrentClocksThrottleReasons")
	processes, hasProcesses := library.Find("nvmlDeviceGetComputeRunningProcesses_v2")
	m := &nvml{reasons: reasons, processes: processes}
	if !hasStart || !hasFind || !hasReasons || !hasProcesses || int32(start.Call()) != 0 ||
		int32(find.Call(uintptr(terminated(uuid)), uintptr(unsafe.Pointer(&m.device)))) != 0 {
		return nil
	}
	return m
}

// Judge says why a sample that has just been taken is disturbed, and what the user should be told. A process
// that only holds memory does no harm, so its presence counts only against the samples that are slow.
func (m *Monitor) Judge(ms, bestMS float64, workers int) (disturbed, notice string) {
	slow := ms > bestMS*(1+slowShare)+slowMS
	if age := time.Since(m.counted); age > countEvery || slow && age > countWhenSlowEvery {
		m.shared = m.nvml != nil && m.nvml.countProcesses() > workers || m.timeSliced()
		m.counted = time.Now()
	}
	if m.shared {
		notice = "another process is using the GPU; the samples that it slows are taken again"
		if slow {
			return "another process was using the GPU", notice
		}
	}
	if m.nvml != nil {
		disturbed = m.nvml.throttled()
	}
	return disturbed, notice
}

// throttled gives the cause, if there is one.
func (m *nvml) throttled() string {
	var reasons uint64
	m.reasons.Call(m.device, uintptr(unsafe.Pointer(&reasons)))
	for _, s := range slowdowns {
		if reasons&s.bits != 0 {
			return s.cause
		}
	}
	return ""
}

// countProcesses gives the compute processes on the card. Their IDs are of no use: in a container they are the host's.
func (m *nvml) countProcesses() int {
	const insufficientSize = 7 // the answer to a list with no room, which comes with the count
	var count uint32
	if int32(m.processes.Call(m.device, uintptr(unsafe.Pointer(&count)), 0)) != insufficientSize {
		return 0
	}
	return int(count)
}
