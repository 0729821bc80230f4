package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/cmd/tune/internal/tuning/app"
	"lbtune/cmd/tune/internal/units"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/results/report"
)

func init() { commands = append(commands, appCommand) }

func appCommand() *cobra.Command {
	var (
		t       = tuning{detail: report.Winners}
		dryRun  bool
		o       = app.Options{Coverage: 0.9, Launches: 3, SurveyTime: time.Minute, LimitBytes: 32 << 30, Runs: 40}
		build   units.Options
		sources []string
	)
	cmd := &cobra.Command{
		Use:   "app [--build COMMAND | --compile-commands PATH | --source FILE] -- PROGRAM [ARGS]",
		Short: "Tune the hot kernels of an unmodified CUDA or HIP program on its own data",
		Long: `Tune the hot kernels of an unmodified CUDA or HIP program on its own data.

The program is run once to rank its kernels by GPU time, and once to capture a few launches, whose
replays choose the finalists. It is then run several times with those swapped in, which decides the
verdicts. A HIP program has no replays, so its runs time every code that is worth it. "tune apply"
writes the winners into the source.

With none of the three flags, the build is the compile_commands.json or build.ninja near the program.
Kernels that the program compiles as it runs, as under CuPy, Numba, Triton or Halide, need no build.`,
		Example: `  tune app -- build/simulate input.dat
  tune app -- python3 script.py
  tune app --build 'make -j8' -- ./simulate input.dat
  tune app --source main.cu --flags '-O3 -arch=sm_90' -- ./main 4096
  tune app --kernel advect --survey-time 20s --runs 8 -- build/simulate`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			stray, program := splitAtDash(cmd, args)
			if len(stray) > 0 || len(program) == 0 {
				return fault.Inputf("give the program and its arguments after --, as in `tune app --build make -- ./main 4096`")
			}
			o.Program.Args = program
			if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
				o.Program.Stdin = "/dev/stdin" // opening it again reads a file from its start
			}
			if err := t.validate(); err != nil {
				return err
			}
			if dryRun && cmd.Flags().Changed("format") {
				return fault.Inputf("--dry-run prints a plain list: leave out --format")
			}
			searched := len(sources)+len(build.Flags)+len(build.Link) == 0 && build.CompileCommands+build.Build == ""
			o.Build, err = build.OfProgram(cmd.Context(), sources, program, cmd.ErrOrStderr())
			if errors.Is(err, units.ErrNoBuild) || searched && errors.Is(err, gpu.ErrInput) { // a Halide project's build has no CUDA source
				o.NoBuild = err
			} else if err != nil {
				return err
			}
			t.options.Build = o.Build
			r, err := t.open(cmd)
			if err != nil {
				return err
			}
			if dryRun {
				return errors.Join(app.Preview(cmd.Context(), r, o, cmd.OutOrStdout()), r.Close())
			}
			studies, err := app.Tune(cmd.Context(), r, o)
			return t.finish(cmd, r, studies, err)
		},
	}
	flags := cmd.Flags()
	t.flags(cmd)
	boundFlags(flags, &o.Bounds)
	leversFlag(flags, &t.options.Levers, "all")
	maxBlockFlag(flags, &t.options.MaxBlock)
	recordingFlags(flags, &o)
	flags.StringArrayVar(&sources, "source", nil, "a CUDA or HIP `file` of the program; may be repeated")
	parsedVar(flags, &build.Flags, "flags", "text", shlex.Split, "the compiler flags that each --source is built with")
	flags.StringSliceVar(&build.Link, "link", nil, "the other `sources` of an -rdc build")
	flags.StringVar(&build.CompileCommands, "compile-commands", "", "the `path` of the build's compile_commands.json or build.ninja, or its folder")
	buildCommandFlag(flags, &build)
	flags.BoolVar(&dryRun, "dry-run", false, "only survey the program: list its hot kernels, their sources and what would be compiled")
	flags.StringVar(&build.Compiler, "compiler", "", "the `path` of nvcc or hipcc (default: the build's, or found on PATH or by CUDA_HOME)")
	return cmd
}

func recordingFlags(flags *pflag.FlagSet, o *app.Options) {
	flags.StringArrayVar(&o.Kernels, "kernel", nil, "tune the kernels with this `name` in place of the hottest; may be repeated")
	parsedVar(flags, &o.Coverage, "coverage", "percent", parsePercent, "tune the hottest kernels until they make up this much GPU time; 0 takes one (default 90)")
	parsedVar(flags, &o.Launches, "launches", "count", parseCount, "the most launches to capture of one kernel (default 3)")
	parsedVar(flags, &o.SurveyTime, "survey-time", "duration", parseDuration, "stop the survey after this long (default 1m)")
	parsedVar(flags, &o.Runs, "runs", "count", parseRuns, "the most runs of the program for trials, from 4 up; 0 leaves the verdicts to the replays (default 40)")
	flags.BoolVar(&o.Program.KeepFiles, "keep-files", false, "let every run of the program change the real files, where it cannot work otherwise")
	parsedVar(flags, &o.Program.AllowedExits, "allow-exit", "list", configs.ParseList, "exit statuses of the program that count as success, such as 1,3")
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

func parseRuns(text string) (int, error) {
	const fewest = 4
	runs, err := strconv.Atoi(text)
	if err != nil || runs < fewest && runs != 0 {
		return 0, fmt.Errorf("give 0, or %d or more: a trial needs two runs with a bound and two without", fewest)
	}
	return runs, nil
}
