package nvidia

import (
	"regexp"
	"strconv"
	"strings"
)

type spills struct{ stores, loads int }

func (s *spills) add(other spills) { s.stores, s.loads = s.stores+other.stores, s.loads+other.loads }

type kernelUsage struct {
	// spills include those of the functions listed under the kernel: outside relocatable code, ptxas
	// compiles a copy of each callee for each kernel.
	spills           spills
	callees          []string
	shared, barriers int
}

type ptxasLog struct {
	kernels   map[string]*kernelUsage
	functions map[string]spills
	// remarks are the notes of a loss of speed, by the function that they name. Those on setmaxnreg name none.
	remarks map[string][]string
}

var (
	logEntry    = regexp.MustCompile(`Compiling entry function '([^']+)'`)
	logFunction = regexp.MustCompile(`Function properties for (\S+)`)
	logSpills   = regexp.MustCompile(`(\d+) bytes spill stores, (\d+) bytes spill loads`)
	logShared   = regexp.MustCompile(`^ptxas .*Used .* (\d+) bytes smem`)
	logRemark   = regexp.MustCompile(`^ptxas .*?(?:\((C\d+)\) )?Potential Performance Loss: (.*?)(?: in (?:the )?function '([^']+)')?\.?\s*$`)
	logBarriers = regexp.MustCompile(`^ptxas .*Used .* (\d+) barriers`)
)

func readPtxasLog(log string) ptxasLog {
	usage := ptxasLog{map[string]*kernelUsage{}, map[string]spills{}, map[string][]string{}}
	kernel, function := &kernelUsage{}, ""
	number := func(s string) int { n, _ := strconv.Atoi(s); return n }
	for line := range strings.Lines(log) {
		if m := logEntry.FindStringSubmatch(line); m != nil {
			kernel = &kernelUsage{}
			usage.kernels[m[1]] = kernel
		}
		if m := logFunction.FindStringSubmatch(line); m != nil {
			function, kernel.callees = m[1], append(kernel.callees, m[1])
		}
		// A warning about spills repeats the figures, on a line that starts with the tool's name.
		if m := logSpills.FindStringSubmatch(line); m != nil && !strings.HasPrefix(line, "ptxas") {
			usage.functions[function] = spills{number(m[1]), number(m[2])}
			kernel.spills.add(usage.functions[function])
		}
		if m := logRemark.FindStringSubmatch(line); m != nil {
			remark := strings.TrimSuffix("ptxas says: "+m[2]+" ("+m[1]+")", " ()")
			usage.remarks[m[3]] = append(usage.remarks[m[3]], remark)
		}
		if m := logShared.FindStringSubmatch(line); m != nil {
			kernel.shared = number(m[1])
		}
		if m := logBarriers.FindStringSubmatch(line); m != nil {
			kernel.barriers = number(m[1])
		}
	}
	return usage
}
