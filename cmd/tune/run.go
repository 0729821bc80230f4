package main

import (
	"errors"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/tuning/run"
	"lbtune/cmd/tune/internal/units"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, runCommand) }

func runCommand() *cobra.Command {
	var (
		t       tuning
		target  units.Options
		example string
		queue   cluster
	)
	cmd := &cobra.Command{
		Use:   "run (JOB.yaml... | SOURCE --block X[,Y[,Z]]) [-- compiler flags]",
		Short: "Sweep a kernel's bounds, time them and give the verdict",
		Long: `Sweep a kernel's bounds, time them and give the verdict.

A job file describes the kernel's arguments, so that it can be timed. A bare source is only compiled:
that gives registers, spills, occupancy, the guard's findings and a shortlist, and needs no GPU.
Results go to the database as they arrive, and the same command goes on where it stopped.`,
		Example: `  tune run --example column_dot
  tune run gemm.yaml --exhaustive
  tune run gemm.yaml --max-threads 256,512 --min-blocks 0-4 --format json
  tune run kernels.cu --block 16,16 --arch sm_80,sm_90 -- -O3 -Iinclude
  tune run jobs/*.yaml --budget 10h
  tune run jobs/*.yaml --until 08:00 --slurm="--partition=gpu --gres=gpu:1"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var paths []string
			paths, target.Flags = splitAtDash(cmd, args)
			if (len(paths) == 0) == (example == "") {
				return fault.Inputf("name job files, a source or an --example; see `tune run --help`")
			}
			items, readErr := run.Items(target, paths)
			if example != "" {
				item, err := run.Example(target, example)
				if items = append(items, item); err != nil {
					return err
				}
			}
			if len(items) == 0 || readErr != nil && queue.wanted(cmd.Flags()) {
				return readErr
			}
			if queue.wanted(cmd.Flags()) {
				if example != "" {
					paths = []string{"--example=" + example}
				}
				return queue.submit(cmd, &t, paths, target.Archs, target.Flags)
			}
			if target.CompileCommands != "" {
				t.options.Build, _ = target.Load(target.CompileCommands) // the items have met any failure
			}
			r, err := t.open(cmd)
			if err != nil {
				return err
			}
			r.Skipped(readErr)
			studies, err := r.Tune(cmd.Context(), items)
			return t.finish(cmd, r, studies, errors.Join(readErr, err))
		},
	}
	t.flags(cmd)
	t.searchFlags(cmd)
	leversFlag(cmd.Flags(), &t.options.Levers, "bounds")
	queue.flags(cmd.Flags())
	buildFlags(cmd.Flags(), &target)
	watchedBuildFlag(cmd, &target)
	launchFlags(cmd.Flags(), &target.Launch)
	boundFlags(cmd.Flags(), &target.Bounds)
	cmd.Flags().StringVar(&example, "example", "", "run the embedded example with this `name`: "+exampleNames())
	return cmd
}
