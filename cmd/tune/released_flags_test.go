package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lbtune/internal/testenv"
)

var release = flag.Bool("release", false, "add what exists today to the lists in testdata/released")

// wantReleased fails for each line of a list in testdata/released that today's lines lack.
func wantReleased(t *testing.T, name string, today []string) {
	t.Helper()
	path := filepath.Join(testenv.Root(t), "testdata", "released", name)
	released := strings.FieldsFunc(testenv.Read(t, path), func(r rune) bool { return r == '\n' })
	for _, line := range released {
		if !slices.Contains(today, line) {
			t.Errorf("this was released, and is gone or changed: %s", line)
		}
	}
	if *release && !t.Failed() {
		slices.Sort(today)
		testenv.Write(t, filepath.Dir(path), name, strings.Join(slices.Compact(today), "\n")+"\n")
	}
}

func TestReleasedFlagsRemain(t *testing.T) {
	var today []string
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		today = append(today, cmd.CommandPath())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			today = append(today, fmt.Sprintf("%s --%s takes-value=%t default=%q", cmd.CommandPath(), f.Name, f.NoOptDefVal == "", f.DefValue))
			if f.Shorthand != "" {
				today = append(today, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
	wantReleased(t, "flags.txt", today)
}
