package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/cmd/tune/internal/tuning/slurm"
	"lbtune/gpu"
)

// cluster is the flags by which `tune run` goes to Slurm.
type cluster struct{ options, mergeOptions string }

func (c *cluster) flags(flags *pflag.FlagSet) {
	flags.StringVar(&c.options, "slurm", "", "submit the run to Slurm as a job array, with these sbatch `options`")
	flags.Lookup("slurm").NoOptDefVal = "--requeue" // pflag needs a value, and this one is the default anyway
	flags.StringVar(&c.mergeOptions, "slurm-merge", "", "the sbatch `options` of the job that merges the results (default: those of --slurm)")
}

func (c *cluster) wanted(flags *pflag.FlagSet) bool {
	return flags.Changed("slurm") || flags.Changed("slurm-merge")
}

// submit queues the command line: one task for each input and each architecture that it names.
func (c *cluster) submit(cmd *cobra.Command, t *tuning, inputs []string, archs []gpu.Arch, compilerFlags []string) error {
	if err := t.validate(); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	s, err := slurm.Submit(cmd.Context(), slurm.Plan{
		Program: program, Database: t.options.DB, Options: c.options, MergeOptions: c.mergeOptions, Fresh: t.options.Fresh, Header: t.header(),
		Tasks: slurm.Split(inputs, archs, append(append(sharedFlags(cmd.Flags(), t.until), "--"), compilerFlags...)),
	})
	if s != nil {
		array := s.Array
		if s.Cluster != "" {
			array += " on cluster " + s.Cluster
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Slurm job %s has tasks 0 to %d, and job %s merges them into %s.\nTheir logs are in %s; `tune status` follows them.\n",
			array, len(s.Databases)-1, s.Merge, t.options.DB, s.Dir)
	}
	return err
}

// sharedFlags gives back the flags that every task gets.
func sharedFlags(flags *pflag.FlagSet, until time.Time) (args []string) {
	flags.Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		switch f.Name {
		case "slurm", "slurm-merge", "db", "arch", "example", "fresh", "header":
			return
		case "until": // a task that starts late must not take it for the next day's
			values = []string{until.Format(time.RFC3339)}
		}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	return args
}
