package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/cmd/tune/internal/units"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/configs"
	"lbtune/gpu"
	"lbtune/internal/progress"
	"lbtune/results"
	"lbtune/results/report"
	"lbtune/results/store"
	"lbtune/tuner"
)

// parsedFlag is a flag whose text goes through a function, so that a bad value is refused with the rest
// of the command line.
type parsedFlag struct {
	kind, text string
	set        func(string) error
}

func (f *parsedFlag) Set(text string) error { f.text = text; return f.set(text) }
func (f *parsedFlag) String() string        { return f.text }
func (f *parsedFlag) Type() string          { return f.kind }

// parsedVar adds a flag that stores what parse makes of it.
func parsedVar[T any](flags *pflag.FlagSet, to *T, name, kind string, parse func(string) (T, error), usage string) {
	flags.Var(&parsedFlag{kind: kind, set: func(text string) (err error) {
		*to, err = parse(text)
		return err
	}}, name, usage)
}

func dbFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "db", "tune.db", "the SQLite `file` of results")
}

// archFlag may be given more than once.
func archFlag(flags *pflag.FlagSet, archs *[]gpu.Arch, usage string) {
	var names []string
	parsedVar(flags, archs, "arch", "list", func(text string) ([]gpu.Arch, error) {
		names = append(names, archNames(text)...)
		return units.ParseArchs(names)
	}, usage)
}

// archNames splits a list at commas, or at semicolons as CMake does.
func archNames(list string) []string {
	return strings.Split(strings.ToLower(strings.ReplaceAll(list, ";", ",")), ",")
}

// buildFlags say how a source is compiled. The command needs watchedBuildFlag too.
func buildFlags(flags *pflag.FlagSet, t *units.Options) {
	var names []string
	parsedVar(flags, &t.Archs, "arch", "list", func(text string) ([]gpu.Arch, error) {
		for _, name := range archNames(text) {
			if units.IsArchSet(name) {
				t.ArchSets = append(t.ArchSets, name)
			} else {
				names = append(names, name)
			}
		}
		return units.ParseArchs(names)
	}, "architectures, such as sm_80,sm_90 or all-major (default: the GPU's)")
	flags.StringVar(&t.Kernel, "kernel", "", "the kernel's `name`, with template arguments or parameters if need be")
	flags.StringVar(&t.Compiler, "compiler", "", "the compiler's `path` (default: found on PATH or by CUDA_HOME)")
	flags.StringVar(&t.CompileCommands, "compile-commands", "", "take the source's flags from the compile_commands.json or build.ninja at this `path`")
	flags.StringSliceVar(&t.Link, "link", nil, "the other `sources` of an -rdc build")
}

func buildCommandFlag(flags *pflag.FlagSet, t *units.Options) {
	flags.StringVar(&t.Build, "build", "", "run this shell `command`, such as 'make -j8', and take the sources' flags from the compiler calls that it makes")
}

// watchedBuildFlag adds --build to a command that has buildFlags. The build runs before the command does, and from
// then on the command line reads as if --compile-commands had named its record, also for the tasks of a Slurm job.
// The compiler is asked what --arch all stands for at the same point.
func watchedBuildFlag(cmd *cobra.Command, t *units.Options) {
	buildCommandFlag(cmd.Flags(), t)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if len(t.ArchSets) > 0 {
			pool, err := compile.NewPool(compile.Options{})
			if err != nil {
				return err
			}
			if err := t.ExpandArchSets(cmd.Context(), pool); err != nil {
				return err
			}
		}
		if t.Build == "" {
			return nil
		}
		if err := t.RunBuild(cmd.Context(), cmd.ErrOrStderr()); err != nil {
			return err
		}
		return cmd.Flags().Set("compile-commands", t.CompileCommands)
	}
}

// launchFlags say how a bare source's kernels are launched.
func launchFlags(flags *pflag.FlagSet, l *gpu.Launch) {
	parsedVar(flags, &l.Block, "block", "X[,Y[,Z]]", gpu.ParseDim, "the block size that a source's kernels are launched with")
	parsedVar(flags, &l.SharedBytes, "shared-bytes", "bytes", func(text string) (int, error) {
		bytes, err := strconv.Atoi(text)
		if err != nil {
			return 0, errors.New("give a plain number of bytes, such as 49152")
		}
		return bytes, nil
	}, "the dynamic shared memory of a block")
}

