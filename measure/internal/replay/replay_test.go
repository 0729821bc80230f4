package replay

import (
	"testing"

	"lbtune/internal/testenv"
)

func TestLinkedVariablesHoldAddresses(t *testing.T) {
	source := testenv.Write(t, t.TempDir(), "linked.cu", `__device__ float plain[4] = {1}, *linked = plain; __global__ void k() { *linked = plain[1]; }`)
	linked := linkedVariables([]byte(testenv.Read(t, testenv.Build(t, "nvcc", "-cubin", "-arch=sm_90", source))))
	if !linked["linked"] || linked["plain"] {
		t.Errorf("got %v, want linked and not plain", linked)
	}
}
