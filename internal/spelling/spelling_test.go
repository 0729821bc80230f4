package spelling

import (
	"testing"

	"lbtune/gpu"
	"lbtune/internal/symbol"
)

func TestSpellings(t *testing.T) {
	one, two := gpu.Bound{MaxThreads: 128}, gpu.Bound{MaxThreads: 256, MinResident: 2}
	bound, capped := Kernel{Variant: two.Variant()}, Kernel{Variant: gpu.Variant{MaxRegisters: 72}}
	clustered := Kernel{Variant: one.Variant(), ClusterBlocks: 4}
	amd := Kernel{Variant: two.Variant(), Vendor: gpu.AMD}
	for _, test := range []struct{ got, want string }{
		{Label(gpu.Variant{}), "no bound"},
		{Label(bound.Variant), "(256,2)"},
		{Label(capped.Variant), "__maxnreg__(72)"},
		{Label(gpu.Variant{Bound: two, Block: gpu.Dim{64}}), "block 64 and (256,2)"},
		{CXX(gpu.Bound{}, 0), ""},
		{CXX(one, 0), "__launch_bounds__(128)"},
		{CXX(gpu.Bound{}, 4), "__launch_bounds__(0, 0, 4)"},
		{bound.CXX(), "__launch_bounds__(256, 2)"},
		{clustered.CXX(), "__launch_bounds__(128, 0, 4)"},
		{capped.CXX(), "__maxnreg__(72)"},
		{bound.PTX(), ".maxntid 256, 1, 1\n.minnctapersm 2"},
		{bound.PTXInPlaceOf(one), ".maxntid 256 .minnctapersm 2"},
		{bound.PTXInPlaceOf(gpu.Bound{MaxThreads: 256}), ".minnctapersm 2"},
		{clustered.PTXInPlaceOf(two), ".maxntid 128 // no .minnctapersm"},
		{capped.PTXInPlaceOf(two), ".maxnreg 72 // no .maxntid or .minnctapersm"},
		{amd.LLVM(), `"amdgpu-flat-work-group-size"="1,256" "amdgpu-waves-per-eu"="2"`},
		{capped.LLVM(), `"nvvm.maxnreg"="72"`},
		{bound.Julia(), "@cuda maxthreads=256 blocks_per_sm=2"},
		{capped.Julia(), "@cuda maxregs=72"},
		{amd.Julia(), "@roc maxthreads=256"},
		{clustered.Numba(), "@cuda.jit(launch_bounds=(128, 0, 4))"},
		{capped.Numba(), "@cuda.jit(max_registers=72)"},
		{bound.Kokkos(), "Kokkos::LaunchBounds<256, 2>"},
		{capped.Kokkos(), ""},
		{bound.Policy(symbol.Loop{Library: symbol.RAJA, Call: "forall", Async: "true"}), "RAJA::cuda_exec_explicit<256, 2, true>"},
		{capped.Triton(), "maxnreg=72"},
		{bound.Triton(), ""},
		{capped.Halide(), "HL_CUDA_JIT_MAX_REGISTERS=72"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}
