package cflags

import (
	"slices"
	"strings"
	"testing"
)

func TestEverySpellingOfAnOptionGivesItsShortName(t *testing.T) {
	for written, want := range map[string][2]string{
		"-ccbin g++":               {"-ccbin", "g++"},
		"--compiler-bindir=g++":    {"-ccbin", "g++"},
		"-I=a":                     {"-I", "a"},
		"-isystem/a=b":             {"-isystem", "/a=b"},
		"-DN=1":                    {"-D", "N=1"},
		"--define-macro N=1":       {"-D", "N=1"},
		"-lm":                      {"-l", "m"},
		"-lineinfo":                {"-lineinfo", ""},
		"-include-pch a.pch":       {"-include-pch", "a.pch"},
		"--ptxas-options --dryrun": {"-Xptxas", "--dryrun"},
		"--unknown=1":              {"--unknown", "1"},
		"-o":                       {"-o", ""},
	} {
		words := strings.Fields(written)
		if got := Split(words); len(got) != 1 || [2]string{got[0].Name, got[0].Value} != want || !slices.Equal(got[0].Words, words) {
			t.Errorf("%s gave %q, want %q", written, got, want)
		}
	}
}

func TestNoOptionIsInTheTableTwice(t *testing.T) {
	listed := 0
	for _, row := range table {
		listed += len(strings.Fields(strings.ReplaceAll(row.options, ",", " ")))
	}
	if listed != len(traits) {
		t.Errorf("the table lists %d names, of which %d differ", listed, len(traits))
	}
}
