package compile

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/nvidia"
	"lbtune/gpu"
	"lbtune/internal/cflags"
)

// Targets lists the architectures that a build's flags make machine code for, as far as they are known.
func Targets(flags []string) []gpu.Arch {
	archs, _ := lookUp(append(amd.TargetNames(flags), nvidia.MachineCodeNames(flags)...))
	return archs
}

// Targets lists all that a build's flags compile for: the architectures that package gpu knows, and the names of
// any others. PTX alone counts for its own architecture, and "native" for none. For -arch=all and all-major it asks
// the named nvcc, or the usual one if the name is empty.
func (p *Pool) Targets(ctx context.Context, flags []string, compiler string) (archs []gpu.Arch, unknown []string, err error) {
	names, err := nvidia.TargetNames(ctx, p.tools, flags, compiler)
	archs, unknown = lookUp(append(amd.TargetNames(flags), names...))
	return archs, unknown, err
}

// AllFlags gives a unit's flags with those that its compiler, which may be empty, takes from the environment. Open adds these
// itself, and gives the same unit for either.
func AllFlags(in Input, compiler string) []string {
	switch name := filepath.Base(compiler); {
	case LanguageOf(in.Source) != CXX, strings.Contains(name, "clang"):
		return in.Flags
	case strings.Contains(name, "hipcc"), amd.IsHIP(in), len(amd.TargetNames(in.Flags)) > 0:
		return cflags.HIPCC.Add(in.Flags)
	}
	return cflags.NVCC.Add(in.Flags)
}

// AsBuilt marks the flags with which a build runs nvcc. If they name no architecture, its default is then compiled for,
// and not the one that is asked about.
func AsBuilt(flags []string) []string {
	if cflags.Split(flags).Any(cflags.Target) {
		return flags
	}
	return append(slices.Clip(flags), nvidia.DefaultTargets)
}

func lookUp(names []string) (archs []gpu.Arch, unknown []string) {
	for _, name := range names {
		if arch, err := gpu.Lookup(name); err != nil && !slices.Contains(unknown, name) {
			unknown = append(unknown, name)
		} else if err == nil && !slices.Contains(archs, arch) {
			archs = append(archs, arch)
		}
	}
	return archs, unknown
}

// OtherTargets lists what else a build's flags make from the unit's virtual architecture: other GPUs' machine
// code, and "PTX" for the driver to compile. A macro cannot tell these from the unit's own target.
func (u *Unit) OtherTargets() []string { return u.Read.request.AlsoMade }

var defaultThreadsFlag = regexp.MustCompile(`.*--gpu-max-threads-per-block=(\d+)`)

// DefaultThreads gives the max-threads that is the same as none in this unit. That is zero to nvcc. hipcc refuses a
// zero, and gives a kernel without a bound the value of --gpu-max-threads-per-block.
func (u *Unit) DefaultThreads() int {
	if u.Arch.Vendor() != gpu.AMD {
		return 0
	}
	for _, k := range u.Baseline.Kernels {
		if k.ThreadFlag.Limit > 0 {
			return k.ThreadFlag.Limit
		}
	}
	threads := gpu.MaxBlockThreads
	if m := defaultThreadsFlag.FindStringSubmatch(strings.Join(AllFlags(u.Input, u.Compiler), " ")); m != nil {
		threads, _ = strconv.Atoi(m[1])
	}
	return threads
}
