package compile_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"lbtune/compile"
	"lbtune/gpu"
)

// This compiles one kernel under each bound for a block of 256 threads. It needs nvcc and no GPU.
func Example() {
	ctx := context.Background()
	arch, err := gpu.Lookup("sm_90")
	if err != nil {
		log.Fatal(err)
	}
	pool, err := compile.NewPool(compile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	unit, err := pool.Open(ctx, compile.Spec{Input: compile.Input{Source: "testdata/scale.cu", Flags: []string{"-O3"}}, Arch: arch})
	if err != nil {
		log.Fatal(err)
	}
	kernel, err := unit.Find("scale")
	if err != nil {
		log.Fatal(err)
	}
	for _, bound := range arch.Bounds(256) {
		built, err := unit.Build(ctx, kernel, bound)
		if refusal, ok := errors.AsType[*compile.Error](err); ok {
			fmt.Println(bound, refusal.Summary)
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		used, allowed := built.Kernel.Resources, arch.RegisterCap(bound)
		fmt.Printf("%s fits in %d registers: %t, with %d bytes spilled\n", bound, allowed, used.Registers <= allowed, used.Spill())
	}
	// Output:
	// (256) fits in 255 registers: true, with 0 bytes spilled
	// (256,1) fits in 255 registers: true, with 0 bytes spilled
	// (256,2) fits in 128 registers: true, with 0 bytes spilled
	// (256,3) fits in 80 registers: true, with 0 bytes spilled
	// (256,4) fits in 64 registers: true, with 0 bytes spilled
	// (256,5) fits in 48 registers: true, with 0 bytes spilled
	// (256,6) fits in 40 registers: true, with 0 bytes spilled
	// (256,7) fits in 32 registers: true, with 0 bytes spilled
	// (256,8) fits in 32 registers: true, with 0 bytes spilled
}
