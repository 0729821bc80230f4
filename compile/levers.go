package compile

import (
	"fmt"
	"strings"

	"lbtune/gpu"
)

// KeepsRegisterLimit reports whether a kernel's MaxRegisters stays beside a bound. PTX's .maxnreg does,
// since setmaxnreg may rely on it.
func (u *Unit) KeepsRegisterLimit() bool { return u.frontend.KeepsRegisterLimit() }

// TakesNoCap says why __maxnreg__ cannot stand in the place of k's bound, or nothing if it can.
func (u *Unit) TakesNoCap(k *Kernel) string {
	var major, minor int
	version := strings.TrimLeftFunc(u.CompilerVersion, func(r rune) bool { return r < '0' || r > '9' })
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // nvcc's is known to read so
	switch {
	case u.Arch.Vendor() != gpu.NVIDIA:
		return "__maxnreg__ is CUDA's alone"
	case k.Reallocation != nil:
		return "it sets its own registers with setmaxnreg"
	case u.asPTX == nil:
		return "a cap is written only in a CUDA C++ or PTX source"
	case u.KeepsRegisterLimit():
		return ""
	case major < 12 || major == 12 && minor < 4:
		return "__maxnreg__ needs CUDA 12.4 or later, and this is " + u.CompilerVersion
	case k.MaxClusterBlocks > 0:
		return "its __launch_bounds__ has a third argument, which a cap cannot carry"
	case k.RequiredBlock != gpu.Dim{}:
		return "__block_size__ stands where the cap would"
	}
	return ""
}
