package main

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/inspecting/check"
	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/results"
	"lbtune/results/store"
)

func init() { commands = append(commands, checkCommand) }

func checkCommand() *cobra.Command {
	var (
		request check.Request
		options compile.Options
		finder  project.Finder
	)
	cmd := &cobra.Command{
		Use:   "check [SOURCE...] [-- compiler flags]",
		Short: "Find harmful bounds, and bounds that have gone stale",
		Long: `Find bounds that are ignored, unreachable or unsafe, that cause spills or lose occupancy, and kernels
that cannot launch. It needs no GPU and no tuning. Where there is a database, each kernel is held to the
launches that it was tuned with, and a bound that was measured to win is accepted while its code is unchanged.

With --lock it also says which kernels have changed enough to be tuned again, and stays quiet about
the findings that the lock accepts. The status is 1 if anything needs you.`,
		Example: `  tune check kernels.cu --arch sm_80,sm_90 -- -O3 -Iinclude
  tune check --build 'make -j8'
  tune check --compile-commands build --format sarif > tune.sarif
  tune check kernels.cu --arch sm_90 --lock tune.lock --update
  tune check --lock tune.lock`,
	}
	write := writerFlag(cmd.Flags(), map[string]func(*check.Report, io.Writer) error{
		"text": (*check.Report).WriteText, "json": (*check.Report).WriteJSON, "sarif": (*check.Report).WriteSARIF,
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Sources, request.Flags = splitAtDash(cmd, args)
		request.Log = cmd.ErrOrStderr()
		request.DefaultArch = sync.OnceValues(func() ([]gpu.Arch, error) { return units.LocalArchs(cmd.Context()) })
		pool, err := compile.NewPool(options)
		if err != nil {
			return err
		}
		if request.Studies, request.AllStudies, err = measuredStudies(cmd, finder); err != nil && cmd.Flags().Changed("db") {
			return err
		} else if err != nil {
			warn(cmd, []string{"the check goes on without measurements: " + err.Error()})
		}
		report, err := check.Run(cmd.Context(), pool, request)
		if report != nil {
			err = errors.Join(err, (*write)(report, cmd.OutOrStdout()))
		}
		if err == nil && report.Found() {
			return fault.ErrFound
		}
		return err
	}
	buildFlags(cmd.Flags(), &request.Options)
	watchedBuildFlag(cmd, &request.Options)
	launchFlags(cmd.Flags(), &request.Launch)
	poolFlags(cmd.Flags(), &options)
	cmd.Flags().StringVar(&request.Lock, "lock", "", "compare with the lock in this `file`")
	cmd.Flags().BoolVar(&request.Force, "force", false, "let --update replace a file that is not a lock")
	cmd.Flags().StringVar(&finder.Root, "root", "", "the project's `folder`, if it has moved since it was tuned and cannot be found")
	cmd.Flags().StringVar(&finder.DB, "db", "tune.db", "take launch sizes and measured winners from this SQLite `file`, if it is there; '' for none")
	cmd.Flags().BoolVar(&request.Update, "update", false, "write the lock, accepting the code and findings as they are")
	return cmd
}

// measuredStudies reads the database's current studies, and all of them. The default database need not be there.
func measuredStudies(cmd *cobra.Command, finder project.Finder) (current, all []results.Study, err error) {
	db := finder.DB
	if _, err := os.Stat(db); db == "" || err != nil && !cmd.Flags().Changed("db") {
		return nil, nil, nil
	}
	s, err := store.OpenExisting(cmd.Context(), db)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()
	if current, err = s.Studies(cmd.Context(), store.Filter{Relocate: finder.Relocate}); err == nil {
		all, err = s.Studies(cmd.Context(), store.Filter{All: true, Relocate: finder.Relocate})
	}
	return current, all, err
}
