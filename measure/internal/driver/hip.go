package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"lbtune/gpu"
	"lbtune/internal/native"
	"lbtune/measure/internal/timing"
)

// hip is the HIP runtime of ROCm 5, 6 or 7.
type hip struct{ api }

// Numbers from hip_runtime_api.h, which have not changed since ROCm 5.0.
const (
	hipL2Bytes         = 19 // hipDeviceAttribute
	hipMultiprocessors = 63
	hipInvalidDevice   = 101 // ROCm 5's answer when there is no GPU
)

// hipEventDisableSystemFence keeps an event from writing the caches back, which would be timed with the kernel.
const hipEventDisableSystemFence = 0x20000000

// hipNames has the functions whose names do not follow from CUDA's by the prefix alone.
var hipNames = map[string]string{
	"cuCtxSynchronize":          "hipDeviceSynchronize",
	"cuDeviceGetCount":          "hipGetDeviceCount",
	"cuEventCreate":             "hipEventCreateWithFlags",
	"cuLaunchCooperativeKernel": "hipModuleLaunchCooperativeKernel",
	"cuLaunchKernel":            "hipModuleLaunchKernel",
	"cuMemAlloc_v2":             "hipMalloc",
	"cuMemFree_v2":              "hipFree",
	"cuMemHostAlloc":            "hipHostMalloc",

	"cuOccupancyMaxActiveBlocksPerMultiprocessor": "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
}

func hipName(name string) string {
	if rest, ok := strings.CutPrefix(name, "cu"); ok {
		return cmp.Or(hipNames[name], "hip"+strings.TrimSuffix(rest, "_v2"))
	}
	return name
}

// openHIP loads the runtime under ROCM_PATH if one is there, since that is the ROCm that the user chose and
// compiles with. Otherwise it takes the one on the library path, or /opt/rocm's.
func openHIP() (native.Library, error) {
	in := func(dir string) (names []string) {
		for _, version := range []string{".7", ".6", ".5", ""} {
			names = append(names, filepath.Join(dir, "libamdhip64.so"+version))
		}
		return names
	}
	if root := os.Getenv("ROCM_PATH"); root != "" {
		for _, path := range in(filepath.Join(root, "lib")) {
			if _, err := os.Stat(path); err == nil {
				library, err := native.Open(path)
				if err != nil {
					err = fmt.Errorf("the HIP runtime under ROCM_PATH cannot be loaded (%w)", err)
				}
				return library, err
			}
		}
	}
	library, err := native.Open(append(in(""), in("/opt/rocm/lib")...)...)
	if err != nil {
		err = errors.New("no HIP runtime is installed (libamdhip64.so is neither under ROCM_PATH nor on the library path)")
	}
	return library, err
}

func (*hip) Vendor() gpu.Vendor { return gpu.AMD }

func (h *hip) Devices() (devices []timing.Device, err error) {
	if h.library, err = openHIP(); err != nil {
		return nil, err
	}
	h.spell, h.describe = hipName, h.describeError
	devices, err = h.list(h.complete)
	if refusal, ok := errors.AsType[*Error](err); ok && (refusal.code == codeNoDevice || refusal.code == hipInvalidDevice) {
		return nil, errors.New("the HIP runtime finds no AMD GPU" + hiddenBy("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"))
	} else if err != nil {
		return nil, fmt.Errorf("the HIP runtime does not start: %w", err)
	}
	return devices, nil
}

func (h *hip) describeError(code uintptr) string {
	if f, ok := h.library.Find("hipGetErrorName"); ok {
		return native.String(f.Call(code))
	}
	return fmt.Sprintf("HIP error %d", code)
}

var (
	// targetID is a chip and the modes that it runs in. Code that was built for another mode does not load.
	targetID = regexp.MustCompile(`gfx[0-9a-f]{3,4}(:sramecc[-+])?(:xnack[-+])?`)
	hipUUID  = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

func (h *hip) complete(d *timing.Device, handle uintptr) error {
	// No attribute gives the target, and its place in hipDeviceProp_t moved in ROCm 6. In both layouts it
	// is the only text after the device's name and UUID.
	const afterNames = 288
	var properties [4096]byte
	getProperties := "hipGetDevicePropertiesR0600"
	if _, ok := h.library.Find(getProperties); !ok {
		getProperties = "hipGetDeviceProperties"
	}
	propertiesErr := h.call(getProperties, uintptr(unsafe.Pointer(&properties)), handle)
	d.Arch = string(targetID.Find(properties[afterNames:]))
	d.Name = cmp.Or(d.Name, "AMD "+gpu.Chip(d.Arch))

	// Some cards have no UUID, and ROCm 5.0 has no call for it.
	bus, busErr := h.text("hipDeviceGetPCIBusId", handle)
	d.UUID = "PCI-" + bus
	var id [16]byte
	if h.call("hipDeviceGetUuid", uintptr(unsafe.Pointer(&id)), handle) == nil && hipUUID.Match(id[:]) {
		d.UUID = "GPU-" + string(id[:])
	}

	count, countErr := h.get("hipDeviceGetAttribute", hipMultiprocessors, handle)
	version, versionErr := h.get("hipRuntimeGetVersion")
	d.Multiprocessors, d.Driver = int(count), fmt.Sprintf("HIP %d.%d", version/10_000_000, version/100_000%100)
	return cmp.Or(propertiesErr, busErr, countErr, versionErr)
}

func (h *hip) Start(index int) error {
	h.device = uintptr(index)
	h.hold = func() error {
		return h.call("hipStreamAddCallback", 0, native.GateCallback(), uintptr(unsafe.Pointer(&h.gate[0])), 0)
	}
	if err := h.call("hipSetDevice", h.device); err != nil {
		return err
	}
	if h.createEvents(hipEventDisableSystemFence) != nil { // a runtime from before the flag refuses it
		if err := h.createEvents(0); err != nil {
			return err
		}
	}
	return h.allocatePinned()
}

func (h *hip) FlushBytes() (int64, error) {
	const infinityCache = 256 << 20 // MI300's, behind L2; no attribute tells of it
	size, err := h.get("hipDeviceGetAttribute", hipL2Bytes, h.device)
	return 2 * max(int64(size), infinityCache), err
}

// Hash works on the host, because AMD has no portable form in which to embed a kernel.
func (h *hip) Hash(pieces []Piece) ([]uint64, error) {
	sums := make([]uint64, len(pieces))
	for i, p := range pieces {
		digest := xxhash.New()
		for done := int64(0); done < p.Size; done += StagingBytes {
			part := h.pinned[:min(StagingBytes, p.Size-done)]
			if err := h.Download(part, p.At+Pointer(done)); err != nil {
				return nil, err
			}
			_, _ = digest.Write(part) // it never fails
		}
		sums[i] = digest.Sum64()
	}
	return sums, nil
}

// Configure has nothing to set: AMD needs no opt-in for large LDS, and has no call that sizes scratch ahead.
func (h *hip) Configure(_ Function, l gpu.Launch) error {
	if !l.Cooperative {
		return nil
	}
	if _, ok := h.library.Find(hipName("cuLaunchCooperativeKernel")); !ok {
		return errors.New("a cooperative launch needs ROCm 5.5 or later, and this HIP runtime is older: set ROCM_PATH to a newer one, or use a command workload")
	}
	return nil
}
