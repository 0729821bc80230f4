package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"lbtune/internal/cachedir"
)

func init() { commands = append(commands, cacheCommand) }

func cacheCommand() *cobra.Command {
	var clearBuilds, clearCaptures bool
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show or clear the compiled code and the captures that are kept",
		Long: `Show or clear the compiled code and the captures that are kept between runs.

` + cachedir.Variable + ` moves the folder, and ` + cachedir.LimitVariable + ` sets how much compiled code stays.
Past a limit, what was used longest ago goes first. Results are in the database, and are not touched.`,
		Example: `  tune cache
  tune cache --clear --clear-captures`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root, rootErr := cachedir.Root()
			limit, limitErr := cachedir.BuildLimit()
			if err := errors.Join(rootErr, limitErr); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), root)
			for _, part := range []struct {
				folder, limit string
				clear         bool
			}{
				{cachedir.Builds, "compiled code, up to " + humanize.IBytes(limit), clearBuilds},
				{cachedir.Injection, "the libraries that tune loads into programs and builds", clearBuilds},
				{cachedir.Captures, "launches that `tune app` recorded, up to its --capture-limit", clearCaptures},
				{cachedir.Watched, "the compiler calls that --build saw; --clear keeps them", false},
			} {
				path := filepath.Join(root, part.folder)
				if part.clear {
					if err := os.RemoveAll(path); err != nil {
						return err
					}
				}
				fmt.Fprintf(cmd.OutOrStdout(), "  %-9s %9s  %s\n", part.folder, humanize.IBytes(cachedir.Size(path)), part.limit)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&clearBuilds, "clear", false, "remove all that was compiled")
	cmd.Flags().BoolVar(&clearCaptures, "clear-captures", false, "remove the captures, even those that job files name")
	return cmd
}
