package measure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/measure"
)

// Time a cubin on the first GPU.
func Example() {
	ctx := context.Background()
	session, err := measure.Open(ctx, measure.Options{})
	if errors.Is(err, measure.ErrNoDevice) {
		fmt.Println("nothing can be timed here:", err)
		return
	} else if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	image, err := os.ReadFile("scale.cubin")
	if err == nil {
		err = session.Load(ctx, []configs.Workload{{
			Name:   "main",
			Launch: gpu.Launch{Block: gpu.Dim{256}, Grid: gpu.Dim{4096}},
			Args:   []configs.Arg{{Name: "x", Type: configs.Float32, Count: 1 << 20, Data: configs.Data{Fill: configs.FillIndex}}},
		}})
	}
	if err == nil {
		_, err = session.Prepare(ctx, measure.Code{Key: "baseline", Image: image, Symbol: "scale"})
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(session.Sample(ctx, "baseline", 0))
}

// A program that times itself needs no driver here. A code that fails costs only itself.
func ExampleOpenCommands() {
	ctx := context.Background()
	session := measure.OpenCommands(measure.Options{})
	defer session.Close()
	program := configs.Command{Run: `test "$TOOK" && echo "kernel: $TOOK ms"`, Pattern: `kernel: (\S+) ms`, UnitMS: 1}
	if err := session.Load(ctx, []configs.Workload{{Name: "main", Command: &program}}); err != nil {
		fmt.Println(err)
		return
	}
	for _, code := range []measure.Code{{Key: "baseline", Env: []string{"TOOK=2.5"}}, {Key: "broken"}} {
		trial, err := session.Prepare(ctx, code)
		if failure, ok := errors.AsType[*measure.Failure](err); ok {
			fmt.Println(code.Key, failure.Kind)
		} else {
			fmt.Println(code.Key, trial.MS, err)
		}
	}
	// Output:
	// baseline [2.5] <nil>
	// broken crashed
}
