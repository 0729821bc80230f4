// Command tune finds the launch bounds that make GPU kernels fastest. See `tune --help`.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/internal/cachedir"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
)

func main() {
	ctx, line := progress.Show(context.Background(), os.Stderr)
	os.Exit(tune(ctx, os.Args[1:], line.Beside(os.Stdout), line.Beside(os.Stderr)))
}

// commands holds a constructor from each command's file.
var commands []func() *cobra.Command

// tune runs one command line and gives the exit status.
func tune(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, signals := watchSignals(ctx, stderr)
	defer signals.release()
	cachedir.Sweep(os.TempDir())
	parsed := false
	root := rootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown && strings.Contains(command.Use, "[-- compiler flags]") {
		err = fmt.Errorf("%w (the compiler's flags go after --)", err)
	}
	if err != nil && !parsed {
		err = fault.Inputf("%s; see `%s --help`", strings.TrimSpace(err.Error()), command.CommandPath())
	}
	if err != nil && !errors.Is(err, fault.ErrFound) {
		fmt.Fprintln(stderr, "tune:", err)
	}
	if status := signals.status(); status != 0 {
		return status
	}
	return fault.ExitStatus(err)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tune",
		Short: "Find the __launch_bounds__ that make a GPU kernel fastest",
		Example: `  tune run --example column_dot            try it
  tune app --build make -- ./main          tune a program's hot kernels on its own data
  tune apply --write                       write the winners into the source
  tune run job.yaml                        tune a kernel that a job file describes
  tune run k.cu --block 256 --arch sm_90   registers, spills and occupancy; needs no GPU
  tune export -o tuned_bounds.h            write the winners as a header`,
		Long: `Find the __launch_bounds__ that make a GPU kernel fastest, and prove the gain.

Exit status: 0 done, 1 a check or diff found something, or apply left a winner out, 2 bad input,
3 a missing or failing tool or device.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// commit is set by make, which can ask git even where Go was told not to.
var commit string

func version() string {
	info, _ := debug.ReadBuildInfo() // only a build without modules has none
	return describeBuild(info, commit)
}

// describeBuild gives the module's version and the commit, with -dirty if the checkout had changes.
func describeBuild(info *debug.BuildInfo, commit string) string {
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if revision := settings["vcs.revision"]; commit == "" && revision != "" {
		if commit = revision; settings["vcs.modified"] == "true" {
			commit += "-dirty"
		}
	}
	return fmt.Sprintf("%s, commit %s", info.Main.Version, cmp.Or(commit, "unknown (build with make, or with -buildvcs=true in a checkout)"))
}
