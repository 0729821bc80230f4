package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"lbtune/results"
	"lbtune/tuner"
)

// leversFlag starts out with the command's usual choice.
func leversFlag(flags *pflag.FlagSet, levers *tuner.Levers, usual string) {
	*levers, _ = parseLevers(usual)
	parsedVar(flags, levers, "levers", "name", parseLevers,
		"what to tune: bounds alone, with registers (__maxnreg__), with block (its shape), or all (default "+usual+")")
}

func parseLevers(text string) (levers tuner.Levers, err error) {
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		switch lever := results.Lever(strings.TrimSpace(name)); {
		case lever == "bounds":
		case lever == "all":
			levers = tuner.AllLevers()
		case slices.Contains(tuner.AllLevers(), lever):
			levers = append(levers, lever)
		default:
			names := "bounds"
			for _, l := range tuner.AllLevers() {
				names += ", " + string(l)
			}
			return levers, fmt.Errorf("choose %s or all", names)
		}
	}
	return levers, nil
}
