package tuner_test

import (
	"context"
	"fmt"
	"log"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results/store"
	"lbtune/tuner"
)

// This tunes the kernel of a job file on the first GPU.
func Example() {
	ctx := context.Background()
	job := must(configs.Load("gemm.yaml"))
	db := must(store.Open(ctx, "tune.db"))
	defer db.Close()
	bench := must(measure.Open(ctx, measure.Options{}))
	defer bench.Close()

	t := tuner.Tuner{Pool: must(compile.NewPool(compile.Options{})), Store: db, Bench: bench}
	study := must(t.Tune(ctx, tuner.Task{
		Spec:      compile.Spec{Input: compile.Input{Source: job.Source}, Arch: must(gpu.Lookup(bench.Device().Arch))},
		Kernel:    job.Kernel,
		Workloads: must(job.Workloads(nil)),
	}))
	fmt.Println(study.Verdict.Kind, study.Winner().Bound, study.Verdict.Reason)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
