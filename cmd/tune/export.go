package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/inspecting/check"
	"lbtune/cmd/tune/internal/lock"
	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/cmd/tune/internal/writing/export"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/results"
	"lbtune/results/store"
)

func init() { commands = append(commands, exportCommand) }

// choosing is what `tune export` and `tune apply` share: which candidates, and how to compile them again.
type choosing struct {
	selection
	bound                *gpu.Bound
	compiler, root, lock string
	force                bool
	maxBlock             int
	pool                 compile.Options
}

func (c *choosing) flags(cmd *cobra.Command) {
	flags := cmd.Flags()
	c.selection.flags(flags)
	poolFlags(flags, &c.pool)
	parsedVar(flags, &c.bound, "bound", "T[,B]", func(text string) (*gpu.Bound, error) {
		b, err := gpu.ParseBound(text)
		return &b, err
	}, "take the candidate with this bound in place of the winner")
	maxBlockFlag(flags, &c.maxBlock)
	flags.StringVar(&c.compiler, "compiler", "", "the compiler's `path` (default: the one that the study used)")
	flags.StringVar(&c.root, "root", "", "the project's `folder`, if it is not where it was tuned (default: found from here)")
	flags.StringVar(&c.lock, "lock", "", "also record the bounds in this lock `file`, for tune check")
	flags.BoolVar(&c.force, "force", false, "replace an output file even if it is not an earlier output of that kind")
}

// open reads the studies, with the paths of this checkout, and gives the project that decides what they may become. A lock that
// could not be written stops the command here, before it writes anything.
func (c *choosing) open(cmd *cobra.Command) ([]results.Study, *winners.Project, error) {
	if c.lock != "" {
		if err := lock.Check(c.lock, c.force); err != nil {
			return nil, nil, err
		}
	}
	if info, err := os.Stat(c.root); c.root != "" && (err != nil || !info.IsDir()) {
		return nil, nil, fault.Inputf("--root %s is not a folder: name the top of the project", c.root)
	}
	said := map[string]bool{}
	c.filter.Relocate = project.Finder{Root: c.root, DB: c.db, Moved: func(from, to string) {
		if !said[from] && c.root == "" {
			said[from] = true
			fmt.Fprintf(cmd.ErrOrStderr(), "Taking %s for the project that was tuned in %s. To name another folder, use --root.\n", to, from)
		}
	}}.Relocate
	studies, err := c.studies(cmd)
	if err != nil {
		return nil, nil, err
	}
	all, err := winners.Stored(cmd.Context(), c.db, store.Filter{All: true, Relocate: c.filter.Relocate})
	if err != nil {
		return nil, nil, err
	}
	pool, err := compile.NewPool(c.pool)
	if err != nil {
		return nil, nil, err
	}
	p := winners.NewProject(pool, all, c.compiler)
	p.MaxBlock = c.maxBlock
	p.DiscoverBuilds()
	return studies, p, nil
}

// record puts reopened choices in the lock.
func (c *choosing) record(cmd *cobra.Command, pool *compile.Pool, choices []winners.Choice) error {
	studies, err := winners.Stored(cmd.Context(), c.db, store.Filter{Relocate: c.filter.Relocate}) // all that a check will read
	if err != nil {
		return err
	}
	warnings, err := check.Record(cmd.Context(), pool, c.lock, c.force, studies, choices)
	warn(cmd, warnings)
	return err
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
			studies, project, err := c.open(cmd)
			if err != nil {
				return err
			}
			request := export.Request{Format: format, Bound: c.bound, Output: output, Force: c.force}
			choices, warnings, err := export.Run(cmd.Context(), project, studies, request, cmd.OutOrStdout())
			if err != nil {
				return err
			}
			if warn(cmd, warnings); c.lock == "" {
				return nil
			}
			if err := winners.Reopen(cmd.Context(), project.Pool, choices, c.compiler); err != nil {
				return err
			}
			return c.record(cmd, project.Pool, choices)
		},
	}
	c.flags(cmd)
	parsedVar(cmd.Flags(), &format, "format", "name", export.ParseFormat, "header (default), json, ptx, llvm, julia, numba or kokkos")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `file` (default: standard output)")
	return cmd
}
