package main

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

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
		switch strings.TrimSpace(name) {
		case "bounds":
		case "registers":
			levers.Registers = true
		case "block":
			levers.Block = true
		case "all":
			levers = tuner.Levers{Registers: true, Block: true}
		default:
			return levers, errors.New("choose bounds, registers, block or all")
		}
	}
	return levers, nil
}
