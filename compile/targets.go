package compile

import (
	"slices"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
)

// Targets lists the architectures that a build's flags make machine code for, as far as they are known.
func Targets(flags []string) []gpu.Arch { return append(amd.Targets(flags), nvidia.Targets(flags)...) }

// OtherTargets lists what else a build's flags make from the unit's virtual architecture: other GPUs' machine
// code, and "PTX" for the driver to compile. A macro cannot tell these from the unit's own target.
func (u *Unit) OtherTargets() []string {
	return slices.DeleteFunc(nvidia.TargetsFrom(u.Flags, u.VirtualArch), func(name string) bool { return name == u.Arch.Name() })
}

// Heirs is the former name of OtherTargets.
func (u *Unit) Heirs() []string { return u.OtherTargets() }
