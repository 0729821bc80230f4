package main

import (
	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/inspecting/doctor"
	"lbtune/compile"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say which compilers, tools and GPUs are here, and what is missing",
		Long: `Say which compilers, tools and GPUs are here, and what each missing one is needed for.

The status is 3 only if no compiler works.`,
		Example: "  tune doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			pool, err := compile.NewPool(compile.Options{})
			if err != nil {
				return err
			}
			return doctor.Examine(cmd.Context(), pool, cmd.OutOrStdout())
		},
	}
}
