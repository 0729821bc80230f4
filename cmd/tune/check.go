package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/check"
	"lbtune/internal/export"
	"lbtune/internal/fault"
	"lbtune/internal/run"
)

func init() { commands = append(commands, checkCommand) }

// writerFlag adds a --format that chooses among ways to print a T. It gives the chosen one, by default text.
func writerFlag[T any](flags *pflag.FlagSet, writers map[string]func(T, io.Writer) error) *func(T, io.Writer) error {
	chosen, names := writers["text"], strings.Join(slices.Sorted(maps.Keys(writers)), ", ")
	parsedVar(flags, &chosen, "format", "name", func(name string) (func(T, io.Writer) error, error) {
		if write, ok := writers[strings.ToLower(name)]; ok {
			return write, nil
		}
		return nil, fmt.Errorf("choose among %s", names)
	}, "one of "+names+" (default text)")
	return &chosen
}

func checkCommand() *cobra.Command {
	var (
		request check.Request
		options compile.Options
	)
	cmd := &cobra.Command{
		Use:   "check [SOURCE...] [-- compiler flags]",
		Short: "Find harmful bounds, and bounds that have gone stale",
		Long: `Find bounds that are ignored, unreachable or unsafe, that cause spills or lose occupancy, and kernels
that cannot launch. It needs no GPU and no tuning. --block defaults to each kernel's own max-threads.

With --lock it also says which kernels have changed enough to be tuned again, and stays quiet about
the findings that the lock accepts. The status is 1 if anything needs you.`,
		Example: `  tune check kernels.cu --arch sm_80,sm_90 -- -O3 -Iinclude
  tune check --compile-commands build --format sarif > tune.sarif
  tune check kernels.cu --arch sm_90 --lock tune.lock --update
  tune check --lock tune.lock`,
	}
	write := writerFlag(cmd.Flags(), map[string]func(*check.Report, io.Writer) error{
		"text": (*check.Report).WriteText, "json": (*check.Report).WriteJSON, "sarif": (*check.Report).WriteSARIF,
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Sources, request.Flags = splitAtDash(cmd, args)
		request.DefaultArch = sync.OnceValues(func() ([]gpu.Arch, error) { return run.LocalArchs(cmd.Context()) })
		pool, err := compile.NewPool(options)
		if err != nil {
			return err
		}
		report, err := check.Run(cmd.Context(), pool, request)
		if report != nil {
			err = errors.Join(err, (*write)(report, cmd.OutOrStdout()))
		}
		if err == nil && report.Found() {
			return fault.ErrFound
		}
		return err
	}
	buildFlags(cmd.Flags(), &request.Target)
	launchFlags(cmd.Flags(), &request.Launch)
	poolFlags(cmd.Flags(), &options)
	cmd.Flags().StringVar(&request.Lock, "lock", "", "compare with the lock in this `file`")
	cmd.Flags().BoolVar(&request.Update, "update", false, "write the lock, accepting the code and findings as they are")
	return cmd
}

// lockFlag lets a command write the lock for its choices. A lock that cannot be read stops the command before
// it writes anything, and a command that fails leaves the lock alone.
func (c *choosing) lockFlag(cmd *cobra.Command) {
	path, save := cmd.Flags().String("lock", "", "also record the bounds in this lock `file`, for tune check"), func() error { return nil }
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return nil
		}
		studies, err := c.studies(cmd)
		if err != nil {
			return err
		}
		pool, err := compile.NewPool(c.pool)
		if err != nil {
			return err
		}
		choices, _, err := export.Choose(studies, c.bound)
		if err != nil {
			return err
		}
		if err = export.Reopen(cmd.Context(), pool, choices, c.compiler); err == nil {
			save, err = check.LockChoices(*path, choices)
		}
		return err
	}
	cmd.PostRunE = func(*cobra.Command, []string) error { return save() }
}
