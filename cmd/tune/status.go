package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/tuning/slurm"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/results"
	"lbtune/results/report"
	"lbtune/results/store"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand() *cobra.Command {
	var db string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a run's progress, its best so far and its time left",
		Long: `Show a run's progress, its best so far and its time left, and whether it is still going.

It only reads, and works from any machine that sees the database. While a --slurm run is queued or
running, it shows Slurm's jobs and the tasks' own databases.`,
		Example: `  tune status
  watch tune status --db night.db`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			studies, err := watched(cmd, db)
			if len(studies) == 0 {
				return err
			}
			out := cmd.OutOrStdout()
			return errors.Join(err, report.WriteStatus(out, studies, store.Running(studies), wantsColor(out)))
		},
	}
	dbFlag(cmd.Flags(), &db)
	return cmd
}

// watched gives the tasks' studies while Slurm has jobs for db, which it prints, and otherwise db's own.
func watched(cmd *cobra.Command, db string) ([]results.Study, error) {
	submission, err := slurm.Last(db)
	if err != nil {
		return nil, err
	}
	queue := submission.Queue(cmd.Context())
	if len(queue) == 0 {
		return winners.Stored(cmd.Context(), db, store.Filter{Latest: true})
	}
	for _, job := range queue {
		fmt.Fprintln(cmd.OutOrStdout(), "Slurm job", job)
	}
	return submission.Studies(cmd.Context())
}
