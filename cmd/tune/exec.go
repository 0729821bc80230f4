package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/tuning/execute"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, execCommand) }

func execCommand() *cobra.Command {
	var o execute.Options
	cmd := &cobra.Command{
		Use:   "exec -- PROGRAM [ARGS]",
		Short: "Run a program with the winners of tune app swapped in",
		Long: `Run a program with the winners of "tune app" swapped in, for kernels whose source you cannot edit.

An image is swapped only if its code and the GPU's architecture are those that were tuned. A launch that
does not fit a winner's bound gets the kernel's own code. With no database or no match the program runs as
it is. The exit status is the program's.`,
		Example: `  tune exec -- python3 script.py
  tune exec --db night.db -- ./simulate input.dat`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Program = args; len(args) == 0 {
				return fault.Inputf("give the program and its arguments after --, as in `tune exec -- ./main 4096`")
			}
			o.Say = func(sentence string) { fmt.Fprintf(cmd.ErrOrStderr(), "tune exec: %s.\n", sentence) }
			return execute.Exec(cmd.Context(), o)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the program is its own
	dbFlag(cmd.Flags(), &o.DB)
	poolFlags(cmd.Flags(), &o.Compile)
	return cmd
}
