package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"lbtune/cmd/tune/internal/winners"
	"lbtune/cmd/tune/internal/writing/apply"
	"lbtune/internal/fault"
)

func init() { commands = append(commands, applyCommand) }

func applyCommand() *cobra.Command {
	var (
		c               choosing
		write, launches bool
		options         = apply.Options{Style: apply.Guarded}
	)
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Print a patch that writes the winners into the source",
		Long: `Print a patch that writes the winners into the source. A lambda's bound goes where the lambda is written.

The guarded style changes only the tuned architectures. The plain style writes just the attribute, for all of them.
A patch is compiled first, in a private copy, and holds only edits that give the recorded code.
The status is 1 if a winner had to be left out.`,
		Example: `  tune apply
  tune apply --launches --write
  tune apply --write --lock tune.lock
  tune apply --style plain --min-gain 3 > bounds.patch`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.lock != "" && !write {
				return fault.Inputf("--lock records the source as patched: add --write")
			}
			if launches && c.bound != nil {
				return fault.Inputf("--bound names a bound for the launches as they are: leave out --launches")
			}
			studies, project, err := c.open(cmd)
			if err != nil {
				return err
			}
			finished, err := apply.Finish(cmd.Context(), studies)
			if warn(cmd, finished); err != nil {
				return err
			}
			choices, without, err := winners.Choose(studies, c.bound, winners.ForPatch(studies, launches))
			if err != nil {
				return err
			}
			warn(cmd, without)
			options.RootNamed = c.root != ""
			plan, err := apply.New(cmd.Context(), project, choices, options)
			if err != nil {
				return err
			}
			if err := carryOut(cmd, plan, write); err != nil {
				return err
			}
			if c.lock != "" {
				if choices, err = plan.Written(cmd.Context()); err == nil {
					err = c.record(cmd, project.Pool, choices)
				}
			}
			if err == nil && len(plan.LeftOut) > 0 {
				return fault.ErrFound
			}
			return err
		},
	}
	c.flags(cmd)
	cmd.Flags().BoolVar(&write, "write", false, "edit the files")
	cmd.Flags().BoolVar(&launches, "launches", false, "also write a block that won, at the kernel's launches and for every GPU")
	parsedVar(cmd.Flags(), &options.Style, "style", "name", apply.ParseStyle, "guarded (default), for the tuned architectures alone, or plain, for all")
	parsedVar(cmd.Flags(), &options.MinGain, "min-gain", "percent", parseGain, "leave out winners that are less than this much faster")
	return cmd
}

func parseGain(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) {
		return 0, errors.New("give a percentage, such as 3 or 2.5")
	}
	return percent, nil
}

// carryOut writes the plan's edits if asked, prints them, and says last what became of each winner.
func carryOut(cmd *cobra.Command, plan *apply.Plan, write bool) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	patch, root, err := plan.Patch(dir)
	if err != nil {
		return err
	}
	var warnings []string
	if write {
		if warnings, err = plan.Write(cmd.Context()); err != nil {
			return err
		}
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), patch); err != nil {
		return err
	}
	warn(cmd, slices.Concat(plan.Warnings, warnings, plan.LeftOut))
	say := func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), text) }
	for _, note := range plan.Notes {
		say(note)
	}
	switch {
	case patch != "" && len(warnings) > 0:
		say("The files are edited as above.")
	case patch != "" && write:
		say("The files are edited as above, and compile to the recorded code.")
	case patch != "":
		say("To apply this, add --write, or give it to `patch -p1` in " + root + ".")
	case len(plan.LeftOut) == 0:
		say("There is nothing to patch.")
	}
	if n := len(plan.LeftOut); n == 1 {
		say("1 winner was left out. Its warning says why, and what to do.")
	} else if n > 1 {
		say(fmt.Sprintf("%d winners were left out. Their warnings say why, and what to do.", n))
	}
	return nil
}
