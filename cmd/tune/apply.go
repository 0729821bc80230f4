package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/apply"
	"lbtune/cmd/tune/internal/winners"
)

func init() { commands = append(commands, applyCommand) }

func applyCommand() *cobra.Command {
	var (
		c     choosing
		write bool
	)
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Print a patch that writes the winners into the source",
		Long: `Print a patch that writes the winners into the source, for the tuned architectures only.

With --write the files are edited and compiled again, and put back unless they give the measured code.`,
		Example: `  tune apply
  tune apply --write
  tune apply --kernel gemm > gemm.patch`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			studies, pool, err := c.open(cmd)
			if err != nil {
				return err
			}
			choices, leftOut, err := winners.Choose(studies, c.bound)
			if err != nil {
				return err
			}
			warn(cmd, leftOut)
			plan, err := apply.New(cmd.Context(), pool, choices, c.compiler)
			if err != nil {
				return err
			}
			warn(cmd, plan.Warnings)
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			patch, root, err := plan.Patch(dir)
			if err != nil {
				return err
			}
			if write {
				warnings, err := plan.Write(cmd.Context())
				if warn(cmd, warnings); err != nil {
					return err
				}
			}
			switch {
			case patch == "":
				fmt.Fprintln(cmd.ErrOrStderr(), "There is nothing to patch.")
			case write:
				fmt.Fprintln(cmd.ErrOrStderr(), "The files are edited as below, and compile to the measured code.")
			default:
				fmt.Fprintf(cmd.ErrOrStderr(), "To apply this, add --write, or give it to `patch -p1` in %s.\n", root)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), patch)
			return err
		},
	}
	c.flags(cmd)
	cmd.Flags().BoolVar(&write, "write", false, "edit the files")
	return cmd
}
