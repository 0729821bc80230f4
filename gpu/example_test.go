package gpu_test

import (
	"fmt"
	"log"

	"lbtune/gpu"
)

// A kernel of 126 registers fills a quarter of an H100's multiprocessor. A third block needs a bound that
// holds it to 80.
func Example() {
	arch, err := gpu.Lookup("sm_90")
	if err != nil {
		log.Fatal(err)
	}
	fit := arch.Occupancy(gpu.Resources{Registers: 126}, gpu.Launch{Block: gpu.Dim{16, 16}})
	fmt.Printf("%d blocks, %.0f%%, limited by %s\n", fit.Blocks, 100*fit.Fraction, fit.Limit)

	bound := arch.BoundForBlocks(256, fit.Blocks+1)
	fmt.Printf("__launch_bounds__(%s) allows %d registers\n", bound.Arguments(), arch.RegisterCap(bound))
	// Output:
	// 2 blocks, 25%, limited by registers
	// __launch_bounds__(256, 3) allows 80 registers
}
