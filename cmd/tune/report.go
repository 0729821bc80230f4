package main

import (
	"github.com/spf13/cobra"

	"lbtune/results/report"
)

func init() { commands = append(commands, reportCommand) }

func reportCommand() *cobra.Command {
	var (
		pick   selection
		format report.Format
	)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Print stored results",
		Example: `  tune report
  tune report --kernel gemm --arch sm_90 --format json
  tune report --format html > report.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			studies, err := pick.studies(cmd)
			if err != nil {
				return err
			}
			return printStudies(cmd.OutOrStdout(), studies, format)
		},
	}
	pick.flags(cmd.Flags())
	formatFlag(cmd.Flags(), &format)
	cmd.Flags().BoolVar(&pick.filter.All, "all", false, "include the studies that later ones replaced")
	return cmd
}
