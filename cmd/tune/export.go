package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/check"
	"lbtune/cmd/tune/internal/export"
	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/results"
)

func init() { commands = append(commands, exportCommand) }

// choosing is what `tune export` and `tune apply` share: which candidates, and how to compile them again.
type choosing struct {
	selection
	bound    *gpu.Bound
	compiler string
	pool     compile.Options
}

func (c *choosing) flags(cmd *cobra.Command) {
	c.selection.flags(cmd.Flags())
	poolFlags(cmd.Flags(), &c.pool)
	parsedVar(cmd.Flags(), &c.bound, "bound", "T[,B]", func(text string) (*gpu.Bound, error) {
		b, err := gpu.ParseBound(text)
		return &b, err
	}, "take the candidate with this bound in place of the winner")
	cmd.Flags().StringVar(&c.compiler, "compiler", "", "the compiler's `path` (default: the one that the study used)")
}

// open reads the studies, and makes the pool that compiles them again.
func (c *choosing) open(cmd *cobra.Command) ([]results.Study, *compile.Pool, error) {
	studies, err := c.studies(cmd)
	if err != nil {
		return nil, nil, err
	}
	pool, err := compile.NewPool(c.pool)
	return studies, pool, err
}

// lockFlag lets a command write the lock for its choices. A lock that cannot be read stops the command before
// it writes anything, and a command that fails leaves the lock alone.
func (c *choosing) lockFlag(cmd *cobra.Command) {
	path := cmd.Flags().String("lock", "", "also record the bounds in this lock `file`, for tune check")
	forced := func() bool {
		force, _ := cmd.Flags().GetBool("force")
		return force
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *path == "" {
			return nil
		}
		return lock.Check(*path, forced())
	}
	cmd.PostRunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return nil
		}
		studies, pool, err := c.open(cmd)
		if err != nil {
			return err
		}
		choices, _, err := winners.Choose(studies, c.bound) // the command has given the warnings
		if err != nil {
			return err
		}
		if err := winners.Reopen(cmd.Context(), pool, choices, c.compiler); err != nil {
			return err
		}
		warnings, err := check.Record(cmd.Context(), pool, *path, forced(), choices)
		warn(cmd, warnings)
		return err
	}
}

func warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "tune: warning:", warning)
	}
}

func exportCommand() *cobra.Command {
	var (
		c      choosing
		output string
		format = export.FormatHeader
	)
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the winners as a header, or as another ecosystem spells them",
		Long: `Write the winners as a header, with one macro a kernel:

    #include "tuned_bounds.h"
    __global__ void TUNED_BOUNDS_gemm gemm(...)

The header is compiled with your source first, and refused unless it gives the code that was measured.
Exporting over a header keeps its other kernels and architectures.

--format ptx and llvm give a PTX or IR source back with the bounds written in, checked in the same way.
For other sources they give lines to paste, as julia, numba and kokkos do.`,
		Example: `  tune export -o tuned_bounds.h
  tune export --kernel gemm --arch sm_80 --bound 256,2 -o tuned_bounds.h
  tune export --format llvm -o tuned.ll`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			studies, pool, err := c.open(cmd)
			if err != nil {
				return err
			}
			text, warnings, err := export.Text(cmd.Context(), pool, studies, export.Request{Format: format, Bound: c.bound, Compiler: c.compiler, Output: output})
			if err != nil {
				return err
			}
			warn(cmd, warnings)
			if output != "" {
				return header.Save(output, text)
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	c.flags(cmd)
	parsedVar(cmd.Flags(), &format, "format", "name", export.ParseFormat, "header (default), json, ptx, llvm, julia, numba or kokkos")
	c.lockFlag(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `file` (default: standard output)")
	return cmd
}
