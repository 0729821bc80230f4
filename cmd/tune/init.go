package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/tuning/run"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/configs"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, initCommand) }

func initCommand() *cobra.Command {
	var (
		target          units.Options
		output, example string
	)
	cmd := &cobra.Command{
		Use:   "init SOURCE [-- compiler flags]",
		Short: "Write a starting job from a kernel's parameters",
		Example: `  tune init gemm.cu --block 16,16 -o gemm.yaml -- -O3
  tune init kernels.cu --kernel 'scan<float>' > scan.yaml
  tune init --example gemm`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var paths []string
			paths, target.Flags = splitAtDash(cmd, args)
			if example != "" && len(paths) == 0 {
				path, err := configs.WriteExample(example, ".")
				return wrote(cmd, path, err)
			}
			if len(paths) != 1 || example != "" {
				return fault.Inputf("name one source or an --example; see `tune init --help`")
			}
			pool, err := compile.NewPool(compile.Options{})
			if err != nil {
				return err
			}
			job, err := run.Starter(cmd.Context(), target, pool, paths[0], filepath.Dir(output))
			if err != nil {
				return err
			}
			if output == "" {
				_, err = fmt.Fprint(cmd.OutOrStdout(), job)
				return err
			}
			if _, err := os.Lstat(output); !errors.Is(err, fs.ErrNotExist) {
				return fault.Inputf("%s exists; name another file with -o", output)
			}
			return wrote(cmd, output, fault.Input(os.WriteFile(output, []byte(job), 0o644)))
		},
	}
	buildFlags(cmd.Flags(), &target)
	watchedBuildFlag(cmd, &target)
	launchFlags(cmd.Flags(), &target.Launch)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new `file` (default: standard output)")
	cmd.Flags().StringVar(&example, "example", "", "write out the embedded example with this `name`: "+exampleNames())
	return cmd
}

func wrote(cmd *cobra.Command, job string, err error) error {
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s. Check its sizes, then: tune run %[1]s\n", job)
	}
	return err
}

func exampleNames() string { return strings.Join(configs.Examples(), ", ") }
