package compile

import (
	"lbtune/compile/internal/amd"
	"lbtune/compile/internal/nvidia"
	"lbtune/compile/internal/tool"
	"lbtune/internal/code"
)

// Module is the machine code of a translation unit: the Image that the driver loads, its Kernels and
// Globals, and the compiler's Log.
type Module = code.Module

// Kernel is one entry point of a module: its names, the Bound that its source asked for, the Resources
// that it uses and its CodeHash.
type Kernel = code.Kernel

// Reallocation is a kernel's use of setmaxnreg.
type Reallocation = code.Reallocation

// Param is a kernel parameter: its Size, and where they are known its Name and Type.
type Param = code.Param

// Error is a compiler's refusal, its crash, or its overrunning a limit on time or output. Summary is one
// line, and Log is what the compiler printed.
type Error = tool.Error

// ReadCubin lists the kernels and variables of any cubin, with their code hashes. A cubin does not record
// min-blocks or spills, and parameters are left out.
func ReadCubin(image []byte) (*Module, error) { return nvidia.ReadCubin(image) }

// ReadCodeObject lists the kernels and variables of an AMD code object, with their resources and code
// hashes. Each kernel's max-threads is the effective one; min-waves is not recorded there.
func ReadCodeObject(image []byte) (*Module, error) { return amd.ReadCodeObject(image) }
