package nvidia

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile/internal/code"
	"lbtune/internal/fault"
)

// nvidiaModule joins the three accounts of a build: the cubin has the code and the registers, the PTX
// what the source asked for, and the log of `ptxas -v` the spills. Kernels that were linked in from
// other units are left out.
func readModule(image, ptx []byte, log string, linked bool) (*code.Module, error) {
	c, err := parseCubin(image)
	if err != nil {
		return nil, err
	}
	m, entries, usage := c.module(), readPTXEntries(ptx), readPtxasLog(log)
	m.Log = log
	m.Kernels = slices.DeleteFunc(m.Kernels, func(k *code.Kernel) bool { _, ok := entries[k.Symbol]; return !ok })
	indexes := map[string]uint32{}
	c.eachKernel(func(index uint32, symbol string) { indexes[symbol] = index })
	for _, k := range m.Kernels {
		e := entries[k.Symbol]
		if e.reallocation != nil {
			e.reallocation.Dropped = k.Reallocation == nil
		}
		k.Bound, k.MaxRegisters, k.RequiredBlock, k.Params, k.Reallocation = e.bound, e.maxRegisters, e.requiredBlock, e.params, e.reallocation

		used := usage.kernels[k.Symbol]
		if used == nil {
			return nil, fmt.Errorf("ptxas -v did not report on %s; this toolkit's output is not understood", k.Name)
		}
		spilled := used.spills
		if linked {
			spilled = spills{}
			for _, name := range c.reach(indexes[k.Symbol]) {
				spilled.add(usage.functions[name])
			}
		}
		r := &k.Resources
		r.SpillStoreBytes, r.SpillLoadBytes = spilled.stores, spilled.loads
		r.Barriers = max(r.Barriers, used.barriers)
		if !linked {
			r.SharedBytes = used.shared
		}
	}
	return m, nil
}

type spills struct{ stores, loads int }

func (s *spills) add(other spills) { s.stores, s.loads = s.stores+other.stores, s.loads+other.loads }

type kernelUsage struct {
	// spills include those of the functions listed under the kernel: outside relocatable code, ptxas
	// compiles a copy of each callee for each kernel.
	spills           spills
	shared, barriers int
}

type ptxasLog struct {
	kernels   map[string]*kernelUsage
	functions map[string]spills
}

var (
	logEntry    = regexp.MustCompile(`Compiling entry function '([^']+)'`)
	logFunction = regexp.MustCompile(`Function properties for (\S+)`)
	logSpills   = regexp.MustCompile(`(\d+) bytes spill stores, (\d+) bytes spill loads`)
	logShared   = regexp.MustCompile(`^ptxas .*Used .* (\d+) bytes smem`)
	logBarriers = regexp.MustCompile(`^ptxas .*Used .* (\d+) barriers`)
)

func readPtxasLog(log string) ptxasLog {
	usage := ptxasLog{map[string]*kernelUsage{}, map[string]spills{}}
	kernel, function := &kernelUsage{}, ""
	number := func(s string) int { n, _ := strconv.Atoi(s); return n }
	for line := range strings.Lines(log) {
		if m := logEntry.FindStringSubmatch(line); m != nil {
			kernel = &kernelUsage{}
			usage.kernels[m[1]] = kernel
		}
		if m := logFunction.FindStringSubmatch(line); m != nil {
			function = m[1]
		}
		// A warning about spills repeats the figures, on a line that starts with the tool's name.
		if m := logSpills.FindStringSubmatch(line); m != nil && !strings.HasPrefix(line, "ptxas") {
			usage.functions[function] = spills{number(m[1]), number(m[2])}
			kernel.spills.add(usage.functions[function])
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

func readOutput(cubinPath, ptxPath, log string, linked bool) (m *code.Module, ptx []byte, err error) {
	image, err := os.ReadFile(cubinPath)
	if err != nil {
		return nil, nil, fault.Toolf("the compiler reported success and wrote no cubin: %w", err)
	}
	if ptx, err = os.ReadFile(ptxPath); err != nil {
		return nil, nil, fault.Toolf("the compiler reported success and kept no PTX: %w", err)
	}
	m, err = readModule(image, ptx, log, linked)
	return m, ptx, err
}
