package main

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"lbtune/internal/fault"
	"lbtune/internal/outfile"
	"lbtune/internal/progress"
	"lbtune/results/report"
)

func init() { commands = append(commands, reportCommand) }

func reportCommand() *cobra.Command {
	var (
		pick    selection
		options report.Options
		summary bool
		file    outfile.File
	)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Print stored results",
		Example: `  tune report --summary
  tune report --kernel gemm --arch sm_90 --format json
  tune report -o report.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Format == "" {
				options.Format = formatOfFile(file.Path)
			}
			if summary {
				if options.Format == report.JSON || options.Format == report.CSV {
					return fault.Inputf("--summary is for a table, markdown or html: leave it out to get %s", options.Format)
				}
				options.Detail = report.Summary
			}
			studies, err := pick.studies(cmd)
			if err != nil {
				return err
			}
			defer progress.Begin(cmd.Context(), "writing the report").End()
			options.Flags = repeatedDB(cmd)
			options.Partial = pick.filter.Kernel != "" || len(pick.filter.IDs) > 0
			if file.Path == "" {
				options.Color = wantsColor(cmd.OutOrStdout())
				return report.Write(cmd.OutOrStdout(), studies, options)
			}
			var text bytes.Buffer
			if err := report.Write(&text, studies, options); err != nil {
				return err
			}
			file.Kind = reportKinds[options.Format]
			return file.Write(text.Bytes())
		},
	}
	flags := cmd.Flags()
	pick.flags(flags)
	formatFlag(flags, &options.Format)
	flags.BoolVar(&pick.filter.All, "all", false, "include the studies that later ones replaced")
	flags.BoolVar(&summary, "summary", false, "print only the opening screen, with one row for each kernel that gained")
	flags.StringVarP(&file.Path, "output", "o", "", "write to this `file`, in the format that its name ends in unless --format is given")
	flags.BoolVar(&file.Force, "force", false, "let -o replace a file that is not an earlier report")
	return cmd
}

func formatOfFile(path string) report.Format {
	if format, err := report.ParseFormat(strings.TrimPrefix(filepath.Ext(path), ".")); err == nil {
		return format
	}
	return report.Table
}

// verdictLine is the start of a report on one study, whose kernel's name may take a few lines.
const verdictLine = `\s+on\s+(sm\\?_|gfx)\S+:\s+(improved|keep|open|no-effect|shortlist|failed|unfinished)\b`

// firstNote is the start of a summary that has a sentence before its table, or no table.
const firstNote = `Blocks that are too small limit |Grids that leave most of the GPU idle limit |No GPU time saved by |Libraries' own kernels, |` +
	`(No gain|Open|Unfinished|Skipped|Failed|Not timed|Not replayed)[:,] .*(\n  .*)?\(study\s+\d+\)|Nothing was timed: `

// reportKinds know an earlier report by how it starts, so that a document which only quotes one is not taken for it.
var reportKinds = map[report.Format]outfile.Kind{
	report.Table: {Name: "a report", Pattern: regexp.MustCompile(
		`\A((.+ on .+\n(  .+\n)?\n)?((study +)?kernel  .*\b(verdict|change)\b|` + firstNote + `)|.+(\n  .+){0,3}` + verdictLine + `)`)},
	report.Markdown: {Name: "a Markdown report", Pattern: regexp.MustCompile(
		`\A((## .+ on .+\n\n)?(\| (study \| )?kernel \| .*\b(verdict|change) \||` + firstNote + `)|## .+` + verdictLine + `)`)},
	report.HTML: {Name: "an HTML report", Pattern: regexp.MustCompile(`\A<!doctype html>\n(.*\n){0,8}<title>Launch bounds report</title>`)},
	report.JSON: {Name: "a JSON report", Pattern: regexp.MustCompile(`\A\{\s*"schema": ?\d+,\s*"studies":`)},
	report.CSV:  {Name: "a CSV report", Pattern: regexp.MustCompile(`\Astudy,kernel,arch,verdict,id,`)},
}
