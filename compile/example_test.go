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
	unit, err := pool.Open(ctx, compile.Spec{Input: compile.Input{Source: "gemm.cu", Flags: []string{"-O3"}}, Arch: arch})
	if err != nil {
		log.Fatal(err)
	}
	kernel, err := unit.Find("gemm")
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
		fmt.Println(bound, built.Kernel.Resources.Registers, "registers,", built.Kernel.Resources.Spill(), "bytes spilled")
	}
}
