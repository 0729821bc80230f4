package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/inspecting/explain"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, explainCommand) }

func explainCommand() *cobra.Command {
	var (
		target  units.Options
		options compile.Options
		db      string
		studies []int64
	)
	cmd := &cobra.Command{
		Use:   "explain [SOURCE] [-- compiler flags]",
		Short: "Say where a kernel's registers go",
		Long: `Say where a kernel's registers go, line by line, what limits its occupancy, and whether the cure lies
in a bound or in the source. It needs no GPU. --block defaults to the kernel's own max-threads.

Without a source it explains the stored kernels that --kernel or --study names, such as those compiled at run time.`,
		Example: `  tune explain gemm.cu --arch sm_90 --block 16,16
  tune explain src/attention.cu --compile-commands build --kernel 'forward<128>'
  tune explain --kernel project`,
	}
	write := writerFlag(cmd.Flags(), map[string]func([]*explain.Explanation, io.Writer) error{
		"text": explain.WriteText, "json": explain.WriteJSON,
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args, target.Flags = splitAtDash(cmd, args); len(args) > 1 || len(args) == 0 && target.Kernel == "" && studies == nil && !cmd.Flags().Changed("db") {
			return fault.Inputf("name one source, or a stored kernel with --kernel or --study; see `tune explain --help`")
		}
		pool, err := compile.NewPool(options)
		if err != nil {
			return err
		}
		var explanations []*explain.Explanation
		if len(args) == 0 {
			explanations, err = explain.Stored(cmd.Context(), pool, db, studies, target)
		} else {
			explanations, err = explain.Explain(cmd.Context(), pool, args[0], target, func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) })
		}
		if err != nil {
			return err
		}
		return (*write)(explanations, cmd.OutOrStdout())
	}
	buildFlags(cmd.Flags(), &target)
	watchedBuildFlag(cmd, &target)
	launchFlags(cmd.Flags(), &target.Launch)
	dbFlag(cmd.Flags(), &db)
	cmd.Flags().Int64SliceVar(&studies, "study", nil, "without a source, the `numbers` of the stored studies to explain")
	poolFlags(cmd.Flags(), &options)
	return cmd
}
