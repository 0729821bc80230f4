package cflags

import (
	"os"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// Complete is among flags that already have all that the environment adds. No compiler is given it.
const Complete = "--no-flag-variables"

// Variables are those of the environment from which a compiler takes more flags. The zero value has none.
type Variables struct {
	before, after string
	split         func(string) []string
}

// nvcc splits at every space, quoted or not. hipcc has a shell split its variable, which comes first despite its name.
var (
	NVCC  = Variables{"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", strings.Fields}
	HIPCC = Variables{"HIPCC_COMPILE_FLAGS_APPEND", "", func(text string) []string { words, _ := shlex.Split(text); return words }}
)

// Around gives the flags as the compiler sees them in an environment.
func (v Variables) Around(flags []string, getenv func(string) string) []string {
	if v.split == nil {
		return flags
	}
	return slices.Concat(v.split(getenv(v.before)), flags, v.split(getenv(v.after)))
}

// Add gives the flags with those of this process's environment, once.
func (v Variables) Add(flags []string) []string {
	if all := v.Around(flags, os.Getenv); len(all) > len(flags) && !slices.Contains(flags, Complete) {
		return append(all, Complete)
	}
	return flags
}

// Cleared gives the settings for a compiler whose flags have come through Add.
func (v Variables) Cleared() []string {
	return slices.DeleteFunc([]string{v.before + "=", v.after + "="}, func(setting string) bool { return setting == "=" })
}
