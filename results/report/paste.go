package report

import (
	"fmt"
	"path/filepath"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// paste is the lines that put the winner into the source, in the source's language.
func (v verdict) paste() []string {
	if compiledAtRunTime(v.Study) { // its verdict has its framework's spelling
		return nil
	}
	if _, c := v.Gain(results.Registers); c != nil {
		return v.pasteCap(c)
	}
	if !v.is(results.Improved) || v.winner == nil {
		return nil
	}
	b, lines := v.winner.Bound, defines(v.winner.Params)
	switch extension := strings.ToLower(filepath.Ext(v.Build.Source)); {
	case extension == ".ll" || extension == ".bc":
		return []string{"tune export --format llvm"} // the spelling depends on LLVM's version
	case v.Lambda.File != "": // the kernel is shared with other lambdas, so the bound must not go on it
		return []string{fmt.Sprintf("tune apply --study %d   # the patch that gives this lambda alone %s", v.ID, b)}
	case b.IsZero():
		return append(lines, "// no launch bounds")
	case extension == ".ptx":
		return []string{directives(valueOf(v.baseline).Bound, b)}
	}
	return append(lines, spelling.CXX(b, v.ClusterBlocks))
}

func defines(params results.Params) (lines []string) {
	for pair := range strings.FieldsSeq(params.String()) {
		lines = append(lines, "#define "+strings.Replace(pair, "=", " ", 1))
	}
	return lines
}

func (v verdict) pasteCap(c *results.Candidate) []string {
	switch {
	case strings.EqualFold(filepath.Ext(v.Build.Source), ".ptx"):
		return []string{fmt.Sprintf(".maxnreg %d // no .maxntid or .minnctapersm", c.MaxRegisters)}
	case v.Lambda.File != "":
		return []string{fmt.Sprintf("tune apply --study %d   # the patch for this lambda alone", v.ID)}
	}
	return append(defines(c.Params), fmt.Sprintf("__maxnreg__(%d)", c.MaxRegisters))
}

// directives is the PTX that turns one bound into another. It leaves out a max-threads that stays, which
// may come from .reqntid, and .maxntid may not stand beside that.
func directives(from, to gpu.Bound) string {
	var threads, blocks string
	if to.MaxThreads != from.MaxThreads {
		threads = fmt.Sprintf(".maxntid %d", to.MaxThreads)
	}
	if to.MinResident > 0 {
		blocks = fmt.Sprintf(".minnctapersm %d", to.MinResident)
	} else if from.MinResident > 0 {
		blocks = "// no .minnctapersm"
	}
	return join(" ", threads, blocks)
}

func compiledAtRunTime(s *results.Study) bool {
	return filepath.Ext(s.Build.Source) == compilation.Extension
}
