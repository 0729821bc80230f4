package spelling

import (
	"cmp"
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/symbol"
)

// Kernel is a kernel that is to have a bound or a cap. Each method gives one language's or framework's words for that.
// Where there is only a word for a bound, or only one for a cap, the other gives nothing.
type Kernel struct {
	gpu.Variant
	Vendor gpu.Vendor
	Symbol string
	// ClusterBlocks is the third argument of its own bound, or zero.
	ClusterBlocks int
}

// number fills a format with n, and gives nothing for a zero.
func number(format string, n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(format, n)
}

// CXX gives the attribute, which NVRTC and CuPy's RawKernel take too.
func (k Kernel) CXX() string { return CXX(k.Variant, k.ClusterBlocks) }

// PTX gives the directives, one a line.
func (k Kernel) PTX() string {
	return number(".maxnreg %d", k.MaxRegisters) + number(".maxntid %d, 1, 1", k.Bound.MaxThreads) + number("\n.minnctapersm %d", k.Bound.MinResident)
}

// PTXInPlaceOf gives one line of directives for an entry that has the bound own. It leaves out a max-threads that stays,
// which may come from .reqntid, and .maxntid may not stand beside that.
func (k Kernel) PTXInPlaceOf(own gpu.Bound) string {
	if k.MaxRegisters > 0 {
		return k.PTX() + " // no .maxntid or .minnctapersm"
	}
	line := number(" .minnctapersm %d", k.Bound.MinResident)
	if line == "" && own.MinResident > 0 {
		line = " // no .minnctapersm"
	}
	if k.Bound.MaxThreads != own.MaxThreads {
		line = number(".maxntid %d", k.Bound.MaxThreads) + line
	}
	return strings.TrimSpace(line)
}

// LLVM gives the function attributes. For a bound on NVIDIA it also gives the metadata that older versions need.
func (k Kernel) LLVM() string {
	b := k.Bound
	switch {
	case k.MaxRegisters > 0:
		return number(`"nvvm.maxnreg"="%d"`, k.MaxRegisters)
	case k.Vendor == gpu.AMD:
		return fmt.Sprintf(`"amdgpu-flat-work-group-size"="%d,%d"`, max(b.MinThreads, 1), b.MaxThreads) + number(` "amdgpu-waves-per-eu"="%d"`, b.MinResident)
	}
	return strings.Join([]string{
		"; Function attributes, for LLVM 21 and later:",
		number(`"nvvm.maxntid"="%d"`, b.MaxThreads) + number(` "nvvm.minctasm"="%d"`, b.MinResident),
		"; A node of !nvvm.annotations, for earlier versions:",
		fmt.Sprintf(`!{ptr @%q, !"maxntidx", i32 %d%s}`, k.Symbol, b.MaxThreads, number(`, !"minctasm", i32 %d`, b.MinResident)),
	}, "\n")
}

// Julia gives the launch macro of CUDA.jl or AMDGPU.jl. The latter has no word for waves.
func (k Kernel) Julia() string {
	if k.Vendor == gpu.AMD {
		return number("@roc maxthreads=%d", k.Bound.MaxThreads)
	}
	return "@cuda" + number(" maxregs=%d", k.MaxRegisters) + number(" maxthreads=%d", k.Bound.MaxThreads) + number(" blocks_per_sm=%d", k.Bound.MinResident)
}

// Numba gives the decorator.
func (k Kernel) Numba() string { return "@cuda.jit(" + k.NumbaArgument() + ")" }

// NumbaArgument gives what is to be added to the arguments of @cuda.jit.
func (k Kernel) NumbaArgument() string {
	if k.MaxRegisters > 0 {
		return number("max_registers=%d", k.MaxRegisters)
	}
	value := arguments(k.Bound, k.ClusterBlocks)
	if strings.Contains(value, ",") {
		value = "(" + value + ")"
	}
	return "launch_bounds=" + value
}

// Kokkos gives a template argument of an execution policy. Kokkos passes the second number to HIP unconverted, so there
// it is waves, as recorded.
func (k Kernel) Kokkos() string {
	if k.Bound.IsZero() {
		return ""
	}
	return "Kokkos::LaunchBounds<" + k.Bound.Arguments() + ">"
}

// Policy gives Kokkos's trait, or RAJA's CUDA policy for a call of forall, kernel or launch, with the loop's own Async.
func (k Kernel) Policy(loop symbol.Loop) string {
	args := fmt.Sprintf("%d, %d", k.Bound.MaxThreads, k.Bound.MinResident)
	async := cmp.Or(loop.Async, "Async")
	switch {
	case k.Bound.IsZero() || loop.Library == symbol.Kokkos:
		return k.Kokkos()
	case loop.Call == "kernel":
		return "RAJA::statement::CudaKernelFixedSM[Async]<" + args + ", ...>"
	case loop.Call == "launch":
		return "RAJA::cuda_launch_explicit_t<" + async + ", " + args + ">"
	}
	return "RAJA::cuda_exec_explicit<" + args + ", " + async + ">"
}

// Triton gives an argument of the launch.
func (k Kernel) Triton() string { return number("maxnreg=%d", k.MaxRegisters) }

// Halide gives a setting of the environment, which holds for all of a program's kernels.
func (k Kernel) Halide() string { return number("HL_CUDA_JIT_MAX_REGISTERS=%d", k.MaxRegisters) }
