package main

import (
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/inspecting/diff"
	"lbtune/compile"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, diffCommand) }

func diffCommand() *cobra.Command {
	var (
		options diff.Options
		db      string
	)
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Compare machine code, and say which kernels to time again",
		Long: `Compare machine code kernel by kernel and architecture by architecture.

A and B are cubins, objects, libraries, executables or AMD code objects, or the ids of two stored
candidates; write ./7 for a file named 7. The status is 1 only if something needs timing again.`,
		Example: `  tune diff old/app new/app
  tune diff before.o after.o --arch sm_90 --format json
  tune diff 1 7 --db tune.db`,
		Args: cobra.ExactArgs(2),
	}
	write := writerFlag(cmd.Flags(), map[string]func(*diff.Report, io.Writer) error{
		"text": (*diff.Report).WriteText, "json": (*diff.Report).WriteJSON,
	})
	compare := func(cmd *cobra.Command, a, b string) (*diff.Report, error) {
		before, errA := strconv.ParseInt(a, 10, 64)
		after, errB := strconv.ParseInt(b, 10, 64)
		if errA != nil || errB != nil {
			return diff.Files(cmd.Context(), a, b, options)
		}
		pool, err := compile.NewPool(compile.Options{})
		if err != nil {
			return nil, err
		}
		return diff.Candidates(cmd.Context(), pool, db, before, after, options.Tools.Compiler)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := compare(cmd, args[0], args[1])
		if err != nil {
			return err
		}
		if err = (*write)(report, cmd.OutOrStdout()); err == nil && len(report.Retime()) > 0 {
			return fault.ErrFound
		}
		return err
	}
	dbFlag(cmd.Flags(), &db)
	cmd.Flags().StringVar(&options.Kernel, "kernel", "", "in files, only the kernel with this `name`")
	cmd.Flags().StringSliceVar(&options.Arch, "arch", nil, "in files, only this `list` of architectures")
	cmd.Flags().StringVar(&options.Tools.Compiler, "compiler", "", "use the toolkit of the nvcc or hipcc at this `path`")
	return cmd
}
