package main

import (
	"errors"
	"fmt"

	"lbtune/cmd/tune/internal/tuning/swaps"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, mergeCommand) }

func mergeCommand() *cobra.Command {
	var db string
	cmd := &cobra.Command{
		Use:   "merge DATABASE...",
		Short: "Copy the studies of other databases into one",
		Long: `Copy the studies of other databases into the one that --db names, with the sources that their programs
compiled at run time and what ` + "`tune exec`" + ` needs.

A study that is there already is replaced only if the other copy went further, so merging twice changes
nothing. A database that cannot be read does not stop the others.`,
		Example: `  tune merge h100.db mi300.db
  tune merge tune.db.slurm/*.db --db tune.db`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var errs []error
			for _, path := range paths {
				m, warnings, err := swaps.Merge(cmd.Context(), db, path)
				warn(cmd, warnings)
				if errs = append(errs, err); err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %d added, %d replaced, %d unchanged\n", path, m.Added, m.Replaced, m.Unchanged)
				}
			}
			return errors.Join(errs...)
		},
	}
	dbFlag(cmd.Flags(), &db)
	return cmd
}
