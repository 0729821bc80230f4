package configs_test

import (
	"errors"
	"fmt"
	"log"

	"lbtune/configs"
	"lbtune/gpu"
)

func Example() {
	job, err := configs.Load("examples/gemm/gemm.yaml")
	if err != nil {
		log.Fatal(err)
	}
	workloads, err := job.Workloads(job.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	for _, w := range workloads {
		fmt.Printf("%s: %d threads a block, %d arguments\n", job.Kernel, w.Launch.Block.Count(), len(w.Args))
	}

	_, err = configs.Load("no such job.yaml")
	fmt.Println("bad input:", errors.Is(err, gpu.ErrInput))
	// Output:
	// gemm: 256 threads a block, 4 arguments
	// bad input: true
}
