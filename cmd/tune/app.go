package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/cmd/tune/internal/app"
	"lbtune/cmd/tune/internal/units"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, appCommand) }

func appCommand() *cobra.Command {
	var (
		t       tuning
		o       = app.Options{Coverage: 0.9, Launches: 3, SurveyTime: time.Minute, LimitBytes: 32 << 30}
		build   units.Options
		sources []string
	)
	cmd := &cobra.Command{
		Use:   "app (--compile-commands PATH | --source FILE) -- PROGRAM [ARGS]",
		Short: "Tune the hot kernels of an unmodified CUDA program on its own data",
		Long: `Tune the hot kernels of an unmodified CUDA program on its own data.

The program runs twice: once to rank its kernels by GPU time, and once to capture a few launches of
each. Those are replayed under every candidate bound. "tune apply" then writes the winners into the source.`,
		Example: `  tune app --compile-commands build -- ./build/simulate input.dat
  tune app --source main.cu --flags '-O3 -arch=sm_90' -- ./main 4096
  tune app --compile-commands build --kernel advect --survey-time 20s -- ./build/simulate`,
		RunE: func(cmd *cobra.Command, args []string) error {
			stray, program := splitAtDash(cmd, args)
			switch {
			case len(stray) > 0 || len(program) == 0:
				return fault.Inputf("give the program and its arguments after --, as in `tune app --source main.cu -- ./main 4096`")
			case (len(sources) == 0) == (o.CompileCommands == ""):
				return fault.Inputf("say how the program is built, with either --compile-commands or --source")
			case o.CompileCommands != "" && len(build.Flags)+len(build.Link) > 0:
				return fault.Inputf("--flags and --link go with --source; --compile-commands has the build's own")
			}
			for _, source := range sources {
				spec, err := build.Spec(source)
				if o.Sources = append(o.Sources, spec); err != nil {
					return err
				}
			}
			o.Program.Args = program
			if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
				o.Program.Stdin = "/dev/stdin" // opening it again reads a file from its start
			}
			r, err := t.open(cmd)
			if err != nil {
				return err
			}
			studies, err := app.Tune(cmd.Context(), r, o)
			return t.finish(cmd, r, studies, err)
		},
	}
	flags := cmd.Flags()
	t.flags(cmd)
	boundFlags(flags, &o.Bounds)
	recordingFlags(flags, &o)
	flags.StringArrayVar(&sources, "source", nil, "a CUDA `file` of the program; may be repeated")
	parsedVar(flags, &build.Flags, "flags", "text", shlex.Split, "the nvcc flags that each --source is built with")
	flags.StringSliceVar(&build.Link, "link", nil, "the other `sources` of an -rdc build")
	flags.StringVar(&o.CompileCommands, "compile-commands", "", "the `path` of the build's compile_commands.json, or its folder")
	flags.StringVar(&o.Compiler, "compiler", "", "the `path` of nvcc (default: the build's, or found on PATH or by CUDA_HOME)")
	return cmd
}

func recordingFlags(flags *pflag.FlagSet, o *app.Options) {
	flags.StringArrayVar(&o.Kernels, "kernel", nil, "tune the kernels with this `name` in place of the hottest; may be repeated")
	parsedVar(flags, &o.Coverage, "coverage", "percent", parsePercent, "tune the hottest kernels until they make up this much GPU time; 0 takes one (default 90)")
	parsedVar(flags, &o.Launches, "launches", "count", parseCount, "the most launches to capture of one kernel (default 3)")
	parsedVar(flags, &o.SurveyTime, "survey-time", "duration", parseDuration, "stop the program after this long (default 1m)")
	flags.StringVar(&o.Folder, "captures", "", "keep the captures under this `folder` (default: the cache)")
	parsedVar(flags, &o.LimitBytes, "capture-limit", "size", humanize.ParseBytes, "the most disk space that the captures may take (default 32GiB)")
	flags.BoolVar(&o.AllMemory, "all-memory", false, "capture all device memory, even what no pointer leads to")
}

func parsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(percent >= 0 && percent <= 100) {
		return 0, errors.New("give a number from 0 to 100")
	}
	return percent / 100, nil
}
