// Package code describes compiled code in the same terms for every vendor and compiler. Package compile
// exports its types.
package code

import (
	"regexp"
	"time"

	"lbtune/gpu"
	"lbtune/internal/spelling"
)

// Module is the machine code of a translation unit.
type Module struct {
	// Image is what the driver loads: a cubin or an AMD code object.
	Image []byte
	// Kernels are in the order of their names.
	Kernels []*Kernel
	// Globals gives each __device__ and __constant__ variable's symbol by its demangled name.
	Globals map[string]string
	// Unlinked tells the user of kernels that are left out, since they need a unit that was not linked. It is empty if there are none.
	Unlinked string
	// Log is what the compiler printed.
	Log string
	// Key is a digest of all that went into the build.
	Key string
	// CPU is the processor time that its tools took, also where it comes from the cache.
	CPU time.Duration
}

// Kernel is one entry point of a module.
type Kernel struct {
	// Symbol is the linker's name in this module. It may differ in another build of the same source.
	Symbol string
	// Signature is the demangled name and parameters, less what changes with the source's path. It is
	// the same in every build.
	Signature string
	// Name is the readable name, with parameters only where overloads need them.
	Name string
	// Enumerated is Name with enumerators in the place of their numbers, as in attend<Kind::large, 64>. Only a
	// baseline's kernels have it, and only where it differs.
	Enumerated string

	// Bound is what the source asked for, whether or not the compiler honoured it.
	Bound gpu.Bound
	// Dropped is the bound of a HIP kernel that has only CUDA's attribute, which clang ignores for AMD. Notation is how the
	// source writes limits. Only a baseline's kernels have them.
	Dropped  gpu.Bound
	Notation spelling.Notation
	// MaxRegisters is the source's __maxnreg__ or amdgpu_num_vgpr, or zero. A bound takes its place, except in PTX.
	MaxRegisters int
	// MaxClusterBlocks is the third argument of __launch_bounds__, or zero.
	MaxClusterBlocks int
	// MaxResident is the second argument of amdgpu_waves_per_eu, or zero.
	MaxResident int
	// WavesApart is set where the source writes amdgpu_waves_per_eu itself, and not as a bound's second argument, and WavesAlone
	// where it also has no bound, so that max-threads is the compiler's default. Only a baseline's kernels have them.
	WavesApart, WavesAlone bool
	// ThreadFlag and RegisterFlag are the build's flags that limit this kernel's block and registers further
	// than its source does. Each is zero if there is none.
	ThreadFlag, RegisterFlag Flag
	// RequiredBlock is the only block that the kernel launches with, or all zeros.
	RequiredBlock gpu.Dim
	// DynamicShared is set when the kernel or a callee uses an extern __shared__ array, whose size only a launch tells.
	// For HIP it is known only where the source has a bound.
	DynamicShared bool
	// Reallocation is set when the kernel moves registers between its warps.
	Reallocation *Reallocation
	Params       []Param
	// Remarks are the compiler's own notes that it made the kernel slower than its source asks for.
	Remarks []string

	Resources gpu.Resources
	// CodeHash covers the instructions of the kernel and its callees, the compiler's constants, and the
	// registers, shared memory and stack. It leaves out names and max-threads.
	CodeHash string
}

// Flag is a compiler's flag, and the limit that it puts on a kernel.
type Flag struct {
	// Text is as in "-maxrregcount=32".
	Text  string
	Limit int
}

// Reallocation is a kernel's use of setmaxnreg.
type Reallocation struct {
	// Release is the most registers that a warp shrinks to, and Claim the most that one grows to.
	// Either is zero if the kernel has no such instruction.
	Release, Claim int
	// Dropped is set when the assembler left the instructions out.
	Dropped bool
}

// Param is a kernel parameter.
type Param struct {
	// Size is in bytes.
	Size int
	// Name and Type are as in C++, such as "in" and "const float*". Only Unit.Params fills them, where it can.
	Name, Type string
}

// IsPointer reports whether the parameter is known to be a pointer. A typedef can hide that it is.
func (p Param) IsPointer() bool { return pointerType.MatchString(p.Type) }

var pointerType = regexp.MustCompile(`\*[\w\s]*$`)

// Kernel finds a kernel by its signature, or gives nil.
func (m *Module) Kernel(signature string) *Kernel {
	for _, k := range m.Kernels {
		if k.Signature == signature {
			return k
		}
	}
	return nil
}

// Variant is the bound and the cap that the kernel has.
func (k *Kernel) Variant() gpu.Variant {
	return gpu.Variant{Bound: k.Bound, MaxRegisters: k.MaxRegisters}
}

// OwnBlock is the block that the kernel requires, or else one of its max-threads. It is all zeros if the
// source says neither.
func (k *Kernel) OwnBlock() gpu.Dim {
	if k.RequiredBlock != (gpu.Dim{}) || k.Bound.MaxThreads == 0 {
		return k.RequiredBlock
	}
	return gpu.Dim{min(k.Bound.MaxThreads, gpu.MaxBlockThreads), 1, 1}
}
