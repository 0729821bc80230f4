package tuner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/measure"
	"lbtune/results"
)

// runBaseline gives the program its own code, rebuilt and swapped in as a candidate's is. Kernels for which that
// does not work leave the trial.
func (x *trial) runBaseline(ctx context.Context) error {
	run, err := x.execute(ctx, x.kernels, nil)
	if errors.As(err, new(*measure.Failure)) && x.mayRetry() {
		run, err = x.execute(ctx, x.kernels, nil)
	}
	if failure, ok := errors.AsType[*measure.Failure](err); ok && !failure.Transient {
		return x.dropBrokenModules(ctx, failure)
	}
	if err != nil {
		return err
	}
	x.before, x.repeats = append(x.before, run), x.repeats && run.Output == measure.Identical
	x.kernels = slices.DeleteFunc(x.kernels, func(k *kernelTrial) bool {
		if k.excluded = run.NotSwapped[k.Kernel]; k.excluded == "" && run.KernelMS[k.Kernel] == 0 {
			k.excluded = "the program did not launch it when it was run again"
		}
		if k.excluded == "" {
			k.observe(k.study.Baseline(), run.KernelMS[k.Kernel], results.InProgram)
		}
		return k.excluded != ""
	})
	return nil
}

// mayRetry allows one run of the trial to fail by chance.
func (x *trial) mayRetry() bool {
	may := !x.retried && x.allows(1)
	x.retried = true
	return may
}

// dropBrokenModules finds the modules that the program cannot run with even as they are written, and goes on without them.
func (x *trial) dropBrokenModules(ctx context.Context, failure *measure.Failure) error {
	all, broken := x.kernels, map[*module]bool{}
	for _, m := range x.Group.modules {
		own := slices.DeleteFunc(slices.Clone(all), func(k *kernelTrial) bool { return k.module != m })
		if broken[m] = len(own) == len(all) || !x.allows(1); len(own) > 0 && !broken[m] {
			_, err := x.execute(ctx, own, nil)
			if broken[m] = errors.As(err, &failure); err != nil && !broken[m] {
				return err
			}
		}
	}
	none := !slices.Contains(slices.Collect(maps.Values(broken)), true) // then the program fails by chance, and no run can be trusted
	x.kernels = slices.DeleteFunc(all, func(k *kernelTrial) bool {
		if none || broken[k.module] {
			k.excluded = "with its source rebuilt unchanged, " + failure.Message + ". If the source is newer than the program, rebuild the program"
		}
		return k.excluded != ""
	})
	if !x.allows(1) {
		return nil
	}
	return x.runBaseline(ctx)
}

// try runs a lineup and records its times. If the run fails, each half is tried alone until the code at fault is known.
func (x *trial) try(ctx context.Context, codes lineup, phase results.Phase) error {
	run, err := x.execute(ctx, x.kernels, codes)
	why, err := x.faultOf(run, codes, err)
	switch {
	case err != nil:
		return err
	case why != nil && why.transient && x.mayRetry():
		return x.try(ctx, codes, phase)
	case why != nil && why.status == results.WrongOutput && len(x.before) == 1 && x.allows(2): // one run may repeat the survey's bytes by chance
		if err := x.runBaseline(ctx); err != nil {
			return err
		}
		why, _ = x.faultOf(run, codes, nil)
	}
	for k, c := range codes {
		k.codeOf(c).suspected = why != nil
	}
	if why == nil {
		for k, c := range codes {
			k.observe(c, run.KernelMS[k.Kernel], phase)
			k.codeOf(c).identical = run.Output == measure.Identical
		}
		if phase == results.InProgram {
			x.after = append(x.after, run)
		}
		return nil
	}
	suspects := slices.DeleteFunc(slices.Clone(x.kernels), func(k *kernelTrial) bool { return codes[k] == nil })
	if len(suspects) == 1 {
		suspects[0].fail(codes[suspects[0]], *why)
	}
	for half := range slices.Chunk(suspects, max((len(suspects)+1)/2, 1)) {
		part := lineup{}
		for _, k := range half {
			part[k] = codes[k]
		}
		if len(suspects) > 1 && x.allows(1) {
			err = cmp.Or(err, x.try(ctx, part, phase))
		}
	}
	x.after = nil
	return err
}

// faultOf says how a run of candidates failed, if it did. Any other error ends the trial.
func (x *trial) faultOf(run ProgramRun, codes lineup, err error) (*failure, error) {
	if lost, ok := errors.AsType[*measure.Failure](err); ok {
		return &failure{results.Status(lost.Kind), lost.Message, lost.Log, lost.Transient}, nil
	}
	if refusal, ok := errors.AsType[*compile.Error](err); ok {
		return &failure{status: results.CompileError, detail: refusal.Summary, log: refusal.Log}, nil
	}
	if err != nil {
		return nil, err
	}
	exact := x.repeats
	for k, c := range codes {
		if why := run.NotSwapped[k.Kernel]; why != "" || run.KernelMS[k.Kernel] == 0 {
			return &failure{status: results.LaunchError, detail: cmp.Or(why, "the program finished no launch of it")}, nil
		}
		exact = exact && c.Output != results.WithinTolerance
	}
	if exact && run.Output == measure.Wrong {
		return &failure{status: results.WrongOutput, detail: "the program read back other bytes from the GPU than it does as written"}, nil
	}
	return nil, nil
}

func (x *trial) execute(ctx context.Context, kernels []*kernelTrial, codes lineup) (ProgramRun, error) {
	swaps, err := swapsFor(ctx, kernels, codes)
	if err != nil {
		return ProgramRun{}, err
	}
	if x.runs++; x.progress != nil {
		x.progress(Progress{Kernel: "trying bounds in the program", Stage: "run", Done: x.runs})
	}
	run, err := x.Program.Run(ctx, swaps)
	x.log.Info("trial run", "number", x.runs, "candidates", len(codes), "gpu_ms", run.GPUMS, "wall_ms", run.WallMS, "output", run.Output, "error", err)
	return run, err
}

// swapsFor builds the module of each kernel, with the lineup's codes in it.
func swapsFor(ctx context.Context, kernels []*kernelTrial, codes lineup) ([]Swap, error) {
	var modules []*module
	for _, k := range kernels {
		if !slices.Contains(modules, k.module) {
			modules = append(modules, k.module)
		}
	}
	swaps, errs := make([]Swap, len(modules)), make([]error, len(modules))
	var building sync.WaitGroup
	for i, m := range modules {
		building.Go(func() {
			choices := map[*member]choice{}
			swaps[i].Blocks = map[*compile.Kernel][2]gpu.Dim{}
			for k, c := range codes {
				if k.module != m {
					continue
				}
				if choices[k.member] = (choice{c.Bound, c.MaxRegisters}); c.Lever() == results.Block {
					swaps[i].Blocks[k.Kernel] = [2]gpu.Dim{k.study.Workloads[0].Launch.Block.Axes(), c.Block}
				}
			}
			swaps[i].Module, errs[i] = m.build(ctx, choices)
			swaps[i].Kernels = map[*compile.Kernel]*compile.Kernel{}
			for _, k := range m.members { // the runs of those that are not on trial serve their levers
				if errs[i] == nil {
					swaps[i].Kernels[k.Kernel] = m.mixer.Find(swaps[i].Module, k.Kernel)
				}
			}
		})
	}
	building.Wait()
	return swaps, cmp.Or(errs...)
}
