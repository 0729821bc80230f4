package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"lbtune/internal/fault"
	"lbtune/results/store"
)

func init() { commands = append(commands, mergeCommand) }

func mergeCommand() *cobra.Command {
	var db string
	cmd := &cobra.Command{
		Use:   "merge DATABASE...",
		Short: "Copy the studies of other databases into one",
		Long: `Copy the studies of other databases into the one that --db names.

A study that is there already is replaced only if the other copy went further, so merging twice changes
nothing. A database that cannot be read does not stop the others.`,
		Example: `  tune merge h100.db mi300.db
  tune merge tune.db.slurm/*.db --db tune.db`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var errs []error
			for _, path := range paths {
				m, err := mergeFile(cmd.Context(), db, path)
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

// mergeFile opens the source first, so that a mistyped name creates nothing.
func mergeFile(ctx context.Context, db, path string) (store.Merged, error) {
	if _, err := os.Stat(path); err != nil {
		return store.Merged{}, fault.Inputf("nothing to merge: %w", err)
	}
	from, err := store.OpenExisting(ctx, path)
	if err != nil {
		return store.Merged{}, err
	}
	defer from.Close()
	into, err := store.Open(ctx, db)
	if err != nil {
		return store.Merged{}, err
	}
	merged, err := into.Merge(ctx, from)
	return merged, errors.Join(err, into.Close())
}