func boundFlags(flags *pflag.FlagSet, b *tuner.Bounds) {
	parsedVar(flags, &b.MaxThreads, "max-threads", "list", func(text string) ([]int, error) {
		list, err := configs.ParseList(text)
		if err == nil && list[0] == 0 {
			err = errors.New("max-threads starts at 1")
		}
		return list, err
	}, "max-threads to try, such as 256,512 or 128-1024:32")
	parsedVar(flags, &b.MinBlocks, "min-blocks", "list", configs.ParseList, "min-blocks to try, such as 0-8; 0 is the one-argument form")
	parsedVar(flags, &b.MinResident, "min-waves", "list", configs.ParseList, "on AMD, waves a SIMD to try; 0 is the one-argument form")
	parsedVar(flags, &b.MinThreads, "min-threads", "list", configs.ParseList, "for AMDGPU IR, smallest work-group sizes to try")
	flags.BoolVar(&b.Exhaustive, "exhaustive", false, "try every max-threads in whole warps with every min-blocks that fits")
}

func poolFlags(flags *pflag.FlagSet, o *compile.Options) {
	flags.VarP(&parsedFlag{kind: "count", set: func(text string) (err error) {
		o.Jobs, err = parseCount(text)
		return err
	}}, "jobs", "j", "compilers to run at once (default: one a processor)")
	parsedVar(flags, &o.Timeout, "compile-timeout", "duration", parseDuration, "time limit of one compile (default 10m)")
}

func parseCount(text string) (int, error) {
	list, err := configs.ParseList(text)
	if err != nil || len(list) != 1 || list[0] < 1 {
		return 0, errors.New("give a number from 1 to 999999")
	}
	return list[0], nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d <= 0 {
		return 0, errors.New("give a time with its unit, such as 90s, 45m or 10h")
	}
	return d, nil
}

// selection picks stored studies.
type selection struct {
	db     string
	filter store.Filter
	archs  []gpu.Arch
}

func (s *selection) flags(flags *pflag.FlagSet) {
	dbFlag(flags, &s.db)
	flags.StringVar(&s.filter.Kernel, "kernel", "", "only the kernel with this `name`")
	archFlag(flags, &s.archs, "only these architectures")
	flags.Int64SliceVar(&s.filter.IDs, "study", nil, "only the studies with these `ids`, current or not")
}

func (s *selection) studies(cmd *cobra.Command) ([]results.Study, error) {
	filter := s.filter
	for _, arch := range s.archs {
		filter.Arch = append(filter.Arch, arch.Name())
	}
	return winners.Stored(cmd.Context(), s.db, filter)
}

func maxBlockFlag(flags *pflag.FlagSet, threads *int) {
	parsedVar(flags, threads, "max-block", "threads", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > gpu.MaxBlockThreads {
			return 0, fmt.Errorf("give a number of threads from 1 to %d", gpu.MaxBlockThreads)
		}
		return n, nil
	}, "no input or build launches a block of more threads, so a winner may lower the largest block to this")
}

func formatFlag(flags *pflag.FlagSet, format *report.Format) {
	parsedVar(flags, format, "format", "name", report.ParseFormat, "table (default), json, csv, markdown or html")
}

// writerFlag adds a --format that chooses among ways to print a T. It gives the chosen one, by default text.
func writerFlag[T any](flags *pflag.FlagSet, writers map[string]func(T, io.Writer) error) *func(T, io.Writer) error {
	chosen, names := writers["text"], strings.Join(slices.Sorted(maps.Keys(writers)), ", ")
	parsedVar(flags, &chosen, "format", "name", func(name string) (func(T, io.Writer) error, error) {
		if write, ok := writers[strings.ToLower(name)]; ok {
			return write, nil
		}
		return nil, fmt.Errorf("choose among %s", names)
	}, "one of "+names+" (default text)")
	return &chosen
}

func wantsColor(w io.Writer) bool { return progress.IsTerminal(w) && os.Getenv("NO_COLOR") == "" }

// splitAtDash gives the arguments before "--" and those after it.
func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}
